"""Mixtures from pure isotherms, by ideal adsorbed solution theory."""
