"""CADET's JSON and HDF5 files: whole simulations, and the binding in them."""

from gprjax.core.lazy import lazy_names

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "reading.process": ["read"],
        "writing.process": ["write"],
        "particles": ["load_binding"],
        "exporting.export": ["export", "Export"],
    },
)
