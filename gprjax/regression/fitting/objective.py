"""A model's hyperparameters as one vector of order 1, with what is fixed, bounded or given a prior."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.core.checks import as_numpy
from gprjax.core.errors import InputError
from gprjax.inference.descent import Point
from gprjax.inference.parameters import Value, select, values
from gprjax.regression.fitting.guesses import Guess
from gprjax.regression.posterior import AbstractGP, Doubt

# The least noise variance, as a share of the kernel's mean variance. It is part of the noise that the model reports.
NOISE_FLOOR = 1e-11
SPARSE_NOISE_FLOOR = 1e-8
_REACH = 30.0  # of a logarithm, from its typical value
TUNED = ("kernel", "noise_variance", "mean", "inducing")


class Axes(NamedTuple):
    """A value, or its logarithm if `positive`, is `middle + half sin(unit t / half)` at the coordinate t.

    The sine keeps it within bounds, and makes an optimum on a bound an ordinary minimum that L-BFGS reaches quickly.
    """

    positive: Any
    middle: Any
    half: Any
    unit: Any
    free: Any
    given: Any  # the value itself, where it is not free
    typical: Any
    precision: Any  # of a normal prior about `typical`
    stretch: Any

    def coordinates(self, levels: np.ndarray) -> np.ndarray:
        """The t for these values or logarithms, a little inside the bounds, where the slope is not zero."""
        return self.half / self.unit * np.arcsin(np.clip((levels - self.middle) / self.half, -0.99, 0.99))

    def levels(self, point: Any, xp: Any = np) -> Any:
        return self.middle + self.half * xp.sin(point * self.unit / self.half)


class Hyperposterior(eqx.Module):
    """The negative log posterior of a model's hyperparameters. Options are arrays, so changing one compiles nothing."""

    model: AbstractGP  # unsolved; its noise variance is the fitted part, one number
    known_noise: Float[Array, " *points"]
    table: Float[Array, "axes parameters"]
    priors: tuple[tuple[Any, Callable[[Array], Array]], ...]
    positions: tuple[int, ...] = eqx.field(static=True)  # among the model's leaves
    shards: int = eqx.field(static=True, default=1)

    @property
    def axes(self) -> Axes:
        return Axes(*self.table)

    def _values(self, point: Point) -> tuple[Array, Array]:
        axes = self.axes
        levels = axes.levels(point, jnp)
        natural = jnp.where(axes.positive > 0, jnp.exp(levels * axes.positive), levels)
        return levels, jnp.where(axes.free > 0, natural, axes.given)

    def _placed(self, point: Point) -> AbstractGP:
        leaves, structure = jax.tree.flatten(self.model)
        ends = np.cumsum([jnp.size(leaves[position]) for position in self.positions])
        for position, part in zip(self.positions, jnp.split(self._values(point)[1], ends[:-1]), strict=True):
            leaves[position] = part.reshape(jnp.shape(leaves[position]))
        return jax.tree.unflatten(structure, leaves)

    def model_at(self, point: Point) -> AbstractGP:
        model = self._placed(point)
        amplitude = jnp.sum(model.mask * model.kernel.diagonal(model.X)) / jnp.sum(model.mask)
        floor = (SPARSE_NOISE_FLOOR if hasattr(model, "inducing") else NOISE_FLOOR) * amplitude
        return model.altered(noise_variance=model.noise_variance + jnp.maximum(self.known_noise, floor))

    def loss(self, point: Point) -> Float[Array, ""]:
        axes, (levels, natural) = self.axes, self._values(point)
        log_prior = -jnp.sum(axes.precision * ((levels - axes.typical) * axes.positive) ** 2) / 2
        for indices, prior in self.priors:
            # The mode is sought over logarithms, whose density has the value itself as a factor.
            log_prior += jnp.sum(prior(natural[indices])) + jnp.sum((levels * axes.positive)[indices])
        return -self.model_at(point).evidence_as_is(self.shards) - log_prior

    def doubt(self, point: Point, directions: Float[Array, "directions parameters"], widening: Array) -> Doubt:
        changes = jax.vmap(lambda direction: jax.jvp(self._placed, (point,), (direction,))[1])(directions)
        return Doubt(changes.kernel, changes.mean, changes.noise_variance, widening)


class Wishes(NamedTuple):
    """What the user asks of the hyperparameters, by path."""

    fixed: Sequence[str] | str = ()
    bounds: Mapping[str, Any] | None = None
    priors: Mapping[str, Any] | None = None


class Layout(NamedTuple):
    """Where each value lies in the vector."""

    values: list[Value]
    slices: dict[str, slice]

    @classmethod
    def of(cls, model: AbstractGP) -> "Layout":
        tuned = [value for value in values(model) if value.path.split(".")[0] in TUNED]
        ends = np.cumsum([0] + [np.size(value.array) for value in tuned])
        return cls(tuned, {value.path: slice(ends[i], ends[i + 1]) for i, value in enumerate(tuned)})

    def under(self, head: str, tail: str = "") -> np.ndarray:
        """Which entries have a path that starts and ends so."""
        chosen = [path.startswith(head) and path.endswith(tail) for path in self.slices]
        return np.repeat(chosen, [entries.stop - entries.start for entries in self.slices.values()])

    def indices(self, model: AbstractGP, name: str) -> np.ndarray:
        found = []
        for value in select({head: getattr(model, head, None) for head in TUNED}, name):
            path = value.path.rsplit(".", len(value.element))[0]
            entries = np.arange(self.slices[path].start, self.slices[path].stop).reshape(np.shape(value.array))
            found.append(np.ravel(entries[value.element]))
        return np.concatenate(found)


def pose(
    model: AbstractGP, guesses: dict[str, Guess], wishes: Wishes, held: Sequence[str], weak_priors: bool
) -> tuple[Hyperposterior, Layout]:
    """The problem of fitting every value of `model` but those that `wishes` fixes and those under the heads `held`."""
    layout = Layout.of(model)
    table = np.concatenate([_columns(value, guesses.get(value.path)) for value in layout.values], axis=1)
    axes = Axes(*table)  # views of the table's rows
    axes.precision[:] *= weak_priors
    for head in held:
        axes.free[layout.under(head)] = 0
    for name in [wishes.fixed] if isinstance(wishes.fixed, str) else wishes.fixed:
        axes.free[layout.indices(model, name)] = 0
    if "noise_variance" not in held and not axes.free[layout.under("noise_variance")].all():
        raise InputError("To hold the noise, give its value with noise_variance=, in place of listing it in `fixed`.")
    if "noise_variance" in held and "noise_variance" in {*(wishes.bounds or ()), *(wishes.priors or ())}:
        raise InputError("A given noise_variance is not fitted, so it takes no bounds or prior. Leave out one of them.")
    for name, pair in (wishes.bounds or {}).items():
        _bound(axes, layout.indices(model, name), name, pair)
    priors = []
    for name, prior in (wishes.priors or {}).items():
        if not callable(prior):
            raise InputError(
                f'The prior on "{name}" must be a function that gives a log density, such as LogNormal(1, 2).'
            )
        indices = layout.indices(model, name)
        axes.precision[indices] = 0
        priors.append((indices, prior if isinstance(prior, eqx.Module) else jax.tree_util.Partial(prior)))
    positions = tuple(value.position for value in layout.values)
    return Hyperposterior(model, np.zeros(()), table, tuple(priors), positions), layout  # pyright: ignore[reportArgumentType]


def _columns(value: Value, guess: Guess | None) -> np.ndarray:
    given = np.asarray(value.array, float)
    guess = guess or Guess(given)
    try:
        typical = np.broadcast_to(guess.value, given.shape)
    except ValueError:
        raise InputError(
            f"{value.path} has {given.size} values for {np.size(guess.value)} inputs. Give one, or one per input."
        ) from None
    positive = value.constraint != "real"
    if positive:
        typical, unit = np.log(np.where(typical > 0, typical, 1)), 1.0 if guess.unit is None else guess.unit
    else:
        unit = np.where(given != 0, np.abs(given), 1) if guess.unit is None else guess.unit
    middle, half = typical, _REACH if positive else 1e4 * unit
    if value.constraint == "fraction":
        middle = -half
    columns = np.empty((len(Axes._fields), *given.shape))
    for row, entry in enumerate(
        Axes(positive, middle, half, unit, 1, given, typical, guess.log_std**-2, guess.stretch)
    ):
        columns[row] = entry
    return columns.reshape(len(columns), -1)


def _bound(axes: Axes, indices: np.ndarray, name: str, pair: Any) -> None:
    try:
        low, high = (
            np.broadcast_to(as_numpy(open_end if edge is None else edge, name), indices.shape)
            for edge, open_end in zip(pair, (-np.inf, np.inf), strict=True)
        )
    except (TypeError, ValueError):
        raise InputError(f'The bounds on "{name}" must be a pair (low, high), with None for an open end.') from None
    positive = axes.positive[indices] > 0
    if not np.all((low < high) & (~positive | (high > 0))):
        raise InputError(f'The bounds {pair} on "{name}" leave it no room. To hold a value, list it in `fixed`.')
    with np.errstate(divide="ignore"):
        low, high = (np.where(positive, np.log(np.maximum(edge, 0)), edge) for edge in (low, high))
    inside, reach = np.clip(axes.typical[indices], low, high), _REACH * np.where(positive, 1, axes.unit[indices])
    low, high = np.where(np.isinf(low), inside - reach, low), np.where(np.isinf(high), inside + reach, high)
    axes.middle[indices], axes.half[indices] = (low + high) / 2, (high - low) / 2
