"""What every fitter shares: parameters, likelihoods, optimisers and Laplace posteriors."""
