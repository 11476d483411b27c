"""Learning a whole isotherm from chromatograms."""
