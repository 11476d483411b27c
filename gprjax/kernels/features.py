"""Random features, from which draws are built as functions.

A feature is a cheap random function whose covariance is the kernel's. The sum of many, over the root of their number,
is close to a draw from the GP's prior. For a stationary kernel they are cosines with frequencies from its spectrum
(Rahimi and Recht, 2007), and for the MLP kernel they are the hidden units of its network.

A saved draw holds only its random key. So any change to how this module uses a key changes what saved draws mean.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import erf, gammaln
from jaxtyping import Array, Float, PRNGKeyArray

from gprjax.core.errors import InputError
from gprjax.kernels.base import Kernel, Mapped, Product, Sum, per_input
from gprjax.kernels.dot_product import MLP, Linear
from gprjax.kernels.inputs import Trend
from gprjax.kernels.stationary import RBF, Blend, Constant, Matern, Periodic, RationalQuadratic, Stationary

Features = Float[Array, "n count"]

_WIDENING = 3.0  # half of an RBF's waves are drawn this many times too fast
_EDGE = 1e-12  # keeps uniform numbers away from 0 and 1, where their logit is infinite
_TINY = 1e-300  # under a square root, so that a weight of zero has a finite derivative
_LOG_GAMMA_RANGE = (-200, 30)  # a sample below is still a valid frequency; one above has a density of zero


def random_features(kernel: Kernel, key: PRNGKeyArray, X: Float[Array, "n inputs"], count: int) -> Features:
    """`count` independent random functions at the rows of X, each with mean zero and covariance `kernel`."""

    def project(columns: Array) -> Features:
        """Random linear combinations of the columns."""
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
            unit = _waves(kernel, key, X / per_input(kernel.lengthscale, X, "lengthscales")[None, :], count)
        case _:
            raise InputError(
                f"Draws as functions need a spectrum, which is not known for {type(kernel).__name__}. "
                "Use `sample`, which draws at given points."
            )
    return jnp.sqrt(kernel.variance) * unit


def _waves(kernel: Stationary | None, key: PRNGKeyArray, X: Float[Array, "n inputs"], count: int) -> Features:
    """Cosines of unit variance, at points in lengthscales. None stands for an RBF.

    The frequencies are normal, times a stretch whose distribution sets the kernel. Between close measurements only
    fast waves are still uncertain, and the spectrum itself would seldom yield one. So fast waves are drawn too often,
    and weighted down: this is importance sampling.
    """
    normal_key, uniform_key = jax.random.split(key)
    normal = jax.random.normal(normal_key, (X.shape[1], count))
    phase, level, pick = jax.random.uniform(uniform_key, (3, count), minval=_EDGE, maxval=1 - _EDGE)

    stretch, weight = _rbf_stretch(normal, level)
    if isinstance(kernel, Matern):  # its spectrum is Student's t: a normal over the root of a gamma variable
        gamma, weight = _gamma(jnp.asarray(kernel.nu), level)
        stretch = gamma**-0.5
    elif isinstance(kernel, RationalQuadratic):  # it mixes RBFs whose inverse squared lengthscale is a gamma variable
        gamma, weight = _gamma(kernel.alpha, level)
        stretch = gamma**0.5
    elif isinstance(kernel, Blend):  # each wave belongs to one of the three parts, and is weighted by that one's share
        part = jnp.floor(3 * pick).astype(int)
        nu = jnp.where(part == 1, 2.5, 1.5)
        gamma, matern_weight = _gamma(nu, level)
        matern_stretch = (gamma * nu / 2.5) ** -0.5  # both parts measure distance as Matérn 5/2 does
        stretch = jnp.where(part == 0, stretch, matern_stretch)
        weight = 3 * kernel.shares[part] * jnp.where(part == 0, weight, matern_weight)
    angles = X @ (normal * stretch[None, :]) + 2 * jnp.pi * phase[None, :]
    return jnp.sqrt(2 * weight + _TINY)[None, :] * jnp.cos(angles)


def _rbf_stretch(normal: Float[Array, "inputs count"], level: Float[Array, " count"]) -> tuple[Array, Array]:
    """Stretches and weights for a normal spectrum, sampled from an even mixture of itself and a wider one."""
    stretch = jnp.where(level < 0.5, 1.0, _WIDENING)
    squared_frequency = stretch**2 * jnp.sum(normal**2, axis=0)
    # The logarithm of the wide density over the true one. The weight is the true density over the mean of the two.
    log_ratio = (1 - _WIDENING**-2) / 2 * squared_frequency - len(normal) * jnp.log(_WIDENING)
    return stretch, 2 * jax.nn.sigmoid(-log_ratio)


def _gamma(shape: Array, level: Float[Array, " count"]) -> tuple[Array, Array]:
    """Importance samples of a gamma variable with mean 1, from uniform `level`s: their values and weights.

    Their logarithms are drawn from a logistic distribution, whose `width` gives it heavier tails than the target's.
    """
    width = 2 / jnp.sqrt(shape) + 2 / shape
    log_value = width * jnp.log(level / (1 - level))
    value = jnp.exp(jnp.clip(log_value, *_LOG_GAMMA_RANGE))
    log_target = shape * (log_value + jnp.log(shape) - value) - gammaln(shape)
    weight = jnp.exp(log_target) * width / (level * (1 - level))
    return value, jnp.where(log_value > _LOG_GAMMA_RANGE[1], 0, weight)
