"""The site form: for each bound state, a two-site adsorption law that a GP bends."""
