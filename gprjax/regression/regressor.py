"""What users call on any regression model, written once for one output or several, on plain or logarithmic scales."""

import operator
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gprjax.core.checks import array_module, as_columns, as_numpy, checked, is_traced, one_each, require
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels, frame_labels, in_order
from gprjax.core.pointwise import PointwiseModel, at_points
from gprjax.regression import queries
from gprjax.regression.calibration import Calibration, compare, distance_outside, half_width

if TYPE_CHECKING:
    from gprjax.regression.draws import Draws
    from gprjax.regression.posterior import AbstractGP

Values = Float[Array, "m *outputs"]


class Scales(NamedTuple):
    """Which columns the GPs see as logarithms, and whether results have an axis of outputs."""

    log_inputs: tuple[bool, ...]
    log_outputs: tuple[bool, ...]
    several: bool


class PredictionBand(NamedTuple):
    lower: Values
    median: Values
    upper: Values


class Regressor(Summarised, PointwiseModel):
    """One independent GP per output. Results have a last axis of outputs if the targets had one."""

    if TYPE_CHECKING:
        labels: ClassVar[Labels | None]  # a field of each subclass

        @property
        def gps(self) -> tuple["AbstractGP", ...]: ...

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
        return at_points(queries.median, self, [scaled_inputs(self, X)])

    def predict(self, X: ArrayLike, noise: bool = False) -> tuple[Values, Values]:
        """The mean and variance at each row of X (m, inputs); with `noise`, those of a new measurement."""
        return at_points(queries.moments, self, [scaled_inputs(self, X)], bool(noise))

    def band(self, X: ArrayLike, level: float = 0.95, noise: bool = False) -> PredictionBand:
        """The median, and the central band that holds the truth (or a new measurement) with probability `level`."""
        return PredictionBand(*at_points(queries.band, self, [scaled_inputs(self, X)], half_width(level), bool(noise)))

    def covariance(self, X: ArrayLike, noise: bool = False) -> Float[Array, "m m *outputs"]:
        """The posterior covariance between the rows of X."""
        return queries.covariance(self, self._joint_inputs(X), bool(noise))

    def sample(
        self, key: PRNGKeyArray | int, X: ArrayLike, count: int = 1, noise: bool = False
    ) -> Float[Array, "count m *outputs"]:
        """Exact joint draws at the rows of X. `key` is a JAX key or a seed."""
        Z, keys = self._joint_inputs(X), split_key(key, len(self.gps), count)
        return queries.sample(self, Z, keys, int(count), bool(noise))

    def draws(self, key: PRNGKeyArray | int, count: int = 1, features: int = 1024) -> "Draws":
        """Draws as differentiable functions: `draws(X)` is (count, m), and `draws[i](X)` is (m,)."""
        from gprjax.regression.draws import draw  # which builds on this module

        return draw(self, split_key(key, len(self.gps), count), int(count), int(features))

    def log_evidence(self) -> Float[Array, ""]:
        """log p(y | X) in nats, with the 2 pi term, summed over outputs. For a sparse model it is a lower bound."""
        parts = [
            gp.solution.log_evidence - gp.mask @ gp.y if log else gp.solution.log_evidence
            for gp, log in zip(self.gps, self.scales.log_outputs, strict=True)
        ]
        return reduce(operator.add, parts)

    def condition(self, X: ArrayLike, y: ArrayLike, noise_variance: ArrayLike | None = None) -> Self:
        """This model with more data and the same hyperparameters. The new rows have the model's noise unless given."""
        Z = scaled_inputs(self, X)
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
        for gp, log in zip(self.gps, self.scales.log_outputs, strict=True):
            y, residual, variance = (np.asarray(part)[:rows] for part in queries.left_out(gp))
            columns.append(compare(y, residual, variance, log))
        return self._calibration(columns)

    def validate(self, X: ArrayLike, y: ArrayLike) -> Calibration:
        """Compare predictions with measurements that the model has not seen. NaN in y is skipped."""
        Z = scaled_inputs(self, X)
        columns: list[Any] = []
        targets = logarithms(self._targets(y, len(Z), "finite or NaN"), self.scales.log_outputs, self.names.outputs)
        for gp, log, target in zip(self.gps, self.scales.log_outputs, np.asarray(targets).T, strict=True):
            mean, variance = map(np.asarray, gp.predict(Z, noise=True))
            columns.append(compare(target, target - mean, variance, log))
        return self._calibration(columns)

    def outside(self, X: ArrayLike) -> Float[np.ndarray, " m"]:
        """How far each row of X lies outside the data, in units of the data's range: 0 within them."""
        return distance_outside(self.scaled_data(), as_numpy(scaled_inputs(self, X), "X"))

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

    def scaled_data(self) -> np.ndarray:
        """The measured inputs, as the GPs see them."""
        return as_numpy(self.gps[0].X, "The model")[: self._row_count()]

    def _row_count(self) -> int:
        masks = [gp.measured for gp in self.gps]
        if masks[0] is None or is_traced(masks):
            return len(self.gps[0].y)
        return int(np.flatnonzero(np.any(masks, axis=0))[-1]) + 1

    def _from(self, gps: list["AbstractGP"]) -> Any:
        return gps[0]

    def _joint_inputs(self, X: Any) -> Any:
        from gprjax.regression.exact import require_memory  # which builds on this module

        Z = scaled_inputs(self, X)
        require_memory(len(Z), "Use `predict` for variances, or `draws`, which take any number of points.")
        return Z

    def _targets(self, y: Any, rows: int, demand: str) -> Any:
        y = checked(in_order(y, self.names.outputs) if len(self.gps) > 1 and self.labels else y, "y", demand)
        if y.shape != (rows, len(self.gps)) and not (
            y.ndim < 2 and y.size == rows * len(self.gps) and 1 in (rows, len(self.gps))
        ):
            raise InputError(f"y has the shape {y.shape}. Give {rows} rows, as in X, of {len(self.gps)} outputs.")
        return y.reshape(rows, len(self.gps))

    def _calibration(self, columns: list[tuple[np.ndarray, ...]]) -> Calibration:
        several = self.scales.several
        tables = (np.stack(part, axis=-1) if several else part[0] for part in zip(*columns, strict=True))
        measured, predicted, residuals, densities = tables
        return Calibration(measured, predicted, residuals, densities, self.names.outputs)


def scaled_inputs(model: Regressor, X: Any) -> Any:
    """X, checked, as the model's GPs see it."""
    log, labels = model.scales.log_inputs, model.labels
    count = len(log)
    X = checked(in_order(X, labels.inputs) if labels and labels.inputs else X, "X")
    X = X.reshape(1, count) if X.ndim < 2 and X.size == count else as_columns(X, "X", None)
    if X.shape[1] != count:
        raise InputError(f"The model has {count} inputs, but X has the shape {X.shape}. Give it (points, {count}).")
    return logarithms(X, log, model.names.inputs) if any(log) else X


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
    xp = array_module(table)
    return xp.where(np.array(chosen), xp.log(xp.where(np.array(chosen), table, 1)), table) if any(chosen) else table


def noise_table(noise_variance: Any, y: Any, log: tuple[bool, ...]) -> Any:
    """A noise variance for each cell of y (points, outputs), on the GPs' scale: that of log y is variance / y**2."""
    noise = checked(noise_variance, "noise_variance", "zero or positive")
    if noise.shape not in (y.shape, (1, y.shape[1])):
        what = f"row, or a table of the shape {y.shape} or (1, {y.shape[1]})" if y.shape[1] > 1 else "row"
        noise = one_each(noise, len(y), "noise_variance", what)[:, None]
    xp = array_module(y)
    return noise / xp.where(np.array(log), y, 1) ** 2


def split_key(key: Any, outputs: int, count: int) -> PRNGKeyArray:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"count must be a whole number of draws, at least 1, but is {count!r}.")
    if np.ndim(key) == 2 or getattr(key, "dtype", None) == np.float64 or isinstance(key, float | list):
        raise InputError("The first argument must be a JAX key or a whole-number seed.")
    return jax.random.split(jax.random.key(key) if isinstance(key, int | np.integer) else key, outputs)
