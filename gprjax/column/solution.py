"""What a simulation returns: the outlet, the mass balance, and a status that says whether to trust them."""

from enum import IntEnum

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from gprjax.column.model.feed import Feed
from gprjax.core.checks import array_module, on_device
from gprjax.core.display import Summarised
from gprjax.core.errors import ConvergenceError


class Status(IntEnum):
    """Why a run ended."""

    OK = 0
    TOO_MANY_STEPS = 1
    STEP_TOO_SMALL = 2
    NO_INITIAL_STATE = 3
    INVALID_INPUT = 4
    NOT_CONVERGED = 5


_REASONS = {
    Status.TOO_MANY_STEPS: "it used up its steps. Raise the solver's max_steps, loosen its tolerance, or call refine",
    Status.STEP_TOO_SMALL: (
        "the time step shrank to nothing. Either the grid is too coarse for a front, which refine remedies, or the "
        "binding is undefined or falls with concentration somewhere that the run goes"
    ),
    Status.NO_INITIAL_STATE: "the binding has no equilibrium near the initial state. Give initial_q",
    Status.INVALID_INPUT: (
        "a value is not finite or outside its physical range, or the times fall or start before the feed"
    ),
    Status.NOT_CONVERGED: "no grid within reach was accurate enough. Call refine with a looser accuracy",
}


class MassBalance(eqx.Module):
    """Amounts of each component, in concentration times m³, over the whole process up to the last time."""

    initial: Float[Array, " components"]
    fed: Float[Array, " components"]
    left: Float[Array, " components"]
    held: Float[Array, " components"]

    @property
    def error(self) -> Float[Array, " components"]:
        """What is unaccounted for, as a share of what was supplied."""
        xp = array_module(self)
        initial, fed, left, held = map(xp.asarray, (self.initial, self.fed, self.left, self.held))
        supplied = initial + fed
        return on_device((left + held - supplied) / xp.where(supplied == 0, 1, supplied))


class Profiles(eqx.Module):
    """The inside of the column. `positions` and `radii` are fractions of its length and of the particle's radius."""

    positions: Float[Array, " axial"]
    radii: Float[Array, " radial"]
    c: Float[Array, "times axial components"]
    cp: Float[Array, "times axial radial components"] | None
    q: Float[Array, "times axial radial states"] | None


class Solution(Summarised):
    """The outlet of the last unit. Every result of a failed run is NaN, and `status` says why.

    `reached` is the lowest and the highest concentration that the column's binding met. `reached_with_solute` counts
    only the times and places that held more than a trace of something that binds, and `extrapolated` says for each
    component whether that left the range of the isotherm's data. `scale` is each component's mean concentration in
    all the liquid, against which small errors are measured.

    `missed_peak` says for each component whether `times` are too far apart to show a peak or a dip. `variation` is how
    far the outlet moved, up and down, since the time before each one.

    The `feed`, the whole `column_volume` (m³) and which components the column `binds` are kept for `gprjax.pool`.
    """

    times: Float[Array, " times"]
    outlet: Float[Array, "times components"]
    balance: MassBalance
    profiles: Profiles | None
    reached: Float[Array, "2 components"]
    reached_with_solute: Float[Array, "2 components"]
    extrapolated: Bool[Array, " components"]
    missed_peak: Bool[Array | np.ndarray, " components"]
    variation: Float[Array | np.ndarray, "times components"]
    scale: Float[Array, " components"]
    status: Int[Array, ""]
    steps: Int[Array, ""]
    rejected: Int[Array, ""]
    feed: Feed
    column_volume: Float[Array, ""]
    names: tuple[str, ...] = eqx.field(static=True)
    binds: tuple[bool, ...] = eqx.field(static=True)

    @property
    def ok(self) -> Bool[Array, ""]:
        """Whether the run finished. Under `vmap`, there is one flag for each member."""
        return self.status == Status.OK.value

    @property
    def message(self) -> str:
        """A sentence on how the run ended, with the remedy if it failed."""
        status = Status(int(self.status))
        return f"The simulation failed: {_REASONS[status]}." if status else "The simulation finished."

    def check(self) -> None:
        """Raise if the run failed."""
        if int(self.status):
            raise ConvergenceError(self.message)

    def summary(self) -> str:
        if int(self.status):
            return self.message
        times, outlet = np.asarray(self.times), np.asarray(self.outlet)
        error = np.abs(self.balance.error).max()
        lines = [f"{times[0]:g} to {times[-1]:g} s in {int(self.steps)} steps; mass balance closes to {error:.0e}"]
        flags = np.asarray(self.extrapolated), np.asarray(self.missed_peak)
        for name, curve, extrapolated, missed_peak in zip(self.names, outlet.T, *flags, strict=True):
            line = f"{name}: peak {curve.max():.4g} at {times[curve.argmax()]:g} s"
            if extrapolated:
                line += "; left the range of the isotherm's data"
            if missed_peak:
                line += "; the output times are too far apart to show every peak"
            lines.append(line)
        return "\n".join(lines)
