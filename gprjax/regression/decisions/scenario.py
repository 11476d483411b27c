"""The best operating point of a surrogate, at a chosen confidence and under chance constraints."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np
from jaxtyping import Float

from gprjax.core.display import Summarised
from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.regression.calibration import normal_quantile
from gprjax.regression.categories import as_given
from gprjax.regression.decisions.acquisition import best_point
from gprjax.regression.decisions.question import (
    Bounds,
    Constraint,
    asks_the_impossible,
    listed_constraints,
    output_index,
    quantile_of,
    region_of,
    require_feasible,
)
from gprjax.regression.regressor import Regressor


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
        settings = [value if isinstance(value, str) else f"{value:.6g}" for value in self.x]
        lines += [f"  {label} = {setting}" for label, setting in zip(self.labels, settings, strict=False)]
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
    A categorical input takes a level or a list of them. The default is the data's range, and every level.
    `subject_to` lists `Constraint`s, and `output` chooses among several.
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


def _extreme(
    sign: float,
    model: Regressor,
    bounds: Bounds,
    confidence: float,
    subject_to: Constraint | Sequence[Constraint],
    output: int | str | None,
) -> Scenario:
    """`maximise` for a `sign` of 1, and `minimise` for -1."""
    index = output_index(model, output)
    caution = normal_quantile(confidence, "confidence")
    region = region_of(model, bounds)
    constraints = listed_constraints(subject_to)
    acquisition = quantile_of(model, index, region, constraints, sign, caution)
    if any(map(asks_the_impossible, constraints)):
        raise InputError(
            "A constraint asks for zero or less of an output that is modelled as a logarithm. Raise the limit, or fit "
            "that model with log_outputs=False."
        )
    choice = best_point(acquisition, model.scaled_data(), region.levels)
    require_feasible(choice)
    x, probabilities = np.clip(choice.x, *region.box), choice.probabilities
    # The value that is reached with this confidence is an edge of a central band, which at 0.5 has no width.
    band = model.band(x[None], max(abs(2 * confidence - 1), 1e-15))
    lower, median, upper = (float(np.ravel(edge)[index]) for edge in band)
    value = lower if sign * caution > 0 else upper
    labels = (*model.names.inputs, model.names.outputs[index])
    return Scenario(
        as_given(x, model.scales.categories), value, median, probabilities, float(model.outside(x[None])[0]), labels
    )
