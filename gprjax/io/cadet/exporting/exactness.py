"""A plain GP in other units is a plain GP again, as long as all its concentrations change alike."""

from typing import Any

import jax
import numpy as np

from gprjax.binding import Isotherm
from gprjax.binding.converted import Converted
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
    inner: Any = target.isotherm
    data: Any = target.data
    stretch, gains = float(np.asarray(target.c_scale)[0]), np.asarray(target.gains)
    kernels = [_scaled(inner.kernels[state], stretch, gain) for state, gain in zip(target.states, gains, strict=True)]
    noise = np.asarray(inner.noise_variance)[..., target.states] * gains**2
    return Isotherm(kernels, data.c, data.q, noise, target.nbound, labels=target.labels)


def _scaled(kernel: Any, stretch: float, gain: float) -> Kernel:
    """The kernel of `gain * f(x / stretch)`."""
    if isinstance(kernel, Sum):
        return Sum(_scaled(kernel.left, stretch, gain), _scaled(kernel.right, stretch, gain))
    host: Any = jax.device_get(kernel)
    variance = host.variance * gain**2
    if isinstance(kernel, MLP):
        return MLP(variance, host.weight_variance / stretch**2, host.bias_variance)
    return RBF(variance, host.lengthscale * stretch) if isinstance(kernel, RBF) else Linear(variance / stretch**2)
