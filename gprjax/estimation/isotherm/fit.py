"""A whole isotherm from chromatograms.

1. A mass balance gives the isotherm's scales, and with them a first Langmuir curve.
2. That curve and the other freed values are brought near the data, as in `estimate`.
3. Every variant of the default isotherm is fitted, and the evidence chooses among them.
4. The likeliest variants become an isotherm with error bars, and their mean is simulated for the result.
"""

from collections.abc import Sequence

import numpy as np

from gprjax.binding import Binding, ShapedIsotherm
from gprjax.binding.measurements import checked_labels
from gprjax.binding.physical.sites.curve import Frame
from gprjax.binding.physical.sites.isotherm import SiteIsotherm
from gprjax.core.labels import Label, Labels
from gprjax.estimation.approach import approach
from gprjax.estimation.conclusion import FitUncertainty, conclude, deliver, run_search, unless_it_fails
from gprjax.estimation.experiment import Experiment, checked_experiments
from gprjax.estimation.fit_state import Callback, FitState
from gprjax.estimation.isotherm.first_guess import Range, concentration_range, first_frame, measurements
from gprjax.estimation.isotherm.linearisation import anchors
from gprjax.estimation.isotherm.posterior import as_isotherm, joint_uncertainty
from gprjax.estimation.isotherm.problem import (
    BatchArgument,
    BatchData,
    BatchTable,
    IsothermProblem,
    checked_variants,
    curve_prior,
)
from gprjax.estimation.isotherm.variant_choice import VariantChoice
from gprjax.estimation.processes import PerComponent, bound_states, rates, with_isotherm
from gprjax.estimation.result import Estimate
from gprjax.estimation.simulator import TANGENTS, Simulator
from gprjax.estimation.status import Ending
from gprjax.estimation.unknowns import FIXED, Unknowns
from gprjax.estimation.weighting import EVEN_NOISE
from gprjax.inference.free import Free, FreeValues, as_free
from gprjax.inference.space import Space

_COEFFICIENTS = "process.column.binding.isotherm.coefficients"
_KKIN = "process.column.binding.kkin"


def estimate_isotherm(
    experiments: Experiment | Sequence[Experiment],
    free: FreeValues = (),
    *,
    batch: BatchArgument = None,
    kernel: str | None = None,
    nbound: Sequence[int] | None = None,
    labels: Labels | None = None,
    accuracy: float | None = None,
    max_iterations: int = 200,
    callback: Callback | None = None,
    throw: bool = True,
) -> Estimate:
    """Fit the default isotherm to chromatograms, in place of the one in their processes, whose values are not used.

    Rates and transport stay as given unless they are in `free`. A process without a binding gets rapid equilibrium.
    A kinetic law that has no exact `kkin`, such as `LangmuirBinding`, gets one that is estimated too.

    Args:
        batch: equilibrium data in the processes' units, per volume of solid: `(c, q)`, `(c, q, std)`, or what
            `read_batch` returns.
        kernel: one variant by name, such as "two-site". By default the evidence chooses.
        nbound: bound states per component. By default one for each that binds in the processes.
        labels: names and units for the isotherm.

    The other arguments are those of `estimate`. The result's `isotherm` is a `ShapedIsotherm`.
    """
    experiments = checked_experiments(experiments)
    table = batch if isinstance(batch, BatchTable) else None
    if nbound is None and table is not None:
        nbound = table.nbound
    nbound = bound_states([each.process for each in experiments], nbound)
    batch_data = BatchData.checked(batch, nbound)
    variants = checked_variants(kernel)
    labels = checked_labels(labels or _labels(experiments[0], table, nbound), nbound, 0, None, None, None)

    limits = concentration_range(experiments)
    highest = limits[1]
    frame = first_frame(experiments, limits, batch_data.rows, nbound)
    working = _all_with_isotherm(experiments, _first_isotherm(frame, limits, nbound), highest)
    named = [Free(_COEFFICIENTS), *as_free(free)]
    unknowns = Unknowns.of(working, named + _guessed_rates(experiments, Unknowns.of(working, named), highest))
    problem = IsothermProblem.of(nbound, frame, batch_data, variants, unknowns.space)
    fit = FitState(
        working,
        unknowns,
        EVEN_NOISE,
        accuracy=accuracy,
        max_iterations=max_iterations,
        callback=callback,
        tangents=TANGENTS,
    )
    choice = VariantChoice(fit, problem)

    def search() -> Ending:
        approach(fit, _langmuir_space(unknowns.space, frame))
        return choice.run()

    ending = run_search(fit, search)
    return deliver(_result(choice, ending, highest, labels), throw)


def _labels(experiment: Experiment, table: BatchTable | None, nbound: tuple[int, ...]) -> Labels | None:
    """Those of the batch data or of the old isotherm, or else from the components' names."""
    process = experiment.process
    if table is not None:
        return table.labels
    if isinstance(process.binding, Binding):
        old = process.binding.isotherm
        if old.labels and old.nbound == nbound:
            return old.labels
    if not process.components:
        return None
    inputs = tuple(map(Label.parse, process.components))
    outputs = [
        Label(f"q_{own.name}_{state + 1}" if count > 1 else f"q_{own.name}", own.unit)
        for own, count in zip(inputs, nbound, strict=True)
        for state in range(count)
    ]
    return Labels(inputs, tuple(outputs))


def _first_isotherm(frame: Frame, limits: Range, nbound: tuple[int, ...]) -> ShapedIsotherm:
    """The Langmuir curve at the middle of its prior, as an isotherm of one member without error bars."""
    states = sum(nbound)
    coefficients = curve_prior("langmuir", frame).mean.reshape(states, 1, -1)
    return SiteIsotherm(
        coefficients=coefficients,
        root=np.zeros((*coefficients.shape, 1)),
        weights=np.ones((states, 1)),
        may_fall=np.zeros((states, 1)),
        frame=frame,
        data=measurements(limits, np.full((len(limits), states), np.nan)),
        evidence=None,
        nbound=nbound,
    )


def _all_with_isotherm(
    experiments: Sequence[Experiment], isotherm: ShapedIsotherm, highest: PerComponent
) -> list[Experiment]:
    return [each.replace(process=with_isotherm(each.process, isotherm, highest)) for each in experiments]


def _guessed_rates(experiments: Sequence[Experiment], named: Unknowns, highest: PerComponent) -> list[Free]:
    """What else to free: each `kkin` that is only a guess from the old rate law, unless it is among the `named`."""
    own_rates = [rates(each.process, highest) for each in experiments]
    found = []
    for component in range(len(highest)):
        guessing = [
            number
            for number, (own, placements) in enumerate(zip(own_rates, named.placements, strict=True))
            if own.guessed
            and own.kinetic[component]
            and (_KKIN not in placements or placements[_KKIN].unknown[component] == FIXED)
        ]
        if guessing:
            start = own_rates[guessing[0]].kkin[component]
            among = None if len(guessing) == len(experiments) else guessing
            found.append(Free(f"{_KKIN}[{component}]", start=start, experiments=among))
    return found


def _langmuir_space(space: Space, frame: Frame) -> Space:
    """The space in which the curve is Langmuir's: its coefficients take that prior, and the others are fixed."""
    prior = curve_prior("langmuir", frame)
    coefficients = np.arange(len(prior.mean))
    fixed = prior.std == 0
    langmuir = space.take(coefficients)._replace(
        lower=np.where(fixed, prior.mean, -np.inf),
        upper=np.where(fixed, prior.mean, np.inf),
        prior_mean=prior.mean,
        prior_precision=np.where(fixed, np.inf, prior.std) ** -2.0,
    )
    return space.put(coefficients, langmuir)


def _result(choice: VariantChoice, ending: Ending, highest: PerComponent, labels: Labels | None) -> Estimate:
    fit, last = choice.fit, choice.last
    found = None if last is None else unless_it_fails(lambda: joint_uncertainty(choice, last))
    uncertainty, ranking = found or (FitUncertainty.unknown(fit), None)
    isotherm = as_isotherm(choice.problem, uncertainty.posterior, ranking, anchors(fit), labels)
    levels = uncertainty.posterior.collapsed().mean
    fitted = _all_with_isotherm(fit.unknowns.rebuild(fit.experiments, levels), isotherm, highest)

    reported = fit.best
    if not np.array_equal(levels, reported.levels):  # what is reported is the fit of the isotherm that is returned
        as_they_are = Simulator(fitted, fit.unknowns.only(range(len(fitted)), ()))
        reported = fit.as_trial(levels, as_they_are.outputs(levels, fit.grids.fine))
    return conclude(fit, ending, reported, fitted, uncertainty, first_shown=choice.problem.coefficients)
