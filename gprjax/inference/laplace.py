"""Laplace's approximation: a posterior as the normal distribution that matches it at its peak, or a mixture of those.

A covariance is held as a root, `covariance = root @ root.T`. That stays positive through rounding, gives draws as
`mean + root @ normal`, and turns into the root for any prediction when multiplied by that prediction's derivatives.
Everything here is NumPy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

Vector = Float[np.ndarray, " unknowns"]
Square = Float[np.ndarray, "unknowns unknowns"]

Z95 = 1.959964  # standard deviations on each side of a central 95% interval


class Gaussian(NamedTuple):
    """A normal distribution with the covariance `root @ root.T`."""

    mean: Vector
    root: Float[np.ndarray, "unknowns directions"]

    @classmethod
    def from_curvature(cls, mean: Vector, curvature: Square, flattest: float) -> "Gaussian":
        """From the Hessian of the negative log posterior. A direction flatter than `flattest` is given that much."""
        curvatures, directions = np.linalg.eigh((curvature + curvature.T) / 2)
        return cls(mean, directions / np.sqrt(np.maximum(curvatures, flattest)))

    @classmethod
    def from_slopes(cls, mean: Vector, slopes: Float[np.ndarray, "rows unknowns"], prior_std: Vector) -> "Gaussian":
        """From a least-squares fit with independent priors, whose `slopes` are already divided by the noise.

        An unknown whose `prior_std` is zero is held fixed.
        """
        return cls(mean, prior_std[:, None] * _narrowing(slopes * prior_std))

    def after_measuring(self, slopes: Float[np.ndarray, "rows unknowns"]) -> "Gaussian":
        """The distribution once `slopes @ unknowns` has been measured with unit noise, and has come out as expected."""
        return self._replace(root=self.root @ _narrowing(slopes @ self.root))

    def removed_by(self, slopes: Float[np.ndarray, "rows unknowns"]) -> Float[np.ndarray, "unknowns rank"]:
        """A root of the covariance that `after_measuring` would remove. For a few rows it is far cheaper."""
        _, strengths, directions = np.linalg.svd(slopes @ self.root, full_matrices=False)
        return self.root @ directions.T * (strengths / np.sqrt(1 + strengths**2))

    def with_scatter(self, excess: Square) -> "Gaussian":
        """The sandwich covariance (Huber and White), for a fit whose noise is not what its weights assumed.

        `excess` is the true covariance of the misfit's gradient less the assumed one, which is `slopes.T @ slopes`.
        """
        middle = np.eye(self.root.shape[1]) + self.root.T @ excess @ self.root
        return self._replace(root=self.root @ covariance_root(middle))

    @property
    def covariance(self) -> Square:
        return self.root @ self.root.T

    @property
    def std(self) -> Vector:
        return np.linalg.norm(self.root, axis=1)

    def compressed(self) -> "Gaussian":
        """The same distribution with a square root."""
        return self._replace(root=covariance_root(self.covariance))


class Mixture(NamedTuple):
    """Normal distributions over the same unknowns, such as the posteriors of rival models. The weights add up to 1."""

    weights: Float[np.ndarray, " members"]
    members: Sequence[Gaussian]

    @classmethod
    def of(cls, member: Gaussian) -> "Mixture":
        return cls(np.ones(1), [member])

    def collapsed(self) -> Gaussian:
        """The normal distribution with the mixture's mean and covariance: the members' own plus their disagreement."""
        mean = self.weights @ np.stack([member.mean for member in self.members])
        roots = [
            np.sqrt(weight) * np.column_stack([member.root, member.mean - mean])
            for weight, member in zip(self.weights, self.members, strict=True)
        ]
        return Gaussian(mean, np.hstack(roots))


def likeliest(log_posterior: Float[ArrayLike, " models"], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the `count` most probable models, best first, and their weights in a mixture.

    A model that failed has a log posterior of minus infinity. Its place goes to the best again, with no weight.
    """
    scores = np.asarray(log_posterior)
    kept = np.argsort(-scores, kind="stable")[:count]
    weights = np.exp(scores[kept] - scores[kept[0]])
    return np.where(weights > 0, kept, kept[0]), weights / weights.sum()


def _narrowing(slopes: Float[np.ndarray, "rows unknowns"]) -> Square:
    """A root of the covariance of standard normal unknowns, once these rows have been measured with unit noise."""
    _, strengths, directions = np.linalg.svd(slopes, full_matrices=False)
    # Along each direction that the rows see, the prior's width shrinks by 1 / sqrt(1 + strength**2).
    removed = (1 - (1 + strengths**2) ** -0.5)[:, None] * directions
    return np.eye(slopes.shape[1]) - directions.T @ removed


def covariance_root(covariance: Square) -> Square:
    """A root of a covariance that may be singular, and whose unknowns may differ in size by many decades."""
    scales = np.sqrt(np.maximum(np.diagonal(covariance), np.finfo(float).tiny))
    variances, directions = np.linalg.eigh(covariance / np.outer(scales, scales))
    return scales[:, None] * directions * np.sqrt(np.maximum(variances, 0))
