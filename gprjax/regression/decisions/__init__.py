"""Decisions from a surrogate: the best operating point, and the next run."""
