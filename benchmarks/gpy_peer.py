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


def loadings(c, q, at, origin):
    """What MLP fits to each state predict, in each of the ways that modellers use them.

    The noise is free or bounded, and the loading is f(c) or, as in CADET, f(c) - f(0). With `origin`, the table first
    gets the exact row c = 0, q = 0 that gprjax adds for its own plain kernels.
    """
    if origin and not np.any(np.all(c == 0, axis=1)):
        c, q = np.pad(c, [(1, 0), (0, 0)]), np.pad(q, [(1, 0), (0, 0)])
    ways = []
    for noise in (None, (1e-8, 1e-2)):
        f = np.hstack([fit(c, y, noise=noise).predict(np.vstack([0 * at[:1], at]))[0] for y in q.T])
        ways += [f[1:], f[1:] - f[0]]
    return np.array(ways)
