"""What a process says about its feed and its binding, and the same process with another isotherm."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.measurements import checked_nbound, owners
from gprjax.column import LangmuirBinding, LinearBinding, Process, Solver, StericMassAction, Tubing, refine
from gprjax.core.errors import InputError

PerComponent = Float[np.ndarray, " components"]

_RELAXATIONS_PER_RUN = 100  # for a rate that nothing suggests: fast, but slow enough for the outlet to depend on it


class KineticRates(NamedTuple):
    """For each component its `kkin` (1/s), and whether it is `kinetic`. `guessed` rates only approximate the law's."""

    kkin: PerComponent
    kinetic: Bool[np.ndarray, " components"]
    guessed: bool


def refined_solver(process: Process, accuracy: float) -> Solver:
    """The solver that `refine` chooses."""
    solver = refine(process, accuracy).solver
    assert solver is not None
    return solver


def feed_points(process: Process) -> Float[np.ndarray, "points components"]:
    """The feed at the starts of all its sections, then at their middles and their ends, and last the first liquid."""
    coefficients = np.asarray(process.feed.coefficients)  # (sections, powers of the time, components)
    _, powers, components = coefficients.shape
    times = np.outer([0, 0.5, 1], np.asarray(process.feed.durations))
    fed = np.einsum("tsp,spc->tsc", times[..., None] ** np.arange(powers), coefficients)
    initial = 0 if process.column.initial_c is None else process.column.initial_c
    return np.vstack([*fed, np.broadcast_to(initial, components)])


def fed_by_section(process: Process) -> tuple[Float[np.ndarray, "sections components"], PerComponent]:
    """The feed at the middle of each section, and the first liquid."""
    points = feed_points(process)
    return np.split(points[:-1], 3)[1], points[-1]


def bound_states(processes: Sequence[Process], nbound: Sequence[int] | None) -> tuple[int, ...]:
    """`nbound` as given, or else one state for each component that binds: an outlet shows only the sum of several."""
    components = processes[0].feed.components
    if any(process.feed.components != components for process in processes):
        raise InputError("All experiments need the same components. Feed zero of those that one of them lacks.")
    laws = [process.binding for process in processes if process.binding is not None]
    if nbound is not None:
        counts = list(checked_nbound(nbound, components, None))
    elif laws:
        counts = [min(count, 1) for count in laws[0].nbound]
        if isinstance(laws[0], StericMassAction):
            counts[0] = 0  # its salt becomes a condition of the isotherm
    else:
        counts = [1] * components
    if not any(counts):
        raise InputError("No component binds, so there is no isotherm. Give nbound, with 1 for each that does.")
    return tuple(counts)


def rates(process: Process, highest: PerComponent) -> KineticRates:
    """The rates of a linear driving force that stand for the process's own law, up to these concentrations.

    A linear law relaxes at exactly `kd`. Langmuir's relaxes at `kd + ka c`, which is taken halfway up the range.
    """
    law = process.binding
    components = process.feed.components
    if law is None:
        return KineticRates(np.ones(components), np.zeros(components, bool), guessed=False)
    owner = owners(law.nbound)
    kinetic = np.bincount(owner, np.broadcast_to(law.kinetic, len(owner)), components) > 0
    if isinstance(law, Binding):
        return KineticRates(np.asarray(law.kkin), kinetic, guessed=False)

    if isinstance(law, LinearBinding):
        of_states = np.asarray(law.kd)
    elif isinstance(law, LangmuirBinding):
        of_states = np.asarray(law.kd) + np.asarray(law.ka) * highest[owner] / 2
    else:
        of_states = np.full(len(owner), _RELAXATIONS_PER_RUN / np.sum(np.asarray(process.feed.durations)))
    kkin = np.bincount(owner, of_states, components) / np.maximum(law.nbound, 1)
    exact = isinstance(law, LinearBinding) and np.all(of_states > 0)
    return KineticRates(np.where(kinetic & (kkin > 0), kkin, 1), kinetic, guessed=bool(kinetic.any() and not exact))


def say_if_rates_are_guessed(process: Process, remedy: str) -> None:
    """Warn that `with_isotherm` has no exact `kkin` for this process, and will take a guess."""
    own = rates(process, feed_points(process).max(axis=0))
    if own.guessed:
        guesses = ", ".join(f"{rate:.3g}" for rate in own.kkin[own.kinetic])
        law = type(process.binding).__name__
        logging.getLogger("gprjax").warning("A %s has no kkin, so it is guessed as %s 1/s. %s", law, guesses, remedy)


def with_isotherm(process: Process, isotherm: AbstractIsotherm, highest: PerComponent) -> Process:
    """The process with this isotherm under its own `rates`. Initial loadings keep each component's total."""
    old = process.binding
    own = rates(process, highest)
    if old is not None and tuple(old.nbound) == isotherm.nbound:
        return process.with_column(binding=Binding(isotherm, own.kkin, kinetic=np.asarray(old.kinetic).tolist()))

    owner = owners(isotherm.nbound)
    binding = Binding(isotherm, own.kkin, kinetic=own.kinetic[owner].tolist())
    initial_q = None if isinstance(process.column, Tubing) else process.column.initial_q
    if old is None or initial_q is None:
        return process.with_column(binding=binding)
    totals = np.bincount(owners(old.nbound), np.broadcast_to(initial_q, sum(old.nbound)), len(isotherm.nbound))
    shares = totals / np.maximum(isotherm.nbound, 1)
    return process.with_column(binding=binding, initial_q=shares[owner])
