"""Gaussian-process regression: conditioning, the evidence, and fitting."""

from gprjax.regression.exact import GP

__all__ = ["GP"]
