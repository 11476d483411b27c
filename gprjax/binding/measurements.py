"""Batch measurements, and which component each bound state belongs to."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from gprjax.core.checks import as_columns, as_deviations, as_numpy
from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels, frame_labels

FEWEST_ROWS = 3  # of a state, with its component present


class Measurements(eqx.Module):
    """Equilibrium data. A loading that was not measured is NaN."""

    c: Float[Array, "points components"]
    q: Float[Array, "points states"]
    conditions: Float[Array, "points conditions"]

    @property
    def inputs(self) -> np.ndarray:
        """Concentrations, then conditions."""
        return np.hstack([self.c, self.conditions])


def checked_tables(c: Any, q: Any, conditions: Any) -> tuple[Any, Any, Any]:
    """The three tables of `Measurements`, with one row per point."""
    c, q = as_columns(c, "c"), as_columns(q, "q", "finite or NaN")
    absent = conditions is None or np.shape(conditions)[1:] == (0,)
    conditions = np.zeros((len(c), 0)) if absent else as_columns(conditions, "conditions")
    for name, table in (("q", q), ("conditions", conditions)):
        if len(table) != len(c):
            raise InputError(f"c has {len(c)} rows but {name} has {len(table)}. Give one row per measurement in each.")
    if not len(c):
        raise InputError("c and q have no rows. Give one row per measurement.")
    return c, q, conditions


def checked_std(std: Any, data: Measurements) -> np.ndarray:
    """A measured standard deviation for each loading."""
    return as_deviations(std, np.asarray(data.q), "bound state", "zero or positive")


def checked_nbound(nbound: Sequence[int] | None, components: int | None, states: int | None) -> tuple[int, ...]:
    """The number of bound states of each component, one each by default, checked against the counts that are known."""
    if nbound is None:
        if components is not None and states is not None and components != states:
            raise InputError(
                f"There are {components} components but {states} bound states. Say how many states each component has "
                "with nbound, such as nbound=[0, 1] for a salt and a protein."
            )
        return (1,) * (components or states or 1)
    counts = np.atleast_1d(as_numpy(nbound, "nbound"))
    if counts.ndim != 1 or not np.all(np.isfinite(counts) & (counts >= 0) & (counts == np.round(counts))):
        raise InputError(f"nbound must be a list of whole numbers, zero or more, but is {nbound}.")
    nbound = tuple(map(int, counts))
    if components not in (None, len(nbound)):
        raise InputError(f"nbound has {len(nbound)} entries for {components} components. Give one per component.")
    if states not in (None, sum(nbound)):
        raise InputError(f"nbound adds up to {sum(nbound)} bound states, but there are {states}. Make them agree.")
    return nbound


def owners(nbound: Sequence[int]) -> np.ndarray:
    """The component of each bound state."""
    return np.repeat(np.arange(len(nbound)), nbound)


def competition_is_measured(data: Measurements, nbound: Sequence[int]) -> bool:
    """Whether each component that binds was measured beside each of the others."""
    measured = ~np.isnan(np.asarray(data.q))
    present = np.asarray(data.c)[:, owners(nbound)] != 0
    return bool(np.all((present & measured).T.astype(float) @ present > 0))


def default_labels(nbound: Sequence[int], nconditions: int) -> Labels:
    """c and q for one component; c_1, q_1, q_2_1 and so on for more."""
    tails = [f"_{i + 1}" if len(nbound) > 1 else "" for i in range(len(nbound))]
    inputs = [f"c{tail}" for tail in tails] + [f"condition_{i + 1}" for i in range(nconditions)]
    outputs = [
        f"q{tail}_{state + 1}" if count > 1 else f"q{tail}"
        for tail, count in zip(tails, nbound, strict=True)
        for state in range(count)
    ]
    return Labels(tuple(map(Label, inputs)), tuple(map(Label, outputs)))


def checked_labels(labels: Labels | None, nbound: Sequence[int], nconditions: int, *tables: Any) -> Labels | None:
    """`labels`, or else the names of whichever of the tables c, q and conditions are pandas objects."""
    default = default_labels(nbound, nconditions)
    if labels is None:
        c, q, conditions = map(frame_labels, tables)
        if not (c or q or conditions):
            return None
        inputs = (c or default.inputs[: len(nbound)]) + (conditions or default.inputs[len(nbound) :])
        return Labels(inputs, q or default.outputs)
    if (len(labels.inputs), len(labels.outputs)) != (len(default.inputs), len(default.outputs)):
        raise InputError(f"labels must name {len(default.inputs)} inputs and {len(default.outputs)} outputs.")
    return labels
