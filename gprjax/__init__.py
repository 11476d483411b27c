"""Differentiable Gaussian-process binding models for chromatography, with honest error bars.

Importing gprjax turns on JAX's 64-bit mode, and changes nothing else. The public names are listed in `__init__.pyi`.
Each loads its module on first use, so that a program imports only what it runs.
"""

import sys
from types import ModuleType

import jax
import lazy_loader

jax.config.update("jax_enable_x64", True)

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("sklearn")  # so that `import *` works without scikit-learn


class _Package(ModuleType):
    """Python names each imported subpackage in its parent, which would hide the function `design` behind its folder."""

    def __setattr__(self, name: str, value: object) -> None:
        if not (name == "design" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
