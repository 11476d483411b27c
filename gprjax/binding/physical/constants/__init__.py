"""The numbers that people report of an isotherm: its initial slope, capacity and charge, and a classical formula."""
