"""An arcsine that CPUs can vectorise, which XLA's own is not.

The MLP kernel takes an arcsine for each entry of its matrix, so this sets the speed of most isotherms in CADET's form.
The method is the usual one: a polynomial up to 1/2, and a half-angle identity beyond.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

# Chebyshev fit to (asin(s) / s - 1) / s**2 as a polynomial in s**2 on [0, 1/4], highest power first.
_COEFFICIENTS = (
    0.028169218060881414,
    -0.010749050339697808,
    0.01603551434914882,
    0.0078029494773533175,
    0.011875494382636922,
    0.013929652902326633,
    0.017355259955786323,
    0.02237204763174451,
    0.03038194736709848,
    0.044642857103423646,
    0.07500000000020764,
    0.1666666666666665,
)


def _polynomial(x: Float[Array, "..."]) -> Float[Array, "..."]:
    size = jnp.abs(x)
    small = size <= 0.5
    # Beyond 1/2, asin(x) = pi/2 - 2 asin(sqrt((1 - x) / 2)).
    square = jnp.where(small, x * x, jnp.maximum(0.5 - 0.5 * size, 0))
    root = jnp.where(small, size, jnp.sqrt(square))
    # Horner's rule on the odd and the even powers apart, since a processor works on both chains at once.
    fourth, (odd, even) = square * square, _COEFFICIENTS[:2]
    for next_odd, next_even in zip(_COEFFICIENTS[2::2], _COEFFICIENTS[3::2], strict=True):
        odd, even = odd * fourth + next_odd, even * fourth + next_even
    angle = root + root * square * (odd * square + even)
    angle = jnp.where(small, angle, jnp.pi / 2 - 2 * angle)
    return jnp.where(x < 0, -angle, angle)


@jax.custom_jvp
def arcsine(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """asin(x) to a few units in the last place. Arguments that rounding carried past 1 count as 1."""
    return lax.platform_dependent(x, cpu=_polynomial, default=lambda x: jnp.arcsin(jnp.clip(x, -1, 1)))


@arcsine.defjvp
def _arcsine_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (change,) = primals, tangents
    # The slope is 1 / sqrt(1 - x**2). The factored form keeps its digits near 1, and the floor keeps it finite there.
    squared_cosine = jnp.maximum((1 - x) * (1 + x), jnp.finfo(x.dtype).eps)
    # Without AVX-512, XLA's reciprocal root takes three times as long as a division and a root.
    slope = lax.platform_dependent(squared_cosine, cpu=lambda square: jnp.sqrt(1 / square), default=lax.rsqrt)
    return arcsine(x), change * slope
