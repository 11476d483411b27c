"""Study files, which describe an estimation in TOML, and the folder of its results."""
