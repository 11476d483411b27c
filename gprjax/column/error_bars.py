"""Error bars on a chromatogram, from posterior draws of the isotherm or of all that an estimation found.

An outlet depends on its isotherm far from linearly, since a small change moves a sharp front. So the uncertainty is
carried through by Monte Carlo: the process runs once for each draw, and the band is made of quantiles at each time.
"""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from gprjax.binding.distillation.approximation import is_approximation
from gprjax.column.accuracy.refinement import refine
from gprjax.column.drawn import DrawnValues, drawn_values, with_drawn
from gprjax.column.evaluation import evaluate
from gprjax.column.model.feed import Values
from gprjax.column.model.process import Process
from gprjax.column.model.solver import count_points
from gprjax.column.simulation import simulate
from gprjax.column.solution import Solution
from gprjax.core.checks import is_traced
from gprjax.core.compiler import on_cpu
from gprjax.core.devices import batch_map, on_suitable_device
from gprjax.core.display import Summarised
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.progress import progress

# Draws that run together. On a CPU a larger batch only leaves the cache; an accelerator needs thousands to be busy.
_CPU_BATCH, _ACCELERATOR_BATCH = 16, 4096
_MOST_DRAWS = 100_000


class OutletBand(Summarised):
    """The `solution` with the mean isotherm, and the outlets with draws of it. Failed draws are NaN, and left out."""

    solution: Solution
    draws: Float[np.ndarray, "draws times components"]
    level: float = eqx.field(static=True)

    @property
    def failed(self) -> int:
        """How many draws could not be run."""
        return len(self.draws) - len(self._finished)

    @property
    def _finished(self) -> np.ndarray:
        return self.draws[~np.isnan(self.draws[:, 0, 0])]

    @property
    def std(self) -> Float[np.ndarray, "times components"]:
        """The standard deviation of the draws at each time."""
        return self._finished.std(axis=0, ddof=1)

    @property
    def lower(self) -> Float[np.ndarray, "times components"]:
        """With `upper`, the central interval that holds the share `level` of the draws at each time."""
        return np.quantile(self._finished, (1 - self.level) / 2, axis=0, method="median_unbiased")

    @property
    def upper(self) -> Float[np.ndarray, "times components"]:
        return np.quantile(self._finished, (1 + self.level) / 2, axis=0, method="median_unbiased")

    def summary(self) -> str:
        widths = ", ".join(f"{width:.3g}" for width in (self.upper - self.lower).max(axis=0))
        failed = f" ({self.failed} more failed)" if self.failed else ""
        count = len(self._finished)
        return f"{self.solution.summary()}\n{self.level:.0%} band from {count} draws{failed}: at most {widths} wide"


def check_error_bars(process: Process) -> None:
    """Refuse a process whose binding has no posterior to draw from."""
    isotherm = process.isotherm
    if isotherm is None or isotherm.data is None:
        raise InputError("Error bars need a Binding whose isotherm was learned from data, such as fit_isotherm's.")
    if is_approximation(isotherm):
        raise InputError(
            "This isotherm is an approximation for CADET, which has no error bars. Use the model that was exported "
            "(--model in the command)."
        )


@progress("Running the draws")
def band(
    process: Process,
    draws: int | Process = 128,
    key: PRNGKeyArray | int = 0,
    *,
    level: float = 0.95,
    times: Values | None = None,
) -> OutletBand:
    """The outlet with error bars: one run for each of `draws` posterior draws of the isotherm, under `vmap`.

    `draws` may instead be those of `Estimate.draws`, for any kind of binding. Each then gives the process the values
    that were estimated, and leaves it the rest, such as its feed. Draws of a whole process need no `key`.

    Draws that fail on the process's grid run again on one that suits them. It raises `ConvergenceError` if more of
    them still fail than one tail of the band holds.
    """
    values = drawn_values(draws) if isinstance(draws, Process) else None
    if isinstance(draws, Process):
        if not values:
            raise InputError("These draws are all the same, since no value of this process was estimated.")
        draws = len(draws.times)
    else:
        check_error_bars(process)
    if is_traced(process):
        raise InputError("band runs eagerly. Under jit or grad, vmap simulate over isotherm.draws(key, count).")
    if not (isinstance(draws, int) and 2 <= draws <= _MOST_DRAWS and 0 < level < 1):
        raise InputError(f"draws must be from 2 to {_MOST_DRAWS:,} and level between 0 and 1, not {draws} and {level}.")
    process = process if times is None else process.replace(times=times)
    process = refine(process) if process.solver is None else process
    solution = simulate(process)
    process = process.replace(times=solution.times)  # the draws share these, wherever they were moved
    values = values or {"column.binding.isotherm": process.binding.isotherm.draws(key, draws)}
    assert process.solver is not None
    with on_suitable_device(draws * count_points(process.solver.grids) * process.feed.components):
        outlets = np.array(batch_map(_outlet, values, process, block=_CPU_BATCH if on_cpu() else _ACCELERATOR_BATCH))

    allowed, lost = int(draws * (1 - level) / 2), 0
    for index in np.flatnonzero(np.isnan(outlets[:, 0, 0])):
        draw = jax.tree.map(lambda leaf, index=index: np.asarray(leaf)[index], values)
        run = simulate(with_drawn(process, draw).replace(solver=None), throw=False)
        outlets[index] = run.outlet
        lost += not run.ok
        if lost > allowed:
            raise ConvergenceError(
                f"More than {allowed} of {draws} draws of the isotherm could not be run, so a band would mislead. "
                "Such draws usually fall with concentration: use fit_isotherm's default, or add data where they do."
            )
    return OutletBand(solution, outlets, level)


def _outlet(values: DrawnValues, process: Process) -> jax.Array:
    return evaluate(with_drawn(process, values), process.times).outlet
