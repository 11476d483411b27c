"""Putting an isotherm into an existing CADET file, in place of its binding."""
