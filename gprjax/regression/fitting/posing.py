"""From one output's rows and the options of `fit` to the objective that the search minimises."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import equinox as eqx
import jax
import numpy as np
from numpy.typing import ArrayLike

from gprjax.core.blocks import pad_rows
from gprjax.core.checks import on_device
from gprjax.core.devices import split_rows
from gprjax.core.errors import InputError
from gprjax.core.unchecked import built, changed
from gprjax.inference.free import Free
from gprjax.inference.likelihoods import ConstantNoise
from gprjax.inference.parameters import Value, select, values
from gprjax.inference.space import KINDS, REAL, Space, to_levels
from gprjax.kernels import Kernel
from gprjax.regression.exact import GP
from gprjax.regression.fitting import guesses, weak_prior
from gprjax.regression.fitting.guesses import Guess
from gprjax.regression.fitting.objective import Hyperposterior, LogDensity
from gprjax.regression.fitting.spread import Spread
from gprjax.regression.fitting.trend import Plane
from gprjax.regression.fitting.weak_prior import WeakPrior
from gprjax.regression.gradients import Gradients, require_smooth
from gprjax.regression.linalg.memory import require_memory
from gprjax.regression.means import Mean
from gprjax.regression.noise import ShapedNoise
from gprjax.regression.posterior import AbstractGP, padded_length
from gprjax.regression.sparse import SparseGP, scatter

FITTED_FIELDS = ("kernel", "noise_variance", "mean", "inducing", "gradients")

# How far a level may go from its start where the user sets no bound. For a logarithm that is 13 decades, which keeps
# the evidence finite. A real value with no bound at all may go further.
_REACH = 30.0
_REAL_REACH = 1e4
# Inducing points move in units of this many standard deviations, which gives them about the hyperparameters' curvature.
_INDUCING_UNIT = 8.0
_KEPT_ON_HOST = 2**12  # numbers; so small a table costs nothing to send with each call, and is batched on the host

Interval = tuple[ArrayLike | None, ArrayLike | None]


class FitOptions(NamedTuple):
    """The options of `fit` for one output. Its docstring explains them."""

    kernel: Kernel | str | None
    mean: Mean | str | float | None
    inducing: int | np.ndarray | None
    fixed: Sequence[str] | str
    bounds: Mapping[str, Interval]
    priors: Mapping[str, LogDensity]
    uncertain: bool
    starts: int | None
    devices: Sequence[jax.Device] | None  # pyright: ignore[reportInvalidTypeForm]
    keep_outliers: bool
    weigh_log_inputs: bool  # whether the evidence may choose logarithms
    weigh_log_outputs: bool
    has_log_inputs: bool  # whether the user chose some
    has_log_output: bool
    gradient_noise: np.ndarray | None = None  # a known variance for each input
    is_law: bool = False  # no option of `fit`, but whether the rows look like a power law on the scales in hand

    @property
    def has_values(self) -> bool:
        """Whether the user said anything of the mean or the hyperparameters, which would hold on one scale only."""
        return bool(self.mean is not None or len(self.fixed) or self.bounds or self.priors)

    def is_logarithmic(self, inputs: bool, output: bool) -> bool:
        """Whether a plane is a power law, if the fit takes these logarithms besides the user's."""
        return bool((inputs or self.has_log_inputs) and (output or self.has_log_output))


class TrainingRows(NamedTuple):
    """One output's data, on the scales that its GP sees."""

    X: np.ndarray
    y: np.ndarray  # NaN where missing
    known_noise: np.ndarray | None  # a variance: one, or one per row
    noise_shape: np.ndarray | None = None  # each row's factor on the noise variance that is fitted
    gradients: np.ndarray | None = None  # (rows, inputs) in the user's units, with NaN where not measured
    gradient_factors: np.ndarray | None = None  # each of them over the GP's own derivative

    def take(self, rows: np.ndarray) -> "TrainingRows":
        return TrainingRows._make(part[rows] if part is not None and part.ndim else part for part in self)

    def gradient_rows(self, noise: ArrayLike) -> Gradients:
        """The measured derivatives as a GP holds them, with this noise variance for each input."""
        return Gradients.of(self.X, self.gradients, noise, self.gradient_factors)


class Entries:
    """Where each hyperparameter lies in the objective's vector.

    `stretch` has, for each entry, the power of a length that it scales with: 1 for a lengthscale, and mostly 0.
    """

    def __init__(self, template: AbstractGP, hints: Mapping[str, Guess]) -> None:
        self.fields = {name: getattr(template, name, None) for name in FITTED_FIELDS}
        self.values = [value for value in values(template) if value.path.split(".")[0] in FITTED_FIELDS]
        self.paths = [value.path for value in self.values]
        self.sizes = [np.size(value.array) for value in self.values]
        self.stretch = np.repeat([hints[path].stretch if path in hints else 0.0 for path in self.paths], self.sizes)

    def under(self, head: str, tail: str = "") -> np.ndarray:
        """A mask of the entries whose path starts with `head` and ends with `tail`."""
        return np.repeat([path.startswith(head) and path.endswith(tail) for path in self.paths], self.sizes)

    def named(self, name: str) -> np.ndarray:
        """The indices of the entries that a user's name means, as in `gprjax.parameters`."""
        found = []
        for value in select(self.fields, name):
            number = self.paths.index(value.path.rsplit(".", len(value.element))[0])
            indices = sum(self.sizes[:number]) + np.arange(self.sizes[number])
            found.append(np.ravel(indices.reshape(np.shape(value.array))[value.element]))
        return np.concatenate(found)


def pose(options: FitOptions, data: TrainingRows, every: TrainingRows) -> tuple[Hyperposterior, Entries]:
    """The objective for `every` row, with its scales taken from `data`, in which no target is missing.

    `with_rows` gives it its rows.
    """
    X, y, known_noise = data.X, data.y, data.known_noise
    inputs, target = Spread.of(X), Spread.of(y)
    centred = options.mean is None or (isinstance(options.mean, str) and options.mean != "zero")
    mean = guesses.choose_mean(options.mean, X, y, inputs, target)
    if options.kernel is None:
        plane = Plane.of(X, y)
        kernel = guesses.default_kernel(plane, inputs, target)
    else:
        plane, kernel = None, guesses.choose_kernel(options.kernel, inputs, centred)
    residuals = y - target.centre if centred else _less_mean(X, y, mean)
    variance = float(target.scale**2 if centred or not np.any(residuals) else np.mean(residuals**2))
    likelihood = guesses.choose_likelihood(known_noise, variance)

    hints = guesses.kernel_guesses(kernel, X, residuals, variance) | guesses.mean_guesses(mean, inputs, variance)
    hints["noise_variance"] = guesses.noise_guess(likelihood)
    fields = {"kernel": kernel, "mean": mean, "noise_variance": hints["noise_variance"].value}
    if options.inducing is not None:
        given = options.inducing
        fields["inducing"] = given if isinstance(given, np.ndarray) else scatter(X, given, inputs.scale)
        hints["inducing"] = Guess(fields["inducing"], unit=_INDUCING_UNIT * inputs.scale)
    if every.gradients is not None:
        require_smooth(kernel)
        require_memory(len(every.X) + int(np.sum(~np.isnan(every.gradients))), "Give fewer rows or derivatives.")
        hints["gradients.noise"] = guesses.gradient_noise_guess(every.gradients, options.gradient_noise)
        fields["gradients"] = every.gradient_rows(hints["gradients.noise"].value)
    template = (GP if options.inducing is None else SparseGP).unsolved(X=X[:1], y=y[:1], measured=np.ones(1), **fields)

    entries = Entries(template, hints)
    space = _typical_space(entries.values, hints)
    given = np.concatenate([np.ravel(np.asarray(value.array)) for value in entries.values])
    if not isinstance(options.kernel, Kernel):  # only a kernel that the user built has values of its own
        given = np.where(entries.under("kernel"), space.values(space.start), given)
    free = _free_entries(options, entries, given)
    for name, interval in options.bounds.items():
        space = _bounded(space, entries.named(name), name, interval)
    priors = tuple((entries.named(name), _checked_prior(name, prior)) for name, prior in options.priors.items())
    weak = (
        None if plane is None else _weak_prior(entries, space, free, plane if centred else None, priors, options.is_law)
    )
    positions = tuple(value.position for value in entries.values)
    parts = {"template": template, "likelihood": likelihood, "space": space, "weak_prior": weak, "priors": priors}
    return built(Hyperposterior, **parts, free=free, given=given, positions=positions, shards=1), entries


def with_rows(objective: Hyperposterior, data: TrainingRows, multiple: int = 1) -> Hyperposterior:
    """The objective on these rows, padded to a size that other tables share and that `multiple` divides."""
    size = -(-padded_length(len(data.X)) // multiple) * multiple
    missing = np.isnan(data.y)
    X = pad_rows(data.X, size)
    y = pad_rows(np.where(missing, 0, data.y), size, 0)
    measured = pad_rows(1.0 - missing, size, 0)
    known = np.zeros(()) if data.known_noise is None else data.known_noise
    likelihood = objective.likelihood
    is_fitted = data.known_noise is None and isinstance(likelihood, ConstantNoise)
    # An exact fit takes even a level shape, so that all of its views share one compiled search.
    if data.noise_shape is not None and is_fitted and (not objective.template.is_sparse or np.ptp(data.noise_shape)):
        shaped = built(ShapedNoise, **vars(likelihood), shape=pad_rows(data.noise_shape, size))
        objective = changed(objective, likelihood=shaped)
    # Tables that need no padding are still copies, so no later change to the caller's arrays reaches the model.
    tables = [X, y, measured, pad_rows(known, size) if known.ndim else known]
    return _with_tables(objective, *(jax.device_put(tables) if X.size > _KEPT_ON_HOST else tables))


def on_devices(objective: Hyperposterior, devices: Sequence[jax.Device]) -> Hyperposterior:  # pyright: ignore[reportInvalidTypeForm]
    """The objective with an equal run of its rows on each device."""
    template, known = objective.template, objective.likelihood.known
    tables = split_rows([np.asarray(table) for table in (template.X, template.y, template.mask)], devices)
    known = split_rows([np.asarray(known)], devices)[0] if np.ndim(known) else known
    return changed(_with_tables(objective, *tables, known), shards=len(devices))


def _with_tables(objective: Hyperposterior, *tables: jax.typing.ArrayLike) -> Hyperposterior:
    X, y, measured, known = tables
    template = objective.template.altered(X=X, y=y, measured=measured)
    likelihood = changed(objective.likelihood, known=known)
    return changed(objective, template=template, likelihood=likelihood)


def _less_mean(X: np.ndarray, y: np.ndarray, mean: Mean | None) -> np.ndarray:
    residuals = y if mean is None else y - np.asarray(mean(on_device(X)))
    if not np.all(np.isfinite(residuals)):
        raise InputError("The mean function is not finite at every row of X. Correct it, or its starting values.")
    return residuals


def _typical_space(fitted: list[Value], hints: Mapping[str, Guess]) -> Space:
    """The space that starts at each value's guess, or at the value itself if there is none."""
    columns = [_columns(value, hints.get(value.path)) for value in fitted]
    kind, scale, typical = np.concatenate(columns, axis=1)
    start = to_levels(typical, kind, scale)
    start = np.where(np.isfinite(start), start, 0)  # a variance of zero has no logarithm
    reach = np.where(kind == REAL, _REAL_REACH, _REACH)
    return Space(kind.astype(int), scale, start, start - reach, start + reach, start, np.zeros(len(start)))


def _weak_prior(
    entries: Entries,
    space: Space,
    free: np.ndarray,
    plane: Plane | None,
    priors: Sequence[tuple[np.ndarray, LogDensity]],
    is_law: bool,
) -> WeakPrior:
    """The default model's prior, on the entries that have none of the user's `priors`.

    The kernel and the noise share what the `plane` leaves. It is None if they must also make up for the user's mean.
    """
    variance, noise = entries.under("kernel", "variance"), entries.under("noise_variance")
    typical = space.prior_mean + (variance | noise) * np.log(plane.unexplained if plane else 1)
    lengths = entries.under("kernel", "lengthscale")
    groups = variance, lengths, entries.under("kernel", "roughness"), (noise | entries.under("gradients")) & free
    beliefs = list(zip(groups, weak_prior.beliefs_for(lengths.sum(), is_law), strict=True))
    return WeakPrior.about(typical, beliefs + [(indices, weak_prior.NONE) for indices, _ in priors])


def _columns(value: Value, guess: Guess | None) -> np.ndarray:
    """The kind, the scale and the typical value, with a column for each element of `value`."""
    given = np.asarray(value.array, float)
    guess = guess or Guess(given)
    unit = np.where(given != 0, np.abs(given), 1) if guess.unit is None else guess.unit
    columns = np.empty((3, *given.shape))
    try:
        for row, entry in enumerate((KINDS[value.constraint], unit, guess.value)):
            columns[row] = entry
    except ValueError:
        raise InputError(
            f"{value.path} has {given.size} values for {np.size(guess.value)} inputs. Give one, or one per input."
        ) from None
    return columns.reshape(3, -1)


def _free_entries(options: FitOptions, entries: Entries, given: np.ndarray) -> np.ndarray:
    """Which entries the search moves: all but a mean that is a number, silent sources of noise, and the `fixed`."""
    noise = entries.under("noise_variance")
    fitted_noise = noise & (given > 0)
    free = fitted_noise | ~noise
    free[entries.under("gradients")] &= (given[entries.under("gradients")] > 0) & (options.gradient_noise is None)
    if not (callable(options.mean) or isinstance(options.mean, str)):
        free[entries.under("mean")] = False
    for name in [options.fixed] if isinstance(options.fixed, str) else options.fixed:
        free[entries.named(name)] = False
    if not free[fitted_noise].all():
        raise InputError("To hold the noise, give its value with noise_variance=, in place of listing it in `fixed`.")
    if not fitted_noise.any() and "noise_variance" in {*options.bounds, *options.priors}:
        raise InputError("A given noise_variance is not fitted, so it takes no bounds or prior. Leave out one of them.")
    return free


def _bounded(space: Space, indices: np.ndarray, name: str, interval: Interval) -> Space:
    """`space` with the user's bounds on these entries."""
    try:
        low, high = interval
    except (TypeError, ValueError):
        raise InputError(f'The bounds on "{name}" must be a pair (low, high), with None for an open end.') from None
    part = space.take(indices).within(Free(name, lower=low, upper=high))
    return space.put(indices, part.closed(_REACH))


def _checked_prior(name: str, prior: LogDensity) -> LogDensity:
    """The prior as a pytree, which a compiled function can take."""
    if not callable(prior):
        raise InputError(f'The prior on "{name}" must be a function that gives a log density, such as LogNormal(1, 2).')
    return cast(LogDensity, prior) if isinstance(prior, eqx.Module) else jax.tree_util.Partial(prior)
