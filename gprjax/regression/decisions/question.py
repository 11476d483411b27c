"""A user's question about surrogates, checked and stated as an `Acquisition`: which output, in which box, within which
limits.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from gprjax.core.checks import as_numpy, checked
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.solved import settle
from gprjax.inference.starts import spread
from gprjax.regression.calibration import normal_quantile
from gprjax.regression.categories import Indicators, as_given
from gprjax.regression.columns import column_of, unscaled
from gprjax.regression.decisions.acquisition import (
    Acquisition,
    AllowedLevels,
    ChanceConstraint,
    Choice,
    StandardisedFormula,
    StandardisedOutput,
    on_levels,
)
from gprjax.regression.fitting.spread import Spread
from gprjax.regression.regressor import Regressor

Bounds = ArrayLike | Sequence[Any] | Mapping[int | str, Any] | None
Formula = Callable[[Array], Array]

_OPEN_LIMIT = 1e100  # in standard deviations; an infinite one would make derivatives NaN
_FORMULA_POINTS = 64  # at which a formula is checked, and its spread is measured
_NEAR_ZERO = 0.5  # standard deviations of a logarithm below its lowest value, which stand in for a limit of zero


class Constraint(NamedTuple):
    """An output of `model` must lie `above` one value, `below` one, or both, with at least this probability.

    `model` may also be a formula: a JAX function from one point (inputs,) to a number. Its limits then hold exactly.
    """

    model: Regressor | Formula
    above: float | None = None
    below: float | None = None
    probability: float = 0.95
    output: int | str | None = None


class Region(NamedTuple):
    """Where to search: the lowest and the highest value of each input in the user's units, and the allowed levels."""

    box: Float[np.ndarray, "2 inputs"]
    levels: AllowedLevels

    @property
    def is_level(self) -> np.ndarray:
        return np.isin(np.arange(self.box.shape[1]), list(self.levels))

    def holds(self, points: np.ndarray) -> np.ndarray:
        inside = np.all((self.box[0] <= points) & (points <= self.box[1]), axis=1)
        return np.all([inside, *(np.isin(points[:, column], own) for column, own in self.levels.items())], axis=0)

    def scattered(self, count: int) -> np.ndarray:
        positions = on_levels(spread(count, self.box.shape[1]), self.levels)
        return np.where(self.is_level, positions, self.box[0] + positions * (self.box[1] - self.box[0]))


def quantile_of(
    model: Regressor, output: int, region: Region, constraints: list[Constraint], sign: float, caution: float
) -> Acquisition:
    """The acquisition whose gain is the output times `sign`, less `caution` standard deviations."""
    limits = tuple(_standardised_constraint(constraint, model, region) for constraint in constraints)
    box, log = np.asarray(model.scaled_inputs(region.box)), np.array(model.scales.log_inputs)
    objective = _standardised(model, output, model, region)
    return Acquisition(box, log, region.is_level, objective, limits, sign, caution, "quantile")


def require_feasible(choice: Choice) -> None:
    if not choice.is_feasible:
        raise ConvergenceError(
            "No point was found within the bounds that meets the constraints. At the nearest, they hold with "
            f"probability {', '.join(f'{p:.3g}' for p in choice.probabilities)}. "
            "Relax them, widen the bounds, or add data."
        )


def asks_the_impossible(constraint: Constraint) -> bool:
    """Whether it asks for zero or less of an output that is modelled as a logarithm."""
    model, _, below, _, name = constraint
    is_log = isinstance(model, Regressor) and model.scales.log_outputs[output_index(model, name)]
    return is_log and below is not None and below <= 0


def _standardised_constraint(constraint: Constraint, objective: Regressor, region: Region) -> ChanceConstraint:
    model, above, below, probability, name = constraint
    limits = as_numpy([-np.inf if above is None else above, np.inf if below is None else below], "A limit")
    if (above is None and below is None) or not limits[0] < limits[1]:
        raise InputError(f"A constraint asks for values above {above} and below {below}. Give a range that exists.")
    if isinstance(model, Regressor):
        index = output_index(model, name)
        output = _standardised(model, index, objective, region)
        model.scaled_inputs(points_for(model, objective, region.box))  # refuses bounds that have no logarithm
        if model.scales.log_outputs[index]:
            with np.errstate(divide="ignore"):
                limits = np.log(np.maximum(limits, 0))
        if asks_the_impossible(constraint):  # a search for a run that meets it then heads for the lowest values
            limits[1] = np.asarray(output.gp.y)[np.asarray(output.gp.mask) > 0].min() - _NEAR_ZERO * output.spread.scale
    else:
        output = _standardised_formula(model, region)
    low, high = np.clip((limits - output.spread.centre) / output.spread.scale, -_OPEN_LIMIT, _OPEN_LIMIT)
    return ChanceConstraint(output, low, high, normal_quantile(probability, "probability"))


def _standardised_formula(formula: Formula, region: Region) -> StandardisedFormula:
    if not callable(formula):
        raise InputError(f"A constraint needs a model or a function, but a {type(formula).__name__} was given.")
    points = region.scattered(_FORMULA_POINTS)
    try:
        values = np.asarray(_at_each(formula, points), float)
    except (TypeError, IndexError, ValueError) as error:
        raise InputError(
            f"A constraint's formula is differentiated, so write it with jax.numpy, for one vector of "
            f"{points.shape[1]} inputs. It failed with: {str(error).splitlines()[0]}"
        ) from None
    if values.size != len(points) or not np.isfinite(values).all():
        raise InputError("A constraint's formula must give one finite number at each point within the bounds.")
    return StandardisedFormula(formula, Spread.of(values.ravel()))


@compiled
def _at_each(formula: Formula, points: Array) -> Array:
    return jax.vmap(formula)(points)


def output_index(model: Regressor, output: int | str | None) -> int:
    if not isinstance(model, Regressor):
        raise InputError(f"A model from gprjax.fit or GP is needed, but a {type(model).__name__} was given.")
    if output is None and len(model.gps) > 1:
        raise InputError(f"The model has {len(model.gps)} outputs. Choose one with `output`.")
    return column_of(output or 0, model.names.outputs, "output")


def points_for(model: Regressor, objective: Regressor, points: np.ndarray) -> np.ndarray:
    """Points of `objective`, as `model` takes them."""
    return as_given(points, objective.scales.categories)[:, _columns_in(model, objective)]


def _columns_in(model: Regressor, objective: Regressor) -> list[int]:
    """Where the inputs of `model` lie among those of `objective`. They are matched by name if both have names."""
    own, known = model.names.inputs, objective.names.inputs
    if own != known and all(each.labels and each.labels.inputs for each in (model, objective)):
        return [column_of(str(label), known, "A constraint's model") for label in own]
    if len(own) != len(known):
        raise InputError(f"A constraint's model has {len(own)} inputs, but the objective has {len(known)}.")
    return list(range(len(own)))


def _standardised(model: Regressor, output: int, objective: Regressor, region: Region) -> StandardisedOutput:
    """An output of `model` on the inputs of `objective`."""
    columns, scales = _columns_in(model, objective), model.scales
    sources, marks = Indicators.of(len(columns), scales.categories)
    own = {category.column: category for category in scales.categories}
    known = {category.column: category for category in objective.scales.categories}
    for column, label in enumerate(model.names.inputs):
        if (column in own) != (columns[column] in known):
            raise InputError(f"{label.name} is categorical in only one of the models. Fit both in the same way.")
        if column in own:  # the two models may have seen other levels, and so number them differently
            allowed = region.levels[columns[column]]
            numbers = own[column].encoded(known[columns[column]].decoded(allowed), label)
            renumbered = dict(zip(numbers, allowed, strict=True))
            marks[sources == column] = [renumbered.get(mark, np.inf) for mark in marks[sources == column]]
    gp = settle(model.gps[output])
    targets = np.asarray(gp.y) if gp.measured is None else np.asarray(gp.y)[np.asarray(gp.measured) > 0]
    indicators, log = Indicators(np.array(columns)[sources], marks), np.array(scales.log_inputs)[sources]
    return StandardisedOutput(gp.in_standard_form(), indicators, log, Spread.of(targets))


def region_of(model: Regressor, bounds: Bounds, default: np.ndarray | None = None) -> Region:
    """The region that the user's bounds describe. The `default` box is the data's range, with every level."""
    data, labels = unscaled(model.scaled_data(), model.scales.log_inputs), model.names.inputs
    box = np.stack([data.min(axis=0), data.max(axis=0)]) if default is None else default.copy()
    categories = {category.column: category for category in model.scales.categories}
    levels = {column: category.numbers for column, category in categories.items()}
    for name, given in _by_input(bounds, len(labels), bool(categories)).items():
        column = column_of(name, labels, "bounds")
        if column in categories:
            levels[column] = np.unique(categories[column].encoded(np.ravel(np.array(given, object)), labels[column]))
            if not len(levels[column]):
                raise InputError(f"The bounds on {name} allow no level. Give one level, or a list of them.")
            continue
        pair = np.ravel(checked(given, f"The bounds on {name}"))
        if len(pair) not in (1, 2) or pair[0] > pair[-1]:
            raise InputError(f"The bounds on {name} are {pair}. Give (low, high) in that order, or one value to hold.")
        box[:, column] = pair
    for column, allowed in levels.items():
        box[:, column] = allowed[0], allowed[-1]
    return Region(box, levels)


def _by_input(bounds: Any, inputs: int, has_categories: bool) -> Mapping[int | str, Any]:
    if bounds is None or isinstance(bounds, Mapping):
        return bounds or {}
    if has_categories:
        if not isinstance(bounds, list | tuple | np.ndarray) or len(bounds) != inputs:
            raise InputError(f"bounds must be a dict, or give a pair or a list of levels for each of {inputs} inputs.")
        return dict(enumerate(bounds))
    pairs = np.atleast_2d(as_numpy(bounds, "bounds"))
    if pairs.shape != (inputs, 2):
        raise InputError(f"bounds has the shape {pairs.shape}. Give a pair (low, high) for each of {inputs} inputs.")
    return dict(enumerate(pairs))


def listed_constraints(constraints: Constraint | Sequence[Constraint]) -> list[Constraint]:
    listed = [constraints] if isinstance(constraints, Constraint) else list(constraints)
    if not all(isinstance(each, Constraint) for each in listed):
        raise InputError("subject_to must hold constraints, such as [Constraint(model, below=1.0)].")
    return listed
