"""Approximating any isotherm by a plain GP that CADET can run."""
