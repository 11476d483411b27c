"""A process: units in series, a feed, and the times of interest."""

import dataclasses
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, TypeVar

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.rate_law import RateLaw, as_rate_law
from gprjax.column.model.feed import Feed, Values
from gprjax.column.model.solver import Solver
from gprjax.column.model.units import Column, Tank, Tubing, Unit
from gprjax.core.checks import array_module, checked, is_traced, on_device
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError, suggestion
from gprjax.core.fields import fixed

Module = TypeVar("Module", bound=eqx.Module)

_PER_COMPONENT = ("dispersion", "film_diffusion", "pore_diffusion", "pore_accessibility", "initial_c", "initial_cp")
_PER_STATE = ("surface_diffusion", "initial_q")


class Process(Summarised):
    """The `feed` flows through the `upstream` units, the `column` (or a tank) and the `downstream` units.

    `times` (s) are where the outlet is reported: 1,001 even ones by default. `solver` says how to solve the process;
    `refine` chooses it. `components` names the components, by default as the binding's isotherm does.
    `cadet_version` is 5 or 6 if the process came from a CADET file, and is what `gprjax.cadet.write` then writes.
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
    ) -> None:
        if not isinstance(feed, Feed):
            raise InputError(f"feed must be a Feed, not {type(feed).__name__}. See Feed.pulse and Feed.steps.")
        self.column, self.feed, self.solver = column, feed, solver
        self.cadet_version = cadet_version
        self.upstream = tuple(upstream) if isinstance(upstream, Sequence) else (upstream,)
        self.downstream = tuple(downstream) if isinstance(downstream, Sequence) else (downstream,)
        if times is None:
            switches = feed.switch_times
            self.times = on_device(array_module(switches).linspace(switches[0], switches[-1], 1001))
        else:
            self.times = on_device(checked_times(times, feed))
        self.components = None if components is None else tuple(map(str, components))
        if self.components is not None and len(self.components) != feed.components:
            raise InputError(f"components has {len(self.components)} names, but the feed has {feed.components}.")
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
        return getattr(self.column, "binding", None)

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each component."""
        count = self.feed.components
        labels = getattr(getattr(self.binding, "isotherm", None), "labels", None)
        if self.components is None and labels is not None:
            return tuple(str(label) for label in labels.inputs[:count])
        return self.components or (("c",) if count == 1 else tuple(f"c_{i}" for i in range(count)))

    def replace(self, **changes: Any) -> "Process":
        """A copy with other arguments, such as `feed=`, `times=` or `solver=`. Another feed resets the times."""
        return _rebuilt(self, **({"times": None} if "feed" in changes else {}) | changes)

    def with_column(self, **changes: Any) -> "Process":
        """A copy whose column has other arguments, such as `porosity=`. The solver stays: `refine` checks it anew."""
        return self.replace(column=_rebuilt(self.column, **({"area": None} if "diameter" in changes else {}) | changes))

    def with_binding(self, binding: RateLaw | None) -> "Process":
        """A copy whose column has another binding. Initial loadings stay only if they are of the same states."""
        old = self.binding
        same = old is not None and binding is not None and tuple(old.nbound) == tuple(getattr(binding, "nbound", ()))
        keep = same and as_rate_law(old).dependent_states == as_rate_law(binding).dependent_states
        return self.with_column(binding=binding, **({} if keep else {"initial_q": None}))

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


def checked_times(given: Values, feed: Feed) -> Any:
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
        if known[0] < start or known[-1] <= start or known[-1] > end + 1e-9 * (end - start):
            raise InputError(
                f"times run from {known[0]:g} to {known[-1]:g} s, but the feed from {start:g} to {end:g} s. "
                "Lengthen the feed, or ask for times within it and after its start."
            )
    return times


def _check_unit(unit: Unit, components: int) -> None:
    if not isinstance(unit, Column | Tubing | Tank):
        raise InputError(f"A unit must be a Column, Tubing or Tank, not {type(unit).__name__}.")
    binding, states = getattr(unit, "binding", None), None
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
        if grid is not None and grid.radial is None and getattr(unit, "pore_diffusion", None) is not None:
            raise InputError("The general rate model needs a radial grid, as in Grid(Galerkin(8), Radau(6)).")
