"""Decisions from surrogates: the best operating point under chance constraints, and the next run to make.

This module checks the user's question and states it as an `Acquisition`, whose best point `acquisition.py` finds.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.checks import as_numpy, checked
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.core.solved import settle
from gprjax.regression.calibration import normal_quantile
from gprjax.regression.columns import column_of, unscaled
from gprjax.regression.decisions.acquisition import (
    Acquisition,
    ChanceConstraint,
    StandardisedOutput,
    assess,
    best_point,
)
from gprjax.regression.fitting.guesses import Spread
from gprjax.regression.regressor import Regressor

Bounds = ArrayLike | Mapping[int | str, ArrayLike] | None

_GOALS = ("maximise", "minimise", "explore")
_OPEN_LIMIT = 1e100  # in standard deviations; an infinite one would make derivatives NaN


class Constraint(NamedTuple):
    """An output of `model` must lie `above` one value, `below` one, or both, with at least this probability."""

    model: Regressor
    above: float | None = None
    below: float | None = None
    probability: float = 0.95
    output: int | str | None = None


class Scenario(Summarised):
    """The best inputs `x`. The output reaches `value` there with the chosen confidence; its median is `median`."""

    x: Float[np.ndarray, " inputs"]
    value: float
    median: float
    probabilities: Float[np.ndarray, " constraints"]  # that each constraint holds
    outside: float  # as `Regressor.outside`
    labels: tuple[Label, ...] = eqx.field(static=True)  # the inputs, then the output

    def summary(self) -> str:
        lines = [f"{self.labels[-1]}: {self.value:.6g} at the chosen confidence, median {self.median:.6g}"]
        lines += [f"  {label} = {value:.6g}" for label, value in zip(self.labels, self.x, strict=False)]
        lines += [f"constraint {i + 1} holds with probability {p:.4f}" for i, p in enumerate(self.probabilities)]
        if self.outside > 0:
            lines.append(f"outside the data by {self.outside:.3g} of their range")
        return "\n".join(lines)


def maximise(
    model: Regressor,
    bounds: Bounds = None,
    *,
    confidence: float = 0.5,
    subject_to: Constraint | Sequence[Constraint] = (),
    output: int | str | None = None,
) -> Scenario:
    """The inputs with the highest output that is reached with probability `confidence`.

    `bounds` is a pair (low, high) per input, or a dict of pairs by name or number, where one value holds an input.
    The default is the data's range. `subject_to` lists `Constraint`s, and `output` chooses among several.
    """
    return _extreme(1.0, model, bounds, confidence, subject_to, output)


def minimise(
    model: Regressor,
    bounds: Bounds = None,
    *,
    confidence: float = 0.5,
    subject_to: Constraint | Sequence[Constraint] = (),
    output: int | str | None = None,
) -> Scenario:
    """As `maximise`, for the lowest value that is not exceeded with probability `confidence`."""
    return _extreme(-1.0, model, bounds, confidence, subject_to, output)


def suggest(
    model: Regressor,
    bounds: Bounds = None,
    *,
    goal: str = "maximise",
    subject_to: Constraint | Sequence[Constraint] = (),
    output: int | str | None = None,
    count: int | None = None,
) -> Float[np.ndarray, "*count inputs"]:
    """The inputs of the next run: (inputs,), or (count, inputs) for runs made together.

    To "maximise" or "minimise", it has the highest log expected improvement on the best median at a run so far that
    probably meets the constraints. To "explore", it has the largest variance. Each further run assumes that the
    earlier ones came out at their medians.
    """
    if goal not in _GOALS:
        raise InputError(f'There is no goal "{goal}". {suggestion(goal, _GOALS)}')
    if count is not None and (not isinstance(count, int | np.integer) or count < 1):
        raise InputError(f"count must be a whole number of runs, at least 1, but is {count!r}.")
    index, constraints, box = _output_index(model, output), _listed(subject_to), _box(model, bounds)
    runs: list[np.ndarray] = [_next_run(model, box, index, constraints, goal)]
    while len(runs) < (count or 1):
        model = _as_if_run(model, runs[-1], index)
        runs.append(_next_run(model, box, index, constraints, goal))
    return runs[0] if count is None else np.array(runs)


def _extreme(
    sign: float,
    model: Regressor,
    bounds: Bounds,
    confidence: float,
    subject_to: Constraint | Sequence[Constraint],
    output: int | str | None,
) -> Scenario:
    """`maximise` for a `sign` of 1, and `minimise` for -1."""
    index = _output_index(model, output)
    caution = normal_quantile(confidence, "confidence")
    box = _box(model, bounds)
    x, probabilities = best_point(_quantile(model, index, box, _listed(subject_to), sign, caution), model.scaled_data())
    x = np.clip(x, *box)
    # The value that is reached with this confidence is an edge of a central band, which at 0.5 has no width.
    band = model.band(x[None], max(abs(2 * confidence - 1), 1e-15))
    lower, median, upper = (float(np.ravel(edge)[index]) for edge in band)
    value = lower if sign * caution > 0 else upper
    labels = (*model.names.inputs, model.names.outputs[index])
    return Scenario(x, value, median, probabilities, float(model.outside(x[None])[0]), labels)


def _next_run(model: Regressor, box: np.ndarray, output: int, constraints: list[Constraint], goal: str) -> np.ndarray:
    median = _quantile(model, output, box, constraints, sign=-1.0 if goal == "minimise" else 1.0, caution=0.0)
    data = model.scaled_data()
    kind = "variance" if goal == "explore" else "improvement"
    acquisition = dataclasses.replace(median, level=_best_so_far(median, data), kind=kind)
    return np.clip(best_point(acquisition, data)[0], *box)


def _best_so_far(median: Acquisition, data: np.ndarray) -> float:
    """The best median at a run that probably meets the constraints. If there is none, it is the worst at any run."""
    unit_cube = np.array([np.zeros(data.shape[1]), np.ones(data.shape[1])])  # in which the data are their own positions
    assessed = assess(dataclasses.replace(median, box=unit_cube), pad_rows(data, padded_size(len(data))))
    feasible = (assessed.quantiles > 0).all(axis=1)
    return float(assessed.gain[feasible].max() if feasible.any() else assessed.gain.min())


def _as_if_run(model: Regressor, x: np.ndarray, output: int) -> Regressor:
    """The model after a run at x that came out at its median."""
    median = np.asarray(model(x[None])).reshape(1, -1)
    noise = np.asarray(model.gps[output].noise_variance)
    if not noise.ndim:
        return model.condition(x[None], median)
    in_units_of_y = noise.mean() * np.where(model.scales.log_outputs, median, 1) ** 2
    return model.condition(x[None], median, in_units_of_y)


def _quantile(
    model: Regressor, output: int, box: np.ndarray, constraints: list[Constraint], sign: float, caution: float
) -> Acquisition:
    """The acquisition whose gain is the output times `sign`, less `caution` standard deviations."""
    limits = tuple(_standardised_constraint(constraint, model, box) for constraint in constraints)
    objective = _standardised(model, output, model)
    return Acquisition(np.asarray(model.scaled_inputs(box)), objective, limits, sign, caution, "quantile")


def _standardised_constraint(constraint: Constraint, objective: Regressor, box: np.ndarray) -> ChanceConstraint:
    model, above, below, probability, name = constraint
    index = _output_index(model, name)
    output = _standardised(model, index, objective)
    model.scaled_inputs(box[:, output.columns])  # refuses bounds that have no logarithm
    limits = as_numpy([-np.inf if above is None else above, np.inf if below is None else below], "A limit")
    if model.scales.log_outputs[index]:
        with np.errstate(divide="ignore"):
            limits = np.log(np.maximum(limits, 0))
    if (above is None and below is None) or not limits[0] < limits[1]:
        raise InputError(f"A constraint asks for values above {above} and below {below}. Give a range that exists.")
    low, high = np.clip((limits - output.spread.centre) / output.spread.scale, -_OPEN_LIMIT, _OPEN_LIMIT)
    return ChanceConstraint(output, low, high, normal_quantile(probability, "probability"))


def _output_index(model: Regressor, output: int | str | None) -> int:
    if not isinstance(model, Regressor):
        raise InputError(f"A model from gprjax.fit or GP is needed, but a {type(model).__name__} was given.")
    if output is None and len(model.gps) > 1:
        raise InputError(f"The model has {len(model.gps)} outputs. Choose one with `output`.")
    return column_of(output or 0, model.names.outputs, "output")


def _standardised(model: Regressor, output: int, objective: Regressor) -> StandardisedOutput:
    """An output of `model` on the inputs of `objective`. They are matched by name if both models have names."""
    own, known = model.names.inputs, objective.names.inputs
    if model is not objective and all(each.labels and each.labels.inputs for each in (model, objective)):
        columns = [column_of(str(label), known, "A constraint's model") for label in own]
    elif len(own) == len(known):
        columns = list(range(len(own)))
    else:
        raise InputError(f"A constraint's model has {len(own)} inputs, but the objective has {len(known)}.")
    gp = settle(model.gps[output])
    targets = np.asarray(gp.y) if gp.measured is None else np.asarray(gp.y)[np.asarray(gp.measured) > 0]
    return StandardisedOutput(gp, np.array(columns), np.array(model.scales.log_inputs), Spread.of(targets))


def _box(model: Regressor, bounds: Bounds) -> Float[np.ndarray, "2 inputs"]:
    """The lowest and the highest value of each input, in the user's units. The default is the data's range."""
    data = unscaled(model.scaled_data(), model.scales.log_inputs)
    box = np.stack([data.min(axis=0), data.max(axis=0)])
    for name, given in _by_input(bounds, data.shape[1]).items():
        pair = np.ravel(checked(given, f"The bounds on {name}"))
        if len(pair) not in (1, 2) or pair[0] > pair[-1]:
            raise InputError(f"The bounds on {name} are {pair}. Give (low, high) in that order, or one value to hold.")
        box[:, column_of(name, model.names.inputs, "bounds")] = pair
    return box


def _by_input(bounds: Bounds, inputs: int) -> Mapping[int | str, ArrayLike]:
    if bounds is None or isinstance(bounds, Mapping):
        return bounds or {}
    pairs = np.atleast_2d(as_numpy(bounds, "bounds"))
    if pairs.shape != (inputs, 2):
        raise InputError(f"bounds has the shape {pairs.shape}. Give a pair (low, high) for each of {inputs} inputs.")
    return dict(enumerate(pairs))


def _listed(constraints: Constraint | Sequence[Constraint]) -> list[Constraint]:
    listed = [constraints] if isinstance(constraints, Constraint) else list(constraints)
    if not all(isinstance(each, Constraint) for each in listed):
        raise InputError("subject_to must hold constraints, such as [Constraint(model, below=1.0)].")
    return listed
