"""The plain GP isotherm: one GP per bound state, with no shape imposed. It is what CADET runs."""
