"""Learning a whole isotherm from chromatograms. `fit.py` has the steps in order.

first_guess      the isotherm's scales, from a mass balance
retention        a first plane of log(q / c) over salt and pH, from where the peaks elute
batch_data       equilibrium data that join the fit
form             what the search needs of a form, which site_form and partition_form provide
problem          what stays the same throughout: the form, and its variants' priors
linearisation    the outlets as linear observations of the curve
variant_fits     one variant of the default isotherm, fitted to those without simulating
variant_choice   the rounds of linearising, fitting and simulating, in which the evidence chooses a variant
posterior        the mixture of the variants that remain, as an isotherm with error bars
"""
