"""Simulating many experiments, and their derivatives, with one compiled program for all that share a structure.

Compiling costs far more than simulating, so the experiments are made as alike as they can be: all get the same number
of output times, and lose their names and measured values. Those that then differ in values alone form a group. A group
is stacked into one batch, which is spread over the cores or the devices.

Derivatives are taken in forward mode, since a fit has few unknowns and many measured values.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from gprjax.column import Grid, Process, Solver
from gprjax.column.evaluation import evaluate
from gprjax.core.blocks import padded_size
from gprjax.core.checks import array_module, is_traced, on_device
from gprjax.core.devices import batch_map
from gprjax.core.threads import side_by_side
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.fractions import Sampling
from gprjax.estimation.unknowns import Levels, Unknowns, with_values
from gprjax.inference.space import Numbers

_Result = TypeVar("_Result")
Corrections = Sequence[Float[np.ndarray, "times components"]]

TANGENTS = 8  # directions in one sweep where their number varies, so that the same compiled code serves
_MOST_TANGENTS = 24  # directions in one sweep otherwise; more no longer fit the processor's cache


class Simulated(NamedTuple, Generic[Numbers]):
    """Each experiment's outlet at the times of its `Sampling`, and a table like its `Record`. A failed run is NaN."""

    outlets: list[Numbers]
    signals: list[Numbers]


class Simulator:
    """Runs experiments at any levels of their unknowns, each on the solver that it is given.

    `corrections`, if any are given, are added to each outlet before the detector sees it.
    `tangents` fixes the number of directions in a sweep of derivatives. By default it suits the number asked for.
    All experiments are run at the same number of `times`, which is no less than `least_times`.
    """

    def __init__(
        self, experiments: Sequence[Experiment], unknowns: Unknowns, tangents: int | None = None, least_times: int = 1
    ) -> None:
        self._unknowns = unknowns
        self._tangents = tangents
        self._samplings = [
            Sampling.of(np.asarray(each.times), each.fractions, each.process.feed) for each in experiments
        ]
        self.times = length = max(padded_size(max(len(each.times) for each in self._samplings)), least_times)
        self._padded: list[Experiment] = []
        self._sources: list[np.ndarray] = []  # which of each experiment's times the padded ones are
        self._own_rows: list[np.ndarray] = []  # where each experiment's times are among the padded ones
        for experiment, (times, *_) in zip(experiments, self._samplings, strict=True):
            # Repeats are spread evenly, so that they do not tilt the error that `refine` measures.
            source = np.arange(length) * len(times) // length
            self._padded.append(_blank(experiment, times[source]))
            self._sources.append(source)
            self._own_rows.append(np.searchsorted(source, np.arange(len(times))))

        groups: dict[Hashable, int] = {}
        keys = [(_structure(each), unknowns.paths(i)) for i, each in enumerate(self._padded)]
        self._group = [groups.setdefault(key, len(groups)) for key in keys]
        self._stacks: dict[tuple[int, ...], tuple[Experiment, Experiment]] = {}

    def processes(self, levels: Levels) -> list[Process]:
        """The processes as they are run, at the padded times, without solvers."""
        return [experiment.process for experiment in self._unknowns.rebuild(self._padded, levels)]

    def own_rows(self, experiment: int, padded: Float[ArrayLike, "padded ..."]) -> Float[np.ndarray, "times ..."]:
        """The rows of a table at the padded times that belong to an experiment's own."""
        return np.asarray(padded)[self._own_rows[experiment]]

    def in_common(self, solvers: Sequence[Solver]) -> list[Solver]:
        """For each experiment, the finest of the solvers in its group that use the same schemes."""
        common = list(solvers)
        for members in self._split_groups([_schemes(solver) for solver in solvers]):
            finest = _finest_solver([solvers[i] for i in members])
            for i in members:
                common[i] = finest
        return common

    def outputs(
        self, levels: Numbers, solvers: Sequence[Solver], corrections: Corrections | None = None
    ) -> Simulated[Numbers]:
        """The outlets and the signals. It also works under `jit` and `grad`."""
        flats = self._unknowns.flat_values(levels)
        batches = self._batches(solvers)
        results = [self._launch(members, solvers, flats, corrections, None) for members in batches]
        if not is_traced(levels):
            results = jax.device_get(results)
        tables = {}
        for members, result in zip(batches, results, strict=True):
            tables |= {i: padded[self._own_rows[i]] for i, padded in zip(members, result, strict=True)}
        return self._parted([tables[i] for i in range(len(solvers))])

    def slopes(
        self,
        levels: Levels,
        solvers: Sequence[Solver],
        basis: Float[np.ndarray, "unknowns directions"],
        corrections: Corrections | None = None,
    ) -> Simulated[np.ndarray]:
        """The derivatives of the `outputs` along the columns of `basis`, which become their last axis.

        An experiment sweeps only the directions that touch it, so a value per experiment costs one direction in all.
        """
        flats = self._unknowns.flat_values(levels)
        directions = self._unknowns.flat_directions(np.nan_to_num(levels), basis)  # NaN would seem to touch all
        touching = [np.flatnonzero(own.any(axis=0)) for own in directions]
        tables = [
            np.zeros((len(rows), len(experiment.signals) + experiment.process.feed.components, basis.shape[1]))
            for rows, experiment in zip(self._own_rows, self._padded, strict=True)
        ]
        for members in self._batches(solvers):
            count = max(len(touching[i]) for i in members)
            if not count:
                continue
            sweeps = math.ceil(count / (self._tangents or _MOST_TANGENTS))
            width = self._tangents or math.ceil(count / sweeps)
            tangents = np.zeros((len(members), sweeps * width, len(flats[members[0]])))
            for row, i in enumerate(members):
                tangents[row, : len(touching[i])] = directions[i][:, touching[i]].T
            sweep = partial(self._launch, members, solvers, flats, corrections)
            swept = np.concatenate(jax.device_get(side_by_side(sweep, np.split(tangents, sweeps, axis=1))), axis=-1)
            for row, i in enumerate(members):
                tables[i][..., touching[i]] = swept[row, self._own_rows[i], :, : len(touching[i])]
        return self._parted(tables)

    def _parted(self, tables: list[Numbers]) -> Simulated[Numbers]:
        """From each experiment's table of its signals beside its outlet."""
        counts = [len(experiment.signals) for experiment in self._padded]
        outlets = [table[:, count:] for table, count in zip(tables, counts, strict=True)]
        return Simulated(outlets, list(map(Sampling.gather, self._samplings, tables, counts)))

    def _split_groups(self, keys: Sequence[Hashable]) -> list[tuple[int, ...]]:
        """The numbers of the experiments that have both the same group and the same key."""
        alike = defaultdict(list)
        for i, key in enumerate(keys):
            alike[self._group[i], key].append(i)
        return [tuple(members) for members in alike.values()]

    def _batches(self, solvers: Sequence[Solver]) -> list[tuple[int, ...]]:
        """The experiments that run together: those of one group to which `in_common` gave the very same solver."""
        return self._split_groups([id(solver) for solver in solvers])

    def _launch(
        self,
        members: tuple[int, ...],
        solvers: Sequence[Solver],
        flats: list[Numbers],
        corrections: Corrections | None,
        tangents: Float[np.ndarray, "members directions elements"] | None,
    ) -> PyTree[Array]:
        """Start one batch, for its signals and outlets or, given `tangents`, for their derivatives."""
        if members not in self._stacks:
            arrays, rests = zip(*(eqx.partition(self._padded[i], eqx.is_array) for i in members), strict=True)
            self._stacks[members] = jax.tree.map(lambda *leaves: on_device(np.stack(leaves)), *arrays), rests[0]
        stacked, rest = self._stacks[members]
        own_flats = [flats[i] for i in members]
        added = np.zeros((*stacked.times.shape, self._padded[members[0]].process.feed.components))
        if corrections is not None:
            added = np.stack([corrections[i][self._sources[i]] for i in members])
        batch = stacked, array_module(own_flats).stack(own_flats), added, tangents
        return map_members(_run_member, batch, rest, self._unknowns.paths(members[0]), solvers[members[0]])


def map_members(function: Callable[..., _Result], batch: PyTree, *shared: PyTree) -> _Result:
    """`batch_map` for columns. A CPU takes its share in turn, so that no member waits for another's time steps."""
    count = len(jax.tree.leaves(batch)[0])
    devices = jax.devices()[:count] if jax.process_count() == 1 else None
    block = 1 if jax.default_backend() == "cpu" else None
    return batch_map(function, batch, *shared, devices=devices, block=block)


def _run_member(
    member: tuple[Experiment, Array, Array, Array | None], rest: Experiment, paths: tuple[str, ...], solver: Solver
) -> Array:
    """One experiment's signals beside its outlet, or their derivatives along each of its tangents."""
    arrays, flat, correction, tangents = member

    def run(flat: Array) -> Array:
        experiment = with_values(eqx.combine(arrays, rest), paths, flat)
        outlet = evaluate(experiment.process.replace(solver=solver), experiment.times).outlet + correction
        return jnp.hstack([experiment.detect(outlet), outlet])

    def signals_along(tangent: Array) -> Array:
        return jax.jvp(run, (flat,), (tangent,))[1]

    return run(flat) if tangents is None else jax.vmap(signals_along, out_axes=-1)(tangents)


def _blank(experiment: Experiment, times: Float[np.ndarray, " padded"]) -> Experiment:
    """The experiment at other times, without anything that would set its compiled code apart from another's."""
    count = len(experiment.signals)
    return experiment.replace(
        process=experiment.process.replace(times=times, solver=None),
        times=times,
        measured=np.zeros((len(times), count)),
        std=None,
        fractions=None,
        name=None,
        signals=[""] * count,
    )


def _structure(experiment: Experiment) -> Hashable:
    """All that compiled code depends on: the tree, its arrays' shapes and its other leaves."""
    leaves, tree = jax.tree.flatten(experiment)
    return tree, tuple(leaf.shape if eqx.is_array(leaf) else leaf for leaf in leaves)


def _schemes(solver: Solver) -> Hashable:
    return tuple(None if grid is None else (type(grid.axial), type(grid.radial)) for grid in solver.grids)


def _finest_solver(solvers: Sequence[Solver]) -> Solver:
    """A solver that is at least as fine as each of these, which use the same schemes."""
    by_unit = zip(*(solver.grids for solver in solvers), strict=True)
    grids = tuple(_finest_grid([grid for grid in own if grid is not None]) for own in by_unit)
    tolerance = min(float(solver.tolerance) for solver in solvers)
    return Solver(grids, tolerance, max(solver.max_steps for solver in solvers))


def _finest_grid(grids: Sequence[Grid]) -> Grid | None:
    if not grids:  # a tank has none
        return None
    axial = max((grid.axial for grid in grids), key=lambda scheme: scheme.points)
    radials = [grid.radial for grid in grids if grid.radial is not None]
    return Grid(axial, max(radials, key=lambda scheme: scheme.points, default=None))
