"""What users call on any regression model, written once for one output or several, on plain or logarithmic scales."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.checks import as_columns, as_numpy, checked, is_traced, one_each, require
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels, frame_labels, in_order
from gprjax.core.solved import settle
from gprjax.regression import gaussian
from gprjax.regression.calibration import Calibration, compare, distance_outside, half_width

if TYPE_CHECKING:
    from gprjax.regression.draws import Draws
    from gprjax.regression.posterior import Posterior

Values = Float[Array, "m *outputs"]


class Scales(NamedTuple):
    """Which columns the GPs see as logarithms, and whether results have an axis of outputs."""

    log_inputs: tuple[bool, ...]
    log_outputs: tuple[bool, ...]
    several: bool


class Band(NamedTuple):
    lower: Values
    median: Values
    upper: Values


class Regressor(Summarised):
    """One independent GP per output. Results have a last axis of outputs if the targets had one."""

    if TYPE_CHECKING:
        labels: ClassVar[Labels | None]  # a field of each subclass

        @property
        def gps(self) -> tuple["Posterior", ...]: ...

    @property
    def scales(self) -> Scales:
        return Scales((False,) * self.gps[0].X.shape[1], (False,), False)

    @property
    def names(self) -> Labels:
        """The labels, or else x1, x2, ... and y."""
        inputs, outputs = (self.labels.inputs, self.labels.outputs) if self.labels else ((), ())
        return Labels(inputs or numbered("x", len(self.scales.log_inputs)), outputs or numbered("y", len(self.gps)))

    def __call__(self, X: ArrayLike) -> Values:
        """The median at each row of X, which is the mean unless the output is logarithmic. Cheaper than `predict`."""
        return self._each(_median, X)[0]

    def predict(self, X: ArrayLike, noise: bool = False) -> tuple[Values, Values]:
        """The mean and variance at each row of X (m, inputs); with `noise`, those of a new measurement."""
        mean, variance = self._each(partial(_predict, noise=bool(noise)), X)
        return mean, variance

    def band(self, X: ArrayLike, level: float = 0.95, noise: bool = False) -> Band:
        """The median, and the central band that holds the truth (or a new measurement) with probability `level`."""
        return Band(*self._each(partial(_band, width=half_width(level), noise=bool(noise)), X))

    def covariance(self, X: ArrayLike, noise: bool = False) -> Float[Array, "m m *outputs"]:
        """The posterior covariance between the rows of X."""
        Z = self._joint_inputs(X)
        return self._stack([_covariance(gp, Z, log, bool(noise)) for gp, log in self._settled()])

    def sample(
        self, key: PRNGKeyArray | int, X: ArrayLike, count: int = 1, noise: bool = False
    ) -> Float[Array, "count m *outputs"]:
        """Exact joint draws at the rows of X. `key` is a JAX key or a seed."""
        Z, keys = self._joint_inputs(X), split_key(key, len(self.gps), count)
        pairs = zip(self._settled(), keys, strict=True)
        return self._stack([_sample(gp, Z, log, own, count, bool(noise)) for (gp, log), own in pairs])

    def draws(self, key: PRNGKeyArray | int, count: int = 1, features: int = 1024) -> "Draws":
        """Draws as differentiable functions: `draws(X)` is (count, m), and `draws[i](X)` is (m,)."""
        from gprjax.regression.draws import draw  # which builds on this module

        return draw(self, split_key(key, len(self.gps), count), count, features)

    def log_evidence(self) -> Float[Array, ""]:
        """log p(y | X) in nats, with the 2 pi term, summed over outputs. For a sparse model it is a lower bound."""
        parts = [
            gp.solution.log_evidence - gp.mask @ gp.y if log else gp.solution.log_evidence
            for gp, log in zip(self.gps, self.scales.log_outputs, strict=True)
        ]
        return reduce(operator.add, parts)

    def condition(self, X: ArrayLike, y: ArrayLike, noise_variance: ArrayLike | None = None) -> Self:
        """This model with more data and the same hyperparameters. The new rows have the model's noise unless given."""
        Z = self.scaled_inputs(X)
        targets = self._targets(y, len(Z), "finite")
        noise = None if noise_variance is None else noise_table(noise_variance, targets, self.scales.log_outputs)
        if noise is not None and hasattr(self.gps[0], "inducing"):
            require(noise, lambda noise: noise > 0, "noise_variance", "positive in a sparse model")
        targets, keep = logarithms(targets, self.scales.log_outputs, self.names.outputs), self._row_count()
        return self._from(
            [
                gp.extended(Z, targets[:, i], None if noise is None else noise[:, i], np.ones(len(Z)), keep)
                for i, gp in enumerate(self.gps)
            ]
        )

    def leave_one_out(self) -> Calibration:
        """Each measurement predicted from all the others, in closed form, with the hyperparameters held."""
        rows = self._row_count()
        columns: list[Any] = []
        for gp, log in self._settled():
            y, residual, variance = (np.asarray(part)[:rows] for part in _left_out(gp))
            columns.append(compare(y, residual, variance, log))
        return self._calibration(columns)

    def validate(self, X: ArrayLike, y: ArrayLike) -> Calibration:
        """Compare predictions with measurements that the model has not seen. NaN in y is skipped."""
        Z = self.scaled_inputs(X)
        columns: list[Any] = []
        targets = logarithms(self._targets(y, len(Z), "finite or NaN"), self.scales.log_outputs, self.names.outputs)
        for (gp, log), target in zip(self._settled(), np.asarray(targets).T, strict=True):
            mean, variance = map(np.asarray, _predict(gp, Z, False, True))
            columns.append(compare(target, target - mean, variance, log))
        return self._calibration(columns)

    def outside(self, X: ArrayLike) -> Float[np.ndarray, " m"]:
        """How far each row of X lies outside the data, in units of the data's range: 0 within them."""
        return distance_outside(self.scaled_data(), as_numpy(self.scaled_inputs(X), "X"))

    def summary(self) -> str:
        lines, names = [], self.names
        for label, log, gp in zip(names.outputs, self.scales.log_outputs, self.gps, strict=True):
            rows, noise = len(gp.y) if gp.measured is None else int(np.sum(gp.measured)), np.asarray(gp.noise_variance)
            sparse = f"sparse GP with {len(gp.centres)} inducing points" if hasattr(gp, "inducing") else "exact GP"
            lines.append(f"{'log ' * log}{label}: {sparse} on {rows:,} row{'s' * (rows != 1)}")
            lines.append(f"  kernel: {gp.kernel.summary()}")
            low, high = np.sqrt(noise.min()), np.sqrt(noise.max())
            lines.append(f"  noise std: {low:.4g}" + f" to {high:.4g}" * bool(high > low))
        inputs = (f"{'log ' * log}{label}" for label, log in zip(names.inputs, self.scales.log_inputs, strict=True))
        evidence = "bound on the log evidence" if hasattr(self.gps[0], "inducing") else "log evidence"
        return "\n".join([*lines, f"inputs: {', '.join(inputs)}", f"{evidence}: {self.log_evidence():.6g}"])

    def scaled_inputs(self, X: Any) -> Any:
        """X, checked, as the GPs see it."""
        count = len(self.scales.log_inputs)
        X = checked(in_order(X, self.labels.inputs) if self.labels and self.labels.inputs else X, "X")
        X = X.reshape(1, count) if X.ndim < 2 and X.size == count else as_columns(X, "X", None)
        if X.shape[1] != count:
            raise InputError(f"The model has {count} inputs, but X has the shape {X.shape}. Give it (points, {count}).")
        return logarithms(X, self.scales.log_inputs, self.names.inputs) if any(self.scales.log_inputs) else X

    def scaled_data(self) -> np.ndarray:
        """The measured inputs, as the GPs see them."""
        return as_numpy(self.gps[0].X, "The model")[: self._row_count()]

    def _row_count(self) -> int:
        masks = [gp.measured for gp in self.gps]
        if masks[0] is None or is_traced(masks):
            return len(self.gps[0].y)
        return int(np.flatnonzero(np.any(masks, axis=0))[-1]) + 1

    def _from(self, gps: list["Posterior"]) -> Any:
        return gps[0]

    def _settled(self) -> list[tuple["Posterior", bool]]:
        return list(zip(settle(self.gps), self.scales.log_outputs, strict=True))

    def _joint_inputs(self, X: Any) -> Any:
        from gprjax.regression.exact import require_memory  # which builds on this module

        Z = self.scaled_inputs(X)
        require_memory(len(Z), "Use `predict` for variances, or `draws`, which take any number of points.")
        return Z

    def _targets(self, y: Any, rows: int, demand: str) -> Any:
        y = checked(in_order(y, self.names.outputs) if len(self.gps) > 1 and self.labels else y, "y", demand)
        if y.shape != (rows, len(self.gps)) and not (
            y.ndim < 2 and y.size == rows * len(self.gps) and 1 in (rows, len(self.gps))
        ):
            raise InputError(f"y has the shape {y.shape}. Give {rows} rows, as in X, of {len(self.gps)} outputs.")
        return y.reshape(rows, len(self.gps))

    def _stack(self, columns: Any, xp: Any = jnp) -> Any:
        return xp.stack(columns, axis=-1) if self.scales.several else columns[0]

    def _calibration(self, columns: list[tuple[np.ndarray, ...]]) -> Calibration:
        measured, predicted, residuals, densities = (self._stack(part, np) for part in zip(*columns, strict=True))
        return Calibration(measured, predicted, residuals, densities, self.names.outputs)

    def _each(self, function: Callable[..., tuple[Array, ...]], X: Any) -> list[Array]:
        """`function(gp, rows, log)` for every output. Host arrays are padded, so that new lengths seldom compile."""
        Z: Any = self.scaled_inputs(X)
        count = len(Z)
        if is_traced(self, Z) or (jax.default_backend() != "cpu" and isinstance(Z, jax.Array)) or not count:
            return [
                self._stack(part) for part in zip(*(function(gp, Z, log) for gp, log in self._settled()), strict=True)
            ]
        Z = pad_rows(np.asarray(Z), padded_size(count)) if 1 < count != padded_size(count) else Z
        parts: list[Any] = list(zip(*(function(gp, Z, log) for gp, log in self._settled()), strict=True))
        if is_traced(parts):  # constants inside the caller's jit
            return [self._stack(part)[:count] for part in parts]
        if len(Z) == count and not self.scales.several:
            return [part[0] for part in parts]
        return jax.device_put([self._stack([np.asarray(column)[:count] for column in part], np) for part in parts])


def numbered(stem: str, count: int) -> tuple[Label, ...]:
    return tuple(Label(f"{stem}{i + 1}" if count > 1 else stem) for i in range(count))


def column_of(name: int | str, labels: tuple[Label, ...], option: str) -> int:
    """The position of a column that is given by name or by number."""
    if isinstance(name, int | np.integer) and 0 <= name < len(labels):
        return int(name)
    for index, label in enumerate(labels):
        if name in (label.name, str(label)):
            return index
    names = [label.name for label in labels]
    raise InputError(
        f'{option} has "{name}", which is no column\'s name or number from 0. {suggestion(str(name), names)}'
    )


def labels_of(X: Any, y: Any) -> Labels | None:
    """The names on frames or series. A side that has none is left empty."""
    inputs, outputs = frame_labels(X), frame_labels(y)
    return Labels(inputs or (), outputs or ()) if inputs or outputs else None


def logarithms(table: Any, chosen: tuple[bool, ...], labels: tuple[Label, ...]) -> Any:
    """`table` with the chosen columns replaced by their natural logarithms."""
    for column in np.flatnonzero(chosen):
        require(table[:, column], lambda values: ~(values <= 0), labels[column].name, "positive to take its logarithm")
    xp: Any = jnp if is_traced(table) else np
    return xp.where(np.array(chosen), xp.log(xp.where(np.array(chosen), table, 1)), table) if any(chosen) else table


def noise_table(noise_variance: Any, y: Any, log: tuple[bool, ...]) -> Any:
    """A noise variance for each cell of y (points, outputs), on the GPs' scale: that of log y is variance / y**2."""
    noise = checked(noise_variance, "noise_variance", "zero or positive")
    if noise.shape not in (y.shape, (1, y.shape[1])):
        what = f"row, or a table of the shape {y.shape} or (1, {y.shape[1]})" if y.shape[1] > 1 else "row"
        noise = one_each(noise, len(y), "noise_variance", what)[:, None]
    xp: Any = jnp if is_traced(y) else np
    return noise / xp.where(np.array(log), y, 1) ** 2


def split_key(key: Any, outputs: int, count: int) -> PRNGKeyArray:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"count must be a whole number of draws, at least 1, but is {count!r}.")
    if np.ndim(key) == 2 or getattr(key, "dtype", None) == np.float64 or isinstance(key, float | list):
        raise InputError("The first argument must be a JAX key or a whole-number seed.")
    return jax.random.split(jax.random.key(key) if isinstance(key, int | np.integer) else key, outputs)


@partial(jax.jit, static_argnames="log")
def _median(gp: "Posterior", Z: Array, log: bool) -> tuple[Array]:
    return (jnp.exp(gp.mean_at(Z)) if log else gp.mean_at(Z),)


@partial(jax.jit, static_argnames=("log", "noise"))
def _predict(gp: "Posterior", Z: Array, log: bool, noise: bool) -> tuple[Array, Array]:
    mean, variance = gp.moments(Z, noise)
    return (
        (jnp.exp(mean + variance / 2), jnp.exp(2 * (mean + variance)) * -jnp.expm1(-variance))
        if log
        else (mean, variance)
    )


@partial(jax.jit, static_argnames=("log", "noise"))
def _band(gp: "Posterior", Z: Array, log: bool, width: float, noise: bool) -> tuple[Array, ...]:
    mean, variance = gp.moments(Z, noise)
    half = width * deviation(variance)
    return tuple(jnp.exp(edge) if log else edge for edge in (mean - half, mean, mean + half))


def deviation(variance: Array) -> Array:
    """The square root, with a finite gradient where a noiseless measurement leaves no variance."""
    return jnp.where(variance == 0, 0, jnp.sqrt(jnp.where(variance == 0, 1, variance)))


@partial(jax.jit, static_argnames=("log", "noise"))
def _covariance(gp: "Posterior", Z: Array, log: bool, noise: bool) -> Array:
    mean, covariance = gp.joint(Z, noise)
    mean = jnp.exp(mean + jnp.diagonal(covariance) / 2)
    return jnp.outer(mean, mean) * jnp.expm1(covariance) if log else covariance


@partial(jax.jit, static_argnames=("log", "count", "noise"))
def _sample(gp: "Posterior", Z: Array, log: bool, key: PRNGKeyArray, count: int, noise: bool) -> Array:
    mean, covariance = gp.joint(Z, noise)
    factor = gaussian.factorise(covariance, gp.kernel.diagonal(Z) + jnp.diagonal(covariance))
    values = mean + jax.random.normal(key, (count, len(Z))) @ factor.T
    return jnp.exp(values) if log else values


@jax.jit
def _left_out(gp: "Posterior") -> tuple[Array, Array, Array]:
    residual, variance = gp.left_out()
    return jnp.where(gp.mask > 0, gp.y, jnp.nan), jnp.where(gp.mask > 0, residual, jnp.nan), gp.widening * variance
