"""From a table to a surrogate: what the data suggest, the objective, and the search for its minimum."""
