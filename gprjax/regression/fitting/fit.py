"""`fit`: a surrogate from data, with defaults that need no tuning or rescaling.

This module checks the input. `explanations` weighs the ways to model each output, `posing` turns one of them into an
objective, `search` finds its minimum, and `batches` runs the searches.
"""

import inspect
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from gprjax.core.checks import as_columns, as_numpy, checked, one_each
from gprjax.core.errors import GprjaxError, InputError, suggestion
from gprjax.core.labels import Label, Labels, frame_labels
from gprjax.kernels import Kernel
from gprjax.regression.categories import Categories, as_numbers, columns_of, find_categories, with_indicators
from gprjax.regression.columns import (
    Columns,
    ColumnScales,
    by_name,
    chosen_columns,
    column_of,
    labels_of,
    logarithms,
    noise_table,
    unscaled,
    variances_by_name,
    with_defaults,
)
from gprjax.regression.fitting import batches
from gprjax.regression.fitting.explanations import FittedOutput, fit_output
from gprjax.regression.fitting.objective import LogDensity
from gprjax.regression.fitting.posing import FitOptions, Interval, TrainingRows
from gprjax.regression.gradients import gradient_noise, gradient_table
from gprjax.regression.linalg.memory import require_memory
from gprjax.regression.means import Mean
from gprjax.regression.sparse import inducing_points
from gprjax.regression.surrogate import Surrogate

MOST_EXACT_ROWS = 5000
AUTOMATIC_INDUCING = 256
MOST_INPUTS = 1000
_SMALL = 256  # rows; one fit of so few cannot keep a CPU's cores busy
_LARGEST = 1e100  # beyond this or its inverse, squares and their derivatives leave double precision


class _Job(NamedTuple):
    """One table's fit before it has run, with a search for each output."""

    searches: list[batches.Requests[FittedOutput]]
    scales: ColumnScales
    labels: Labels | None
    is_small: bool


def fit(
    X: ArrayLike, y: ArrayLike, kernel: Kernel | str | None = None, inducing: ArrayLike | None = None, **options: Any
) -> Surrogate:
    """A GP for each column of y (points,) or (points, outputs) on the inputs X (points, inputs), in the user's units.

    The default kernel learns its smoothness and a lengthscale per input, under weak priors, and adds an unknown plane.
    Its bands include the doubt about all of those, and about the plane's form far from the data. Where the evidence
    favours it, the fit takes logarithms, lets the noise vary with the inputs, and leaves out gross errors. Any other
    `kernel`, an object or a name such as "matern52" or "rbf+linear", is fitted by maximum evidence alone; an object's
    values are one of the starts.

    `inducing` makes the model sparse: a number of points, or their starting locations. Above 5,000 rows it is 256
    unless it is False.

    Options:
        noise_variance: known and not fitted. One value, one per row, or a table that broadcasts to y's shape.
        weights: one per row, to which its noise variance is in inverse proportion. Only their ratios matter.
        categorical: the names or numbers of inputs whose values are levels without an order. Columns of text, and
            those of pandas' categorical type, are taken as such unasked.
        gradients: measured derivatives (points, inputs) or (points, outputs, inputs), with NaN where there is none.
        gradient_noise_variance: that of the derivatives, known and not fitted. One value, or one per input.
        mean: by default that of y. "zero", a number, a function of X; or fitted: "constant", "linear", a module.
        log_inputs, log_outputs: True, or the names or numbers of the columns to model as logarithms, or False for
            none. By default the evidence decides, if the kernel is the default.
        keep_outliers: fit every row, even one that looks like a gross error.
        fixed: paths of hyperparameters to hold, as in `parameters`: "period", "lengthscale[0]", "inducing".
        bounds: a pair (low, high) by path.
        priors: a log density by path, such as `LogNormal(median, log_std)`.
        uncertain: whether bands include doubt about the hyperparameters. By default, only for the default kernel.
        starts: the number of further starts. By default they are tried where the first optimum is suspect.
        skip_missing: take NaN in y as not measured.
        labels: names and units, where X and y are not frames.
        devices: JAX devices to share the rows of a sparse fit.
    """
    _require_known(options)
    return fit_many([X], [y], kernel, inducing, **options)[0]


def fit_many(
    Xs: Sequence[ArrayLike],
    ys: Sequence[ArrayLike],
    kernel: Kernel | str | None = None,
    inducing: ArrayLike | None = None,
    *,
    throw: bool = True,
    **options: Any,
) -> list[Any]:
    """`fit` for each pair of tables. Small ones share a CPU's cores, or run in step on an accelerator.

    With `throw=False`, a fit that fails leaves its error in the list, and the others are unaffected.
    """
    _require_known(options)
    if len(Xs) != len(ys):
        raise InputError(f"There are {len(Xs)} tables of inputs and {len(ys)} of targets. Give them in pairs.")
    jobs: list[_Job | GprjaxError] = []
    for index, (X, y) in enumerate(zip(Xs, ys, strict=True)):
        try:
            jobs.append(_prepare(X, y, kernel, inducing, **options))
        except GprjaxError as error:
            jobs.append(_failed(error, index, len(Xs), throw))
    ready = [job for job in jobs if isinstance(job, _Job)]
    outcomes = iter(batches.run([each for job in ready for each in job.searches], all(job.is_small for job in ready)))
    results = []
    for index, job in enumerate(jobs):
        result = _assembled(job, [next(outcomes) for _ in job.searches]) if isinstance(job, _Job) else job
        results.append(_failed(result, index, len(Xs), throw) if isinstance(result, GprjaxError) else result)
    return results


def _require_known(options: Mapping[str, Any]) -> None:
    for name in options:
        if name not in _OPTIONS:
            raise InputError(f'fit has no option "{name}". {suggestion(name, _OPTIONS)}')


def _assembled(job: _Job, outcomes: list[FittedOutput | GprjaxError]) -> Surrogate | GprjaxError:
    """The surrogate of a table's fitted outputs, or the first of their errors."""
    gps, logs = [], []
    for outcome, given in zip(outcomes, job.scales.log_outputs, strict=True):
        if isinstance(outcome, GprjaxError):
            return outcome
        gp = outcome.gp
        if given and gp.gross_errors is not None:  # the search saw only the logarithms of their values
            gp = gp.with_gross_errors(unscaled(np.asarray(gp.gross_errors), (False, True)))
        gps.append(gp)
        logs.append(given or outcome.log_output)
    return Surrogate(outputs=tuple(gps), labels=job.labels, **job.scales._replace(log_outputs=tuple(logs))._asdict())


def _failed(error: GprjaxError, index: int, count: int, throw: bool) -> GprjaxError:
    if throw:
        raise error if count == 1 else type(error)(f"Fit {index}: {error}") from None
    return error


def _prepare(
    X: Any,
    y: Any,
    kernel: Kernel | str | None,
    inducing: Any,
    *,
    noise_variance: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    categorical: Columns | None = None,
    gradients: ArrayLike | None = None,
    gradient_noise_variance: ArrayLike | None = None,
    mean: Mean | str | float | None = None,
    log_inputs: Columns | None = None,
    log_outputs: Columns | None = None,
    keep_outliers: bool = False,
    fixed: Sequence[str] | str = (),
    bounds: Mapping[str, Interval] | None = None,
    priors: Mapping[str, LogDensity] | None = None,
    uncertain: bool | None = None,
    starts: int | None = None,
    skip_missing: bool = False,
    labels: Labels | None = None,
    devices: Sequence[Any] | None = None,
) -> _Job:
    """Check one table and its options, and set up the search for each of its outputs."""
    labels = labels or labels_of(X, y)
    columns, y = columns_of(X), as_numpy(y, "y")
    several, y = y.ndim == 2, as_columns(y, "y", "finite or NaN")
    inputs, outputs = _column_labels(labels, len(columns), y.shape[1])
    categories = find_categories(columns, chosen_columns(categorical, inputs, "categorical"), inputs)
    X = as_columns(as_numpy(as_numbers(X, categories, inputs), "X"), "X")
    _require_sizes(with_indicators(X[:1], categories).shape[1], len(X), len(y))
    _require_targets(y, outputs, skip_missing)
    if starts is not None and (not isinstance(starts, int | np.integer) or starts < 1):
        raise InputError(f"starts must be a whole number, at least 1, but is {starts!r}.")

    logs = _logarithmic_inputs(log_inputs, inputs, categories), chosen_columns(log_outputs, outputs, "log_outputs")
    scales = ColumnScales(*logs, several, categories)
    named = labels or Labels((), ())
    noises = _known_noises(variances_by_name(noise_variance, named.outputs), y, scales)
    slopes = _derivatives(gradients, X, y, scales, inputs)
    X, y = logarithms(X, scales.log_inputs, inputs), logarithms(y, scales.log_outputs, outputs)
    _require_magnitudes(X, inputs)
    _require_magnitudes(y, outputs)
    X = with_indicators(X, categories)

    if gradients is not None and inducing is not None and inducing is not False:
        raise InputError("A sparse model takes no gradients. Leave out `inducing`.")
    if gradient_noise_variance is not None:
        if gradients is None:
            raise InputError("gradient_noise_variance is the noise of `gradients`. Give those too, or leave it out.")
        given = gradient_noise(variances_by_name(gradient_noise_variance, named.inputs), len(inputs))
        gradient_noise_variance = np.pad(given, (0, X.shape[1] - len(inputs)))
    inducing = _inducing(by_name(inducing, named.inputs) if gradients is None else False, X, scales, inputs)
    if devices is not None and inducing is None:
        raise InputError("Only a sparse fit can share its rows among devices. Give `inducing`, or leave out `devices`.")
    if weights is not None and (noise_variance is not None or devices is not None):
        raise InputError("weights cannot be combined with noise_variance or devices. Give each row's noise_variance.")
    shape = None if weights is None else _noise_shape(weights, len(X))
    uncertain = kernel is None if uncertain is None else uncertain
    searches = []
    for targets, noise, log, derivatives in zip(y.T, noises, scales.log_outputs, slopes, strict=True):
        options = FitOptions(
            *(kernel, mean, inducing, fixed, bounds or {}, priors or {}, uncertain, starts, devices, keep_outliers),
            weigh_log_inputs=log_inputs is None,
            weigh_log_outputs=log_outputs is None,
            has_log_inputs=any(scales.log_inputs),
            has_log_output=log,
            gradient_noise=gradient_noise_variance,
        )
        searches.append(fit_output(options, TrainingRows(X, targets, noise, shape, *derivatives)))
    return _Job(searches, scales, labels, len(X) <= _SMALL and gradients is None and devices is None)


_OPTIONS = tuple(inspect.signature(_prepare).parameters)[2:]  # all but X and y


def _require_sizes(columns: int, rows: int, targets: int) -> None:
    if rows != targets or not rows:
        raise InputError(f"X has {rows} rows and y has {targets}. Give at least one row, with its targets.")
    if columns > MOST_INPUTS:
        raise InputError(
            f"X has {columns:,} columns, past the limit of {MOST_INPUTS:,}. Give it a row per point. Each level of a "
            "category counts as a column."
        )


def _logarithmic_inputs(chosen: Columns | None, inputs: tuple[Label, ...], categories: Categories) -> tuple[bool, ...]:
    """A flag for each input. True means all that are not categorical."""
    flags = list(chosen_columns(chosen, inputs, "log_inputs"))
    for column, _ in categories:
        if flags[column] and not isinstance(chosen, bool | np.bool_):
            raise InputError(
                f"{inputs[column].name} is categorical, so it has no logarithm. Take it out of log_inputs."
            )
        flags[column] = False
    return tuple(flags)


def _derivatives(
    gradients: Any, X: np.ndarray, y: np.ndarray, scales: ColumnScales, inputs: tuple[Label, ...]
) -> list[tuple[np.ndarray, ...]]:
    """For each output, the `gradients` and `gradient_factors` of its `TrainingRows`, or nothing if it has none."""
    if gradients is None:
        return [()] * y.shape[1]
    if y.shape[1] == 1 and hasattr(gradients, "columns") and (names := frame_labels(gradients)):
        columns = [column_of(label.name, inputs, "gradients") for label in names]
        if len(set(columns)) < len(columns):
            raise InputError("gradients has two columns for one input. Leave one out.")
        given, gradients = as_numpy(gradients, "gradients"), np.full((len(gradients), len(inputs)), np.nan)
        gradients[:, columns] = given
    tables = gradient_table(as_numpy(gradients, "gradients"), (*y.shape, len(inputs)) if scales.several else X.shape)
    tables = tables.reshape(*y.shape, len(inputs))
    for column, _ in scales.categories:
        if not np.isnan(tables[..., column]).all():
            raise InputError(f"{inputs[column].name} is categorical, so it has no derivative. Give NaN in its column.")
    with np.errstate(divide="ignore"):  # an input of zero is refused when its logarithm is taken
        factors = np.where(scales.log_outputs, y, 1)[:, :, None] / np.where(scales.log_inputs, X, 1)[:, None, :]
    if np.isnan(factors[~np.isnan(tables)]).any():
        raise InputError("A derivative of a logarithmic output needs that row's y. Give it, or leave out log_outputs.")
    indicators = [(0, 0), (0, with_indicators(X[:1], scales.categories).shape[1] - len(inputs))]
    return [
        ()
        if np.isnan(table).all()
        else tuple(np.pad(part, indicators, constant_values=np.nan) for part in (table, own))
        for table, own in zip(tables.swapaxes(0, 1), factors.swapaxes(0, 1), strict=True)
    ]


def _column_labels(labels: Labels | None, inputs: int, outputs: int) -> tuple[tuple[Label, ...], tuple[Label, ...]]:
    names = with_defaults(labels, inputs, outputs)
    if (len(names.inputs), len(names.outputs)) != (inputs, outputs):
        raise InputError(f"labels must name {inputs} inputs and {outputs} outputs.")
    return names.inputs, names.outputs


def _require_magnitudes(table: np.ndarray, labels: tuple[Label, ...]) -> None:
    for label, size in zip(labels, np.nanmax(np.abs(table), axis=0), strict=True):
        if size and not 1 / _LARGEST < size < _LARGEST:
            raise InputError(f"{label.name} reaches {size:g}, outside the limits of 1e-100 and 1e100. Change its unit.")


def _known_noises(noise_variance: ArrayLike | None, y: np.ndarray, scales: ColumnScales) -> Sequence[np.ndarray | None]:
    """Each output's known noise variance on its GP's scale: None, one number, or one per row."""
    if noise_variance is None:
        return [None] * y.shape[1]
    table = noise_table(as_numpy(noise_variance, "noise_variance"), np.nan_to_num(y, nan=1), scales.log_outputs)
    return [column[0, ...] if np.ptp(column) == 0 else column for column in table.T]


def _noise_shape(weights: ArrayLike, rows: int) -> np.ndarray:
    """Each row's noise variance, as a multiple of that of a row of average weight."""
    each = one_each(checked(as_numpy(weights, "weights"), "weights", "positive"), rows, "weights", "row")
    return each.mean() / each


def _require_targets(y: np.ndarray, outputs: tuple[Label, ...], skip_missing: bool) -> None:
    for label, missing in zip(outputs, np.isnan(y).T, strict=True):
        if missing.all():
            raise InputError(f"{label.name} has no value in any row. Leave that output out.")
        if missing.any() and not skip_missing:
            raise InputError(
                f"{label.name} must be finite, but is NaN in row {np.argmax(missing)}, counted from 0. "
                "Correct it, or pass skip_missing=True."
            )


def _inducing(inducing: Any, X: np.ndarray, scales: ColumnScales, inputs: tuple[Label, ...]) -> int | np.ndarray | None:
    """The number of inducing points or their locations, or None for an exact fit."""
    if inducing is False or (inducing is None and len(X) <= MOST_EXACT_ROWS):
        require_memory(len(X))
        return None
    if inducing is None or inducing is True:
        logging.getLogger("gprjax").warning(
            "Fitting a sparse model with %d inducing points to these %s rows, as is the default above %s. "
            "Set `inducing` for another number, or for an exact fit.",
            *(AUTOMATIC_INDUCING, f"{len(X):,}", f"{MOST_EXACT_ROWS:,}"),
        )
        return AUTOMATIC_INDUCING
    if np.ndim(inducing):
        points = inducing_points(as_numpy(as_numbers(inducing, scales.categories, inputs), "inducing"), len(inputs))
        return with_indicators(logarithms(points, scales.log_inputs, inputs), scales.categories)
    if not isinstance(inducing, int | np.integer) or inducing < 1:
        raise InputError(f"inducing must be a whole number of points, their locations, or False, but is {inducing!r}.")
    require_memory(min(int(inducing), len(X)), "Use fewer inducing points.")
    return int(inducing)
