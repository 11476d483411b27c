"""Covariance functions. `+` and `*` combine them, and `.on(...)` chooses their inputs."""

from gprjax.kernels.base import Kernel, OnInputs, Product, Sum
from gprjax.kernels.dot_product import MLP, Linear
from gprjax.kernels.inputs import Logarithmic, Rescaled, Trend
from gprjax.kernels.stationary import RBF, Blend, Constant, Matern, Periodic, RationalQuadratic, Stationary

__all__ = [
    "MLP",
    "RBF",
    "Blend",
    "Constant",
    "Kernel",
    "Linear",
    "Logarithmic",
    "Matern",
    "OnInputs",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "Rescaled",
    "Stationary",
    "Sum",
    "Trend",
]
