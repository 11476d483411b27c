"""The points at which an isotherm is evaluated to find its constants."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.binding.measurements import Measurements, owners
from gprjax.core.checks import as_scalar
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels

SALT_STEP = 0.02  # in the logarithm of the salt, on each side, for the charge

_DILUTE = 1e-12  # of the largest concentration
_CURVE_POINTS = 13
_SALT_LEVELS = 4
_MIXTURE_POINTS = 16


class StateProbes(NamedTuple):
    """The numbers of one state's points. All have its component alone, and the stated levels unless said otherwise."""

    dilute: int
    full: int  # an infinite concentration
    curve: np.ndarray  # spread like the measured concentrations, rising
    dilute_by_salt: np.ndarray  # with a little less salt, and a little more; empty without a salt
    curves_by_salt: np.ndarray  # the curve's concentrations, at several salts over the measured range


class Probes(NamedTuple):
    x: Float[np.ndarray, "points inputs"]
    states: list[StateProbes]
    mixtures: np.ndarray  # measured compositions, at the stated levels; empty with one state
    levels: dict[Label, float]


def probes(
    data: Measurements, nbound: tuple[int, ...], names: Labels, salt: int | None, levels: Mapping[str, float]
) -> Probes:
    """The points for an isotherm of these data. A level that is not given is the median of the measured ones."""
    x, binders = data.inputs, np.flatnonzero(nbound)
    others = [column for column in range(x.shape[1]) if column not in binders]
    blank = _blank(x, names, others, levels)
    if salt is not None and blank[salt] <= 0:
        salt = None
    parts: list[np.ndarray] = []

    def added(own: int | np.ndarray, c: np.ndarray, salts: np.ndarray | None = None) -> np.ndarray:
        """The numbers of new points, which have the concentrations `c` in the columns `own`."""
        points = np.tile(blank, (len(c), 1))
        points[:, own] = c
        if salts is not None:
            points[:, salt] = salts
        parts.append(points)
        return sum(map(len, parts[:-1])) + np.arange(len(c))

    states, none = [], np.zeros(0, int)
    for state, own in enumerate(owners(nbound)):
        c = _spread_like(x[:, own], ~np.isnan(np.asarray(data.q)[:, state]))
        dilute, full = added(own, np.array([_DILUTE * c[-1], np.inf]))
        found = StateProbes(dilute, full, added(own, c), none, none)
        if salt is not None:
            nearby = blank[salt] * np.exp([-SALT_STEP, SALT_STEP])
            salts = np.geomspace(x[x[:, salt] > 0, salt].min(), x[:, salt].max(), _SALT_LEVELS)
            found = found._replace(
                dilute_by_salt=added(own, np.full(2, _DILUTE * c[-1]), nearby),
                curves_by_salt=added(own, np.tile(c, _SALT_LEVELS), np.repeat(salts, len(c))),
            )
        states.append(found)
    rows = np.linspace(0, len(x) - 1, _MIXTURE_POINTS * (len(states) > 1)).astype(int)
    mixtures = added(binders, np.maximum(x[rows][:, binders], 0))
    return Probes(np.vstack(parts), states, mixtures, {names.inputs[i]: float(blank[i]) for i in others})


def _spread_like(c: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Quantiles of the concentrations above zero. An isotherm from chromatograms has some without any loading."""
    rows = (c > 0) & (measured | ~measured.any())
    return np.quantile(np.unique(c[rows]) if rows.any() else 1.0, np.linspace(0, 1, _CURVE_POINTS))


def _blank(x: np.ndarray, names: Labels, others: list[int], levels: Mapping[str, float]) -> np.ndarray:
    """The point with nothing that binds, and the `others` of the inputs at their levels."""
    blank = np.zeros(x.shape[1])
    blank[others] = [np.median(np.unique(x[:, column])) for column in others]
    known = {names.inputs[column].name.casefold(): column for column in others}
    if not isinstance(levels, Mapping):
        raise InputError('Give the levels by name, as in {"salt": 150}.')
    for name, level in levels.items():
        if str(name).casefold() not in known:
            advice = suggestion(str(name), list(known)) if known else "It has none: leave the levels out."
            raise InputError(f'The isotherm has no condition "{name}". {advice}')
        blank[known[str(name).casefold()]] = as_scalar(level, f'The level of "{name}"', "finite")
    return blank
