"""Error bars on a chromatogram, from posterior draws of the isotherm."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from gprjax.binding.distillation.approximation import is_approximation
from gprjax.column.accuracy.refinement import refine
from gprjax.column.evaluation import evaluate
from gprjax.column.model.feed import Values
from gprjax.column.model.process import Process
from gprjax.column.simulation import simulate
from gprjax.column.solution import Solution
from gprjax.core.checks import is_traced
from gprjax.core.devices import batch_map
from gprjax.core.display import Summarised
from gprjax.core.errors import ConvergenceError, InputError

_BATCH = 16  # draws that run together on a CPU, where a larger batch only leaves the cache


class OutletBand(Summarised):
    """The `solution` with the mean isotherm, and the outlets with draws of it. Failed draws are NaN, and left out."""

    solution: Solution
    draws: Float[np.ndarray, "draws times components"]
    level: float = eqx.field(static=True)

    @property
    def failed(self) -> int:
        return len(self.draws) - len(self._finished)

    @property
    def _finished(self) -> np.ndarray:
        return self.draws[~np.isnan(self.draws[:, 0, 0])]

    @property
    def std(self) -> Float[np.ndarray, "times components"]:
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


def band(
    process: Process, draws: int = 128, key: PRNGKeyArray | int = 0, *, level: float = 0.95, times: Values | None = None
) -> OutletBand:
    """The outlet with error bars: one run for each of `draws` posterior draws of the isotherm, under `vmap`.

    Draws that fail on the process's grid run again on one that suits them. It raises `ConvergenceError` if more of
    them still fail than one tail of the band holds.
    """
    isotherm = getattr(process.binding, "isotherm", None)
    if isotherm is None or isotherm.data is None:
        raise InputError("Error bars need a Binding whose isotherm was learned from data, such as fit_isotherm's.")
    if is_approximation(isotherm):
        raise InputError(
            "This isotherm is an approximation for CADET, which has no error bars. Use the model that was exported "
            "(--model in the command)."
        )
    if is_traced(process):
        raise InputError("band runs eagerly. Under jit or grad, vmap simulate over isotherm.draws(key, count).")
    if not (isinstance(draws, int) and 2 <= draws <= 100_000 and 0 < level < 1):
        raise InputError(f"draws must be from 2 to 100,000 and level between 0 and 1, not {draws} and {level}.")
    process = process if times is None else process.replace(times=times)
    process = refine(process) if process.solver is None else process
    solution, isotherms = simulate(process), isotherm.draws(key, draws)
    outlets = np.array(batch_map(_outlet, isotherms, process, block=_BATCH if jax.default_backend() == "cpu" else 4096))

    failed = np.flatnonzero(np.isnan(outlets[:, 0, 0]))
    allowed = lost = int(draws * (1 - level) / 2)
    for index in failed:
        draw = jax.tree.map(lambda leaf, index=index: np.asarray(leaf)[index], isotherms)
        run = simulate(_with_isotherm(process, draw).replace(solver=None), throw=False)
        outlets[index], lost = run.outlet, lost - bool(run.status)
        if lost < 0:
            raise ConvergenceError(
                f"More than {allowed} of {draws} draws of the isotherm could not be run, so a band would mislead. "
                "Such draws usually fall with concentration: use fit_isotherm's default, or add data where they do."
            )
    return OutletBand(solution, outlets, level)


def _with_isotherm(process: Process, isotherm: Any) -> Process:
    return eqx.tree_at(lambda process: process.column.binding.isotherm, process, isotherm)


def _outlet(isotherm: Any, process: Process) -> jax.Array:
    return evaluate(_with_isotherm(process, isotherm), process.times).outlet
