"""Fitting the default isotherm: every variant from a few starts, weighed by evidence."""

import logging
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from gprjax.binding.curve import Frame, curve, frame_for
from gprjax.binding.laplace import Mode, find_mode
from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.shaped import Evidence, ShapedIsotherm, linearise, split_inputs
from gprjax.binding.variants import VARIANTS, Prior, prior, starts
from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.errors import ConvergenceError
from gprjax.core.labels import Labels

MEMBERS = 3  # variants kept per state; each costs an evaluation

# The data plainly fall if a falling curve has this much more log evidence, and drops by this share of its height.
_PLAIN_EVIDENCE = 3.0
_PLAIN_DROP = 0.05


@jax.jit
def _fit_variant(frame: Frame, c: Array, others: Array, noise: tuple, prior: Prior, start: Array, may_fall: Array) -> Mode:
    return find_mode(lambda vector: linearise(vector, frame, may_fall, c, others), *noise, prior, start)


def frames(data: Measurements, nbound: tuple[int, ...]) -> list[Frame]:
    """Each state's frame. A component competes for sites if it has a loading; otherwise it acts as a condition."""
    x, q = data.inputs, np.asarray(data.q)
    competes = np.isin(np.arange(x.shape[1]), owners(nbound)[np.any(np.nan_to_num(q) != 0, axis=0)])
    own, others = split_inputs(x, nbound)
    return [
        frame_for(np.asarray(own[state]), q[:, state], np.asarray(others[state]).T, np.delete(competes, component))
        for state, component in enumerate(owners(nbound))
    ]


def variant_weights(log_posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variants to keep, best first, and their weights."""
    kept = np.argsort(-log_posterior)[:MEMBERS]
    weights = np.exp(log_posterior[kept] - log_posterior[kept[0]])
    # A variant that failed has no weight, but its coefficients must still be numbers.
    return np.where(weights > 0, kept, kept[0]), weights / weights.sum()


def _drop(mode: Mode, frame: Frame, c: np.ndarray, others: np.ndarray) -> float:
    """The most that a curve falls with its own component, inside the data's range, at the data's other inputs."""
    sweep, levels = np.linspace(0, frame.largest_c, 64), others[:, np.linspace(0, len(c) - 1, 8).astype(int)]
    values = np.asarray(_values(mode.coefficients, frame, np.tile(sweep, 8), levels.repeat(64, axis=1))).reshape(8, 64)
    return np.max(np.maximum.accumulate(values, axis=1) - values)


@jax.jit
def _values(vector: Array, frame: Frame, c: Array, others: Array) -> Array:
    return curve(vector, frame, np.ones(()))(c, others)  # pyright: ignore[reportArgumentType]


def _fit_state(frame: Frame, c: Any, others: Any, q: np.ndarray, std: np.ndarray | None, names: list[str]) -> dict[str, Any]:
    # Where the component is absent the curve is zero whatever its coefficients, so those rows say nothing about them.
    used = ~np.isnan(q) & (c > 0)
    scale, rows = float(frame.largest_q) or 1.0, padded_size(len(c))
    given = np.zeros(len(c)) if std is None else (std / scale) ** 2
    columns = [pad_rows(column, rows, 0) for column in (np.where(used, q / scale, 0), used * 1.0, given)]
    table = jax.device_put((frame, pad_rows(c, rows), pad_rows(others.T, rows).T, (*columns, np.float64(std is None))))

    runs = []
    for variant in map(VARIANTS.__getitem__, names):
        belief, may_fall = prior(variant, frame), np.float64(variant.may_fall)
        runs.append([_fit_variant(*table, belief, start, may_fall) for start in starts(variant, frame)])
    best = [max(modes, key=lambda mode: mode.log_evidence) for modes in jax.device_get(runs)]
    modes = jax.tree.map(lambda *arrays: np.stack(arrays), *best)

    may_fall = np.array([VARIANTS[name].may_fall for name in names])
    log_posterior = modes.log_evidence + [VARIANTS[name].log_odds for name in names]
    if may_fall.any() and not may_fall.all():
        ahead = log_posterior[may_fall].max() - log_posterior[~may_fall].max()
        falls = ahead > _PLAIN_EVIDENCE and _drop(best[np.argmax(may_fall)], frame, c, others) > _PLAIN_DROP
        log_posterior = np.where(may_fall == falls, log_posterior, -np.inf)
    if not np.any(np.isfinite(log_posterior) & modes.converged):
        raise ConvergenceError("No variant of the isotherm converged. Look for outliers, or fit a plain kernel such as mlp.")
    kept, weights = variant_weights(log_posterior)
    residuals = np.where(used, modes.leave_one_out[:, : len(c)], np.nan)
    return {
        "members": (modes.coefficients[kept], modes.root[kept], weights, may_fall[kept] * 1.0),
        "probability": np.bincount(kept, weights, len(names)),
        "log_evidence": modes.log_evidence - used.sum() * np.log(scale),
        "leave_one_out": np.sqrt(np.mean(residuals[:, used] ** 2, axis=1)),
        "noise": weights @ modes.noise[kept],
        "residuals": frame.largest_q * (weights @ residuals[kept]),
    }


def fit_shaped(
    data: Measurements, nbound: tuple[int, ...], std: np.ndarray | None, labels: Labels | None, variant: str | None = None
) -> ShapedIsotherm:
    """The default isotherm for checked data: all variants, or only the one named."""
    names = [variant] if variant else list(VARIANTS)
    each_frame, q = frames(data, nbound), np.asarray(data.q)
    own, others = split_inputs(data.inputs, nbound)
    states = []
    for state, frame in enumerate(each_frame):
        if q.size * data.inputs.shape[1] > 2000:
            logging.getLogger("gprjax").info("Fitting bound state %d of %d", state + 1, len(each_frame))
        deviations = None if std is None else std[:, state]
        states.append(_fit_state(frame, own[state], others[state], q[:, state], deviations, names) | {"frame": frame})
    found = jax.tree.map(lambda *arrays: np.stack(arrays), *states)
    members, frame, residuals = found.pop("members"), found.pop("frame"), found.pop("residuals")
    evidence = Evidence(tuple(names), residuals=residuals.T, **found)
    return ShapedIsotherm(*members, frame, data, evidence, nbound, labels)  # pyright: ignore[reportCallIssue]
