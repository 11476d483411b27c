"""From a CADET file to a process."""
