"""Fitting the default isotherm: every variant from a few starts, weighed by evidence."""

from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.physical.shared_sites import share_sites
from gprjax.binding.physical.sites.curve import Frame, curve, frame_for, linearise
from gprjax.binding.physical.sites.isotherm import Evidence, ShapedIsotherm, split_inputs
from gprjax.binding.physical.sites.variants import VARIANTS, prior, starts
from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError
from gprjax.core.labels import Labels
from gprjax.inference.laplace import likeliest
from gprjax.inference.latent import Linearised, Mode, Observed, Stage
from gprjax.inference.likelihoods import MixedNoise
from gprjax.inference.rivals import Rivals, fit_rivals

MEMBERS = 3  # variants kept per state; each costs an evaluation

# The data plainly fall if a falling curve has this much more log evidence, and drops by this share of its height.
_PLAIN_EVIDENCE = 3.0
_PLAIN_DROP = 0.05


@compiled
def _fit_states(tables: tuple, may_fall: Array) -> Mode:
    def fit(frame: Frame, c: Array, others: Array, observed: Observed, rivals: Rivals, first: Stage) -> Mode:
        def model(may_fall: Array, vector: Array) -> Linearised:
            return Linearised(*linearise(vector, frame, may_fall, c, others))

        return fit_rivals(model, observed, rivals, first)

    if len(tables[1]) == 1:
        return jax.tree.map(lambda leaf: leaf[None], fit(*jax.tree.map(lambda leaf: leaf[0], tables)))
    return jax.vmap(fit)(*tables)


def frames(data: Measurements, nbound: tuple[int, ...]) -> list[Frame]:
    """Each state's frame. A component competes for sites if it has a loading; otherwise it acts as a condition."""
    x, q = data.inputs, np.asarray(data.q)
    competes = np.isin(np.arange(x.shape[1]), owners(nbound)[np.any(np.nan_to_num(q) != 0, axis=0)])
    own, others = split_inputs(x, nbound)
    return [
        frame_for(np.asarray(own[state]), q[:, state], np.asarray(others[state]).T, np.delete(competes, component))
        for state, component in enumerate(owners(nbound))
    ]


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


def _stack(trees: Any) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@cache
def _rivals(names: tuple[str, ...], competes: tuple[bool, ...]) -> Rivals:
    variants = [VARIANTS[name] for name in names]
    priors = [prior(variant, competes) for variant in variants]
    offsets = [(i, offset) for i, variant in enumerate(variants) for offset in starts(variant, len(competes))]
    may_fall = np.array([variant.may_fall for variant in variants], float)
    log_odds = np.where(may_fall, -np.inf, [variant.log_odds for variant in variants])
    points = np.array([priors[i].mean + priors[i].std * offset for i, offset in offsets])
    return Rivals(_stack(priors), may_fall, log_odds, points, np.array([i for i, _ in offsets]))


def _table(frame: Frame, c: Any, others: Any, q: np.ndarray, std: np.ndarray | None, names: list[str]) -> tuple:
    # Where the component is absent the curve is zero whatever its coefficients, so those rows say nothing about them.
    used = ~np.isnan(q) & (c > 0)
    scale, rows = float(frame.largest_q) or 1.0, padded_size(len(c))
    given = np.zeros(len(c)) if std is None else (std / scale) ** 2
    y, used, given = [pad_rows(column, rows, 0) for column in (np.where(used, q / scale, 0), used * 1.0, given)]
    observed = Observed(y, used, MixedNoise(given + 1e-10, np.full(2, 0.01 * (std is None))))
    rivals = _rivals(tuple(names), frame.rivals)
    return (
        frame,
        pad_rows(c, rows),
        pad_rows(others.T, rows).T,
        observed,
        rivals,
        Stage.first(rivals.starts[0], observed),
    )


def _weigh(frame: Frame, c: Any, others: Any, q: np.ndarray, found: Mode, names: list[str]) -> _Fitted:
    used, variants = ~np.isnan(q) & (c > 0), [VARIANTS[name] for name in names]
    modes = [jax.tree.map(lambda leaf, i=i: leaf[i], found) for i in range(len(names))]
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
            modes=[
                *state.modes,
                state.modes[langmuir]._replace(stage=state.modes[langmuir].stage._replace(coefficients=mean)),
            ],
            log_probability=np.append(state.log_probability, log_odds),
            shared_root=root,
        )
        for state, mean, root in zip(states, means, roots, strict=True)
    ]


def _findings(state: _Fitted, may_fall: np.ndarray) -> dict[str, Any]:
    modes = jax.tree.map(lambda *arrays: np.stack(arrays), *state.modes)
    kept, weights = likeliest(state.log_probability, MEMBERS)
    residuals = np.where(state.used, modes.left_out[:, : len(state.used)], np.nan)
    shared = None if state.shared_root is None else len(state.modes) - 1
    roots: list[Any] = [state.shared_root if i == shared else state.modes[i].posterior.root for i in kept]
    return {
        "arguments": (modes.coefficients[kept], np.stack(roots), weights, may_fall[kept], state.frame),
        "probability": np.bincount(kept, weights, len(may_fall)),
        "log_evidence": modes.log_evidence - state.used.sum() * np.log(float(state.frame.largest_q) or 1.0),
        "leave_one_out": np.sqrt(np.mean(residuals[:, state.used] ** 2, axis=1)),
        "noise": weights @ modes.levels[kept],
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
    rows = list(zip(frames(data, nbound), own, others, np.asarray(data.q).T, strict=True))
    tables = [_table(*row, None if std is None else std[:, state], names) for state, row in enumerate(rows)]
    modes = jax.device_get(_fit_states(_stack(tables), may_fall))
    states = [_weigh(*row, jax.tree.map(lambda leaf, i=i: leaf[i], modes), names) for i, row in enumerate(rows)]
    rivals_only = set(nbound) == {1} and len(nbound) > 1 and all(np.all(state.frame.competes) for state in states)
    if rivals_only and "langmuir" in names:
        states = _with_shared_sites(states, names.index("langmuir"))
        names, may_fall = [*names, "langmuir with shared sites"], np.append(may_fall, 0)
    found = jax.tree.map(lambda *arrays: np.stack(arrays), *(_findings(state, may_fall) for state in states))
    coefficients, root, weights, may_fall, frame = found.pop("arguments")
    evidence = Evidence(tuple(names), residuals=found.pop("residuals").T, **found)
    return ShapedIsotherm(coefficients, root, weights, may_fall, frame, data, evidence, nbound, labels)
