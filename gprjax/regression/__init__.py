"""Gaussian-process regression: conditioning, the evidence, fitting, and decisions from a surrogate.

Each name loads its module on first use, so that the isotherms can use the linear algebra here without the rest.
"""

from importlib import import_module
from typing import Any

_NAMES = {
    "exact": ["GP"],
    "sparse": ["SparseGP"],
    "posterior": ["Doubt"],
    "surrogate": ["Surrogate"],
    "fitting": ["fit", "fit_many"],
    "means": ["ConstantMean", "LinearMean"],
    "priors": ["Normal", "LogNormal", "Gamma"],
    "calibration": ["Calibration"],
    "draws": ["Draws"],
    "scenario": ["Constraint", "Scenario", "maximise", "minimise", "suggest"],
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
