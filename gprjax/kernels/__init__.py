"""Covariance functions. `+` and `*` combine them."""

from gprjax.kernels.base import Kernel, Product, Sum
from gprjax.kernels.dot_product import MLP, Linear
from gprjax.kernels.stationary import RBF, Constant, Matern, Periodic, RationalQuadratic

__all__ = ["MLP", "RBF", "Constant", "Kernel", "Linear", "Matern", "Periodic", "RationalQuadratic", "Product", "Sum"]
