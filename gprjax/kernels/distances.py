"""Weighted squared distances between two tables of points, with exact values and fast derivatives.

There are two ways to compute `sum_i w[i] (x[i] - z[i])**2`. Taking the differences is exact, but needs a pass over the
matrix for each input. Expanding the square into `x**2 - 2 x z + z**2` is one matrix product, but loses every digit for
near neighbours. Values here always come from differences, and derivatives from the expanded square where that is safe.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

_GROUP = 16  # inputs whose differences are written out, and so fuse into one pass
# With so few inputs the expanded square saves little, and a long record may span very many lengthscales.
_ALWAYS_CAREFUL_INPUTS = 2


def squared_distances(
    X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"], weights: Float[Array, " inputs"], careful: bool = False
) -> Float[Array, "n m"]:
    """`sum_i weights[i] (x[i] - z[i])**2` for every row x of X and every row z of Z.

    The expanded square costs derivatives a factor of (range / lengthscale)**2 in rounding. With `careful` they come
    from the differences too, which a kernel needs if its slope is unbounded at zero distance.
    """
    if careful or len(weights) <= _ALWAYS_CAREFUL_INPUTS:
        return _from_differences(X, Z, weights)
    return _with_fast_derivatives(X, Z, weights)


def _from_differences(X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"], weights: Array) -> Float[Array, "n m"]:
    inputs = len(weights)
    if inputs <= _GROUP:
        x_columns, z_columns = X.T, Z.T
        squares = [weights[i] * (x_columns[i][:, None] - z_columns[i][None, :]) ** 2 for i in range(inputs)]
        return sum(squares[1:], squares[0])

    # More inputs go through a loop over groups, so that compiling takes no longer. Added inputs have zero weight.
    def grouped(table: Float[Array, "rows inputs"]) -> Float[Array, "groups rows group"]:
        padded = jnp.pad(table, [(0, 0), (0, -inputs % _GROUP)])
        return padded.reshape(len(table), padded.shape[1] // _GROUP, _GROUP).swapaxes(0, 1)

    def add(total: Array, group: tuple[Array, Array, Array]) -> tuple[Array, None]:
        return total + _from_differences(*group), None

    groups = grouped(X), grouped(Z), grouped(weights[None, :])[:, 0]
    return lax.scan(add, jnp.zeros((len(X), len(Z)), X.dtype), groups)[0]


def _from_expanded_square(X: Array, Z: Array, weights: Array) -> Float[Array, "n m"]:
    # Distances do not depend on the origin, and one amid the points loses the fewest digits.
    centre = lax.stop_gradient(jnp.mean(Z, axis=0, keepdims=True))
    X, Z = X - centre, Z - centre
    weights = jnp.broadcast_to(weights, X.shape)
    left = [jnp.sum(weights * X**2, axis=1, keepdims=True), -2 * weights * X, weights]
    right = [jnp.ones((1, len(Z)), Z.dtype), Z.T, Z.T**2]
    return jnp.concatenate(left, axis=1) @ jnp.concatenate(right)


_with_fast_derivatives = jax.custom_jvp(_from_differences)


@partial(_with_fast_derivatives.defjvp, symbolic_zeros=True)
def _expanded_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """Differentiate the expanded square by those arguments that change, so that the others cost nothing."""
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]

    def expanded(*moved: Array) -> Array:
        arguments = dict(enumerate(primals)) | dict(zip(moving, moved, strict=True))
        return _from_expanded_square(*arguments.values())

    change = jax.jvp(expanded, [primals[i] for i in moving], [tangents[i] for i in moving])[1]
    return _with_fast_derivatives(*primals), change
