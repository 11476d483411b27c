"""What the data suggest before any fit: the kernel, the mean, the noise, and each hyperparameter's typical value.

Every guess is made from the data's own scales. That is why a fit needs no rescaling, and why its result does not depend
on the units.
"""

# Kernels convert their arguments, which pyright cannot see through gprjax's field declarations.
# pyright: reportArgumentType=false

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gprjax.core.errors import InputError, suggestion
from gprjax.core.unchecked import built
from gprjax.inference.likelihoods import ConstantNoise, Likelihood
from gprjax.kernels import (
    MLP,
    RBF,
    Blend,
    Constant,
    Kernel,
    Linear,
    Matern,
    OnInputs,
    Periodic,
    Product,
    RationalQuadratic,
    Rescaled,
    Stationary,
    Sum,
    Trend,
)
from gprjax.regression.fitting.spread import Spread
from gprjax.regression.fitting.trend import Plane
from gprjax.regression.means import ConstantMean, LinearMean, Mean, as_mean

NOISE_SHARE = 0.01  # of the targets' variance, typically
_ROUGHNESS = np.array([0.5, 0.15])  # of the default kernel's two Matérn parts against its RBF, typically

_SHORTER = 3.0  # equal terms of a sum would stay equal, so each starts this much shorter than the one before

_FEWEST_FOR_A_PATTERN = 8  # rows
_LAGS = (1, 2, 3)
_UNLIKELY_CHI_SQUARED = 14.0  # with three degrees of freedom, noise passes this 3 times in 1,000
_UNLIKELY_DEVIATIONS = 3.0
_MOST_NEIGHBOURS = 400  # rows whose nearest neighbour is looked up

_NAMED: dict[str, Callable[[np.ndarray], Kernel]] = {
    "rbf": lambda ones: RBF(1.0, ones),
    "matern12": lambda ones: Matern(1.0, ones, 0.5),
    "matern32": lambda ones: Matern(1.0, ones, 1.5),
    "matern52": lambda ones: Matern(1.0, ones, 2.5),
    "rq": lambda ones: RationalQuadratic(1.0, ones),
    "periodic": lambda ones: Periodic(1.0, ones, ones),
    "linear": lambda ones: Linear(),
    "mlp": lambda ones: MLP(),
    "constant": lambda ones: Constant(),
}
_ALIASES = {"matern": "matern52", "rationalquadratic": "rq"}


class Guess(NamedTuple):
    """A hyperparameter's typical value."""

    value: ArrayLike
    stretch: float = 0.0  # the power of a length that it scales with
    unit: ArrayLike | None = None  # a typical step, for a value that is not positive


def default_kernel(plane: Plane, inputs: Spread, target: Spread) -> Kernel:
    """Unknown smoothness with a length for each input, about an unknown plane."""
    blend = built(Blend, variance=np.ones(()), lengthscale=np.ones(len(inputs.scale)), roughness=np.ones(2))
    return built(Sum, left=blend, right=plane.as_kernel(inputs, target))


def choose_kernel(kernel: Kernel | str, inputs: Spread, centred: bool) -> Kernel:
    """The kernel to fit. Inner products are taken about the inputs' mean, if the targets are `centred`."""
    ones = np.ones(len(inputs.scale))
    origin = inputs.centre if centred else 0.0
    if isinstance(kernel, Kernel):
        return Rescaled(kernel, origin) if centred and _has_origin(kernel) else kernel
    if not isinstance(kernel, str):
        raise InputError(f'kernel must be a kernel such as RBF(), or a name such as "rbf", but is {kernel!r}.')

    def named(name: str) -> Kernel:
        name = _ALIASES.get(name, name)
        if name not in _NAMED:
            raise InputError(f'There is no kernel "{name}". {suggestion(name, _NAMED)} Join several with + or *.')
        part = _NAMED[name](ones)
        return Rescaled(part, origin, inputs.scale) if _has_origin(part) else part

    def fold(join: type, parts: list[Kernel]) -> Kernel:
        return join(fold(join, parts[:-1]), parts[-1]) if len(parts) > 1 else parts[0]

    terms = "".join(kernel.lower().split()).split("+")
    return fold(Sum, [fold(Product, [named(name) for name in term.split("*")]) for term in terms])


def _has_origin(kernel: Kernel) -> bool:
    """Whether shifting the inputs changes the kernel, as it does one that is built on inner products."""
    if isinstance(kernel, Sum | Product):
        return _has_origin(kernel.left) or _has_origin(kernel.right)
    return _has_origin(kernel.kernel) if isinstance(kernel, OnInputs) else isinstance(kernel, Linear | MLP)


def choose_mean(
    mean: Mean | str | float | None, X: np.ndarray, y: np.ndarray, inputs: Spread, target: Spread
) -> Mean | None:
    """The mean function, with starting values. By default it is the targets' mean."""
    if mean is None:
        return built(ConstantMean, value=np.asarray(target.centre))
    if not isinstance(mean, str):
        return as_mean(mean, X)
    if mean == "linear":
        slope = np.linalg.lstsq((X - inputs.centre) / inputs.scale, y - target.centre, rcond=1e-8)[0]
        return LinearMean(target.centre, slope / inputs.scale, inputs.centre)
    if mean not in ("zero", "constant"):
        raise InputError(f'There is no mean "{mean}". {suggestion(mean, ["zero", "constant", "linear"])}')
    return ConstantMean(target.centre) if mean == "constant" else None


def kernel_guesses(kernel: Kernel, X: np.ndarray, y: np.ndarray, variance: float) -> dict[str, Guess]:
    """Guesses by path, for residuals y of this variance. What is missing keeps the value that it was given."""
    terms = count()

    def walk(kernel: Kernel, path: str, X: np.ndarray, variance: float) -> Iterator[tuple[str, Guess]]:
        if isinstance(kernel, Sum | Product):
            yield from walk(kernel.left, f"{path}.left", X, variance)
            yield from walk(kernel.right, f"{path}.right", X, variance if isinstance(kernel, Sum) else 1.0)
        elif isinstance(kernel, OnInputs):
            yield from walk(kernel.kernel, f"{path}.kernel", np.asarray(kernel.view(X)), variance)
        elif isinstance(kernel, Rescaled):
            yield from walk(
                kernel.kernel, f"{path}.kernel", (X - np.asarray(kernel.origin)) / np.asarray(kernel.scale), variance
            )
        elif not isinstance(kernel, Trend):
            shorter = _SHORTER ** next(terms) if isinstance(kernel, Stationary) else 1.0
            yield from ((f"{path}.{name}", guess) for name, guess in _own(kernel, X, y, variance, shorter).items())

    return dict(walk(kernel, "kernel", X, variance))


def _own(kernel: Kernel, X: np.ndarray, y: np.ndarray, variance: float, shorter: float) -> dict[str, Guess]:
    """Guesses by field, for a kernel that has no others inside it."""
    guesses = {"variance": Guess(variance)}
    if isinstance(kernel, Stationary):
        scale = Spread.of(X).scale
        length = scale * np.sqrt(len(scale)) if kernel.lengthscale.size > 1 else np.linalg.norm(scale)
        guesses["lengthscale"] = Guess(length / shorter, stretch=1)
        guesses["roughness"] = Guess(_ROUGHNESS)
    elif isinstance(kernel, Linear | MLP):
        square = float(np.mean(np.sum(X**2, axis=1))) or 1.0
        guesses["variance"] = Guess(variance / square if isinstance(kernel, Linear) else variance)
        guesses["weight_variance"] = Guess(1 / square, stretch=-2)
    elif isinstance(kernel, Periodic):
        periods = np.array([strongest_period(x, y) for x in X.T])
        guesses["period"] = Guess(periods if kernel.period.size > 1 else periods[0])
    return guesses


def choose_likelihood(known_noise: np.ndarray | None, variance: float) -> Likelihood:
    """The noise of targets with this variance, at its typical level. If the noise is known, none is left to fit."""
    if known_noise is None:
        return built(ConstantNoise, known=np.zeros(()), levels=np.sqrt([NOISE_SHARE * variance]))
    return ConstantNoise(known_noise, np.zeros(1))


def noise_guess(likelihood: Likelihood) -> Guess:
    """For the variance of each source of noise."""
    return Guess(np.square(likelihood.levels))


def gradient_noise_guess(gradients: np.ndarray, known: np.ndarray | None) -> Guess:
    """For the noise variance of the derivatives along each input. It is zero for an input that has none."""
    counts = np.sum(~np.isnan(gradients), axis=0)
    mean_squares = np.nansum(gradients**2, axis=0) / np.maximum(counts, 1)
    # Derivatives that are all zero state a condition, such as a symmetry, and so are exact too.
    return Guess(NOISE_SHARE * mean_squares if known is None else known)


def mean_guesses(mean: Mean | None, inputs: Spread, variance: float) -> dict[str, Guess]:
    """Guesses by path, for the built-in means: their values as they are, with steps in the data's own scales."""
    guesses = {}
    if isinstance(mean, ConstantMean | LinearMean):
        guesses["mean.value"] = Guess(mean.value, unit=np.sqrt(variance))
    if isinstance(mean, LinearMean):
        scale = inputs.scale if mean.slope.size > 1 else np.linalg.norm(inputs.scale)
        guesses["mean.slope"] = Guess(mean.slope, unit=np.sqrt(variance) / scale)
    return guesses


def strongest_period(x: np.ndarray, y: np.ndarray) -> float:
    """The peak of y's periodogram, after a quadratic trend is removed. The evidence is too jagged to find it."""
    span, distinct = np.ptp(x), len(np.unique(x))
    if distinct < 4:
        return float(4 * Spread.of(x).scale)
    position = (x - x.min()) / span
    powers = np.vander(position, 3)
    y = y - powers @ np.linalg.lstsq(powers, y, rcond=None)[0]
    cells = min(2**20, 16 * distinct)  # fine enough that rounding x to a cell hardly moves a phase
    binned = np.bincount(np.rint(position * cells).astype(int), y)
    # Padding with zeros gives eight frequencies for each cycle over the span.
    amplitudes = np.abs(np.fft.rfft(binned, 8 * cells))
    cycles = np.arange(len(amplitudes)) / 8
    resolved = (cycles >= 1) & (cycles <= (distinct - 1) / 2) & (cycles < cells / 2)
    return float(span / cycles[resolved][np.argmax(amplitudes[resolved])])


def has_pattern(X: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether neighbours' residuals are alike, which noise would not be: along any input, or in all together."""
    if len(X) < _FEWEST_FOR_A_PATTERN or not np.any(residuals):
        return False
    residuals = residuals / np.sqrt(np.mean(residuals**2))
    if any(_autocorrelated(residuals[np.argsort(x, kind="stable")]) for x in X.T):
        return True
    return X.shape[1] > 1 and _like_nearest_neighbours(X, residuals)


def _autocorrelated(ordered: np.ndarray) -> bool:
    """Box and Pierce's test, on residuals of unit variance."""
    scores = np.array([ordered[lag:] @ ordered[:-lag] for lag in _LAGS]) / np.sqrt(len(ordered))
    return bool(scores @ scores > _UNLIKELY_CHI_SQUARED)


def _like_nearest_neighbours(X: np.ndarray, residuals: np.ndarray) -> bool:
    X = (X - X[0]) / Spread.of(X).scale
    some = np.arange(0, len(X), -(-len(X) // _MOST_NEIGHBOURS))
    distances = np.sum(X**2, axis=1) - 2 * X[some] @ X.T  # squared, less a constant in each row
    distances[np.arange(len(some)), some] = np.inf
    agreement = residuals[some] @ residuals[np.argmin(distances, axis=1)]
    return bool(agreement > _UNLIKELY_DEVIATIONS * np.sqrt(len(some)))
