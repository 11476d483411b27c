"""What a process says about its binding, and the same process with another isotherm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.measurements import checked_nbound, owners
from gprjax.column import LangmuirBinding, LinearBinding, Process, StericMassAction
from gprjax.core.errors import InputError


def bound_states(processes: Sequence[Process], nbound: Sequence[int] | None) -> tuple[int, ...]:
    """As given, or else one state for each component that binds: an outlet shows only the sum of several."""
    components = processes[0].feed.components
    if any(process.feed.components != components for process in processes):
        raise InputError("All experiments need the same components. Feed zero of those that one of them lacks.")
    if nbound is not None:
        nbound = checked_nbound(nbound, components, None)
    elif (binding := next((each.binding for each in processes if each.binding is not None), None)) is None:
        nbound = (1,) * components
    else:
        salts = isinstance(binding, StericMassAction)
        nbound = tuple(int(count > 0 and i >= salts) for i, count in enumerate(binding.nbound))
    if not any(nbound):
        raise InputError("No component binds, so there is no isotherm. Give nbound, with 1 for each that does.")
    return nbound


def feed_points(process: Process) -> np.ndarray:
    """The start, middle and end of every section of the feed, and last the column's first liquid."""
    powers = np.asarray(process.feed.coefficients)
    lags = (np.array([0, 0.5, 1])[:, None] * np.asarray(process.feed.durations))[..., None] ** np.arange(
        powers.shape[1]
    )
    first = np.broadcast_to(0 if process.column.initial_c is None else process.column.initial_c, powers.shape[2])
    return np.vstack([*np.einsum("tsp,spc->tsc", lags, powers), first])


def rates(process: Process, highest: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each component's kkin, whether it is kinetic, and whether that rate is only a guess."""
    law, count = process.binding, process.feed.components
    if law is None:
        return np.ones(count), np.zeros(count, bool), False
    whose = owners(law.nbound)
    flags = np.broadcast_to(law.kinetic, len(whose))
    kinetic = np.bincount(whose, flags, count) > 0
    if isinstance(law, Binding):
        return np.asarray(law.kkin), kinetic, False
    each = np.full(len(whose), 100 / np.sum(np.asarray(process.feed.durations)))
    if isinstance(law, LinearBinding | LangmuirBinding):
        each = np.asarray(law.kd) + isinstance(law, LangmuirBinding) * np.asarray(law.ka) * highest[whose] / 2
    kkin = np.bincount(whose, each, count) / np.maximum(law.nbound, 1)
    guessed = kinetic.any() and not (isinstance(law, LinearBinding) and np.all(each > 0))
    return np.where(kinetic & (kkin > 0), kkin, 1), kinetic, bool(guessed)


def with_isotherm(process: Process, isotherm: AbstractIsotherm, highest: np.ndarray) -> Process:
    """The process with this isotherm under its own rates. Initial loadings keep each component's total."""
    nbound = isotherm.nbound
    kkin, kinetic, _ = rates(process, highest)
    old, modes, start = process.binding, kinetic[owners(nbound)], getattr(process.column, "initial_q", None)
    changes: dict[str, Any] = {}
    if old is not None and tuple(old.nbound) == nbound:
        modes = old.kinetic
    elif old is not None and start is not None:
        totals = np.bincount(owners(old.nbound), np.broadcast_to(start, sum(old.nbound)), len(nbound))
        changes["initial_q"] = (totals / np.maximum(nbound, 1))[owners(nbound)]
    binding = Binding(isotherm, kkin, kinetic=np.asarray(modes).tolist())
    return process.with_column(binding=binding, **changes)
