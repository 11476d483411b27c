"""Simulating many experiments, and their derivatives, with one compiled program for all that share a structure."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from gprjax.column import Grid, Solver
from gprjax.column.evaluation import evaluate
from gprjax.core.blocks import padded_size
from gprjax.core.checks import array_module, is_traced, on_device
from gprjax.core.devices import batch_map
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.unknowns import Unknowns, with_values

TANGENTS = 8  # in one sweep where their number varies, so that the same compiled code serves
_MOST_TANGENTS = 24  # in one sweep; more only leave the cache


class Simulated(NamedTuple):
    """One table (times, ...) per experiment. Those of a failed run are NaN."""

    outlets: list[np.ndarray]
    signals: list[np.ndarray]


def _run(experiment: Experiment, paths: tuple[str, ...], solver: Solver, flat: Any) -> tuple[Any, Any]:
    experiment = with_values(experiment, paths, flat)
    outlet = evaluate(experiment.process.replace(solver=solver), experiment.times).outlet
    return outlet, experiment.detect(outlet)


def _member(row: tuple, rest: Any, paths: tuple[str, ...], solver: Solver) -> Any:
    arrays, flat, directions = row
    experiment = eqx.combine(arrays, rest)
    if directions is None:
        return _run(experiment, paths, solver, flat)

    def along(direction: Any) -> Any:
        return jax.jvp(lambda flat: _run(experiment, paths, solver, flat)[1], (flat,), (direction,))[1]

    return jax.vmap(along, out_axes=-1)(directions)


def map_members(function: Callable[..., Any], batch: Any, *shared: Any) -> Any:
    """Columns spread over the devices. A CPU takes its share in turn, so that none waits for another's steps."""
    count = len(jax.tree.leaves(batch)[0])
    devices = jax.devices()[:count] if jax.process_count() == 1 else None
    return batch_map(function, batch, *shared, devices=devices, block=1 if jax.default_backend() == "cpu" else None)


class Simulator:
    """Experiments on a common number of output times, so that they differ in values alone wherever they can."""

    def __init__(self, experiments: Sequence[Experiment], unknowns: Unknowns, tangents: int | None = None) -> None:
        length = padded_size(max(len(each.times) for each in experiments))
        self.unknowns, self.tangents, self.padded, self._rows = unknowns, tangents, [], []
        self._stacks: dict[tuple[int, ...], tuple] = {}
        groups: dict[Any, list[int]] = {}
        for number, (each, layout) in enumerate(zip(experiments, unknowns.layouts, strict=True)):
            # Repeats are spread evenly, so that they do not tilt the error that `refine` measures.
            source, count = np.arange(length) * len(each.times) // length, len(each.signals)
            times = np.asarray(each.times)[source]
            process = each.process.replace(times=times, solver=None)
            blank = {"measured": np.zeros((length, count)), "std": None, "name": None, "signals": [""] * count}
            self.padded.append(each.replace(process=process, times=times, **blank))
            self._rows.append(np.searchsorted(source, np.arange(len(each.times))))
            leaves, structure = jax.tree.flatten(self.padded[-1])
            shapes = tuple(leaf.shape if eqx.is_array(leaf) else leaf for leaf in leaves)
            groups.setdefault((structure, shapes, layout.paths), []).append(number)
        self._groups = list(groups.values())

    def in_common(self, solvers: Sequence[Solver]) -> list[Solver]:
        """For each experiment, the finest of the solvers in its group that use the same schemes."""
        common, alike = list(solvers), {}
        for group, members in enumerate(self._groups):
            for i in members:
                schemes = tuple(grid and (type(grid.axial), type(grid.radial)) for grid in solvers[i].grids)
                alike.setdefault((group, schemes), []).append(i)
        for members in alike.values():
            own = [solvers[i] for i in members]
            grids = tuple(map(_finest, zip(*(solver.grids for solver in own), strict=True)))
            solver = Solver(grids, min(float(each.tolerance) for each in own), max(each.max_steps for each in own))
            for i in members:
                common[i] = solver
        return common

    def outputs(self, u: Any, solvers: Sequence[Solver]) -> Simulated:
        blank: Any = [None] * len(solvers)
        flats, outputs = self.unknowns.flats(u), Simulated(list(blank), list(blank))
        batches = self._batches(solvers)
        results = [self._launch(members, solvers, flats, None) for members in batches]
        results = results if is_traced(u) else jax.device_get(results)
        for members, (outlets, signals) in zip(batches, results, strict=True):
            for i, outlet, signal in zip(members, outlets, signals, strict=True):
                outputs.outlets[i], outputs.signals[i] = outlet[self._rows[i]], signal[self._rows[i]]
        return outputs

    def slopes(self, u: np.ndarray, solvers: Sequence[Solver], basis: np.ndarray) -> list[np.ndarray]:
        """Derivatives (times, signals, directions) along the columns of `basis` (unknowns, directions).

        Each experiment sweeps only the directions that touch it.
        """
        flats, natural = self.unknowns.flats(u), self.unknowns.slopes(u)[:, None] * basis
        own = [np.where(layout.unknown[:, None] >= 0, natural[layout.unknown], 0) for layout in self.unknowns.layouts]
        touched = [np.flatnonzero(directions.any(axis=0)) for directions in own]
        tables = [
            np.zeros((len(rows), len(each.signals), basis.shape[1]))
            for rows, each in zip(self._rows, self.padded, strict=True)
        ]
        for members in self._batches(solvers):
            count = max(len(touched[i]) for i in members)
            if not count:
                continue
            sweeps = -(-count // (self.tangents or _MOST_TANGENTS))
            width = self.tangents or -(-count // sweeps)
            rows = np.stack(
                [np.pad(own[i][:, touched[i]].T, [(0, sweeps * width - len(touched[i])), (0, 0)]) for i in members]
            )
            parts = [self._launch(members, solvers, flats, part) for part in np.split(rows, sweeps, axis=1)]
            for i, table in zip(members, np.concatenate(jax.device_get(parts), axis=-1), strict=True):
                tables[i][..., touched[i]] = table[self._rows[i], :, : len(touched[i])]
        return tables

    def measured_rows(self, number: int, table: Any) -> np.ndarray:
        """The rows of a padded table that belong to an experiment's own times."""
        return np.asarray(table)[self._rows[number]]

    def _batches(self, solvers: Sequence[Solver]) -> list[tuple[int, ...]]:
        batches: dict[Any, list[int]] = {}
        for group, members in enumerate(self._groups):
            for i in members:
                batches.setdefault((group, id(solvers[i])), []).append(i)
        return [tuple(members) for members in batches.values()]

    def _launch(self, members: tuple[int, ...], solvers: Sequence[Solver], flats: list, directions: Any) -> Any:
        if members not in self._stacks:
            arrays, rests = zip(*(eqx.partition(self.padded[i], eqx.is_array) for i in members), strict=True)
            self._stacks[members] = jax.tree.map(lambda *leaves: on_device(np.stack(leaves)), *arrays), rests[0]
        paths, own = self.unknowns.layouts[members[0]].paths, [flats[i] for i in members]
        rows = array_module(own).stack(own)
        stack, rest = self._stacks[members]
        return map_members(_member, (stack, rows, directions), rest, paths, solvers[members[0]])


def _finest(grids: Sequence[Any]) -> Grid | None:
    if grids[0] is None:
        return None
    axial = max((grid.axial for grid in grids), key=lambda scheme: scheme.points)
    return Grid(axial, grids[0].radial and max((grid.radial for grid in grids), key=lambda scheme: scheme.points))
