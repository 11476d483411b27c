"""The runs by which one setting is judged: one for each draw of the model, each with its own upset in operation.

A draw is kept as the arrays in which it differs from the others, so memory grows with the draws and no faster. An
accelerator, or several devices, run the draws as one batch. A lone CPU device runs them one by one on all its cores,
so that no run waits for another's time steps, and any number of draws shares one compiled program.
"""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from gprjax.binding.distillation.approximation import is_approximation
from gprjax.column import Feed, Process, Solution, Solver
from gprjax.column.drawn import drawn_values, part_at, with_drawn
from gprjax.column.evaluation import evaluate
from gprjax.core.compiled import Flattened, compiled
from gprjax.core.devices import batch_map
from gprjax.core.errors import InputError
from gprjax.core.solved import without_records
from gprjax.core.threads import side_by_side
from gprjax.design import cycles
from gprjax.design.elution import Elution, PerComponent, Targets
from gprjax.design.recipe import Leaves, Position, Recipe, Tree, Upset, leaves_of, with_leaves
from gprjax.estimation import Estimate

_DRAWS_AT_ONCE = 64  # a model is always drawn from in batches of this size, which then compile once
_MOST_POINTS = 64_001  # output times of a run
_ISOTHERM = ".column.binding.isotherm"


class Members(NamedTuple):
    """The draws and upsets of some runs."""

    drawn: Leaves  # with a leading axis of runs
    upsets: Upset

    @property
    def size(self) -> int:
        return len(self.upsets.factors)

    def at(self, places: slice | np.ndarray) -> "Members":
        return jax.tree.map(lambda rows: rows[places], self)

    def first(self, count: int) -> "Members":
        return self.at(slice(count))


class Run(NamedTuple):
    """One run, or with a leading axis several."""

    elution: Elution
    slopes: Elution | None  # its derivatives by the position, along a last axis
    ok: Bool[Array, "*runs"]
    drift: Float[Array, "*runs"]  # from a steady cycle
    missed_peak: Bool[Array, "*runs"]
    reached: Float[Array, "*runs 2 components"]  # the lowest and highest concentrations where there was solute


class _Reading(NamedTuple):
    """How the outlet of a run is read."""

    targets: Targets
    weights: PerComponent | None
    points: int
    cycles: np.ndarray | None  # how many are run; None for a single run


class Ensemble:
    """Draws members and runs them. It remembers how many cycles and output times the runs have needed."""

    def __init__(
        self,
        recipe: Recipe,
        targets: Targets,
        weights: PerComponent | None,
        cyclic: bool,
        estimate: Estimate | None,
        use_draws: bool,
    ) -> None:
        self.recipe, self.targets, self.weights, self.cyclic, self.estimate = recipe, targets, weights, cyclic, estimate
        self._estimated = {}
        if estimate is not None:
            paths = drawn_values(estimate.draws(0, _DRAWS_AT_ONCE))
            self._estimated = {path: part_at(estimate.processes[0], path) for path in paths}
        self.example = self.process(recipe.centre)
        isotherm = self.example.isotherm
        has_posterior = isotherm is not None and isotherm.data is not None and not is_approximation(isotherm)
        self._draws_isotherm = use_draws and has_posterior
        self.is_uncertain = self._draws_isotherm or estimate is not None or recipe.varies
        self.points = cycles.POINTS
        self._unsteady_until = 0.0  # the latest time at which a cycle was seen to begin that was not yet steady
        self._template = without_records(self.example)  # so that models of other tables share compiled code
        self._drawn_paths: list[str] | None = None

    def process(self, position: Position) -> Process:
        """The mean model at a position: what `build` makes, with the estimate's best values in it."""
        built = self.recipe.process(self.recipe.values(position))
        return with_drawn(built, self._estimated) if self._estimated else built

    def members(self, key: PRNGKeyArray, count: int, evenly: bool = False) -> Members:
        """New draws and upsets. `evenly` spreads the upsets as a Latin hypercube; otherwise they are independent."""
        count = count if self.is_uncertain else 1
        random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        shares = random.uniform(size=(count, len(self.recipe.names)))
        if evenly:
            shares = (np.argsort(random.uniform(size=shares.shape), axis=0) + shares) / count
        seeds = random.integers(2**31, size=math.ceil(count / _DRAWS_AT_ONCE)).tolist()
        batches = [] if self._drawn_paths is not None else [self._draw(seeds.pop(0))]
        batches += side_by_side(self._draw, seeds)
        return Members(jax.tree.map(lambda *rows: np.concatenate(rows)[:count], *batches), self.recipe.upsets(shares))

    def _draw(self, seed: int) -> Leaves:
        """A batch of the arrays that are uncertain. The first batch also gives the runs the structure of a draw."""
        template, drawn = without_records(self.example), {}
        if self.estimate is not None:
            processes = jax.device_get(without_records(self.estimate.draws(seed, _DRAWS_AT_ONCE, into=self.example)))
            template, drawn = _first(processes), leaves_of(processes)
        is_estimated = any(_differ(rows) for path, rows in drawn.items() if path.startswith(_ISOTHERM))
        if self._draws_isotherm and not is_estimated:
            isotherm = self.example.binding.isotherm
            isotherms = jax.device_get(without_records(isotherm.draws(seed + 1, _DRAWS_AT_ONCE)))
            template = eqx.tree_at(lambda process: process.column.binding.isotherm, template, _first(isotherms))
            drawn = {path: rows for path, rows in drawn.items() if not path.startswith(_ISOTHERM)}
            drawn |= {_ISOTHERM + path: rows for path, rows in leaves_of(isotherms).items()}
        if self._drawn_paths is None:
            self._template, self._drawn_paths = template, self._uncertain_paths(template, drawn)
        return {path: drawn[path] for path in self._drawn_paths}

    def _uncertain_paths(self, template: Process, drawn: Leaves) -> list[str]:
        """The arrays that the draws supply. They cannot be chosen as well."""
        own, moving = leaves_of(template), self.recipe.moving
        for path in moving:
            if path not in own or (path in drawn and _differ(drawn[path])):
                raise InputError(f'"{path[1:]}" is uncertain, but build sets it from the values. Leave it as fitted.')
        # All of an isotherm is taken, since a rare member of its mixture may be absent from this batch.
        return [
            path for path, rows in drawn.items() if path not in moving and (_differ(rows) or path.startswith(_ISOTHERM))
        ]

    def cycles_for(self, duration: float) -> int:
        """The fewest cycles of this length that may be enough, by what earlier runs have shown."""
        return min(int(self._unsteady_until / duration) + 3 if self._unsteady_until else 2, cycles.MOST_CYCLES)

    def run(self, position: Position, members: Members, solver: Solver, slopes: bool, show_peaks: bool = False) -> Run:
        """All members at a position, as NumPy arrays. Cycles that do not become steady count as failed.

        With `show_peaks`, the output times are multiplied until they show the targets' peaks, for later runs too.
        """
        upsets = [Upset(*rows) for rows in zip(*members.upsets, strict=True)]
        if self.recipe.varies:
            moved = [self.recipe.linearised(position, upset) for upset in upsets]
        else:
            moved = [self.recipe.linearised(position, upsets[0])] * members.size
        batch = [
            ({path: rows[i] for path, rows in members.drawn.items()}, values, derivatives if slopes else None)
            for i, (values, derivatives) in enumerate(moved)
        ]
        process = eqx.tree_at(lambda process: process.solver, self._template, solver, is_leaf=lambda leaf: leaf is None)
        duration = float(np.asarray(moved[0][0].get(".feed.durations", process.feed.durations)).sum())
        count = self.cycles_for(duration) if self.cyclic and duration > 0 else 2

        while True:
            reading = _Reading(self.targets, self.weights, self.points, np.asarray(count) if self.cyclic else None)
            runs = _run_all(batch, process, reading)
            is_unsteady = runs.ok & (runs.drift > cycles.allowed_drift(process))
            if is_unsteady.any() and count < cycles.MOST_CYCLES:
                count = cycles.more_cycles(count)
            elif show_peaks and runs.missed_peak.any() and self.points < _MOST_POINTS:
                self.points = 4 * (self.points - 1) + 1
            else:
                break
        if self.cyclic and runs.ok.all() and not is_unsteady.any() and count > self.cycles_for(duration):
            self._unsteady_until = (count - 3 + 1e-9) * duration
        return runs._replace(ok=runs.ok & ~is_unsteady)

    def as_runs(self, solution: Solution, process: Process) -> Run | None:
        """The solution of a process, or of its last two cycles, as a batch of one. None if `run` would go further."""
        reading = _Reading(self.targets, self.weights, self.points, np.asarray(0) if self.cyclic else None)
        run = jax.device_get(_read(solution, process.feed, reading))
        is_final = run.ok and not run.missed_peak and run.drift <= cycles.allowed_drift(process)
        return jax.tree.map(lambda field: field[None], run) if is_final else None


def _first(batch: Tree) -> Tree:
    return jax.tree.map(lambda rows: rows[0], batch)


def _differ(rows: Array | np.ndarray) -> bool:
    return not np.array_equal(rows[1:], rows[:-1], equal_nan=True)


_Member = tuple[Leaves, Leaves, Leaves | None]  # a draw, the arrays that the values set, and their derivatives


def _run_all(batch: list[_Member], process: Process, reading: _Reading) -> Run:
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        stacked = jax.tree.map(lambda *rows: np.stack(rows), *batch)
        block = 1 if jax.default_backend() == "cpu" else None
        return jax.device_get(batch_map(_run, stacked, process, reading, block=block))

    shared = Flattened.of(process), Flattened.of(reading)

    def run(member: _Member) -> Run:
        return jax.device_get(_compiled_run(member, *shared))

    return jax.tree.map(lambda *rows: np.stack(rows), *side_by_side(run, batch))


def _run(member: _Member, process: Process, reading: _Reading) -> Run:
    drawn, values, derivatives = member

    def elute(values: Leaves) -> tuple[Elution, Run]:
        own = with_leaves(process, drawn | values)
        feed = own.feed
        if reading.cycles is None:
            switches = jnp.asarray(feed.switch_times)
            solution = evaluate(own, jnp.linspace(switches[0], switches[-1], reading.points))
        else:
            # Sections after the last output time are not run, so one program serves any number of cycles.
            own = cycles.repeated(own, cycles.MOST_CYCLES)
            solution = evaluate(own, cycles.last_two_cycles(own.feed, feed, reading.cycles, reading.points))
        run = _read(solution, feed, reading)
        return run.elution, run

    if not derivatives:
        return elute(values)[1]

    def after(step: Array) -> tuple[Elution, Run]:
        return elute({path: values[path] + derivatives[path] @ step for path in values})

    free = next(iter(derivatives.values())).shape[-1]
    slopes, run = jax.jacfwd(after, has_aux=True)(jnp.zeros(free))
    return run._replace(slopes=slopes)


_compiled_run = compiled(_run)


@compiled
def _read(solution: Solution, feed: Feed, reading: _Reading) -> Run:
    drift = jnp.zeros(())
    if reading.cycles is not None:
        drift = cycles.drift(jax.lax.stop_gradient(solution), feed)
        solution = cycles.last_cycle(solution, feed)
    elution = Elution.of(solution, reading.targets, reading.weights, cyclic=reading.cycles is not None)
    missed_peak = solution.missed_peak[reading.targets].any()
    return Run(elution, None, solution.ok, drift, missed_peak, solution.reached_with_solute)
