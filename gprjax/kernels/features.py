"""Random features, from which draws are built as functions."""

import jax
import jax.numpy as jnp
from jax.scipy.special import erf, gammaln
from jaxtyping import Array, Float, PRNGKeyArray

from gprjax.core.errors import InputError
from gprjax.kernels.base import Kernel, Product, Sum
from gprjax.kernels.dot_product import MLP, Linear
from gprjax.kernels.inputs import Mapped, Trend
from gprjax.kernels.stationary import RBF, Blend, Constant, Matern, Periodic, RationalQuadratic, Stationary

Features = Float[Array, "n count"]


def random_features(kernel: Kernel, key: PRNGKeyArray, X: Float[Array, "n inputs"], count: int) -> Features:
    """`count` independent random functions at the rows of X, each with mean zero and covariance `kernel`."""

    def project(columns: Array) -> Features:
        return columns @ jax.random.normal(key, (columns.shape[1], count))

    match kernel:
        case Sum() | Product():
            parts = zip((kernel.left, kernel.right), jax.random.split(key), strict=True)
            left, right = (random_features(part, own, X, count) for part, own in parts)
            return left + right if isinstance(kernel, Sum) else left * right
        case Mapped():
            return random_features(kernel.kernel, key, kernel.view(X), count)
        case Trend():
            return project(kernel.basis(X))
        case Constant():
            unit = project(jnp.ones((len(X), 1)))
        case Linear():
            unit = project(X)
        case MLP():
            bias = jnp.broadcast_to(jnp.sqrt(kernel.bias_variance / 2), (len(X), 1))
            unit = erf(project(jnp.concatenate([jnp.sqrt(kernel.weight_variance / 2) * X, bias], axis=1)))
        case Periodic():
            unit = _waves(None, key, kernel.circles(X), count)
        case RBF() | Matern() | RationalQuadratic() | Blend():
            unit = _waves(kernel, key, X / kernel.lengthscale, count)
        case _:
            raise InputError(
                f"Draws as functions need a spectrum, which is not known for {type(kernel).__name__}. "
                "Use `sample`, which draws at given points."
            )
    return jnp.sqrt(kernel.variance) * unit


def _waves(kernel: Stationary | None, key: PRNGKeyArray, X: Float[Array, "n inputs"], count: int) -> Features:
    """Cosines of unit variance. Their frequencies are normal, times a stretch whose distribution sets the kernel.

    Between close measurements only fast waves are still uncertain, and the spectrum itself would seldom yield one.
    So fast waves are drawn too often, and weighted down.
    """
    normal_key, uniform_key = jax.random.split(key)
    normal = jax.random.normal(normal_key, (X.shape[1], count))
    phase, level, pick = jax.random.uniform(uniform_key, (3, count), minval=1e-12, maxval=1 - 1e-12)

    widened = jnp.where(level < 0.5, 1.0, 3.0)
    excess = 4 / 9 * widened**2 * jnp.sum(normal**2, axis=0) - X.shape[1] * jnp.log(3.0)
    stretch, weight = widened, 2 * jax.nn.sigmoid(-excess)
    if isinstance(kernel, Matern):
        precision, weight = _gamma(jnp.asarray(kernel.nu), level)
        stretch = precision**-0.5
    elif isinstance(kernel, RationalQuadratic):
        precision, weight = _gamma(kernel.alpha, level)
        stretch = precision**0.5
    elif isinstance(kernel, Blend):
        part = jnp.floor(3 * pick).astype(int)
        nu = jnp.where(part == 1, 2.5, 1.5)
        precision, rough_weight = _gamma(nu, level)
        stretch = jnp.where(part == 0, stretch, (precision * nu / 2.5) ** -0.5)
        weight = 3 * kernel.shares[part] * jnp.where(part == 0, weight, rough_weight)
    return jnp.sqrt(2 * weight + 1e-300) * jnp.cos(X @ (normal * stretch) + 2 * jnp.pi * phase)


def _gamma(shape: Array, level: Array) -> tuple[Array, Array]:
    """Importance samples of a gamma variable with mean 1, from uniform `level`s: their values and weights."""
    width = 2 / jnp.sqrt(shape) + 2 / shape
    log_value = width * jnp.log(level / (1 - level))
    bounded = jnp.clip(log_value, -200, 30)
    log_density = shape * (log_value + jnp.log(shape) - jnp.exp(bounded)) - gammaln(shape)
    return jnp.exp(bounded), jnp.where(log_value > 30, 0, jnp.exp(log_density) * width / (level * (1 - level)))
