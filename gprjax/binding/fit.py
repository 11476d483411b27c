"""From batch measurements to an isotherm."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, ArrayLike

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.measurements import (
    FEWEST_ROWS,
    Measurements,
    checked_labels,
    checked_nbound,
    checked_std,
    checked_tables,
    default_labels,
    owners,
)
from gprjax.binding.physical.fit import fit_shaped
from gprjax.binding.physical.noise import says_something
from gprjax.binding.physical.sites.variants import VARIANTS
from gprjax.binding.physical.table import FitTable
from gprjax.binding.plain.fit import NAMED_KERNELS, PlainOptions, fit_plain
from gprjax.binding.plain.isotherm import as_mean
from gprjax.core.checks import as_numpy, checked, one_each
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Labels
from gprjax.kernels import Kernel

MOST_ROWS = 100_000
MOST_INPUTS = 24


def fit_isotherm(
    c: ArrayLike,
    q: ArrayLike,
    kernel: str | Kernel | Sequence[str | Kernel] | None = None,
    nbound: Sequence[int] | None = None,
    *,
    conditions: ArrayLike | None = None,
    std: ArrayLike | None = None,
    phase_ratio: ArrayLike | None = None,
    mean: AbstractIsotherm | Callable[[Array], Array] | None = None,
    origin: bool = True,
    noise_floor: float = 1e-8,
    maximum_evidence: bool = False,
    labels: Labels | None = None,
    row_numbers: Sequence[int] | None = None,
    sources: Sequence[str] = (),
) -> Any:
    """Fit an isotherm to concentrations c (points, components) and loadings q (points, states), in their units.

    By default the result is a `ShapedIsotherm`: non-negative, rising with its own component, and zero without it.

    Args:
        kernel: None for the default, or one of its variants by name, such as "langmuir". For a plain `Isotherm` with
            no shape imposed: "rbf", "linear", "mlp", "rbf+linear", "mlp+linear", a kernel whose values centre the
            search, or a list with one of these per state.
        nbound: the number of bound states of each component; one each by default.
        conditions: further inputs (points, conditions), such as salt, pH or temperature.
        std: measured standard deviations of q, in place of learned noise.
        phase_ratio: for a plate, where only c was measured and q is `(c0 - c) / phase_ratio`: the solid in a well per
            volume of liquid. One value, one per row, or one per row and state, with NaN where it is not known.
        mean: an isotherm, or a JAX function of one point, that a plain GP corrects ("mlp" unless `kernel` is given).
        origin: hold a plain GP to q = 0 at c = 0, by a row that is added to its table where it is absent.
        noise_floor: a plain GP's least noise variance, relative to the mean square of its targets.
        maximum_evidence: fit a plain GP as GPy would. The origin is then a measurement like any other, there are no
            priors, and the band takes the hyperparameters for certain. On a short table it is far too narrow.
        labels: names and units. pandas frames bring their own.
        row_numbers: what a summary calls each row, such as its line in a file. By default rows are counted from 0.
        sources: the file of each row, which a summary names too if there are several.

    A NaN in q is a loading that was not measured, and is skipped for that state alone.
    """
    given = c, q, conditions
    tables: Any = checked_tables(as_numpy(c, "c"), as_numpy(q, "q"), conditions)
    data = Measurements(*map(np.array, tables))  # pyright: ignore[reportArgumentType]
    nbound = checked_nbound(nbound, data.c.shape[1], data.q.shape[1])
    labels = checked_labels(labels, nbound, data.conditions.shape[1], *given)
    deviations = None if std is None else checked_std(std, data)
    ratios = _checked_phase_ratio(phase_ratio, data, nbound)
    numbers = None
    if row_numbers is not None:
        numbers = one_each(checked(row_numbers, "row_numbers"), len(data.c), "row_numbers", "row")
    if isinstance(sources, str) or len(sources) not in (0, len(data.c)):
        raise InputError(f"sources must be a list with the name of a file for each of the {len(data.c)} rows.")
    _check_size(data, nbound, labels, ratios)
    if isinstance(kernel, str):
        kernel = _name(kernel, [*NAMED_KERNELS, *VARIANTS])
    if mean is None and (kernel is None or (isinstance(kernel, str) and kernel in VARIANTS)):
        table = FitTable(data, nbound, labels, deviations, ratios, np.zeros(data.q.shape, bool))
        return fit_shaped(table, kernel, numbers, sources)
    checked(noise_floor, "noise_floor", "positive")
    kernels = _kernels(kernel or "mlp", sum(nbound))
    trend = as_mean(mean, nbound, data.conditions.shape[1])
    options = PlainOptions(kernels, trend, bool(origin), noise_floor, bool(maximum_evidence))
    return fit_plain(data, nbound, deviations, labels, options)


def _name(given: str, known: list[str]) -> str:
    name = given.lower().replace(" ", "").replace("_", "+")
    if name not in known:
        raise InputError(f'There is no kernel "{given}" for this fit. {suggestion(name, known)}')
    return name


def _kernels(kernel: Any, states: int) -> list[str | Kernel]:
    kernels = list(kernel) if isinstance(kernel, list | tuple) else [kernel] * states
    if len(kernels) != states or not all(isinstance(each, str | Kernel) for each in kernels):
        raise InputError(f"kernel must be a name or a kernel, or a list of one per bound state ({states}).")
    return [_name(each, list(NAMED_KERNELS)) if isinstance(each, str) else each for each in kernels]


def _checked_phase_ratio(phase_ratio: Any, data: Measurements, nbound: tuple[int, ...]) -> np.ndarray:
    """The phase ratio of each loading, or zero. Several states cannot all follow from their one concentration."""
    ratio = as_numpy(0.0 if phase_ratio is None else phase_ratio, "phase_ratio")
    ratio = checked(np.where(np.isnan(ratio), 0, ratio), "phase_ratio", "zero or positive")
    if ratio.shape != data.q.shape:
        ratio = one_each(ratio.ravel(), len(data.q), "phase_ratio", "row")[:, None]
    return np.broadcast_to(ratio * (max(nbound) == 1), data.q.shape)


def _check_size(data: Measurements, nbound: tuple[int, ...], labels: Labels | None, ratios: np.ndarray) -> None:
    rows, inputs = data.inputs.shape
    if rows > MOST_ROWS or inputs > MOST_INPUTS:
        raise InputError(
            f"The table has {rows} rows and {inputs} inputs; the limits are {MOST_ROWS} and {MOST_INPUTS}. "
            "Check that rows are measurements and columns are components, or thin the table."
        )
    names = labels or default_labels(nbound, inputs - len(nbound))
    for state, (label, component) in enumerate(zip(names.outputs, owners(nbound), strict=True)):
        c = np.asarray(data.c)[:, component]
        used = says_something(c, np.asarray(data.q)[:, state], ratios[:, state])
        count = np.sum(used) if np.any(c[used] > 0) else 0
        if count < FEWEST_ROWS:
            raise InputError(
                f'Too few rows: "{label.name}" is measured in {count} where "{names.inputs[component].name}" is above '
                f"zero, and a fit needs at least {FEWEST_ROWS}. Add measurements."
            )
