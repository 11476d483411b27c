"""Nodes, weights and derivatives of interpolating polynomials on [0, 1], in NumPy."""

import numpy as np
from jaxtyping import Float


def gauss(points: int, a: float = 0.0, b: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Nodes of Gauss's rule for the weight (1 - x)^a x^b, and weights that sum to one."""
    from scipy.special import roots_jacobi

    nodes, weights = roots_jacobi(points, a, b)[:2]
    return (nodes + 1) / 2, weights / weights.sum()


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
