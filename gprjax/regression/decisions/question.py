"""A user's question about surrogates, checked and stated as an `Acquisition`: which output, in which box, within which
limits.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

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
from gprjax.regression.columns import column_of, unscaled
from gprjax.regression.decisions.acquisition import (
    Acquisition,
    ChanceConstraint,
    Choice,
    StandardisedFormula,
    StandardisedOutput,
)
from gprjax.regression.fitting.spread import Spread
from gprjax.regression.regressor import Regressor

Bounds = ArrayLike | Mapping[int | str, ArrayLike] | None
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


def quantile_of(
    model: Regressor, output: int, box: np.ndarray, constraints: list[Constraint], sign: float, caution: float
) -> Acquisition:
    """The acquisition whose gain is the output times `sign`, less `caution` standard deviations."""
    limits = tuple(_standardised_constraint(constraint, model, box) for constraint in constraints)
    objective = _standardised(model, output, model)
    return Acquisition(np.asarray(model.scaled_inputs(box)), objective, limits, sign, caution, "quantile")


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


def _standardised_constraint(constraint: Constraint, objective: Regressor, box: np.ndarray) -> ChanceConstraint:
    model, above, below, probability, name = constraint
    limits = as_numpy([-np.inf if above is None else above, np.inf if below is None else below], "A limit")
    if (above is None and below is None) or not limits[0] < limits[1]:
        raise InputError(f"A constraint asks for values above {above} and below {below}. Give a range that exists.")
    if isinstance(model, Regressor):
        index = output_index(model, name)
        output = _standardised(model, index, objective)
        model.scaled_inputs(box[:, output.columns])  # refuses bounds that have no logarithm
        if model.scales.log_outputs[index]:
            with np.errstate(divide="ignore"):
                limits = np.log(np.maximum(limits, 0))
        if asks_the_impossible(constraint):  # a search for a run that meets it then heads for the lowest values
            limits[1] = np.asarray(output.gp.y)[np.asarray(output.gp.mask) > 0].min() - _NEAR_ZERO * output.spread.scale
    else:
        output = _standardised_formula(model, box)
    low, high = np.clip((limits - output.spread.centre) / output.spread.scale, -_OPEN_LIMIT, _OPEN_LIMIT)
    return ChanceConstraint(output, low, high, normal_quantile(probability, "probability"))


def _standardised_formula(formula: Formula, box: np.ndarray) -> StandardisedFormula:
    if not callable(formula):
        raise InputError(f"A constraint needs a model or a function, but a {type(formula).__name__} was given.")
    points = box[0] + spread(_FORMULA_POINTS, box.shape[1]) * (box[1] - box[0])
    try:
        values = np.asarray(_at_each(formula, points), float)
    except (TypeError, IndexError, ValueError) as error:
        raise InputError(
            f"A constraint's formula is differentiated, so write it with jax.numpy, for one vector of {box.shape[1]} "
            f"inputs. It failed with: {str(error).splitlines()[0]}"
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


def columns_in(model: Regressor, objective: Regressor) -> list[int]:
    """Where the inputs of `model` lie among those of `objective`. They are matched by name if both have names."""
    own, known = model.names.inputs, objective.names.inputs
    if own != known and all(each.labels and each.labels.inputs for each in (model, objective)):
        return [column_of(str(label), known, "A constraint's model") for label in own]
    if len(own) != len(known):
        raise InputError(f"A constraint's model has {len(own)} inputs, but the objective has {len(known)}.")
    return list(range(len(own)))


def _standardised(model: Regressor, output: int, objective: Regressor) -> StandardisedOutput:
    """An output of `model` on the inputs of `objective`."""
    columns = columns_in(model, objective)
    gp = settle(model.gps[output])
    targets = np.asarray(gp.y) if gp.measured is None else np.asarray(gp.y)[np.asarray(gp.measured) > 0]
    return StandardisedOutput(gp, np.array(columns), np.array(model.scales.log_inputs), Spread.of(targets))


def box_of(model: Regressor, bounds: Bounds, default: np.ndarray | None = None) -> Float[np.ndarray, "2 inputs"]:
    """The lowest and the highest value of each input, in the user's units. The `default` is the data's range."""
    data = unscaled(model.scaled_data(), model.scales.log_inputs)
    box = np.stack([data.min(axis=0), data.max(axis=0)]) if default is None else default.copy()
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


def listed_constraints(constraints: Constraint | Sequence[Constraint]) -> list[Constraint]:
    listed = [constraints] if isinstance(constraints, Constraint) else list(constraints)
    if not all(isinstance(each, Constraint) for each in listed):
        raise InputError("subject_to must hold constraints, such as [Constraint(model, below=1.0)].")
    return listed
