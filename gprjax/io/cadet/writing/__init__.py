"""From a process to a file that CADET runs."""
