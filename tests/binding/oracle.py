"""The plain isotherm in NumPy, with derivatives written out by hand."""

import numpy as np

from gprjax.kernels import MLP, RBF, Linear

FORMS = ["rbf", "linear", "mlp", "rbf+linear", "mlp+linear"]


def kernel(form, size):
    parts = {"rbf": RBF(2 * size, 0.7 * size), "linear": Linear(0.3 * size), "mlp": MLP(3 * size, 2 / size, 0.4 * size)}
    first, *rest = (parts[name] for name in form.split("+"))
    return sum(rest, first)


def covariance(form, size, x, X):
    """k(x, X) for one point x, and its gradient by x."""
    value, gradient = np.zeros(len(X)), np.zeros(X.shape)
    if "rbf" in form:
        bell = 2 * size * np.exp(-np.sum((x - X) ** 2, axis=1) / (2 * (0.7 * size) ** 2))
        value, gradient = value + bell, gradient + bell[:, None] * (X - x) / (0.7 * size) ** 2
    if "linear" in form:
        value, gradient = value + 0.3 * size * X @ x, gradient + 0.3 * size * X
    if "mlp" in form:
        height, w, b = 6 * size / np.pi, 2 / size, 0.4 * size
        own = w * x @ x + b + 1
        norm = np.sqrt(own * (w * np.sum(X**2, axis=1) + b + 1))
        cosine = (w * X @ x + b) / norm
        turn = w * X / norm[:, None] - cosine[:, None] * w * x / own
        value, gradient = value + height * np.arcsin(cosine), gradient + height * turn / np.sqrt(1 - cosine**2)[:, None]
    return value, gradient


def state(form, size, X, y, noise, points):
    """Loadings, their gradients and their standard deviations at the points."""
    X, y = X[~np.isnan(y)], y[~np.isnan(y)]
    K = np.array([covariance(form, size, x, X)[0] for x in X]) + noise * np.eye(len(X))
    alpha, results = np.linalg.solve(K, y), []
    for x in points:
        (k, gradient), pair = covariance(form, size, x, X), np.array([x, 0 * x])
        change = k - covariance(form, size, 0 * x, X)[0]
        prior = np.array([1, -1]) @ np.array([covariance(form, size, p, pair)[0] for p in pair]) @ np.array([1, -1])
        results.append((change @ alpha, alpha @ gradient, np.sqrt(prior - change @ np.linalg.solve(K, change))))
    return map(np.array, zip(*results, strict=True))
