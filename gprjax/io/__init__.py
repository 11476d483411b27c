"""Files: tables, instrument exports, models and CADET simulations."""

import lazy_loader

# `gprjax.cadet` is looked up here.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["cadet"])
