"""A whole isotherm from chromatograms."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from gprjax.binding import Measurements, ShapedIsotherm
from gprjax.binding.measurements import checked_labels, checked_std, checked_tables, owners
from gprjax.binding.physical.sites.curve import Frame
from gprjax.binding.physical.sites.fit import frames
from gprjax.binding.physical.sites.isotherm import Evidence
from gprjax.binding.physical.sites.variants import VARIANTS
from gprjax.core.checks import as_numpy
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels
from gprjax.estimation.estimator import finish
from gprjax.estimation.experiment import Experiment, checked_experiments
from gprjax.estimation.fit_state import FitState, Progress, Trial
from gprjax.estimation.isotherm.first_guess import concentration_range, mean_slopes
from gprjax.estimation.isotherm.variant_choice import VariantChoice, stacked_prior
from gprjax.estimation.processes import bound_states, rates, with_isotherm
from gprjax.estimation.result import Estimate, FitUncertainty, Member, conclude, covariance_root, mixed
from gprjax.estimation.simulator import TANGENTS, Simulator
from gprjax.estimation.status import Ending
from gprjax.estimation.unknowns import Unknowns
from gprjax.inference.free import Free, FreeValues, as_free

_COEFFICIENTS = "process.column.binding.isotherm.coefficients"
_LOWEST = 2e-3  # of the highest concentration: what a chromatogram is taken to resolve


def estimate_isotherm(
    experiments: Experiment | Sequence[Experiment],
    free: FreeValues = (),
    *,
    batch: Any = None,
    kernel: str | None = None,
    nbound: Sequence[int] | None = None,
    labels: Labels | None = None,
    accuracy: float | None = None,
    max_iterations: int = 200,
    callback: Callable[[Progress], Any] | None = None,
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
    processes = [each.process for each in experiments]
    nbound = bound_states(processes, getattr(batch, "nbound", None) if nbound is None else nbound)
    data, std = _checked_batch(batch, nbound)
    names = [name for name, variant in VARIANTS.items() if not variant.may_fall]
    if kernel is not None and kernel not in names:
        raise InputError(f'There is no kernel "{kernel}" for this fit. {suggestion(str(kernel), names)}')
    labels = checked_labels(labels or _labels(experiments, batch, nbound), nbound, 0, None, None, None)
    limits = concentration_range(experiments)
    frame = _frame(experiments, limits, data, nbound)
    langmuir = stacked_prior("langmuir", frame)
    start = langmuir.mean.reshape(sum(nbound), 1, -1)
    blank = Measurements(limits, np.full((2, sum(nbound)), np.nan), np.zeros((2, 0)))  # pyright: ignore
    first = ShapedIsotherm(
        start, 0 * start[..., None], 1 + 0 * start[..., 0], 0 * start[..., 0], frame, blank, None, nbound
    )
    working = [each.replace(process=with_isotherm(each.process, first, limits[1])) for each in experiments]

    free = as_free(free)
    if any(rates(process, limits[1])[2] for process in processes) and not any("kkin" in each.path for each in free):
        free += [Free(f"kkin[{i}]") for i in np.flatnonzero(rates(processes[0], limits[1])[1])]
    unknowns = Unknowns(working, [Free(_COEFFICIENTS), *free])
    search = FitState(working, unknowns, accuracy, max_iterations, callback, TANGENTS)
    shaping = VariantChoice(search, frame, nbound, [kernel] if kernel else names, data, std)

    def work() -> Ending:
        search.moving[: start.size] = langmuir.std > 0
        unknowns.prior_mean[: start.size] = langmuir.mean
        unknowns.prior_precision[: start.size] = np.where(langmuir.std > 0, langmuir.std, np.inf) ** -2.0
        search.approach()
        return shaping.run()

    def result(ending: Ending) -> Estimate:
        posterior, evidence = FitUncertainty.unknown(search), None
        with contextlib.suppress(KeyboardInterrupt):
            posterior, evidence = _posterior(shaping)
        isotherm, u = _isotherm(shaping, posterior.members, evidence, labels), mixed(posterior.members)[0]
        fitted = unknowns.rebuild(working, u)
        fitted = [each.replace(process=with_isotherm(each.process, isotherm, limits[1])) for each in fitted]
        if len(posterior.members) > 1:  # what is reported is the fit of the isotherm that is returned
            outputs = Simulator(fitted, unknowns.only(range(len(fitted)), set())).outputs(u, search.fine)
            search.point = Trial(u, search.observations.flatten(outputs.signals), outputs)
        return conclude(search, posterior, ending, np.arange(len(unknowns)) >= start.size, fitted)

    return finish(search, work, result, throw)


def _checked_batch(batch: Any, nbound: tuple[int, ...]) -> tuple[Measurements, np.ndarray | None]:
    if batch is None:
        return Measurements(*(np.zeros((0, width)) for width in (len(nbound), sum(nbound), 0))), None  # pyright: ignore
    if hasattr(batch, "q"):
        if np.size(getattr(batch, "conditions", ())):
            raise InputError(
                "The batch data have conditions. Give each as a component of the processes, with nbound 0."
            )
        batch = batch.c, batch.q, getattr(batch, "std", None)
    if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
        raise InputError("batch must be (c, q), (c, q, std), or the result of read_batch.")
    data = Measurements(*checked_tables(as_numpy(batch[0], "batch c"), as_numpy(batch[1], "batch q"), None))
    if (data.c.shape[1], data.q.shape[1]) != (len(nbound), sum(nbound)):
        raise InputError(
            f"The batch data have {data.c.shape[1]} concentration(s) and {data.q.shape[1]} loading(s), but the "
            f"processes have {len(nbound)} and {sum(nbound)}. Give one column for each, in the same order."
        )
    return data, None if len(batch) == 2 or batch[2] is None else checked_std(batch[2], data)


def _labels(experiments: Sequence[Experiment], batch: Any, nbound: tuple[int, ...]) -> Labels | None:
    """Those of the batch data or of the old isotherm, or else the components' names."""
    process = experiments[0].process
    old = getattr(process.binding, "isotherm", None)
    labels = getattr(batch, "labels", None) or (old.labels if old is not None and old.nbound == nbound else None)
    if labels or not process.components:
        return labels
    inputs = tuple(map(Label.parse, process.components))
    tails = [(i, f"_{state + 1}" * (count > 1)) for i, count in enumerate(nbound) for state in range(count)]
    return Labels(inputs, tuple(Label(f"q_{inputs[i].name}{tail}", inputs[i].unit) for i, tail in tails))


def _frame(
    experiments: Sequence[Experiment], limits: np.ndarray, batch: Measurements, nbound: tuple[int, ...]
) -> Frame:
    """Scales from a few made-up rows that span the experiments, together with the batch data."""
    whose, binds = owners(nbound), np.array(nbound) > 0
    for i in np.flatnonzero(binds & (limits[1] <= 0)):
        raise InputError(
            f'"{experiments[0].process.names[i]}" is in no feed, so its loading cannot be estimated. Add an experiment '
            "with it, or set its nbound to 0."
        )
    c = np.where(binds, np.array([[1], [_LOWEST]]) * limits[1], limits)
    q = (c * mean_slopes(experiments, limits[1]) / np.maximum(nbound, 1))[:, whose]
    rows: Any = np.vstack([c, batch.c]), np.vstack([q, batch.q]), np.zeros((2 + len(batch.c), 0))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *frames(Measurements(*rows), nbound))


def _posterior(shaping: VariantChoice) -> tuple[FitUncertainty, tuple | None]:
    """The joint uncertainty, and the variants' names, probabilities and log evidences."""
    line = shaping.line
    if line is None:
        return FitUncertainty.unknown(shaping.search), None
    noise = shaping.noise()
    members, probability = shaping.members(noise)
    moves = [(weight, *shaping.position(line, u), root) for weight, u, root in members]
    root = mixed([Member(weight, along, by_u @ root) for weight, along, by_u, root in moves])[1]
    evidence = tuple(shaping.modes), probability, [mode.log_evidence for mode in shaping.modes.values()]
    return FitUncertainty(members, np.linalg.norm(line.jacobian @ root, axis=1), noise), evidence


def _isotherm(shaping: VariantChoice, members: list[Member], evidence: Any, labels: Labels | None) -> ShapedIsotherm:
    """Each state with its own part of the posterior. The data span what the experiments probed."""
    states, size, anchors = sum(shaping.nbound), shaping.size, shaping.anchors()
    weights, vectors, roots = map(np.array, zip(*members, strict=True))
    vectors = vectors[:, :size].reshape(len(members), states, -1).swapaxes(0, 1)
    roots = roots[:, :size].reshape(len(members), states, size // states, -1).swapaxes(0, 1)
    c = np.vstack([shaping.batch.c, anchors[np.lexsort(anchors.T)]])
    q = np.vstack([shaping.batch.q, np.full((len(anchors), states), np.nan)])
    data, weights = Measurements(c, q, np.zeros((len(c), 0))), np.tile(weights, (states, 1))  # pyright: ignore
    if evidence:
        roots = np.array([[covariance_root(root @ root.T) for root in own] for own in roots])
        names, *found = evidence
        tables: Any = [np.tile(row, (states, 1)) for row in (*found, np.full(len(names), np.nan), np.zeros(2))]
        evidence = Evidence(names, *tables, np.full_like(q, np.nan))  # pyright: ignore
    return ShapedIsotherm(vectors, roots, weights, 0 * weights, shaping.frame, data, evidence, shaping.nbound, labels)
