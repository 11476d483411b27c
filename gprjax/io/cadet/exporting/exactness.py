"""A plain GP in other units is a plain GP again, as long as all its concentrations change alike."""

import numpy as np
from jaxtyping import Array

from gprjax.binding import Isotherm
from gprjax.binding.converted import Converted
from gprjax.core.checks import on_device
from gprjax.io.cadet.gp_binding import obstacle
from gprjax.kernels import MLP, RBF, Kernel, Linear, Sum


def why_inexact(target: Converted) -> str | None:
    """Why CADET cannot hold this exactly, or None if it can."""
    if min(target.order) < 0:
        return "CADET's kernels cannot ignore a component"
    if np.ptp(np.asarray(target.c_scale)) > 1e-12 * np.max(np.asarray(target.c_scale)):
        return obstacle(target.isotherm) or "its components change unit by different factors"
    return obstacle(target.isotherm)


def as_plain(target: Converted) -> Isotherm:
    """The same function as a plain GP, where nothing makes that inexact."""
    inner, data = target.isotherm, target.data
    assert isinstance(inner, Isotherm) and data is not None
    stretch, gains = float(np.asarray(target.c_scale)[0]), np.asarray(target.gains)
    kernels = [_scaled(inner.kernels[state], stretch, gain) for state, gain in zip(target.states, gains, strict=True)]
    noise = np.asarray(inner.noise_variance)[..., target.states] * gains**2
    targets = np.asarray(inner.q)[:, target.states] * gains
    return type(inner)(kernels, data.c, targets, noise, target.nbound, labels=target.labels)


def _scaled(kernel: Kernel, stretch: float, gain: float) -> Kernel:
    """The kernel of `gain * f(x / stretch)`."""
    if isinstance(kernel, Sum):
        return Sum(_scaled(kernel.left, stretch, gain), _scaled(kernel.right, stretch, gain))
    assert isinstance(kernel, MLP | RBF | Linear)
    variance = _times(kernel.variance, gain**2)
    if isinstance(kernel, MLP):
        return MLP(variance, _times(kernel.weight_variance, stretch**-2), kernel.bias_variance)
    if isinstance(kernel, RBF):
        return RBF(variance, _times(kernel.lengthscale, stretch))
    return Linear(_times(variance, stretch**-2))


def _times(value: Array, factor: float) -> Array:
    """The product, taken in NumPy, since JAX would compile it first."""
    return on_device(np.asarray(value) * factor)
