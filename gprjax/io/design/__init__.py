"""Design files, and the results that `gprjax design` writes."""
