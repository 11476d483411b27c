"""Choosing the binding that CADET gets: its GP if that reproduces the isotherm, and else one of its formulas.

CADET's GP holds any gentle curve, and keeps the isotherm's kinetics. But its kernels treat all components alike, so it
cannot follow a partition coefficient that falls by decades with the salt. Its formulas can, though only over the states
of one process. The column is imported only once an outlet is needed, since most exports end with the GP.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gprjax.binding import Binding, distil
from gprjax.binding.distillation.search import MOST_POINTS, DistillationError
from gprjax.binding.distillation.targets import Original
from gprjax.binding.domain import Box
from gprjax.binding.rate_law import RateLaw
from gprjax.core.errors import ConvergenceError, InputError, suggestion

if TYPE_CHECKING:
    from gprjax.column import Process, Solution
    from gprjax.io.cadet.substitution.trial import OutletTrial, Verdict

GP = "gp"
TOLERANCE, SLOPE_TOLERANCE = 1e-3, 1e-2

# Both are the factor by which the components that do not bind change an initial slope, over their range.
_NO_EFFECT = 1.01
_TOO_STEEP = 100.0  # for CADET's GP
_QUICK_POINTS = 128  # a GP that needs more for a salt makes CADET many times slower than a formula does
_CLOSE_ENOUGH = 0.2  # of the limit on the outlet: a formula that starts within this needs no fit to the outlet
_START_RESOLUTION = 0.01  # of log(q / c), for a start
_CURVE_RESOLUTION = 1e-5  # and for a fit that is final
_CURVE_POINTS = 1024


class Substitute(NamedTuple):
    """A binding for CADET, under its name for `--as`, and how it compares with the isotherm. NaN is not measured."""

    binding: RateLaw
    law: str
    statement: str
    error: float = np.nan
    slope_error: float = np.nan
    outlet_error: float = np.nan
    solution: "Solution | None" = None


class NoSubstitute(ConvergenceError):
    """Nothing reproduces the isotherm. The message says how close each candidate came, and the caller adds a remedy."""


class Search:
    """The search for a substitute for `binding`, which is in the units of the CADET file.

    `box` is the range that a curve must cover, to within `tolerances` on the loadings and on the initial slopes.
    `process` gives the process with `binding` in it, or raises an `InputError` that says why there is none.
    """

    def __init__(
        self,
        binding: Binding,
        box: Box,
        process: "Callable[[], Process]",
        tolerances: tuple[float, float] = (TOLERANCE, SLOPE_TOLERANCE),
    ) -> None:
        self.binding, self.box, self.tolerances = binding, box, tolerances
        self._process = process
        self._shortfalls: list[str] = []
        self._near_misses: list[tuple[Substitute, Verdict]] = []

    def choose(self, law: str | None = None, insist_on_gp: bool = False) -> Substitute:
        """The first candidate that passes, or only the `law` named. `insist_on_gp` tries the GP in full first."""
        for found in self._candidates(law, insist_on_gp):
            if found is not None:
                return found
        raise NoSubstitute(" ".join(["None of CADET's bindings reproduces this isotherm.", *self._shortfalls]))

    def _candidates(self, law: str | None, insist_on_gp: bool) -> Iterator[Substitute | None]:
        if law is not None:
            yield from [self._gp(MOST_POINTS)] if law == GP else self._formulas([self._checked(law)])
            yield self._inside_band()
            return
        is_hopeless = self.is_too_steep_for_gp
        is_quick_first = self.salt_effect > _NO_EFFECT and not insist_on_gp
        if is_hopeless:
            self._shortfalls.append(
                f"Its GP cannot follow an initial slope that changes {self.salt_effect:,.0f}-fold over the range."
            )
        else:
            yield self._gp(_QUICK_POINTS if is_quick_first else MOST_POINTS)
        yield from self._formulas(self._suitable())
        yield self._inside_band()
        if is_quick_first and not is_hopeless:
            yield self._gp(MOST_POINTS)
            yield self._inside_band()

    @cached_property
    def salt_effect(self) -> float:
        """The largest factor by which the components that do not bind change an initial slope."""
        if all(self.binding.nbound):
            return 1.0
        *_, sizes = self._original.bases()
        return float(np.max(sizes.max(axis=0) / sizes.min(axis=0)))

    @property
    def is_too_steep_for_gp(self) -> bool:
        return self.salt_effect > _TOO_STEEP

    @cached_property
    def _original(self) -> Original:
        return Original(self.binding.isotherm, self.box, *self.tolerances)

    @cached_property
    def _trial(self) -> "OutletTrial | None":
        from gprjax.io.cadet.substitution.trial import OutletTrial

        try:
            process = self._process()
        except InputError as reason:
            self._shortfalls.append(f"There is no outlet to judge by. {reason}")
            return None
        return OutletTrial(process)

    def _checked(self, law: str) -> str:
        from gprjax.io.cadet.substitution.formulas import FORMULAS

        if law not in FORMULAS:
            raise InputError(f'CADET has no binding "{law}" to export as. {suggestion(law, [GP, *FORMULAS])}')
        if not FORMULAS[law].suits(self.binding.nbound):
            needs = ["a salt as the first component", "a salt and a pH as the first two"][FORMULAS[law].modifiers - 1]
            raise InputError(
                f"CADET's {FORMULAS[law].title} needs {needs}, but a component in that place binds. Let a condition "
                "follow it with --follow, or choose another binding."
            )
        return law

    def _suitable(self) -> list[str]:
        """The formulas with a salt if one acts, and otherwise those without."""
        from gprjax.io.cadet.substitution.formulas import FORMULAS

        has_salt = self.salt_effect > _NO_EFFECT
        if has_salt and self.binding.nbound[0]:
            self._shortfalls.append("Its formulas need the salt as the first component.")
        suitable = {name: formula for name, formula in FORMULAS.items() if formula.suits(self.binding.nbound)}
        return [name for name, formula in suitable.items() if (formula.modifiers > 0) == has_salt]

    def _gp(self, most_points: int) -> Substitute | None:
        (lower, upper), (tolerance, slope_tolerance) = self.box, self.tolerances
        limits = {"tolerance": tolerance, "slope_tolerance": slope_tolerance, "most_points": most_points}
        try:
            result = distil(self.binding.isotherm, upper, lower, **limits)
        except DistillationError as error:
            self._shortfalls.append(error.shortfall)
            return None
        binding = Binding(result.isotherm, self.binding.kkin, kinetic=self.binding.kinetic)
        found = Substitute(binding, GP, result.summary(), float(result.error), float(result.slope_error))
        # Without a salt, a curve this close everywhere needs no run, which would take ten times as long as the export.
        is_close = result.error <= TOLERANCE and result.slope_error <= SLOPE_TOLERANCE
        if (is_close and self.salt_effect <= _NO_EFFECT) or self._trial is None:
            return found
        return self._by_outlet(found, "GP", self._trial.judge(binding))

    def _formulas(self, names: list[str]) -> Iterator[Substitute | None]:
        if names:
            yield from (
                self._fitted_to_curve(names) if self._trial is None else self._fitted_to_outlet(names, self._trial)
            )

    def _fitted_to_outlet(self, names: list[str], trial: "OutletTrial") -> Iterator[Substitute | None]:
        """Those that start closest come first, but after all that leave the salt as the isotherm does."""
        from gprjax.io.cadet.substitution.fitting import fit_outlet, fit_states, law_of, sample_states
        from gprjax.io.cadet.substitution.formulas import FORMULAS
        from gprjax.io.cadet.substitution.trial import OUTLET_LIMIT, with_law

        states, typical = sample_states(self.binding, trial.visited(), self.box, trial.fast_rate)
        for frees_salt in (False, True):
            group = [name for name in names if FORMULAS[name].frees_salt == frees_salt]
            starts = {name: fit_states(name, states, typical, _START_RESOLUTION) for name in group}
            for name in sorted(starts, key=lambda name: float(starts[name][1])):
                start, title = starts[name][0], FORMULAS[name].title
                law = law_of(name, start, typical)
                verdict = trial.judge(law)
                if _CLOSE_ENOUGH * OUTLET_LIMIT < verdict.error < np.inf:
                    aim = with_law(trial.process, law), trial.reference.outlet, trial.peaks
                    law = law_of(name, fit_outlet(name, start, typical, *aim), typical)
                    verdict = trial.judge(law)
                statement = f"CADET gets its {title}, fitted to this process. Export again for another feed or column."
                if FORMULAS[name].always_kinetic and not all(self.binding.kinetic):
                    statement += " Fast kinetics stand for rapid equilibrium, which CADET 6 cannot start with this law."
                yield self._by_outlet(Substitute(law, name, statement), title, verdict)

    def _fitted_to_curve(self, names: list[str]) -> Iterator[Substitute]:
        from gprjax.io.cadet.substitution.fitting import fit_states, law_of, sample_states
        from gprjax.io.cadet.substitution.formulas import FORMULAS
        from gprjax.io.cadet.substitution.trial import curve_errors

        if any(self.binding.kinetic):
            self._shortfalls.append("A formula has kinetics of its own, which only an outlet could judge.")
            return
        states, typical = sample_states(self.binding, self.box.scatter(_CURVE_POINTS, seed=0), self.box)
        for name in names:
            title = FORMULAS[name].title
            if FORMULAS[name].frees_salt or FORMULAS[name].always_kinetic:
                self._shortfalls.append(f"Only an outlet could judge its {title}.")
                continue
            law = law_of(name, fit_states(name, states, typical, _CURVE_RESOLUTION)[0], typical)
            error, slope_error = curve_errors(law, self.binding, self._original)
            errors = f"{error:.2g} of the largest loading and {slope_error:.2g} of an initial slope"
            if error <= self.tolerances[0] and slope_error <= self.tolerances[1]:
                yield Substitute(law, name, f"CADET gets its {title}, which is within {errors}.", error, slope_error)
            self._shortfalls.append(f"Its {title} misses by {errors}.")

    def _by_outlet(self, found: Substitute, title: str, verdict: "Verdict") -> Substitute | None:
        from gprjax.io.cadet.substitution.trial import OUTLET_LIMIT

        if verdict.error <= OUTLET_LIMIT:
            return self._with_outlet(found, verdict, f"The limit is {OUTLET_LIMIT:.0%}.")
        self._near_misses.append((found, verdict))
        miss = f"misses the outlet by {verdict.error:.1%} of the peak" if verdict.error < np.inf else "cannot be run"
        self._shortfalls.append(f"Its {title} {miss}.")
        return None

    def _inside_band(self) -> Substitute | None:
        """The closest of the candidates that missed the limit but stay within the isotherm's own uncertainty."""
        for found, verdict in sorted(self._near_misses, key=lambda miss: miss[1].error):
            if self._trial is not None and self._trial.is_inside_band(verdict):
                return self._with_outlet(found, verdict, "That is inside the model's own 95% band.")
        return None

    def _with_outlet(self, found: Substitute, verdict: "Verdict", grounds: str) -> Substitute:
        assert self._trial is not None
        outlet = f"Outlet: within {verdict.error:.2%} of the model's, as the root mean square over the peak. {grounds}"
        solution = self._trial.solution(found.binding)
        return found._replace(statement=f"{found.statement}\n{outlet}", outlet_error=verdict.error, solution=solution)
