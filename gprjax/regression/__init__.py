"""Gaussian-process regression: conditioning, the evidence, fitting, and decisions from a surrogate.

Each name loads its module on first use, so that the isotherms can use the linear algebra here without the rest.
"""

from gprjax.core.lazy import lazy_names

_NAMES = {
    "exact": ["GP"],
    "sparse": ["SparseGP"],
    "posterior": ["Doubt"],
    "surrogate": ["Surrogate"],
    "fitting.fit": ["fit", "fit_many"],
    "means": ["ConstantMean", "LinearMean"],
    "calibration": ["Calibration"],
    "draws": ["Draws"],
    "decisions.scenario": ["Constraint", "Scenario", "maximise", "minimise", "suggest"],
}
__getattr__, __dir__ = lazy_names(__name__, _NAMES)
