"""Cases, peers and closed forms that several test files use. The benchmarks import them from here too."""
