"""A whole isotherm from chromatograms.

1. The experiments decide the form: the partition form if a salt or another condition varies, and else the site form.
   The form takes its scales and a first formula from the chromatograms, without simulating.
2. That formula and the other freed values are brought near the data, as in `estimate`.
3. Every variant of the form is fitted, and the evidence chooses among them.
4. The likeliest variants become an isotherm with error bars, and their mean is simulated for the result.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gprjax.binding import Binding, ShapedIsotherm
from gprjax.binding.measurements import checked_labels
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels
from gprjax.core.progress import progress
from gprjax.estimation.approach import approach
from gprjax.estimation.conclusion import FitUncertainty, conclude, deliver, run_search, unless_it_fails
from gprjax.estimation.experiment import Experiment, checked_experiments, with_solvers
from gprjax.estimation.fit_state import Callback, FitState
from gprjax.estimation.grids import usual_solver
from gprjax.estimation.isotherm.batch_data import (
    BatchArgument,
    BatchData,
    BatchTable,
    conditions_as_components,
    measurements,
)
from gprjax.estimation.isotherm.first_guess import Range, check_fed, concentration_range
from gprjax.estimation.isotherm.form import Form
from gprjax.estimation.isotherm.linearisation import anchors
from gprjax.estimation.isotherm.partition_form import PartitionForm, has_varying_condition
from gprjax.estimation.isotherm.posterior import as_isotherm, drawn_along_curves, joint_uncertainty
from gprjax.estimation.isotherm.problem import IsothermProblem
from gprjax.estimation.isotherm.site_form import RISING_VARIANTS, SiteForm
from gprjax.estimation.isotherm.variant_choice import VariantChoice
from gprjax.estimation.processes import PerComponent, bound_states, rates, with_isotherm
from gprjax.estimation.result import Estimate
from gprjax.estimation.simulator import TANGENTS, Simulator
from gprjax.estimation.status import Ending
from gprjax.estimation.unknowns import FIXED, Unknowns
from gprjax.inference.free import Free, FreeValues, as_free
from gprjax.inference.laplace import Gaussian, Mixture
from gprjax.inference.space import Space

_COEFFICIENTS = "process.column.binding.isotherm.coefficients"
_MASS_ACTION = "mass-action"  # as `fit_isotherm` calls it
_KKIN = "process.column.binding.kkin"


@progress("Estimating")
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

    If a component that does not bind varies, as the salt does in a gradient, the isotherm has the partition form. Its
    start comes from where the peaks elute, so it helps to have two or more dilute runs with different slopes.

    Args:
        batch: equilibrium data in the processes' units, per volume of solid: `(c, q)`, `(c, q, std)`, or what
            `read_batch` returns. Its conditions stand for the components of the same names.
        kernel: one variant by name, such as "two-site" or "mass-action". By default the evidence chooses.
        nbound: bound states per component. By default one for each that binds in the processes.
        labels: names and units for the isotherm.

    The other arguments are those of `estimate`. The result's `isotherm` is a `ShapedIsotherm`.
    """
    experiments = checked_experiments(experiments)
    table = None
    if isinstance(batch, BatchTable):
        batch = table = conditions_as_components(batch, experiments[0].process.names)
    if nbound is None and table is not None:
        nbound = table.nbound
    nbound = bound_states([each.process for each in experiments], nbound)
    batch_data = BatchData.checked(batch, nbound)
    labels = checked_labels(labels or _labels(experiments[0], table, nbound), nbound, 0, None, None, None)

    limits = concentration_range(experiments)
    highest = limits[1]
    check_fed(experiments, limits, nbound)
    form, variants = _form(experiments, limits, batch_data, nbound, kernel)
    working = _all_with_isotherm(experiments, _first_isotherm(form, limits), highest)
    if isinstance(form, PartitionForm):
        working = with_solvers(working, [each.process.solver or usual_solver(each.process) for each in working])
    named = [Free(_COEFFICIENTS), *as_free(free)]
    unknowns = Unknowns.of(working, named + _guessed_rates(experiments, Unknowns.of(working, named), highest))
    problem = IsothermProblem.of(form, variants, unknowns.space)
    fit = FitState(
        working,
        unknowns,
        accuracy=accuracy,
        max_iterations=max_iterations,
        callback=callback,
        tangents=TANGENTS,
        finest=form.finest,
    )
    choice = VariantChoice(fit, problem)

    def search() -> Ending:
        # The partition form's formula is often far from the law, and misses the overloaded runs most.
        is_partition = isinstance(form, PartitionForm)
        if is_partition:
            fit.share_misfit()
        approach(fit, _formula_space(unknowns.space, form), is_first_guess=is_partition)
        return choice.run()

    ending = run_search(fit, search)
    return deliver(_result(choice, ending, highest, labels), throw)


def _form(
    experiments: list[Experiment], limits: Range, batch: BatchData, nbound: tuple[int, ...], kernel: str | None
) -> tuple[Form, list[str]]:
    """The form, and the variants among which the evidence may choose: the one that is named, or all."""
    if kernel is not None and kernel not in RISING_VARIANTS:
        raise InputError(f'There is no kernel "{kernel}" for this fit. {suggestion(str(kernel), RISING_VARIANTS)}')
    if kernel in (None, _MASS_ACTION) and max(nbound) == 1 and has_varying_condition(limits, batch, nbound):
        form = PartitionForm(experiments, limits, batch, nbound)
        if kernel is None:
            return form, list(form.variants)
        if form.reading.counter_ion.any():
            return form, [form.formula]
    form = SiteForm(experiments, limits, batch, nbound)
    return form, list(form.variants) if kernel is None else [kernel]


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


def _first_isotherm(form: Form, limits: Range) -> ShapedIsotherm:
    """The form's first formula, as an isotherm of one member without error bars."""
    certain = Mixture.of(Gaussian(form.first, np.zeros((len(form.first), 1))))
    data = measurements(limits, np.full((len(limits), sum(form.nbound)), np.nan))
    return form.isotherm(certain, data, None, None)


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


def _formula_space(space: Space, form: Form) -> Space:
    """The space of the form's formula: its coefficients take that prior, and the other coefficients are fixed."""
    prior = form.variants[form.formula].prior
    coefficients = np.arange(len(prior.mean))
    fixed = prior.std == 0
    formula = space.take(coefficients)._replace(
        lower=np.where(fixed, prior.mean, -np.inf),
        upper=np.where(fixed, prior.mean, np.inf),
        prior_mean=prior.mean,
        prior_precision=np.where(fixed, np.inf, prior.std) ** -2.0,
    )
    return space.put(coefficients, formula)


def _result(choice: VariantChoice, ending: Ending, highest: PerComponent, labels: Labels | None) -> Estimate:
    fit, problem, last = choice.fit, choice.problem, choice.last
    found = None if last is None else unless_it_fails(lambda: joint_uncertainty(choice, last))
    uncertainty, ranking = found or (FitUncertainty.unknown(fit), None)
    isotherm = as_isotherm(problem, uncertainty.posterior, ranking, anchors(fit, problem), labels)
    levels = problem.form.central(uncertainty.posterior)
    fitted = _all_with_isotherm(fit.unknowns.rebuild(fit.experiments, levels), isotherm, highest)

    reported = fit.best
    if not np.array_equal(levels, reported.levels):  # what is reported is the fit of the isotherm that is returned
        as_they_are = Simulator(fitted, fit.unknowns.only(range(len(fitted)), ()))
        reported = fit.as_trial(levels, as_they_are.outputs(levels, fit.grids.working, fit.grids.corrections))
    draw = None if last is None else partial(drawn_along_curves, last.linearisation.points, problem.coefficients)
    return conclude(fit, ending, reported, fitted, uncertainty, problem.coefficients, draw)
