"""A fitted model, in the user's units."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from gprjax.core.labels import Labels
from gprjax.kernels import Kernel, Logarithmic, OnInputs, Periodic, Product, Rescaled, Stationary, Sum
from gprjax.regression.categories import Categories, Level, as_given, indicator_names
from gprjax.regression.columns import ColumnScales, unscaled
from gprjax.regression.posterior import AbstractGP
from gprjax.regression.regressor import Regressor, gross_errors


class Surrogate(Regressor):
    """What `fit` returns: one GP per output, which sees the chosen inputs and outputs as natural logarithms.

    `kernel`, `noise_variance`, `mean` and `inducing` are on those scales. With several outputs, each is a tuple.
    """

    outputs: tuple[AbstractGP, ...]
    log_inputs: tuple[bool, ...] = eqx.field(static=True)
    log_outputs: tuple[bool, ...] = eqx.field(static=True)
    several: bool = eqx.field(static=True)
    labels: Labels | None = eqx.field(static=True)
    categories: Categories = eqx.field(static=True, default=())

    @property
    def gps(self) -> tuple[AbstractGP, ...]:
        return self.outputs

    @property
    def scales(self) -> ColumnScales:
        return ColumnScales(self.log_inputs, self.log_outputs, self.several, self.categories)

    @property
    def X(self) -> Float[np.ndarray, "points inputs"]:
        return as_given(unscaled(self.scaled_data(), self.log_inputs), self.categories)

    @property
    def levels(self) -> dict[str, tuple[Level, ...]]:
        """The levels of each categorical input, by its name. In an array of numbers, a name is its position here."""
        return {self.names.inputs[column].name: levels for column, levels in self.categories}

    @property
    def y(self) -> Float[np.ndarray, "points *outputs"]:
        """The targets, with NaN where one was missing."""
        columns = [np.where(np.asarray(gp.mask) > 0, gp.y, np.nan)[: self._row_count()] for gp in self.gps]
        table = unscaled(np.stack(columns, axis=1), self.log_outputs)
        for output, gp in enumerate(self.gps):
            for row, value in gross_errors(gp).items():
                table[row, output] = value
        return table if self.several else table[:, 0]

    @property
    def kernel(self) -> Any:
        return self._per_output([gp.kernel for gp in self.gps])

    @property
    def lengthscale(self) -> Any:
        """A dict of the kernel's lengthscales by input name. For a logarithmic input, it is that of the logarithm.

        A categorical input of three levels or more has one for each, which is short if that level is unlike the rest.
        """
        names = indicator_names(self.names.inputs, self.categories)
        return self._per_output([_lengthscales(gp.kernel, names) for gp in self.gps])

    @property
    def mean(self) -> Any:
        return self._per_output([gp.mean for gp in self.gps])

    @property
    def noise_variance(self) -> Any:
        noises = [gp.noise_variance for gp in self.gps]
        return self._per_output([np.asarray(noise)[: self._row_count()] if noise.ndim else noise for noise in noises])

    @property
    def inducing(self) -> Any:
        """The inducing points, or None for an exact model."""
        return self._per_output([getattr(gp, "inducing", None) for gp in self.gps])

    def _per_output(self, items: list[Any]) -> Any:
        return tuple(items) if self.several else items[0]

    def _with_gps(self, gps: list[AbstractGP]) -> Self:
        return dataclasses.replace(self, outputs=tuple(gps))


def _lengthscales(kernel: Kernel, names: list[str]) -> dict[str, float]:
    """By the name of each input that has one. Where several parts of the kernel give one, it is the shortest."""
    match kernel:
        case Sum() | Product():
            left, right = _lengthscales(kernel.left, names), _lengthscales(kernel.right, names)
            return left | {name: min(length, left.get(name, length)) for name, length in right.items()}
        case OnInputs():
            return _lengthscales(kernel.kernel, [names[column] for column in kernel.inputs])
        case Logarithmic():
            return _lengthscales(kernel.kernel, names)
        case Rescaled():
            scales = dict(zip(names, np.broadcast_to(kernel.scale, len(names)).tolist(), strict=True))
            return {name: length * scales[name] for name, length in _lengthscales(kernel.kernel, names).items()}
        case Stationary() | Periodic():
            return dict(zip(names, np.broadcast_to(kernel.lengthscale, len(names)).tolist(), strict=True))
        case _:
            return {}
