"""What exact and sparse GPs share: one output, on inputs and targets as they are, as pure functions of a solve.

Both kinds predict from a set of centres, which are the data or the inducing points. With `k = kernel(x, centres)`,

    mean     = prior mean + k @ weights
    variance = kernel(x, x) - |root k|**2 + |spread root k|**2

The last term is the doubt about the function's values at inducing points, and an exact GP has none.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PyTree

from gprjax.core.blocks import block_rows, map_blocks, pad_rows, padded_size
from gprjax.core.checks import array_module, as_array, as_columns, checked, is_traced, on_device, one_each
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed, observed, positive
from gprjax.core.labels import Labels
from gprjax.core.solved import Solved
from gprjax.core.unchecked import built, changed
from gprjax.inference.parameters import values
from gprjax.inference.triangular import squared_norms
from gprjax.kernels import Kernel, Logarithmic
from gprjax.regression.columns import labels_of
from gprjax.regression.means import Mean, as_mean
from gprjax.regression.noise import NoiseLaw

Points = Float[Array, "m inputs"]
AtPoints = Float[Array, " m"]
Result = TypeVar("Result")

# The fewest rows in a block. A product with a matrix needs longer blocks than one with a vector to run at full speed.
_VECTOR_BLOCK = 64
MATRIX_BLOCK = 512
_MOST_WIDENING = 3.0
_SHORTEST_TABLE = 64  # rows; up to here, padding costs a fit milliseconds, and compiling would cost it seconds


class GPSolution(NamedTuple):
    """The posterior mean is `k(x, centres) @ weights`, where the centres are the data or the inducing points."""

    root: Float[Array, "centres centres"]  # the inverse of the centres' Cholesky factor
    weights: Float[Array, " centres"]
    log_evidence: Float[Array, ""]
    spread: Float[Array, "centres centres"] | None = None  # whitened inducing values have covariance spread.T @ spread
    weight_changes: Float[Array, "directions centres"] | None = None  # along each direction of the doubt


class Doubt(eqx.Module):
    """Uncertain hyperparameters, to first order.

    They are off by a standard normal multiple of each row of `kernel`, `mean` and `noise`. The change that this makes
    to the posterior mean adds to the variance, and the rest of the variance is multiplied by `widening`.
    """

    kernel: Kernel
    mean: Mean | None
    noise: Float[Array, "directions *points"]
    widening: Float[Array, ""]


def padded_length(rows: int) -> int:
    """The length to which a fitted model's table is padded, so that a table can grow without compiling again."""
    return max(_SHORTEST_TABLE, padded_size(rows))


def widening_for(hyperparameters: int, rows: int | Float[Array, ""]) -> Float[Array, ""]:
    """The `widening` of a doubt about so many hyperparameters, fitted to so many rows.

    The variance at the mode is below its average over the posterior, which also has heavy tails. This factor is what
    brought 95% bands to 95% on functions drawn from GPs, with 10 to 32 points.
    """
    return array_module(rows).minimum(_MOST_WIDENING, 1 + (hyperparameters + 4) / rows)


class AbstractGP(Solved):
    """A GP conditioned on `y = mean(X) + f(X) + noise`. Subclasses say how.

    Its methods are pure and unchecked, and take tables of points. Those that users call come from `Regressor`.
    """

    is_sparse: ClassVar[bool] = False
    records: ClassVar[tuple[str, ...]] = ("labels", "gross_errors")

    kernel: Kernel = eqx.field(kw_only=True)
    X: Float[Array, "points inputs"] = observed(kw_only=True)
    y: Float[Array, " points"] = observed(kw_only=True)
    noise_variance: Float[Array, " *points"] = positive()
    mean: Mean | None = eqx.field(kw_only=True)
    measured: Float[Array, " points"] | None = fixed()  # 0 for the rows that only pad a table, and else 1
    doubt: Doubt | None = fixed()
    noise_law: NoiseLaw | None = fixed()  # for new rows, where the noise varies with the inputs
    gross_errors: Float[Array, "errors 2"] | None = fixed()  # the row and the value of each left out
    labels: Labels | None = eqx.field(static=True, kw_only=True)

    def _take(
        self, kernel: Kernel, X: ArrayLike, y: ArrayLike, noise_variance: ArrayLike, mean: Mean | float | None
    ) -> None:
        """Check and keep the constructor's arguments."""
        if not isinstance(kernel, Kernel):
            raise InputError(f"kernel must be a kernel such as RBF(), but is {kernel!r}. To fit one, use gprjax.fit.")
        self.kernel, self.labels = kernel, labels_of(X, y)
        self.X, targets = on_device(as_columns(X, "X")), checked(y, "y")
        if targets.shape not in ((len(self.X),), (len(self.X), 1)) or not len(self.X):
            raise InputError(
                f"X has {len(self.X)} rows and y the shape {targets.shape}. Give at least one row, with one target "
                "each; gprjax.fit takes several outputs."
            )
        self.y = on_device(targets[:, 0] if targets.ndim == 2 else targets)
        noise = checked(noise_variance, "noise_variance", "zero or positive")
        self.noise_variance = as_array(
            one_each(noise, len(targets), "noise_variance", "row") if noise.ndim else noise, ""
        )
        self.mean, self.measured, self.doubt = as_mean(mean, self.X), None, None
        self.noise_law, self.gross_errors = None, None

    @classmethod
    def unsolved(cls, **fields: PyTree) -> Self:
        """A model of these fields, with None for the others, neither checked nor solved."""
        return built(cls, **fields)

    def altered(self, **fields: PyTree) -> Self:
        """An unsolved copy with some fields replaced."""
        return self._with(None, **fields)

    def with_kernel(self, build: Callable[[Kernel, PyTree], Kernel], values: PyTree) -> Self:
        """An unsolved copy with the kernel `build(kernel, values)`. There is no doubt about these values."""
        doubt = self.doubt
        if doubt is not None:
            directions = len(doubt.noise)
            no_changes = jax.tree.map(lambda value: np.zeros((directions, *value.shape)), values)
            doubt = changed(doubt, kernel=build(doubt.kernel, no_changes))
        return self.altered(kernel=build(self.kernel, values), doubt=doubt)

    def on_logarithms(self, knees: np.ndarray) -> Self:
        """An unsolved copy whose kernel sees its inputs through `kernels.Logarithmic`."""
        return self.with_kernel(lambda kernel, knees: built(Logarithmic, kernel=kernel, knees=knees), knees)

    def with_gross_errors(self, errors: np.ndarray) -> Self:
        """A copy that records these `gross_errors`. The solve does not depend on them, and is kept."""
        return self._with(self.kept, gross_errors=on_device(errors))

    @property
    @abstractmethod
    def centres(self) -> Float[Array, "centres inputs"]: ...

    @abstractmethod
    def evidence_as_is(self, shards: int = 1) -> Float[Array, ""]:
        """The log evidence alone, for an optimiser: NaN where the covariance has no factor."""

    @abstractmethod
    def condition_on_data(self) -> GPSolution: ...

    @abstractmethod
    def newton_step(self, solution: GPSolution) -> Float[Array, " centres"]:
        """The step from a nearby model's weights towards this one's. Its derivative is the weights' own."""

    @abstractmethod
    def left_out(self) -> tuple[Float[Array, " points"], Float[Array, " points"]]:
        """Each target's residual and its variance, when predicted from all the others."""

    @abstractmethod
    def correction(self, prior: Float[Array, " centres"], normal: Float[Array, " centres"]) -> Float[Array, " centres"]:
        """Weights on the centres that turn `prior`, a draw's values there, into a draw of the posterior's error."""

    @property
    def gps(self) -> tuple["AbstractGP", ...]:
        return (self,)

    @property
    def mask(self) -> Float[Array, " points"]:
        """1 for each row that was measured, and else 0."""
        return jnp.ones(len(self.X)) if self.measured is None else self.measured

    @property
    def residuals(self) -> Float[Array, " points"]:
        """The targets less the prior mean."""
        return jnp.where(self.mask > 0, self.y - self.prior_mean(self.X), 0)

    @property
    def widening(self) -> Float[Array, ""] | float:
        return 1.0 if self.doubt is None else self.doubt.widening

    def noise_at(self, Z: Points) -> AtPoints:
        """The noise variance of a new measurement at each row of Z. Without a law, it is the mean over the data."""
        if self.noise_law is not None:
            return self.noise_law(Z)
        return jnp.full(len(Z), jnp.sum(self.mask * self.noise_variance) / jnp.sum(self.mask))

    def solve(self) -> GPSolution:
        solution = self.condition_on_data()
        if self.doubt is None:
            return solution

        def weights(kernel: Kernel, mean: Mean | None, more_noise: Array) -> Array:
            model = self.altered(kernel=kernel, mean=mean, noise_variance=self.noise_variance + more_noise)
            return model.newton_step(solution)

        def change(direction: tuple[Kernel, Mean | None, Array]) -> Array:
            return jax.jvp(weights, (self.kernel, self.mean, jnp.zeros_like(direction[2])), direction)[1]

        directions = self.doubt.kernel, self.doubt.mean, self.doubt.noise
        return solution._replace(weight_changes=lax.map(change, directions))

    def prior_mean(self, Z: Points) -> AtPoints:
        return jnp.zeros(len(Z)) if self.mean is None else self.mean(Z)

    def at_centres(self, function: Callable[[Points], Array]) -> Array:
        """What the centres see of a function that treats rows independently."""
        return function(self.centres)

    def cross(self, Z: Points) -> Float[Array, "m centres"]:
        """The prior covariance between the rows of Z and the centres."""
        return self.kernel.matrix(Z, self.centres)

    def explained(self, cross: Float[Array, "m centres"]) -> AtPoints:
        """By how much the data lower the variance of quantities that have these covariances with the centres."""
        root, _, _, spread, _ = self.solution
        if spread is None:
            return squared_norms(root, cross)
        whitened = cross @ root.T
        return jnp.sum(whitened**2, axis=1) - squared_norms(spread, whitened)

    def mean_at(self, Z: Points) -> AtPoints:
        return self.blockwise(lambda rows: self._held_mean(rows, self.solution.weights), Z)

    def shifts(self, Z: Points, cross: Float[Array, "m centres"]) -> Float[Array, "m directions"]:
        """How the posterior mean moves along each direction of the doubt."""
        if self.doubt is None:
            return jnp.zeros((len(Z), 0))

        def held(parts: tuple[Kernel, Mean | None], z: Array) -> Array:
            return self.altered(kernel=parts[0], mean=parts[1])._held_mean(z[None], self.solution.weights)[0]

        slopes = jax.vmap(jax.grad(held), (None, 0))((self.kernel, self.mean), Z)
        directions = _side_by_side((self.doubt.kernel, self.doubt.mean))
        through_weights = cross @ jnp.transpose(self.solution.weight_changes)
        return through_weights + _side_by_side(slopes) @ directions.T

    def _held_mean(self, Z: Points, weights: Array) -> AtPoints:
        """The posterior mean if the weights were these."""
        return self.prior_mean(Z) + self.cross(Z) @ weights

    def moments(self, Z: Points, noise: bool = False) -> tuple[AtPoints, AtPoints]:
        """The mean and variance at each row of Z."""

        def block(rows: Points) -> tuple[AtPoints, AtPoints]:
            cross = self.cross(rows)
            variance = jnp.maximum(self.kernel.diagonal(rows) - self.explained(cross), 0)
            if noise:
                variance += self.noise_at(rows)
            doubt = jnp.sum(self.shifts(rows, cross) ** 2, axis=1)
            return self.prior_mean(rows) + cross @ self.solution.weights, self.widening * variance + doubt

        return self.blockwise(block, Z, MATRIX_BLOCK)

    def joint(self, Z: Points, noise: bool = False) -> tuple[AtPoints, Float[Array, "m m"]]:
        """The mean and the covariance matrix over the rows of Z."""
        root, weights, _, spread, _ = self.solution
        cross = self.cross(Z)
        whitened, shifts = cross @ root.T, self.shifts(Z, cross)
        covariance = self.kernel.matrix(Z, Z) - whitened @ whitened.T
        if spread is not None:
            covariance += (whitened @ spread.T) @ (whitened @ spread.T).T
        diagonal = jnp.maximum(covariance, 0) + (self.noise_at(Z)[None, :] if noise else 0)
        covariance = jnp.where(jnp.eye(len(Z), dtype=bool), diagonal, (covariance + covariance.T) / 2)
        return self.prior_mean(Z) + cross @ weights, self.widening * covariance + shifts @ shifts.T

    def blockwise(self, function: Callable[[Points], Result], Z: Points, at_least: int = _VECTOR_BLOCK) -> Result:
        """`function(Z)`, with memory for the covariances of one block of rows with the centres."""
        return map_blocks(function, Z, block_rows(len(self.centres), at_least))

    def extended(self, keep: int, X: Points, y: AtPoints, noise: AtPoints | None) -> Self:
        """This model with its first `keep` rows and these. A padded model stays padded, and so rarely recompiles."""
        xp = array_module(self, X, y, noise)
        pairs: dict[str, tuple[ArrayLike, ArrayLike]] = {"X": (self.X, X), "y": (self.y, y)}
        if noise is None and self.noise_law is not None:
            noise = self.noise_law(X)
        if noise is not None:
            pairs["noise_variance"] = xp.broadcast_to(self.noise_variance, self.y.shape), noise
        elif self.noise_variance.ndim:
            raise InputError("This model has a noise variance for each row, so give one for the new rows too.")
        if self.measured is not None:
            pairs["measured"] = self.measured, np.ones(len(X))
        fields = {name: xp.concatenate([xp.asarray(old)[:keep], new]) for name, (old, new) in pairs.items()}
        if self.measured is not None and xp is np:
            size = padded_length(keep + len(X))
            fields = {name: pad_rows(rows, size, 0 if name == "measured" else None) for name, rows in fields.items()}
        doubt = self.doubt
        if doubt is not None and doubt.noise.ndim > 1:  # the new rows' noise is taken as known
            added = [(0, 0), (0, len(fields["y"]) - keep)]
            doubt = changed(doubt, noise=on_device(xp.pad(xp.asarray(doubt.noise)[:, :keep], added)))
        return self.altered(doubt=doubt, **{name: on_device(rows) for name, rows in fields.items()}).solved()

    def solved(self) -> Self:
        """This model, once it has solved and kept the result."""
        self.keep()
        if not is_traced(self.kept) and not np.isfinite(self.solution.log_evidence):
            raise InputError(
                "The covariance of the data cannot be factorised. Check that the kernel is positive definite, that "
                "its values do not overflow, and that the mean is finite; or raise noise_variance."
            )
        return self


def _side_by_side(tree: PyTree) -> Float[Array, "rows values"]:
    """The values that a fit can move, from a pytree whose leaves all have one leading axis."""
    leaves = [value.array for value in values(tree)]
    return jnp.concatenate([leaf.reshape(len(leaf), math.prod(leaf.shape[1:])) for leaf in leaves], axis=1)
