"""From the modes of a form's variants to its evidence, and to the record that the isotherm keeps of its fit."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import ArrayLike, Float

from gprjax.binding.physical.base import Evidence, ShapedIsotherm
from gprjax.binding.physical.noise import SOURCES
from gprjax.binding.physical.table import CellFits, FitTable, FormFit
from gprjax.inference.laplace import likeliest
from gprjax.inference.latent import Mode

MEMBERS = 3  # variants that an isotherm keeps; each costs an evaluation


def findings(
    table: FitTable,
    names: Sequence[str],
    modes: Mode,
    log_odds: Float[np.ndarray, "fits variants"],
    build: Callable[[Evidence], ShapedIsotherm],
) -> FormFit:
    """`modes` has first axes of fits and variants. There is one fit for each state, or else one for them all."""
    rows, states = table.used.shape
    fits, variants = log_odds.shape
    largest_q = np.array([state.largest_q for state in table.states])
    largest_c = np.array([state.largest_c for state in table.states])
    unit = np.where(largest_q > 0, largest_q, 1.0)

    def by_state(values: ArrayLike) -> Float[np.ndarray, "variants states ..."]:
        return np.swapaxes(np.asarray(values), 0, 1).reshape(variants, states, -1)

    def by_cell(values: ArrayLike) -> Float[np.ndarray, "variants rows states"]:
        return np.swapaxes(by_state(values), 1, 2)[:, :rows]

    def for_each_state(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, states // fits, axis=0)

    log_units = np.array([state.log_unit for state in table.states]).reshape(fits, -1).sum(axis=1)
    log_evidence = np.asarray(modes.log_evidence) + log_units[:, None]
    scores = log_evidence + log_odds
    failed = not np.isfinite(scores).any(axis=1).all()
    scores = np.zeros_like(scores) if failed else scores
    probability = for_each_state(np.array([np.bincount(*likeliest(own, MEMBERS), variants) for own in scores]))
    behind = for_each_state(scores - scores.max(axis=1, keepdims=True))
    cells = CellFits(
        by_cell(modes.residuals) * unit,
        by_cell(modes.stage.variance) * unit**2,
        by_cell(modes.leverage),
        behind.T[:, None, :],
    )

    left_out = np.where(table.used, by_cell(modes.left_out), 0)
    levels = np.einsum("sv,vsk->sk", probability, by_state(modes.levels).reshape(variants, states, SOURCES))
    evidence = Evidence(
        tuple(names),
        probability,
        for_each_state(log_evidence),
        np.sqrt(np.sum(left_out**2, axis=1) / table.used.sum(axis=0)).T,
        np.column_stack([levels[:, 0], np.hypot(levels[:, 1], levels[:, 4])]),  # as they add up at the largest loading
        np.where(table.used, np.einsum("sv,vrs->rs", probability, left_out) * largest_q, np.nan),
        np.column_stack([levels[:, 2] * largest_c, levels[:, 3]]),
    )
    total = -np.inf if failed else float(np.logaddexp.reduce(scores, axis=1).sum())
    converged = (np.asarray(modes.converged) & np.isfinite(scores)).any(axis=1).all() and not failed
    return FormFit(total, bool(converged), cells, evidence, build)
