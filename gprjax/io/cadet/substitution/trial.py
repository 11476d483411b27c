"""Whether a binding reproduces an isotherm: by the outlet of a process, or else by its curve."""

from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from gprjax.binding import Binding
from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings, Wrapper
from gprjax.binding.distillation.targets import Original
from gprjax.binding.rate_law import residual_jacobian
from gprjax.column import OutletBand, Process, RateLaw, Solution, band, refine, simulate
from gprjax.column.accuracy.outlet_error import outlet_errors, peak_sizes
from gprjax.column.evaluation import evaluate
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.io.conversion import feed_samples

OUTLET_LIMIT = 0.01  # of each component's peak, as a root mean square
_BAND_SLACK = 2e-3  # of the peak: a band has no width at the baseline, where the solver's own error remains
_DRAWS = 64
_FEWEST_TIMES = 100  # fewer do not show a chromatogram
_VISITS = 1024  # points of the isotherm that stand for a run
_DILUTIONS = 1.5  # decades over which those points are thinned, as on a peak's flanks
_RELAXATIONS = 2e4  # in a run: so many widen a peak by less than a hundredth of the run's length
_NEWTON_STEPS = 6
_FAR_OFF = 1e30  # the loading that stands for one that was not found


def with_law(process: Process, law: RateLaw) -> Process:
    """The process with `law` for its isotherm's binding. A salt that gains a state keeps to the resin's ions."""
    changes = {}
    for name in ("initial_q", "surface_diffusion"):
        if (values := getattr(process.column, name, None)) is not None:
            per_state = np.broadcast_to(values, sum(process.binding.nbound))
            changes[name] = np.pad(per_state, (len(law.dependent_states), 0))
    return process.with_column(binding=law, **changes)


class Verdict(NamedTuple):
    """A binding's outlet, and each component's `outlet_error` against the isotherm's."""

    outlet: np.ndarray
    errors: np.ndarray

    @property
    def error(self) -> float:
        return float(self.errors.max())


class OutletTrial:
    """A process with the isotherm, against which other bindings are run on the same grid."""

    def __init__(self, process: Process) -> None:
        self._asked = process.times
        # The comparison needs times that show every peak, whichever ones the user has asked for.
        process = process.replace(
            times=None if len(process.times) < _FEWEST_TIMES else process.times, movable_times=True
        )
        reference = None if process.solver is None else simulate(process, throw=False)
        if reference is None or not reference.ok:
            process = refine(process)
            reference = simulate(process, throw=False)
            reference.check()
        self.process, self.reference = process.replace(times=reference.times), reference
        self.peaks = peak_sizes(reference.outlet, reference.scale)

    @property
    def fast_rate(self) -> float:
        """A rate of binding, in 1/s, that this run can hardly tell from rapid equilibrium."""
        return _RELAXATIONS / float(np.sum(np.asarray(self.process.feed.durations)))

    def visited(self) -> np.ndarray:
        """Concentrations such as the run meets: those of the outlet and the feed, and ones between and below them."""
        random, feed = np.random.default_rng(0), self.process.feed
        binds = np.array(self.process.binding.nbound) > 0

        def where_solutes_are(rows: np.ndarray) -> np.ndarray:
            amounts = rows[:, binds].clip(0) + np.finfo(float).tiny
            shares = np.mean(amounts / amounts.sum(axis=0), axis=1)
            return random.choice(rows, _VISITS, p=shares)

        leaving = where_solutes_are(np.asarray(self.reference.outlet))
        entering = where_solutes_are(feed_samples(np.asarray(feed.coefficients), np.asarray(feed.durations)))
        between = leaving + random.random((_VISITS, 1)) ** 3 * (entering - leaving)
        return between * np.where(binds, 10 ** (-_DILUTIONS * random.random((_VISITS, 1)) ** 2), 1)

    def judge(self, law: RateLaw) -> Verdict:
        outlet = np.asarray(evaluate(with_law(self.process, law), self.process.times).outlet)
        return Verdict(outlet, outlet_errors(outlet, self.reference.outlet, self.reference.scale))

    def is_inside_band(self, verdict: Verdict) -> bool:
        """Whether each component is within the limit, or else inside the isotherm's own 95% band at all times."""
        if np.isinf(verdict.error) or self._band is None:
            return False
        beyond = np.maximum(self._band.lower - verdict.outlet, verdict.outlet - self._band.upper)
        return bool(np.all((verdict.errors <= OUTLET_LIMIT) | (beyond.max(axis=0) <= _BAND_SLACK * self.peaks)))

    @cached_property
    def _band(self) -> OutletBand | None:
        try:
            return band(self.process, _DRAWS)
        except (InputError, ConvergenceError):  # the isotherm has no error bars, or none that can be run
            return None

    def solution(self, law: RateLaw) -> Solution:
        """The run with `law`, at the times that the process came with."""
        return evaluate(with_law(self.process, law), self._asked)


class _Equilibrium(Wrapper):
    """The loadings at which `law` is at rest, by Newton's method from those of an isotherm that is close to it."""

    law: RateLaw

    def __init__(self, isotherm: AbstractIsotherm, law: RateLaw) -> None:
        self.isotherm, self.law = isotherm, law

    @property
    def nconditions(self) -> int:
        return 0

    @property
    def labels(self) -> None:
        return None

    @property
    def data(self) -> None:
        return None

    @property
    def nbound(self) -> tuple[int, ...]:
        return self.isotherm.nbound

    def mean_rows(self, x: Inputs) -> Loadings:
        q = self.isotherm.mean_rows(x)
        for _ in range(_NEWTON_STEPS):
            _, by_q = residual_jacobian(self.law.residual, x, q)
            q = q - jnp.linalg.solve(by_q, self.law.residual(x, q)[..., None])[..., 0]
        return jnp.nan_to_num(q, nan=_FAR_OFF, posinf=_FAR_OFF, neginf=_FAR_OFF)

    def summary(self) -> str:
        return f"The equilibrium of a {type(self.law).__name__}."


def curve_errors(law: RateLaw, binding: Binding, original: Original) -> tuple[float, float]:
    """The errors of a formula's loadings and initial slopes, as `distil` measures them."""
    return original.errors(_Equilibrium(binding.isotherm, law))
