"""CADET's JSON and HDF5 files: whole simulations, and the binding in them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
