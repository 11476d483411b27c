"""Fitting the default isotherm: every variant from a few starts, weighed by evidence."""

import logging
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.physical.curve import Frame, curve, frame_for, linearise
from gprjax.binding.physical.isotherm import Evidence, ShapedIsotherm, split_inputs
from gprjax.binding.physical.laplace import Mode, find_mode
from gprjax.binding.physical.shared_sites import share_sites
from gprjax.binding.physical.variants import VARIANTS, Prior, prior, starts
from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError
from gprjax.core.labels import Labels

MEMBERS = 3  # variants kept per state; each costs an evaluation

# The data plainly fall if a falling curve has this much more log evidence, and drops by this share of its height.
_PLAIN_EVIDENCE = 3.0
_PLAIN_DROP = 0.05


@compiled
def _fit_variant(
    frame: Frame, c: Array, others: Array, noise: tuple, prior: Prior, start: Array, may_fall: Array
) -> Mode:
    y, used, given, learn = noise
    return find_mode(lambda vector: linearise(vector, frame, may_fall, c, others), y, used, given, learn, prior, start)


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


@compiled
def _values(vector: Array, frame: Frame, c: Array, others: Array) -> Array:
    return curve(vector, frame, np.ones(()))(c, others)  # pyright: ignore[reportArgumentType]


class _Fitted(NamedTuple):
    """One state's best mode for each variant, and the variants' log probabilities."""

    frame: Frame
    used: np.ndarray
    modes: list[Mode]
    log_probability: np.ndarray
    shared_root: np.ndarray | None = None  # of a last variant whose sites the states share


def _fit_state(frame: Frame, c: Any, others: Any, q: np.ndarray, std: np.ndarray | None, names: list[str]) -> _Fitted:
    # Where the component is absent the curve is zero whatever its coefficients, so those rows say nothing about them.
    used = ~np.isnan(q) & (c > 0)
    scale, rows = float(frame.largest_q) or 1.0, padded_size(len(c))
    given = np.zeros(len(c)) if std is None else (std / scale) ** 2
    columns = [pad_rows(column, rows, 0) for column in (np.where(used, q / scale, 0), used * 1.0, given)]
    table = jax.device_put((frame, pad_rows(c, rows), pad_rows(others.T, rows).T, (*columns, np.float64(std is None))))

    variants, runs = [VARIANTS[name] for name in names], []
    for variant in variants:
        belief, may_fall = prior(variant, frame), np.float64(variant.may_fall)
        runs.append([_fit_variant(*table, belief, start, may_fall) for start in starts(variant, frame)])
    modes = [max(tries, key=lambda mode: mode.log_evidence) for tries in jax.device_get(runs)]
    if not any(np.isfinite(mode.log_evidence) and mode.converged for mode in modes):
        raise ConvergenceError(
            "The isotherm's fit did not converge. Look for outliers, or fit a plain kernel such as mlp."
        )

    may_fall = np.array([variant.may_fall for variant in variants])
    scores = np.array([mode.log_evidence + variant.log_odds for mode, variant in zip(modes, variants, strict=True)])
    if may_fall.any() and not may_fall.all():
        ahead = scores[may_fall].max() - scores[~may_fall].max()
        falls = ahead > _PLAIN_EVIDENCE and _drop(modes[np.argmax(may_fall)], frame, c, others) > _PLAIN_DROP
        scores = np.where(may_fall == falls, scores, -np.inf)
    return _Fitted(frame, used, modes, scores - np.logaddexp.reduce(scores))


def _with_shared_sites(states: list[_Fitted], langmuir: int) -> list[_Fitted]:
    """Add a variant to each state: competitive Langmuir with common affinities, as likely beforehand as without."""
    means, roots, log_factor = share_sites(
        [state.frame for state in states], [state.modes[langmuir] for state in states]
    )
    log_odds = log_factor + sum(state.log_probability[langmuir] for state in states)
    return [
        state._replace(
            modes=[*state.modes, state.modes[langmuir]._replace(coefficients=mean)],
            log_probability=np.append(state.log_probability, log_odds),
            shared_root=root,
        )
        for state, mean, root in zip(states, means, roots, strict=True)
    ]


def _findings(state: _Fitted, may_fall: np.ndarray) -> dict[str, Any]:
    modes = jax.tree.map(lambda *arrays: np.stack(arrays), *state.modes)
    kept, weights = variant_weights(state.log_probability)
    residuals = np.where(state.used, modes.leave_one_out[:, : len(state.used)], np.nan)
    shared = None if state.shared_root is None else len(state.modes) - 1
    roots: list[Any] = [state.shared_root if i == shared else state.modes[i].root for i in kept]
    return {
        "arguments": (modes.coefficients[kept], np.stack(roots), weights, may_fall[kept], state.frame),
        "probability": np.bincount(kept, weights, len(may_fall)),
        "log_evidence": modes.log_evidence - state.used.sum() * np.log(float(state.frame.largest_q) or 1.0),
        "leave_one_out": np.sqrt(np.mean(residuals[:, state.used] ** 2, axis=1)),
        "noise": weights @ modes.noise[kept],
        "residuals": state.frame.largest_q * (weights @ residuals[kept]),
    }


def fit_shaped(
    data: Measurements,
    nbound: tuple[int, ...],
    std: np.ndarray | None,
    labels: Labels | None,
    variant: str | None = None,
) -> ShapedIsotherm:
    """The default isotherm for checked data: all variants, or only the one named."""
    names = [variant] if variant else list(VARIANTS)
    may_fall = np.array([VARIANTS[name].may_fall for name in names], float)
    own, others = split_inputs(data.inputs, nbound)
    q, states = np.asarray(data.q), []
    for state, frame in enumerate(frames(data, nbound)):
        if q.size * data.inputs.shape[1] > 2000:
            logging.getLogger("gprjax").info("Fitting bound state %d of %d", state + 1, sum(nbound))
        states.append(
            _fit_state(frame, own[state], others[state], q[:, state], None if std is None else std[:, state], names)
        )
    rivals_only = set(nbound) == {1} and len(nbound) > 1 and all(np.all(state.frame.competes) for state in states)
    if rivals_only and "langmuir" in names:
        states = _with_shared_sites(states, names.index("langmuir"))
        names, may_fall = [*names, "langmuir with shared sites"], np.append(may_fall, 0)
    found = jax.tree.map(lambda *arrays: np.stack(arrays), *(_findings(state, may_fall) for state in states))
    coefficients, root, weights, may_fall, frame = found.pop("arguments")
    evidence = Evidence(tuple(names), residuals=found.pop("residuals").T, **found)
    return ShapedIsotherm(coefficients, root, weights, may_fall, frame, data, evidence, nbound, labels)
