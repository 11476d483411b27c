"""Other libraries' GPs as a careful user would set them up: standardised data, a Matérn 5/2 kernel with a lengthscale
for each input, and fitted noise. Each gives the mean and the variance of a new measurement at the new rows.
"""

import warnings

import numpy as np


def _standardised(X, new_X):
    centre, scale = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    return (X - centre) / scale, (new_X - centre) / scale


def scikit_learn(X, y, new_X):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    X, new_X = _standardised(X, new_X)
    kernel = 1.0 * kernels.Matern(np.ones(X.shape[1]), nu=2.5) + kernels.WhiteKernel(0.01, (1e-10, 10))
    with warnings.catch_warnings(action="ignore"):
        mean, std = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y).predict(new_X, return_std=True)
    return mean, std**2


def gpy(X, y, new_X):
    import GPy

    X, new_X = _standardised(X, new_X)
    with warnings.catch_warnings(action="ignore"):
        model = GPy.models.GPRegression(X, y[:, None], GPy.kern.Matern52(X.shape[1], ARD=True), normalizer=True)
        model.optimize()
        mean, variance = model.predict(new_X)
    return mean[:, 0], variance[:, 0]


EMULATORS = {"scikit-learn": scikit_learn, "GPy": gpy}
