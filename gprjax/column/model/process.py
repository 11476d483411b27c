"""A process: units in series, a feed, and the times of interest.

A process is an immutable pytree, so JAX can differentiate by its values and batch over them. Building one checks that
its parts fit together, and the methods that change it return a copy that was checked again.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, TypeVar

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.rate_law import RateLaw, as_rate_law
from gprjax.column.model.feed import Feed, Values
from gprjax.column.model.solver import Solver
from gprjax.column.model.units import Column, Tank, Tubing, Unit, binding_of, diffuses_in_pores
from gprjax.core.checks import array_module, checked, is_traced, on_device
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError, suggestion
from gprjax.core.fields import fixed

Module = TypeVar("Module", bound=eqx.Module)
Times = Float[Array | np.ndarray, " times"]

_DEFAULT_TIMES = 1001
_FEWEST_MOVABLE_TIMES = 100  # someone who asks for fewer wants a few values, and no picture of the peaks
_END_SLACK = 1e-9  # of the feed's length; a sum of durations may round to slightly less than the last time
_PER_COMPONENT = ("dispersion", "film_diffusion", "pore_diffusion", "pore_accessibility", "initial_c", "initial_cp")
_PER_STATE = ("surface_diffusion", "initial_q")


class Process(Summarised):
    """The `feed` flows through the `upstream` units, the `column` (or a tank) and the `downstream` units.

    `times` (s) are where the outlet is reported. By default there are 1,001 even ones, which `refine` and `simulate`
    move if they would miss a peak. `movable_times` says whether they may, and is false by default for given times.
    `solver` says how to solve the process; `refine` chooses it. `components` names the components, by default as the
    binding's isotherm does.
    `cadet_version` is 5 or 6 if the process came from a CADET file, and is what `gprjax.cadet.write` then writes.
    `cadet_rescaling` holds the factors by which an export had multiplied that file's components, if it had.
    """

    _: KW_ONLY
    column: Unit
    feed: Feed
    times: Float[Array, " times"] = fixed()
    upstream: tuple[Unit, ...]
    downstream: tuple[Unit, ...]
    solver: Solver | None = fixed()
    components: tuple[str, ...] | None = eqx.field(static=True)
    cadet_version: int | None = eqx.field(static=True)
    cadet_rescaling: tuple[float, ...] | None = eqx.field(static=True)
    movable_times: bool = eqx.field(static=True)

    def __init__(
        self,
        column: Unit,
        feed: Feed,
        times: Values | None = None,
        *,
        upstream: Sequence[Unit] | Unit = (),
        downstream: Sequence[Unit] | Unit = (),
        solver: Solver | None = None,
        components: Sequence[str] | None = None,
        cadet_version: int | None = None,
        cadet_rescaling: Sequence[float] | None = None,
        movable_times: bool | None = None,
    ) -> None:
        if not isinstance(feed, Feed):
            raise InputError(f"feed must be a Feed, not {type(feed).__name__}. See Feed.pulse and Feed.steps.")
        self.column, self.feed, self.solver = column, feed, solver
        self.cadet_version = cadet_version
        self.cadet_rescaling = None if cadet_rescaling is None else tuple(map(float, cadet_rescaling))
        self.upstream = tuple(upstream) if isinstance(upstream, Sequence) else (upstream,)
        self.downstream = tuple(downstream) if isinstance(downstream, Sequence) else (downstream,)
        self.times = on_device(_even_times(feed, _DEFAULT_TIMES) if times is None else checked_times(times, feed))
        self.movable_times = times is None if movable_times is None else bool(movable_times)
        self.components = None if components is None else tuple(map(str, components))
        if self.components is not None and len(self.components) != feed.components:
            raise InputError(f"components has {len(self.components)} names, but the feed has {feed.components}.")
        if self.cadet_rescaling is not None and len(self.cadet_rescaling) != feed.components:
            raise InputError(f"cadet_rescaling needs one factor per component ({feed.components}), or None.")
        for unit in self.units:
            _check_unit(unit, feed.components)
        if solver is not None:
            _check_solver(solver, self.units)

    @property
    def units(self) -> tuple[Unit, ...]:
        """Every unit, in the order of the flow."""
        return (*self.upstream, self.column, *self.downstream)

    @property
    def binding(self) -> Any:
        """The column's binding as it was given, which may be of any class, or None."""
        return binding_of(self.column)

    @property
    def isotherm(self) -> AbstractIsotherm | None:
        """The isotherm inside the column's binding, if it has one."""
        return getattr(self.binding, "isotherm", None)

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each component."""
        count = self.feed.components
        labels = None if self.isotherm is None else self.isotherm.labels
        if self.components is None and labels is not None:
            return tuple(str(label) for label in labels.inputs[:count])
        return self.components or (("c",) if count == 1 else tuple(f"c_{i}" for i in range(count)))

    @property
    def binds(self) -> tuple[bool, ...]:
        """Whether each component binds to the column. An ion exchanger's salt, which fills what is left, does not."""
        if self.binding is None:
            return (False,) * self.feed.components
        dependent, first, binds = getattr(self.binding, "dependent_states", ()), 0, []
        for count in self.binding.nbound:
            binds.append(any(state not in dependent for state in range(first, first + count)))
            first += count
        return tuple(binds)

    def replace(self, **changes: Any) -> "Process":
        """A copy with other arguments, such as `feed=`, `times=` or `solver=`.

        Another feed spreads the same number of times evenly over itself, and `times=None` restores the default.
        """
        implied: dict[str, Any] = {}
        if "times" in changes:
            implied = {"movable_times": None}
        elif isinstance(changes.get("feed"), Feed):
            count = len(self.times)
            implied = {"times": _even_times(changes["feed"], count), "movable_times": count >= _FEWEST_MOVABLE_TIMES}
        return _rebuilt(self, **(implied | changes))

    def with_column(self, **changes: Any) -> "Process":
        """A copy whose column has other arguments, such as `porosity=`. The solver stays: `refine` checks it anew."""
        implied = {"area": None} if "diameter" in changes else {}
        return self.replace(column=_rebuilt(self.column, **(implied | changes)))

    def with_binding(self, binding: RateLaw | None) -> "Process":
        """A copy whose column has another binding. Initial loadings stay only if they are of the same states."""
        if self.binding is not None and binding is not None:
            old, new = as_rate_law(self.binding), as_rate_law(binding)
            if tuple(old.nbound) == tuple(new.nbound) and old.dependent_states == new.dependent_states:
                return self.with_column(binding=binding)
        return self.with_column(binding=binding, initial_q=None)

    def summary(self) -> str:
        kinds = [unit.model if isinstance(unit, Column) else type(unit).__name__.lower() for unit in self.units]
        switches = self.feed.switch_times
        lines = [
            " > ".join(kinds),
            f"components: {', '.join(self.names)}",
            f"binding: {'none' if self.binding is None else type(self.binding).__name__}",
            f"feed: {len(switches) - 1} section(s), from {switches[0]:g} to {switches[-1]:g} s",
            f"solver: {'chosen by refine' if self.solver is None else self.solver.summary()}",
        ]
        return "\n".join(lines)


def _rebuilt(module: Module, **changes: Any) -> Module:
    known = [field.name for field in dataclasses.fields(module)]
    for name in changes.keys() - {*known, "diameter"}:
        raise InputError(f'A {type(module).__name__} has no "{name}". {suggestion(name, known)}')
    return dataclasses.replace(module, **changes)


def _even_times(feed: Feed, count: int) -> Times:
    """`count` times from the feed's start to its end. A single one is the end."""
    switches = feed.switch_times
    if count == 1:
        return switches[-1:]
    return array_module(switches).linspace(switches[0], switches[-1], count)


def checked_times(given: Values, feed: Feed) -> Times:
    """Output times that rise, and lie within the feed where both are concrete."""
    times = checked(given, "times")
    if times.ndim != 1 or not times.size:
        raise InputError(f"times must be a vector of one or more times, but has the shape {times.shape}.")
    if is_traced(times):
        return times
    known = np.asarray(times)
    if (falls := np.flatnonzero(np.diff(known) < 0)).size:
        raise InputError(f"times must not fall, but {known[falls[0] + 1]:g} follows {known[falls[0]]:g}. Sort them.")
    if not is_traced(feed.start, feed.durations):
        start, end = feed.switch_times[np.array([0, -1])]
        if known[0] < start or known[-1] <= start or known[-1] > end + _END_SLACK * (end - start):
            raise InputError(
                f"times run from {known[0]:g} to {known[-1]:g} s, but the feed from {start:g} to {end:g} s. "
                "Lengthen the feed, or ask for times within it and after its start."
            )
    return times


def _check_unit(unit: Unit, components: int) -> None:
    """Raise unless the unit's values and its binding suit this number of components."""
    if not isinstance(unit, Column | Tubing | Tank):
        raise InputError(f"A unit must be a Column, Tubing or Tank, not {type(unit).__name__}.")
    binding, states = binding_of(unit), None
    if binding is not None:
        binding = as_rate_law(binding)
        if len(binding.nbound) != components:
            raise InputError(f"The binding has {len(binding.nbound)} component(s), but the feed has {components}.")
        if isinstance(unit, Tank) and unit.solid_volume is None:
            raise InputError("A tank with a binding needs a solid_volume (m³).")
        states = sum(binding.nbound)
    for names, count, what in ((_PER_COMPONENT, components, "component"), (_PER_STATE, states, "bound state")):
        for name in names:
            value = getattr(unit, name, None)
            if value is not None and count is not None and value.shape not in ((), (1,), (count,)):
                raise InputError(f"{name} has the shape {value.shape}. Give one value, or one per {what} ({count}).")


def _check_solver(solver: Solver, units: tuple[Unit, ...]) -> None:
    if len(solver.grids) != len(units):
        raise InputError(
            f"The solver has {len(solver.grids)} grid(s) for {len(units)} unit(s). Give one per unit, with None for a "
            "tank, or give solver=None and call refine."
        )
    for unit, grid in zip(units, solver.grids, strict=True):
        if grid is None and not isinstance(unit, Tank):
            raise InputError(f"A {type(unit).__name__} needs a Grid. Give one, or give solver=None and call refine.")
        if grid is not None and grid.radial is None and diffuses_in_pores(unit):
            raise InputError("The general rate model needs a radial grid, as in Grid(Galerkin(8), Radau(6)).")
