"""The parameter space that every fitter moves in.

Each fitted number has three forms:

    value       in the user's unit, such as a porosity of 0.37
    level       its logarithm if it is positive, its logit if it is a fraction, and else `value / scale`
    coordinate  any real number, mapped smoothly onto a level within the bounds

A change of 1 in a level is a large change, whatever the unit. So bounds, priors and Laplace posteriors are all stated
in levels, and least squares, which handles bounds itself, steps in them. L-BFGS and optax's other optimisers know no
bounds, and step in coordinates. The maps are MINUIT's: a sine between two bounds, and a hyperbola beside one. Unlike a
sigmoid, these reach the bound, so that an optimum on it is an ordinary minimum, which a descent finds in a few steps.

Every function takes NumPy arrays, and then compiles nothing, or the traced arrays of `jit`, `vmap` and `grad`.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import ArrayLike

from gprjax.core.checks import array_module, as_numpy
from gprjax.core.errors import InputError
from gprjax.inference.free import Free

Numbers = TypeVar("Numbers", np.ndarray, Array)
Column = Float[np.ndarray, " size"]

REAL, POSITIVE, FRACTION = range(3)
KINDS = {"real": REAL, "positive": POSITIVE, "fraction": FRACTION}  # by the constraint that a field declares
RANGES = {"real": (-np.inf, np.inf), "positive": (0.0, np.inf), "fraction": (0.0, 1.0)}

_LARGEST_EXPONENT = 700.0  # a little more overflows double precision


def to_levels(values: Numbers, kind: int | np.ndarray, scale: float | np.ndarray = 1.0) -> Numbers:
    """The level of each value. It is infinite at the edge of a value's range, such as for a rate of zero."""
    xp = array_module(values, kind, scale)
    with np.errstate(divide="ignore", invalid="ignore"):
        odds = values / (1 - xp.where(kind == FRACTION, values, 0.0))
        logarithm = xp.log(xp.where(kind == REAL, 1.0, odds))
    return xp.where(kind == REAL, values / scale, logarithm)


def to_values(levels: Numbers, kind: int | np.ndarray, scale: float | np.ndarray = 1.0) -> Numbers:
    """The inverse of `to_levels`."""
    xp = array_module(levels, kind, scale)
    exponent = xp.clip(xp.where(kind == REAL, 0.0, levels), -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    odds = xp.exp(exponent)
    share = odds / (1 + xp.where(kind == FRACTION, odds, 0.0))
    return xp.where(kind == REAL, levels * scale, share)


class Space(NamedTuple):
    """A vector of numbers to fit. All but `kind` and `scale` are levels.

    It is a pytree of arrays, so a compiled function that is given one compiles nothing for other bounds or priors.
    Methods take vectors of its size. An open bound is infinite. The prior is normal, and flat where its precision is 0.
    """

    kind: Int[np.ndarray, " size"]
    scale: Column
    start: Column
    lower: Column
    upper: Column
    prior_mean: Column
    prior_precision: Column

    @classmethod
    def of(cls, free: Free, now: ArrayLike, constraint: str, scale: ArrayLike = 1.0) -> "Space":
        """The space of one array's elements, which have the values `now` unless `free` gives a start.

        `constraint` is "real", "positive" or "fraction". `scale` is the size of a large change of a real value.
        A value outside its bounds starts on the nearer one. One at the edge of its range, or NaN, is not `movable`.
        """
        now = np.asarray(now, float)
        kind = np.full(now.size, KINDS[constraint])
        scales = np.broadcast_to(np.asarray(scale, float), now.shape).flatten()
        lower, upper = _checked_bounds(free, *(np.full(now.size, edge) for edge in RANGES[constraint]))
        start = _checked_start(free, now.ravel(), constraint, lower, upper)
        start, lower, upper = (to_levels(values, kind, scales) for values in (start, lower, upper))
        space = cls(kind, scales, start, lower, upper, np.where(np.isfinite(start), start, 0), np.zeros(now.size))
        if free.prior is None:
            return space
        mean, std = _checked_prior(free, now.size, constraint)
        centre = space.levels(mean)
        return space._replace(prior_mean=centre, prior_precision=(space.slopes(centre) / std) ** 2)

    @classmethod
    def join(cls, spaces: Sequence["Space"]) -> "Space":
        """One space with the numbers of all of these, in order."""
        return cls(*map(np.concatenate, zip(*spaces, strict=True)))

    def take(self, entries: np.ndarray | Sequence[int] | slice) -> "Space":
        """The space of some of the numbers, chosen by a list of indices, a mask or a slice."""
        return Space(*(column[entries] for column in self))

    def put(self, entries: np.ndarray, part: "Space") -> "Space":
        """A copy with these entries replaced by those of `part`."""
        columns = [np.array(column) for column in self]
        for column, new in zip(columns, part, strict=True):
            column[entries] = new
        return Space(*columns)

    @property
    def size(self) -> int:
        return len(self.kind)

    @property
    def movable(self) -> np.ndarray:
        """Which numbers have a level to start from. A rate of zero and an unmeasured loading have none."""
        return np.isfinite(self.start)

    def within(self, free: Free) -> "Space":
        """This space with the bounds of `free` in place of its own, and its start moved inside them."""
        ranges = np.array([RANGES[constraint] for constraint in KINDS])[self.kind]
        lower, upper = map(self.levels, _checked_bounds(free, *ranges.T))
        return self._replace(start=np.clip(self.start, lower, upper), lower=lower, upper=upper)

    def levels(self, values: Numbers) -> Numbers:
        return to_levels(values, self.kind, self.scale)

    def values(self, levels: Numbers) -> Numbers:
        return to_values(levels, self.kind, self.scale)

    def slopes(self, levels: Numbers) -> Numbers:
        """d value / d level."""
        xp = array_module(self, levels)
        values = self.values(levels)
        remainder = 1 - xp.where(self.kind == FRACTION, values, 0.0)
        return xp.where(self.kind == REAL, self.scale, values * remainder)

    def penalty(self, levels: Numbers) -> Numbers:
        """The prior's negative log density, in nats, up to a constant."""
        xp = array_module(self, levels)
        return xp.sum(self.prior_precision * (levels - self.prior_mean) ** 2) / 2

    def closed(self, reach: ArrayLike) -> "Space":
        """This space with each open bound put `reach` levels from the start."""
        lower = np.where(np.isfinite(self.lower), self.lower, self.start - reach)
        upper = np.where(np.isfinite(self.upper), self.upper, self.start + reach)
        return self._replace(lower=lower, upper=upper)

    def levels_at(self, coordinates: Numbers) -> Numbers:
        """The levels at these coordinates. Far from the bounds, the two change at the same rate."""
        xp = array_module(self, coordinates)
        floored, capped, middle, half = self._intervals()
        between = middle + half * xp.sin(coordinates / half)
        distance = xp.sqrt(coordinates**2 + 1) - 1
        beside = xp.where(floored, self.lower + distance, self.upper - distance)
        return xp.where(floored & capped, between, xp.where(floored | capped, beside, coordinates))

    def coordinates(self, levels: Numbers, margin: float = 1e-3) -> Numbers:
        """The inverse of `levels_at`, for starting a descent.

        On a bound the map has no slope, so no descent could leave it. Levels are therefore first moved inside: by
        `margin` levels from a single bound, and by that share of the half-width from one of two.
        """
        xp = array_module(self, levels)
        floored, capped, middle, half = self._intervals()
        between = half * xp.arcsin(xp.clip((levels - middle) / half, margin - 1, 1 - margin))
        distance = xp.where(floored, levels - self.lower, xp.where(capped, self.upper - levels, 0.0))
        beside = xp.sqrt((xp.maximum(distance, margin) + 1) ** 2 - 1)
        beside = xp.where(floored, beside, -beside)
        return xp.where(floored & capped, between, xp.where(floored | capped, beside, levels))

    def _intervals(self) -> tuple[np.ndarray, np.ndarray, Column, Column]:
        """Which numbers have a lower bound, and which an upper; the middle and half-width of those with both."""
        xp = array_module(self)
        floored, capped = xp.isfinite(self.lower), xp.isfinite(self.upper)
        lower = xp.where(floored & capped, self.lower, -1.0)
        upper = xp.where(floored & capped, self.upper, 1.0)
        return floored, capped, (lower + upper) / 2, (upper - lower) / 2


def _option(free: Free, name: str, given: ArrayLike, size: int) -> Column:
    """One of the options of `free`, with a number for each element."""
    numbers = as_numpy(given, f'{name} of "{free.path}"')
    if numbers.size not in (1, size) or np.isnan(numbers).any():
        raise InputError(f'{name} of "{free.path}" must be one number, or one per element ({size}).')
    return np.broadcast_to(numbers.ravel(), size)


def _checked_bounds(free: Free, least: Column, most: Column) -> tuple[Column, Column]:
    """The bounds of `free`, narrowed to the range of each element."""
    lower = least if free.lower is None else np.maximum(_option(free, "lower", free.lower, len(least)), least)
    upper = most if free.upper is None else np.minimum(_option(free, "upper", free.upper, len(most)), most)
    for cramped in np.flatnonzero(lower >= upper):
        span = f"{least[cramped]} to {most[cramped]}"
        raise InputError(f'The bounds of "{free.path}" leave no room. Put lower below upper, within {span}.')
    return lower, upper


def _checked_start(free: Free, now: Column, constraint: str, lower: Column, upper: Column) -> Column:
    least, most = RANGES[constraint]
    start = now if free.start is None else _option(free, "start", free.start, now.size)
    in_range = (start > least) & (start < most)
    if free.start is not None and not np.all(in_range & (start >= lower) & (start <= upper)):
        raise InputError(f'The start of "{free.path}" is outside its bounds or its range. Move it inside.')
    return np.where(in_range, np.clip(start, lower, upper), start)


def _checked_prior(free: Free, size: int, constraint: str) -> tuple[Column, Column]:
    least, most = RANGES[constraint]
    if not isinstance(free.prior, Sequence) or len(free.prior) != 2:
        raise InputError(f'The prior of "{free.path}" must be a mean and a standard deviation.')
    mean, std = (_option(free, "prior", given, size) for given in free.prior)
    if not np.all((mean > least) & (mean < most) & (std > 0)):
        raise InputError(f'The prior of "{free.path}" needs a mean between {least} and {most}, and a positive width.')
    return mean, std
