"""Every variant of the default isotherm, fitted to one linearisation of the outlets.

An outlet depends on the isotherm only through its curve, and far more linearly than the curve does on its
coefficients. So the outlets are differentiated along the few changes of the curve that matter, once. That turns the
chromatograms into linear observations of the curve, to which any variant can be fitted without simulating again.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gprjax.binding.physical.sites.curve import Frame, linearise
from gprjax.binding.physical.sites.isotherm import split_inputs
from gprjax.core.compiled import compiled
from gprjax.inference.latent import CoefficientPrior, Linearised, Mode, Observed, Stage, find_mode
from gprjax.inference.likelihoods import ConstantNoise

_UNSEEN = 1e-7  # a change of the curve, over the largest loading


class CurvePoints(NamedTuple):
    """Where curves are compared: each state's frame, own concentrations and other inputs."""

    frame: Frame
    own: Any
    others: Any

    @classmethod
    def of(cls, frame: Frame, c: np.ndarray, nbound: tuple[int, ...]) -> "CurvePoints":
        return jax.device_put(cls(frame, *split_inputs(c, nbound)))


@compiled
def curves(coefficients: Array, points: CurvePoints) -> tuple[Array, Array]:
    """Values (states, points) over the frames' largest loadings, and their derivatives by each state's coefficients."""
    flat = coefficients.reshape(len(points.own), -1)
    return jax.vmap(linearise, (0, 0, None, 0, 0))(flat, points.frame, jnp.zeros(()), points.own, points.others)


class CurveChanges(NamedTuple):
    """CurveChanges of the curve, each of RMS size one at the points."""

    basis: np.ndarray  # (coefficients of all states, changes): how each is made
    reading: np.ndarray  # (changes, states, points): how much of each another curve has
    sizes: np.ndarray  # how large each may be expected to be


def leading_changes(slopes: np.ndarray, weights: np.ndarray, spread: np.ndarray, count: int) -> CurveChanges:
    """The `count` largest per state, from derivatives (states, points, coefficients) and the coefficients' spread."""
    states, points, size = slopes.shape
    basis, reading, sizes = np.zeros((states, size, states, count)), np.zeros((states, count, states, points)), []
    for state in range(states):
        left, singular, right = np.linalg.svd(weights[:, None] * slopes[state] * spread[state], full_matrices=False)
        seen = np.flatnonzero(singular[:count] > _UNSEEN)
        basis[state, :, state, : len(seen)] = spread[state][:, None] * right[seen].T / singular[seen]
        reading[state, : len(seen), state] = left[:, seen].T * weights
        sizes.append(np.pad(singular[seen], (0, count - len(seen)), constant_values=_UNSEEN))
    return CurveChanges(basis.reshape(states * size, -1), reading.reshape(-1, states, points), np.concatenate(sizes))


class CurveObservations(NamedTuple):
    """Observations of unit variance: `y = on_curves . curves + on_others @ other unknowns`, then the batch rows."""

    y: Any
    on_curves: Any  # (rows, states, points)
    on_others: Any  # (rows, others)
    on_batch: Any  # (states, batch rows), which are the last of the points


@compiled
def fit_variant(points: CurvePoints, observed: CurveObservations, prior: CoefficientPrior, start: Array) -> Mode:
    """The mode and the evidence. The vector holds every state's coefficients, and then the other unknowns."""
    size, rows = len(start) - observed.on_others.shape[1], observed.on_batch.shape[1]

    def linearised(vector: Array) -> Linearised:
        values, slopes = curves(vector[:size], points)
        model = jnp.sum(observed.on_curves * values, axis=(1, 2)) + observed.on_others @ vector[size:]
        by_curves = jnp.einsum("rsp,spc->rsc", observed.on_curves, slopes).reshape(len(model), size)
        jacobian = jnp.hstack([by_curves, observed.on_others])
        if not rows:
            return Linearised(model, jacobian)
        blocks = jax.scipy.linalg.block_diag(*(observed.on_batch[..., None] * slopes[:, -rows:]))
        blocks = jnp.pad(blocks, [(0, 0), (0, len(start) - size)])
        return Linearised(jnp.append(model, observed.on_batch * values[:, -rows:]), jnp.vstack([jacobian, blocks]))

    ones = jnp.ones_like(observed.y)
    known = Observed(observed.y, ones, ConstantNoise(ones, jnp.zeros(1)))
    return find_mode(linearised, known, prior, Stage.first(prior.mean + prior.std * start, known))


def probed_points(outlets: list[np.ndarray], feeds: list[np.ndarray], count: int) -> np.ndarray:
    """`count` concentrations like those inside the columns: between outlet, feed and first liquid, evenly spread."""
    random, scale = np.random.default_rng(0), np.maximum(np.vstack(feeds).max(axis=0), 1e-300)
    clouds = []
    for outlet, feed in zip(outlets, feeds, strict=True):
        path = np.maximum(np.vstack([feed[-1], outlet]), 0)
        along = np.cumsum(np.append(0, np.linalg.norm(np.diff(path, axis=0) / scale, axis=1)))
        draws = max(8 * count // len(outlets), 32)
        passed = np.stack([np.interp(random.random(draws) * along[-1], along, column) for column in path.T], axis=1)
        fed = feed[random.integers(len(feed), size=draws)]
        clouds += [feed, passed, passed + random.random((draws, 1)) ** 2 * (fed - passed)]
    cloud = np.maximum(np.vstack(clouds), 0)
    # Farthest first, on a scale that stretches low concentrations, where isotherms bend.
    stretched, chosen = np.sqrt(cloud / scale), [int(np.argmax((cloud / scale).sum(axis=1)))]
    distances = np.full(len(cloud), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, np.sum((stretched - stretched[chosen[-1]]) ** 2, axis=1))
        chosen.append(int(np.argmax(distances)))
    return cloud[chosen]
