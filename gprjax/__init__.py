"""Differentiable Gaussian-process binding models for chromatography, with honest error bars.

Importing gprjax turns on JAX's 64-bit mode, and changes nothing else. Every name loads its module on first use.
"""

import jax

from gprjax.core.lazy import lazy_names

jax.config.update("jax_enable_x64", True)

__version__ = "0.1.0"

_MODULES = {"kernels": "kernels", "cadet": "io.cadet", "column": "column", "plot": "plot", "sklearn": "sklearn"}
_NAMES = {
    "core.errors": ["InputError", "ConvergenceError"],
    "core.devices": ["batch_map"],
    "core.labels": ["Label", "Labels"],
    "inference.parameters": ["parameters"],
    "inference.priors": ["Normal", "LogNormal", "Gamma"],
    "regression": [
        "GP",
        "SparseGP",
        "Surrogate",
        "fit",
        "fit_many",
        "maximise",
        "minimise",
        "suggest",
        "Constraint",
        "ConstantMean",
        "LinearMean",
    ],
    "binding": [
        "Binding",
        "Isotherm",
        "ShapedIsotherm",
        "fit_isotherm",
        "LinearIsotherm",
        "Langmuir",
        "BiLangmuir",
        "FunctionIsotherm",
        "check_shape",
        "distil",
        "single_precision_error",
    ],
    "column": [
        "Process",
        "Column",
        "Tubing",
        "Tank",
        "Feed",
        "Solver",
        "LinearBinding",
        "LangmuirBinding",
        "StericMassAction",
        "simulate",
        "refine",
        "solver_error",
        "band",
    ],
    "estimation": ["Experiment", "estimate", "estimate_isotherm", "Free", "loss_function", "plan_batch", "plan_runs"],
    "io.models": ["save", "load"],
    "io.study.reader": ["read_study"],
    "io.tables.reader": ["read_table"],
    "io.tables.batch": ["read_batch"],
    "io.tables.chromatogram": ["read_chromatogram"],
}
__getattr__, __dir__ = lazy_names(__name__, _NAMES, _MODULES)
