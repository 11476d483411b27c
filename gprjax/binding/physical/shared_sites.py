"""Competitive Langmuir proper: every state sees the same affinities, which pools their data."""

import numpy as np

from gprjax.binding.physical.sites.curve import Frame, shapes
from gprjax.binding.physical.sites.variants import VARIANTS, prior
from gprjax.inference.latent import Mode


def _affinities(frame: Frame, own: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and offset from a state's coefficients to each component's log affinity, in the data's units."""
    others = len(frame.low)
    first = dict(
        zip(shapes(others)._fields, np.cumsum([0, *(np.prod(s, dtype=int) for s in shapes(others))]), strict=False)
    )
    matrix = np.zeros((others + 1, size))
    matrix[:, first["affinity"]] = 1
    matrix[np.delete(np.arange(others + 1), own), first["ratio"] + np.arange(others)] = 1
    return matrix, -np.log(np.insert(frame.span, own, frame.largest_c))


def _log_density_at_zero(mean: np.ndarray, covariance: np.ndarray) -> float:
    return -(mean @ np.linalg.solve(covariance, mean) + np.linalg.slogdet(covariance)[1]) / 2


def share_sites(frames: list[Frame], modes: list[Mode]) -> tuple[np.ndarray, np.ndarray, float]:
    """Each state's Langmuir coefficients and root, given that all have the same affinities; and the log Bayes factor.

    The factor is the posterior's density where the affinities agree over the prior's (Savage and Dickey's ratio).
    """
    from scipy.linalg import block_diag  # slow to import

    count, size = len(modes), len(modes[0].coefficients)
    priors = [prior(VARIANTS["langmuir"], frame.rivals) for frame in frames]
    free = priors[0].std > 0
    matrices, offsets = zip(*(_affinities(frame, own, size) for own, frame in enumerate(frames)), strict=True)
    differences = np.kron(np.diff(np.eye(count), axis=0), np.eye(count))
    matrix = differences @ np.asarray(block_diag(*(each[:, free] for each in matrices)))
    offset = differences @ np.concatenate(offsets)
    before = matrix * np.concatenate([each.std[free] for each in priors])
    expected = matrix @ np.concatenate([each.mean[free] for each in priors]) + offset

    means, roots = np.array([mode.coefficients for mode in modes]), np.zeros((count, size, size))
    root = np.asarray(block_diag(*(mode.posterior.root[np.ix_(free, free)] for mode in modes)))
    gaps, after = matrix @ means[:, free].ravel() + offset, matrix @ root
    log_factor = _log_density_at_zero(gaps, after @ after.T) - _log_density_at_zero(expected, before @ before.T)

    gain = root @ np.linalg.pinv(after)
    means[:, free] -= (gain @ gaps).reshape(count, -1)
    for own, wide in zip(roots, np.split(root - gain @ after, count), strict=True):
        own[np.ix_(free, free)] = np.linalg.qr(wide.T, mode="r").T
    return means, roots, log_factor
