"""Learning a whole isotherm from chromatograms. `fit.py` has the steps in order.

first_guess      the isotherm's scales, from a mass balance
problem          what stays the same throughout: those scales, the variants' priors and the batch data
linearisation    the outlets as linear observations of the curve
variant_fits     one variant of the default isotherm, fitted to those without simulating
variant_choice   the rounds of linearising, fitting and simulating, in which the evidence chooses a variant
posterior        the mixture of the variants that remain, as an isotherm with error bars
"""
