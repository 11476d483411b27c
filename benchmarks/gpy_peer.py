"""GPy as modellers use it for isotherms."""

import warnings

import GPy
import numpy as np

KERNELS = {"rbf": GPy.kern.RBF, "linear": GPy.kern.Linear, "mlp": GPy.kern.MLP}
JITTER = 1e-8  # GPy adds this to every noise variance


def fit(c, y, kernel="mlp", noise=None, restarts=30):
    """One state's model, with the noise variance free or between the two values of `noise`."""
    parts = [KERNELS[name](c.shape[1]) for name in kernel.split("+")]
    model = GPy.models.GPRegression(c, y[:, None], sum(parts[1:], parts[0]))
    if noise is not None:
        model.Gaussian_noise.variance.constrain_bounded(*noise, warning=False)
    np.random.seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.optimize_restarts(restarts, verbose=False, robust=True)
    return model


def loadings(c, q, at, noise=None):
    """f(c) - f(0) of MLP fits to each state, with a row at the origin added where there is none."""
    if not np.any(np.all(c == 0, axis=1)):
        c, q = np.pad(c, [(1, 0), (0, 0)]), np.pad(q, [(1, 0), (0, 0)])
    models = [fit(c, y, noise=noise) for y in q.T]
    return np.hstack([model.predict(at)[0] - model.predict(0 * at[:1])[0] for model in models])
