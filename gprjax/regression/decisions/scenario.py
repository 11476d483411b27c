"""Decisions from surrogates: the best operating point under chance constraints, and the next run to make."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.checks import as_numpy, checked
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.core.solved import settle
from gprjax.regression.calibration import normal_quantile
from gprjax.regression.columns import column_of, unscaled
from gprjax.regression.decisions.acquisition import Output, Task, assess, best_point
from gprjax.regression.fitting.guesses import Spread
from gprjax.regression.regressor import Regressor

Bounds = ArrayLike | Mapping[int | str, Any] | None

_GOALS = ("maximise", "minimise", "explore")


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
        return "\n".join(lines + [f"outside the data by {self.outside:.3g} of their range"] * (self.outside > 0))


def _output(model: Regressor, output: int | str | None, objective: Regressor) -> tuple[Output, int]:
    if not isinstance(model, Regressor):
        raise InputError(f"A model from gprjax.fit or GP is needed, but a {type(model).__name__} was given.")
    if output is None and len(model.gps) > 1:
        raise InputError(f"The model has {len(model.gps)} outputs. Choose one with `output`.")
    index = column_of(output or 0, model.names.outputs, "output")
    columns = list(range(len(objective.names.inputs)))
    if model is not objective and all(each.labels and each.labels.inputs for each in (model, objective)):
        columns = [
            column_of(str(label), objective.names.inputs, "A constraint's model") for label in model.names.inputs
        ]
    if len(columns) != len(model.names.inputs):
        raise InputError(
            f"A constraint's model has {len(model.names.inputs)} inputs, but the objective has {len(columns)}."
        )
    gp = settle(model.gps[index])
    targets = np.asarray(gp.y) if gp.measured is None else np.asarray(gp.y)[np.asarray(gp.measured) > 0]
    return Output(gp, np.array(columns), np.array(model.scales.log_inputs), Spread.of(targets)), index


def _box(model: Regressor, bounds: Any) -> np.ndarray:
    data = unscaled(model.scaled_data(), model.scales.log_inputs)
    box: Any = np.stack([data.min(axis=0), data.max(axis=0)], axis=1)
    if bounds is not None and not isinstance(bounds, Mapping):
        pairs = np.atleast_2d(as_numpy(bounds, "bounds"))
        if pairs.shape != box.shape:
            raise InputError(
                f"bounds has the shape {pairs.shape}. Give a pair (low, high) for each of {len(box)} inputs."
            )
        bounds = dict(enumerate(pairs))
    for name, given in (bounds or {}).items():
        pair: Any = np.ravel(checked(given, f"The bounds on {name}"))
        if len(pair) not in (1, 2) or pair[0] > pair[-1]:
            raise InputError(f"The bounds on {name} are {pair}. Give (low, high) in that order, or one value to hold.")
        box[column_of(name, model.names.inputs, "bounds")] = pair
    return box.T


def _task(model: Regressor, box: np.ndarray, output: Any, constraints: Sequence[Constraint], **goal: Any) -> Task:
    outputs: list[Output] = []
    limits: Any = np.zeros((len(constraints), 3))
    for row, (other, above, below, probability, name) in zip(limits, constraints, strict=True):
        checks, index = _output(other, name, model)
        other.scaled_inputs(box[:, checks.columns])  # refuses bounds that have no logarithm
        edges: Any = as_numpy([-np.inf if above is None else above, np.inf if below is None else below], "A limit")
        if other.scales.log_outputs[index]:
            with np.errstate(divide="ignore"):
                edges = np.log(np.maximum(edges, 0))
        if (above is None and below is None) or not edges[0] < edges[1]:
            raise InputError(f"A constraint asks for values above {above} and below {below}. Give a range that exists.")
        row[:2] = np.clip((edges - checks.spread.centre) / checks.spread.scale, -1e100, 1e100)
        row[2] = normal_quantile(probability, "probability")
        outputs.append(checks)
    objective = _output(model, output, model)[0]
    return Task(model.scaled_inputs(box), objective, constraints=tuple(outputs), limits=limits, **goal)


def _listed(constraints: Constraint | Sequence[Constraint]) -> list[Constraint]:
    listed = [constraints] if isinstance(constraints, Constraint) else list(constraints)
    if not all(isinstance(each, Constraint) for each in listed):
        raise InputError("subject_to must hold constraints, such as [Constraint(model, below=1.0)].")
    return listed


def _extreme(
    sign: float,
    model: Regressor,
    bounds: Bounds = None,
    confidence: float = 0.5,
    subject_to: Constraint | Sequence[Constraint] = (),
    output: int | str | None = None,
) -> Scenario:
    index = _output(model, output, model)[1]
    caution = normal_quantile(confidence, "confidence")
    box = _box(model, bounds)
    task = _task(model, box, output, _listed(subject_to), sign=sign, level=caution, kind="quantile")
    x, probabilities = best_point(task, model.scaled_data())
    x = np.clip(x, *box)
    band = [np.ravel(edge)[index] for edge in model.band(x[None], max(abs(2 * confidence - 1), 1e-15))]
    labels = (*model.names.inputs, model.names.outputs[index])
    value = band[0 if sign * caution > 0 else 2]
    return Scenario(x, float(value), float(band[1]), probabilities, float(model.outside(x[None])[0]), labels)


def maximise(model: Regressor, bounds: Bounds = None, **options: Any) -> Scenario:
    """The inputs with the highest output that is reached with probability `confidence` (by default 0.5).

    `bounds` is a pair (low, high) per input, or a dict of pairs by name or number, where one value holds an input.
    The default is the data's range. `subject_to` lists `Constraint`s, and `output` chooses among several.
    """
    return _extreme(1.0, model, bounds, **options)


def minimise(model: Regressor, bounds: Bounds = None, **options: Any) -> Scenario:
    """As `maximise`, for the lowest value that is not exceeded with probability `confidence`."""
    return _extreme(-1.0, model, bounds, **options)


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
    index, constraints, box = _output(model, output, model)[1], _listed(subject_to), _box(model, bounds)
    runs: list[np.ndarray] = [_next_run(model, box, index, constraints, goal)]
    while len(runs) < (count or 1):
        model = _as_if_run(model, runs[-1], index)
        runs.append(_next_run(model, box, index, constraints, goal))
    return runs[0] if count is None else np.array(runs)


def _next_run(model: Regressor, box: np.ndarray, output: int, constraints: list[Constraint], goal: str) -> np.ndarray:
    task = _task(model, box, output, constraints, sign=-1.0 if goal == "minimise" else 1.0, level=0.0, kind="quantile")
    data = model.scaled_data()
    everywhere = dataclasses.replace(task, box=np.array([np.zeros(len(box.T)), np.ones(len(box.T))]))
    gain, _, quantiles = jax.device_get(assess(everywhere, pad_rows(data, padded_size(len(data)))))
    feasible = (quantiles > 0).all(axis=1)
    level = float(gain[feasible].max() if feasible.any() else gain.min())
    task = dataclasses.replace(task, level=level, kind="variance" if goal == "explore" else "improvement")
    return np.clip(best_point(task, data)[0], box[0], box[1])


def _as_if_run(model: Regressor, x: np.ndarray, output: int) -> Regressor:
    """The model after a run at x that came out at its median."""
    noise: Any = np.asarray(model.gps[output].noise_variance)
    median: Any = np.asarray(model(x[None])).reshape(1, -1)
    given = np.where(model.scales.log_outputs, median, 1) ** 2 * noise.mean() if noise.ndim else None
    return model.condition(x[None], median, given)
