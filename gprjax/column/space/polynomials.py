"""Nodes, weights and derivatives of interpolating polynomials on [0, 1], in NumPy."""

import numpy as np
from jaxtyping import Float


def gauss(points: int, a: float = 0.0, b: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Nodes of Gauss's rule for the weight (1 - x)^a x^b, and weights that sum to one.

    They come from the recurrence of Jacobi's polynomials (Golub and Welsch, 1969), since importing SciPy's would delay
    a first run by a quarter of a second.
    """
    k = np.arange(1, points)
    s = 2 * k + a + b
    diagonal = np.append((b - a) / (a + b + 2), (b**2 - a**2) / (s * (s + 2)))
    below = 2 / s * np.sqrt(k * (k + a) * (k + b) * (k + a + b) / (s**2 - 1))
    nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(below, -1))
    return (nodes + 1) / 2, vectors[0] ** 2


def _gaps(nodes: np.ndarray) -> np.ndarray:
    return nodes[:, None] - nodes + np.eye(len(nodes))


def basis(nodes: Float[np.ndarray, " n"], x: float) -> Float[np.ndarray, " n"]:
    """Each node's Lagrange polynomial at an `x` that is not a node."""
    return np.prod(x - nodes) / (x - nodes) / _gaps(nodes).prod(axis=1)


def differentiation(nodes: Float[np.ndarray, " n"]) -> Float[np.ndarray, "n n"]:
    """The matrix that takes values at the nodes to slopes there."""
    gaps = _gaps(nodes)
    scale = gaps.prod(axis=1)
    matrix = scale[:, None] / scale / gaps
    return matrix - np.diag(matrix.sum(axis=1))
