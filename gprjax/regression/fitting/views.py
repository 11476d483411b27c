"""The scales on which the default model may see a table, and how its noise may vary there.

A view turns rows into the rows that a GP is fitted to. Positive columns may become logarithms, in which a power law is
a plane. The evidence of two views can be compared once the logarithm's slope is counted: p(y) = p(log y) / y.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.kernels.inputs import soft_logarithms
from gprjax.regression.fitting.posing import TrainingRows
from gprjax.regression.fitting.trend import Plane

_LEAST_RATIO = 1.05  # of a column's extremes; over less, a logarithm is as good as a straight line
_CLEAR_OF_ZERO = 0.05  # an input that comes nearer to zero than this share of its largest value may well reach zero
_LAW = 0.05  # the share of the variance that a plane in logarithms may leave, for the data to look like a power law
_LAW_KNEE = 1e-3  # a power law is followed down to this share of an input's smallest value, and all else to that value
_PRICE_OF_A_LOGARITHM = 1.5  # nats, for the inputs and for the output, so that a tie leaves the user's own scales
_FAVOUR_FOR_A_LAW = 1.5  # nats, since power laws are common, and a short range cannot tell one from a gentle curve
_MOST_NOISE_RANGE = np.log(1e8)  # between the least and the most noisy row's variance


class View(NamedTuple):
    """`knees` are those of `kernels.Logarithmic`. `noise_slopes` are those of the noise's log variance, as seen."""

    knees: Float[np.ndarray, " inputs"]
    log_output: bool
    noise_slopes: Float[np.ndarray, " inputs"]
    log_prior: float = 0.0
    is_law: bool = False  # whether the rows look like a power law
    lengths_alike: bool = False  # whether the inputs' lengthscales keep to about one multiple of their spreads

    @classmethod
    def plain(cls, inputs: int) -> "View":
        return cls(np.zeros(inputs), False, np.zeros(inputs))

    def of(self, data: TrainingRows) -> TrainingRows:
        """The rows as the GP sees them."""
        X = np.asarray(soft_logarithms(data.X, self.knees))  # pyright: ignore[reportArgumentType]
        exponent = (X - X[0]) @ self.noise_slopes
        shape = np.exp(exponent - exponent.max())
        shape = shape / shape.mean() * (1 if data.noise_shape is None else data.noise_shape)
        factors = data.gradient_factors
        if factors is not None:
            factors = factors * (data.y[:, None] if self.log_output else 1)
            factors = factors / np.where(self.knees > 0, np.maximum(data.X, self.knees), 1)
        y = np.log(data.y) if self.log_output else data.y
        return data._replace(X=X, y=y, noise_shape=shape, gradient_factors=factors)

    def score(self, data: TrainingRows, loss: float) -> float:
        """The log posterior of this view in the units of the data, from the loss of its fit."""
        return self.log_prior - loss - (np.nansum(np.log(data.y)) if self.log_output else 0.0)

    def with_noise(self, slopes: np.ndarray, seen: np.ndarray, price: float) -> "View":
        """This view with noise that varies by these slopes over the `seen` inputs, at a price in nats."""
        extent = np.abs(slopes) @ np.ptp(seen, axis=0)
        slopes = slopes * _MOST_NOISE_RANGE / max(extent, _MOST_NOISE_RANGE)
        return self._replace(noise_slopes=slopes, log_prior=self.log_prior - price)


def possible_views(data: TrainingRows, inputs: bool, output: bool) -> Iterator[View]:
    """The plain view, and then those with logarithms of the `inputs`, of the `output` or of both, where allowed."""
    measured = data.take(np.flatnonzero(~np.isnan(data.y)))
    lowest, highest = data.X.min(axis=0), data.X.max(axis=0)
    positive = inputs & _has_logarithm(data.X)
    choices = {tuple(chosen) for chosen in (positive & False, positive & (lowest > _CLEAR_OF_ZERO * highest), positive)}
    for log_output in (False, True) if output and _has_logarithm(measured.y) else (False,):
        for chosen in sorted(choices):
            price = _PRICE_OF_A_LOGARITHM * (any(chosen) + log_output)
            view = View(np.where(chosen, lowest, 0), log_output, np.zeros(len(lowest)), -price)
            if not (log_output and any(chosen)):
                yield view
                continue
            seen = view.of(measured)
            plane = Plane.of(seen.X, seen.y)
            if plane.unexplained < _LAW:
                view = view._replace(knees=_LAW_KNEE * view.knees, log_prior=_FAVOUR_FOR_A_LAW, is_law=True)
            yield view
            if data.known_noise is None and plane.unexplained < 4 * _LAW:
                # Noise that is constant in y has a variance in log y that falls as 1 / y**2.
                yield view.with_noise(-2 * plane.slopes, seen.X, _PRICE_OF_A_LOGARITHM)


def _has_logarithm(table: np.ndarray) -> np.ndarray:
    lowest = table.min(axis=0)
    return (lowest > 0) & (table.max(axis=0) > _LEAST_RATIO * lowest)
