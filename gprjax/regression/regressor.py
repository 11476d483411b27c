"""What users call on any regression model, written once for one output or several, on plain or logarithmic scales.

These methods check their arguments on the host. The arithmetic is compiled in `queries.py`.
"""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple, Self, cast

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gprjax.core.checks import as_numpy, checked, is_traced, one_each, require
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.core.pointwise import PointwiseModel, at_points
from gprjax.regression import queries
from gprjax.regression.calibration import Calibration, compare, distance_outside, half_width
from gprjax.regression.categories import with_indicators, without_indicators
from gprjax.regression.columns import by_name, logarithms, noise_table, variances_by_name
from gprjax.regression.draws import Draws, draw
from gprjax.regression.linalg.memory import require_memory
from gprjax.regression.outputs import OutputGPs
from gprjax.regression.posterior import AbstractGP, Points

ByOutput = Float[Array, "m *outputs"]


class PredictionBand(NamedTuple):
    lower: ByOutput
    median: ByOutput
    upper: ByOutput


class Regressor(OutputGPs, Summarised, PointwiseModel):
    """One independent GP per output. Results have a last axis of outputs if the targets had one."""

    def __call__(self, X: ArrayLike) -> ByOutput:
        """The median at each row of X, which is the mean unless the output is logarithmic. Cheaper than `predict`."""
        return at_points(queries.median, self, [self.gp_inputs(X)])

    def predict(self, X: ArrayLike, noise: ArrayLike = False) -> tuple[ByOutput, ByOutput]:
        """The mean and variance at each row of X (m, inputs); with `noise`, those of a new measurement.

        `noise=True` adds the model's own noise. A number, or one for each output, is the new measurements' variance in
        the units of y. The same holds for `band`, `covariance` and `sample`.
        """
        return at_points(queries.moments, self, [self.gp_inputs(X)], self._new_noise(noise))

    def band(self, X: ArrayLike, level: float = 0.95, noise: ArrayLike = False) -> PredictionBand:
        """The median, and the central band that holds the truth (or a new measurement) with probability `level`."""
        Z = self.gp_inputs(X)
        return PredictionBand(*at_points(queries.band, self, [Z], half_width(level), self._new_noise(noise)))

    def covariance(self, X: ArrayLike, noise: ArrayLike = False) -> Float[Array, "m m *outputs"]:
        """The posterior covariance between the rows of X."""
        return queries.covariance(self, self._joint_inputs(X), self._new_noise(noise))

    def sample(
        self, key: PRNGKeyArray | int, X: ArrayLike, count: int = 1, noise: ArrayLike = False
    ) -> Float[Array, "count m *outputs"]:
        """Exact joint draws at the rows of X. `key` is a JAX key or a seed."""
        Z, keys = self._joint_inputs(X), _split_key(key, len(self.gps), count)
        return queries.sample(self, Z, keys, int(count), self._new_noise(noise))

    def draws(self, key: PRNGKeyArray | int, count: int = 1, features: int = 1024) -> Draws:
        """Draws as differentiable functions: `draws(X)` is (count, m), and `draws[i](X)` is (m,)."""
        return draw(self, _split_key(key, len(self.gps), count), int(count), int(features))

    def log_evidence(self) -> Float[Array, ""]:
        """log p(y | X) in nats, with the 2 pi term, summed over outputs. For a sparse model it is a lower bound."""
        parts = []
        for gp, log in zip(self.gps, self.scales.log_outputs, strict=True):
            # The density of y is that of log y, divided by y.
            parts.append(gp.solution.log_evidence - gp.mask @ gp.y if log else gp.solution.log_evidence)
        return reduce(operator.add, parts)

    def condition(self, X: ArrayLike, y: ArrayLike, noise_variance: ArrayLike | None = None) -> Self:
        """This model with more data and the same hyperparameters. The new rows have the model's noise unless given."""
        Z = self.gp_inputs(X)
        targets = self._targets(y, len(Z), "finite")
        given = variances_by_name(noise_variance, self._named_outputs())
        noise = None if given is None else noise_table(given, targets, self.scales.log_outputs)
        if noise is not None and self.gps[0].is_sparse:
            require(noise, lambda noise: noise > 0, "noise_variance", "positive in a sparse model")
        if not is_traced(targets) and np.any(np.asarray(targets)[:, list(self.scales.log_outputs)] <= 0):
            raise InputError(
                "y must be positive to take its logarithm, as this model does. Fit again with the new rows, or with "
                "log_outputs=False."
            )
        targets, rows = logarithms(targets, self.scales.log_outputs, self.names.outputs), self._row_count()
        gps = [
            gp.extended(rows, Z, targets[:, output], None if noise is None else noise[:, output])
            for output, gp in enumerate(self.gps)
        ]
        return self._with_gps(gps)

    def leave_one_out(self) -> Calibration:
        """Each measurement predicted from all the others, in closed form, with the hyperparameters held."""
        rows = self._row_count()
        columns = []
        for gp, log in zip(self.gps, self.scales.log_outputs, strict=True):
            y, residual, variance = (np.asarray(part)[:rows] for part in queries.left_out(gp))
            columns.append(compare(np.exp(y) if log else y, y - residual, variance, log))
        return self._calibration(columns)

    def validate(self, X: ArrayLike, y: ArrayLike) -> Calibration:
        """Compare predictions with measurements that the model has not seen. NaN in y is skipped."""
        Z = self.gp_inputs(X)
        columns = []
        targets = np.asarray(self._targets(y, len(Z), "finite or NaN"))
        predictions = jax.device_get(at_points(queries.scaled_moments, self, [Z]))
        for (mean, variance), log, target in zip(predictions, self.scales.log_outputs, targets.T, strict=True):
            columns.append(compare(target, mean, variance, log))
        return self._calibration(columns)

    def outside(self, X: ArrayLike) -> Float[np.ndarray, " m"]:
        """How far each row of X lies outside the data, in units of the data's range: 0 within them."""
        data = with_indicators(self.scaled_data(), self.scales.categories)
        return distance_outside(data, as_numpy(self.gp_inputs(X), "X"))

    @property
    def outliers(self) -> list[tuple[int, int]]:
        """The row and the output of each value that the fit left out as a gross error, counted from 0."""
        return sorted((row, output) for output, gp in enumerate(self.gps) for row in gross_errors(gp))

    def summary(self, row_numbers: Sequence[int] | None = None) -> str:
        """The model in words. Gross errors are named by their `row_numbers`, such as a file's, or else from 0."""
        names, scales = self.names, self.scales
        outputs = map(partial(_output_summary, row_numbers), names.outputs, scales.log_outputs, self.gps)
        inputs = list(map(_as_seen, names.inputs, scales.log_inputs))
        for category in scales.categories:
            inputs[category.column] += f" [{' | '.join(category.names)}]"
        evidence = "bound on the log evidence" if self.gps[0].is_sparse else "log evidence"
        return "\n".join([*outputs, f"inputs: {', '.join(inputs)}", f"{evidence}: {self.log_evidence():.6g}"])

    def scaled_data(self) -> np.ndarray:
        """The measured inputs, as `scaled_inputs` gives them."""
        seen = as_numpy(self.gps[0].X, "The model")[: self._row_count()]
        return without_indicators(seen, len(self.scales.log_inputs), self.scales.categories)

    def _row_count(self) -> int:
        """The number of rows before those that only pad the table."""
        masks = [gp.measured for gp in self.gps]
        if masks[0] is None or is_traced(masks, [gp.gross_errors for gp in self.gps]):
            return len(self.gps[0].y)
        return 1 + max([int(np.flatnonzero(np.any(masks, axis=0))[-1]), *(row for row, _ in self.outliers)])

    def _with_gps(self, gps: list[AbstractGP]) -> Self:
        """This model with other GPs. A model of one output, as given, is its own GP."""
        return cast(Self, gps[0])

    def _named_outputs(self) -> tuple[Label, ...]:
        return self.labels.outputs if self.labels else ()

    def _new_noise(self, noise: ArrayLike | None) -> queries.NewNoise:
        """The argument `noise` of a query, checked: a flag stays a flag, and numbers become one variance per output."""
        is_array_flag = isinstance(noise, np.generic | np.ndarray | jax.Array) and noise.dtype == np.bool_
        if noise is None or isinstance(noise, bool) or is_array_flag:
            return queries.NewNoise(bool(noise), None)
        given = checked(variances_by_name(noise, self._named_outputs()), "noise", "zero or positive")
        return queries.NewNoise(False, one_each(given.ravel(), len(self.gps), "noise", "output"))

    def _joint_inputs(self, X: ArrayLike) -> Points:
        Z = self.gp_inputs(X)
        require_memory(len(Z), "Use `predict` for variances, or `draws`, which take any number of points.")
        return Z

    def _targets(self, y: ArrayLike, rows: int, demand: str) -> Float[Array, "rows outputs"]:
        """y, checked, as a table. With one row or one output, it may be given as a vector."""
        outputs = len(self.gps)
        table = checked(by_name(y, self._named_outputs()) if outputs > 1 else y, "y", demand)
        is_vector = table.ndim < 2 and table.size == rows * outputs and 1 in (rows, outputs)
        if table.shape != (rows, outputs) and not is_vector:
            raise InputError(f"y has the shape {table.shape}. Give {rows} rows, as in X, of {outputs} outputs.")
        return table.reshape(rows, outputs)

    def _calibration(self, columns: list[tuple[np.ndarray, ...]]) -> Calibration:
        several = self.scales.several
        tables = (np.stack(part, axis=-1) if several else part[0] for part in zip(*columns, strict=True))
        measured, predicted, residuals, densities = tables
        return Calibration(measured, predicted, residuals, densities, self.names.outputs)


def gross_errors(gp: AbstractGP) -> dict[int, float]:
    """The values that the fit left out, in the user's units, by row."""
    return {} if gp.gross_errors is None else {int(row): float(value) for row, value in np.asarray(gp.gross_errors)}


def _split_key(key: PRNGKeyArray | int, outputs: int, count: int) -> PRNGKeyArray:
    """A key for each output, once the arguments of a call for draws are checked."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"count must be a whole number of draws, at least 1, but is {count!r}.")
    looks_like_points = np.ndim(key) == 2 or getattr(key, "dtype", None) == np.float64 or isinstance(key, float | list)
    if looks_like_points:
        raise InputError("The first argument must be a JAX key or a whole-number seed.")
    return jax.random.split(jax.random.key(key) if isinstance(key, int | np.integer) else key, outputs)


def _output_summary(row_numbers: Sequence[int] | None, label: Label, log: bool, gp: AbstractGP) -> str:
    rows = len(gp.y) if gp.measured is None else int(np.sum(np.asarray(gp.measured)))
    kind = f"sparse GP with {len(gp.centres)} inducing points" if gp.is_sparse else "exact GP"
    noise = np.sqrt(np.asarray(gp.noise_variance))
    noise_range = f"{noise.min():.4g} to {noise.max():.4g}" if np.ptp(noise) else f"{noise.min():.4g}"
    lines = [
        f"{_as_seen(label, log)}: {kind} on {rows:,} {'row' if rows == 1 else 'rows'}",
        f"  kernel: {gp.kernel.summary()}",
        f"  noise std: {noise_range}",
    ]
    if (gradients := getattr(gp, "gradients", None)) is not None:
        counts, stds = gradients.by_input.sum(axis=0), np.sqrt(np.asarray(gradients.noise))
        listed = ", ".join(f"{std:.4g}" for std in stds[counts > 0])
        lines.append(f"  derivatives: {counts.sum():,.0f}, with noise std {listed}")
    if errors := gross_errors(gp):
        listed = ", ".join(
            f"row {row_numbers[row] if row_numbers else row} ({value:.6g})" for row, value in errors.items()
        )
        lines.append(f"  left out as gross errors{'' if row_numbers else ', with rows counted from 0'}: {listed}")
    return "\n".join(lines)


def _as_seen(label: Label, log: bool) -> str:
    return f"log {label}" if log else str(label)
