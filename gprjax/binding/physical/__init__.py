"""The default isotherm: adsorption laws that GPs bend, so that every curve keeps a physical shape."""
