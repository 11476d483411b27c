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
from gprjax.core.labels import Label, Labels
from gprjax.kernels import Kernel
from gprjax.regression.columns import (
    ColumnScales,
    by_name,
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
from gprjax.regression.linalg.memory import require_memory
from gprjax.regression.means import Mean
from gprjax.regression.sparse import inducing_points
from gprjax.regression.surrogate import Surrogate

MOST_EXACT_ROWS = 5000
AUTOMATIC_INDUCING = 256
MOST_INPUTS = 1000
_LARGEST = 1e100  # beyond this or its inverse, squares and their derivatives leave double precision

Columns = bool | int | str | Sequence[int | str]


class _Job(NamedTuple):
    """One table's fit before it has run, with a search for each output."""

    searches: list[batches.Requests[FittedOutput]]
    scales: ColumnScales
    labels: Labels | None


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
    """`fit` for each pair of tables. On an accelerator, those of about one length run in step.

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
    outcomes = iter(batches.run([search for job in jobs if isinstance(job, _Job) for search in job.searches]))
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
    X, y = as_columns(as_numpy(X, "X"), "X"), as_numpy(y, "y")
    several, y = y.ndim == 2, as_columns(y, "y", "finite or NaN")
    _require_sizes(X, y)
    inputs, outputs = _column_labels(labels, X.shape[1], y.shape[1])
    _require_targets(y, outputs, skip_missing)
    if starts is not None and (not isinstance(starts, int | np.integer) or starts < 1):
        raise InputError(f"starts must be a whole number, at least 1, but is {starts!r}.")

    scales = ColumnScales(
        _chosen(log_inputs, inputs, "log_inputs"), _chosen(log_outputs, outputs, "log_outputs"), several
    )
    named = labels or Labels((), ())
    noises = _known_noises(variances_by_name(noise_variance, named.outputs), y, scales)
    X, y = logarithms(X, scales.log_inputs, inputs), logarithms(y, scales.log_outputs, outputs)
    _require_magnitudes(X, inputs)
    _require_magnitudes(y, outputs)

    inducing = _inducing(by_name(inducing, named.inputs), X, scales, inputs)
    if devices is not None and inducing is None:
        raise InputError("Only a sparse fit can share its rows among devices. Give `inducing`, or leave out `devices`.")
    if weights is not None and (noise_variance is not None or devices is not None):
        raise InputError("weights cannot be combined with noise_variance or devices. Give each row's noise_variance.")
    shape = None if weights is None else _noise_shape(weights, len(X))
    uncertain = kernel is None if uncertain is None else uncertain
    searches = []
    for targets, noise, log in zip(y.T, noises, scales.log_outputs, strict=True):
        options = FitOptions(
            *(kernel, mean, inducing, fixed, bounds or {}, priors or {}, uncertain, starts, devices, keep_outliers),
            weigh_log_inputs=log_inputs is None,
            weigh_log_outputs=log_outputs is None,
            has_log_inputs=any(scales.log_inputs),
            has_log_output=log,
        )
        searches.append(fit_output(options, TrainingRows(X, targets, noise, shape)))
    return _Job(searches, scales, labels)


_OPTIONS = tuple(inspect.signature(_prepare).parameters)[2:]  # all but X and y


def _require_sizes(X: np.ndarray, y: np.ndarray) -> None:
    if len(X) != len(y) or not len(X):
        raise InputError(f"X has {len(X)} rows and y has {len(y)}. Give at least one row, with its targets.")
    if X.shape[1] > MOST_INPUTS:
        raise InputError(f"X has {X.shape[1]:,} columns, past the limit of {MOST_INPUTS:,}. Give it a row per point.")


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


def _chosen(columns: Any, labels: tuple[Label, ...], option: str) -> tuple[bool, ...]:
    """A flag for each column, from one flag for all, a flag for each, or the names or numbers of some."""
    if columns is None or isinstance(columns, bool | np.bool_):
        return (bool(columns),) * len(labels)
    columns = [columns] if isinstance(columns, int | np.integer | str) else list(columns)
    if len(columns) == len(labels) and all(isinstance(flag, bool | np.bool_) for flag in columns):
        return tuple(map(bool, columns))
    indices = [column_of(str(name) if isinstance(name, bool) else name, labels, option) for name in columns]
    return tuple(index in indices for index in range(len(labels)))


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
        return logarithms(inducing_points(as_numpy(inducing, "inducing"), X.shape[1]), scales.log_inputs, inputs)
    if not isinstance(inducing, int | np.integer) or inducing < 1:
        raise InputError(f"inducing must be a whole number of points, their locations, or False, but is {inducing!r}.")
    require_memory(min(int(inducing), len(X)), "Use fewer inducing points.")
    return int(inducing)
