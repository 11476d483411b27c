"""The box of inputs over which an isotherm is checked or approximated, and points that cover it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding.base import AbstractIsotherm
from gprjax.core.checks import as_numpy, checked, one_each
from gprjax.core.errors import InputError


class Box(NamedTuple):
    """Limits for each input: components, then conditions."""

    lower: np.ndarray
    upper: np.ndarray

    def scatter(self, count: int, seed: int) -> np.ndarray:
        """Random points that also crowd towards the lower limits, where isotherms bend, and lie on faces and edges."""
        random = np.random.default_rng(seed)
        inputs = len(self.lower)
        unit = np.clip(random.uniform(-0.1 * (inputs > 1), 1 + 0.05 * inputs, (count, inputs)), 0, 1)
        unit = unit ** random.choice([1, 1, 2, 4], (count, inputs))
        dilution = np.where(random.random((count, 1)) < 0.3, 10 ** random.uniform(-3.5, 0, (count, 1)), 1)
        return self.lower + (self.upper - self.lower) * unit * np.where(self.lower == 0, dilution, 1)


def box_for(isotherm: AbstractIsotherm, upper: ArrayLike | None, lower: ArrayLike | None, reach: float = 1.0) -> Box:
    """The given limits, or else the data's. Components that bind start at zero, and go `reach` times as far."""
    binds = np.array([*isotherm.nbound, *[0] * isotherm.nconditions]) > 0
    if isotherm.data is not None:
        x = isotherm.data.inputs
        box = Box(np.where(binds, 0, x.min(axis=0)), np.where(binds, reach, 1) * x.max(axis=0))
    elif upper is None:
        raise InputError("This isotherm has no data to take a range from. Give the highest concentrations as `upper`.")
    else:
        box = Box(np.zeros(len(binds)), np.zeros(len(binds)))
    for name, given in (("lower", lower), ("upper", upper)):
        if given is not None:
            box = box._replace(**{name: one_each(checked(as_numpy(given, name), name), len(binds), name, "input")})
    if np.any(box.upper < box.lower) or np.any(box.upper[binds] <= box.lower[binds]):
        raise InputError(f"The range from {box.lower} to {box.upper} is empty. Raise its upper limits.")
    return box


def split_point(isotherm: AbstractIsotherm, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Rows of all inputs, as the concentrations and conditions that the isotherm's methods take."""
    c, conditions = np.split(x, [len(isotherm.nbound)], axis=-1)
    return c, conditions if isotherm.nconditions else None


def evaluate(isotherm: AbstractIsotherm, x: np.ndarray, single_precision: bool = False) -> np.ndarray:
    """Loadings at rows of all inputs."""
    return np.asarray(isotherm(*split_point(isotherm, x), single_precision=single_precision))
