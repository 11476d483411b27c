"""A table in place of an isotherm of one component, for runs on large grids.

Such a run evaluates its isotherm millions of times, and a fitted one then takes most of the time. With one input, it
can instead be read from cubics through its values and slopes at a few thousand knots (Hermite's interpolation). The
knots are even in log(1 + |c| / floor), so a steep rise near zero is followed as well as a plateau is. The table is
compared with the isotherm between every two knots, and is used only if it is far better than the run's tolerance.
"""

from dataclasses import KW_ONLY
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings
from gprjax.binding.kinetics import Binding
from gprjax.column.model.process import Process
from gprjax.core.checks import on_device
from gprjax.core.pointwise import compiled_query

_FEWEST_POINTS = 512  # of a grid; on a smaller one, making the table takes a noticeable share of the run
_HEADROOM = 16  # the table reaches at least so many times the highest concentration that is supplied
_FLOOR = 1e-8  # of that reach; below it, the knots are even in c itself
_PIECES = 1000  # on each side of zero
_WIDTH = np.log1p(1 / _FLOOR) / _PIECES
_SHARE_OF_TOLERANCE = 0.01  # the table's error, relative to the loading at the same place
_NEGLIGIBLE_LOADING = 1e-5  # of the largest; the error of a smaller loading is measured against this


class Table(AbstractIsotherm):
    """Cubics for concentrations from `-reach` to `reach`."""

    _: KW_ONLY
    reach: Float[Array, ""]
    cubics: Float[Array, "4 states pieces"]
    nbound: tuple[int, ...] = eqx.field(static=True)
    nconditions: ClassVar[int] = 0  # pyright: ignore[reportIncompatibleVariableOverride]
    labels: ClassVar[None] = None  # pyright: ignore[reportIncompatibleVariableOverride]
    data: ClassVar[None] = None  # pyright: ignore[reportIncompatibleVariableOverride]

    def mean_rows(self, x: Inputs) -> Loadings:
        sign = jnp.where(x[:, 0] < 0, -1.0, 1.0)  # the slope of `abs` is zero at zero, where a column starts
        place = _PIECES + sign * jnp.log1p(sign * x[:, 0] / (_FLOOR * self.reach)) / _WIDTH
        piece = jnp.clip(place, 0, 2 * _PIECES - 1).astype(jnp.int32)
        within = place - piece.astype(place.dtype)

        def loading(cubics: Float[Array, "4 pieces"]) -> Float[Array, " points"]:
            a, b, c, d = (row.at[piece].get(mode="clip", wrap_negative_indices=False) for row in cubics)
            return a + within * (b + within * (c + within * d))

        return jax.vmap(loading, 1, 1)(self.cubics)

    def summary(self) -> str:
        return f"A table of an isotherm, up to a concentration of {float(self.reach):g}."


def is_worth_a_table(process: Process, points: int) -> bool:
    """Whether the column's isotherm was fitted and has one input, and a grid of so many points is large."""
    isotherm = process.isotherm
    is_fitted = isotherm is not None and isotherm.data is not None and type(process.binding) is Binding
    return points >= _FEWEST_POINTS and process.feed.components == 1 and is_fitted


def table_for(process: Process, tolerance: float) -> Table | None:
    """A table of the column's isotherm, or None if it would not be accurate enough for this tolerance in time."""
    assert process.isotherm is not None
    feed = process.feed
    coefficients = np.abs(np.asarray(feed.coefficients)[..., 0])
    fed = np.sum(coefficients * np.asarray(feed.durations)[:, None] ** np.arange(coefficients.shape[1])[None], axis=1)
    highest = max(fed.max(), *(np.max(unit.initial_c) for unit in process.units if unit.initial_c is not None), 0)
    if not 0 < highest < np.inf:
        return None
    # With a power of two, the knots stay where they are when the feed changes a little.
    reach = _HEADROOM * 2 ** np.ceil(np.log2(highest))

    places = np.arange(-2 * _PIECES, 2 * _PIECES + 1) / 2  # the knots, and the middles between them
    c = np.sign(places) * _FLOOR * reach * np.expm1(_WIDTH * np.abs(places))
    q, slopes = (np.asarray(each).T for each in _loadings_and_slopes(process.isotherm, c[:, None]))
    slopes = slopes * _WIDTH * (np.abs(c) + _FLOOR * reach)  # by the place, and no longer by c
    start, middle, rise = q[:, :-1:2], q[:, 1::2], np.diff(q[:, ::2])
    first, last = slopes[:, :-1:2], slopes[:, 2::2]

    error = np.abs(start + rise / 2 + (first - last) / 8 - middle)
    largest = np.abs(q[:, (c >= 0) & (c <= reach / _HEADROOM)]).max(axis=1, keepdims=True)
    if not np.all(error <= _SHARE_OF_TOLERANCE * tolerance * (np.abs(middle) + _NEGLIGIBLE_LOADING * largest)):
        return None
    cubics = np.stack([start, first, 3 * rise - 2 * first - last, first + last - 2 * rise])
    return Table(reach=on_device(reach), cubics=on_device(cubics), nbound=process.isotherm.nbound)


@compiled_query
def _loadings_and_slopes(isotherm: AbstractIsotherm, c: Inputs) -> tuple[Loadings, Loadings]:
    return jax.jvp(isotherm.loading, (c,), (jnp.ones_like(c),))
