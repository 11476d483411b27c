"""Measuring the error of an outlet, and choosing grids and tolerances that keep it small."""
