"""A cubic spline: a broken line from the origin, with its corners at 1, 2, ... rounded."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def pieces(slopes: Float[Array, " segments"]) -> Float[Array, "4 segments+1"]:
    """The cubic from each whole number on, lowest power first, for a line with these slopes between them."""
    before = jnp.concatenate([slopes[:1], slopes])
    corners = jnp.concatenate([slopes, slopes[-1:]]) - before
    heights = jnp.pad(jnp.cumsum(slopes), (1, 0))
    return jnp.stack([heights + corners / 6, before + corners / 2, corners / 2, jnp.diff(corners, append=0) / 6])


def spline(pieces: Float[Array, "4 pieces *more"], x: Float[Array, " points"]) -> Float[Array, "points *more"]:
    """The value at x, which is linear in `pieces`. It is straight below zero and from the last piece on."""
    index = jnp.clip(x, 0, pieces.shape[1] - 1).astype(jnp.int32)
    a, b, c, d = (row.at[index].get(mode="clip", wrap_negative_indices=False) for row in pieces)
    t = jnp.expand_dims(x - index.astype(x.dtype), range(1, a.ndim))
    return a + t * (b + t * (c + jnp.maximum(t, 0) * d))
