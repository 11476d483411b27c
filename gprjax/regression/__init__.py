"""Gaussian-process regression: conditioning, the evidence, fitting, and decisions from a surrogate.

Each name loads its module on first use, so that the isotherms can use the linear algebra here without the rest.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
