"""Differentiable Gaussian-process binding models for chromatography, with honest error bars.

Importing gprjax turns on JAX's 64-bit mode, and lets XLA use a CPU's widest vectors.
Every name loads its module on first use.
"""

import os

import jax

from gprjax.core.lazy import lazy_names

jax.config.update("jax_enable_x64", True)
# For the caller's own `jit`, which core.compiled's options do not reach. XLA reads this when JAX is first used.
# A value that does not start with a dash names a file of flags.
_flags = os.environ.get("XLA_FLAGS", "").strip()
if "xla_cpu_prefer_vector_width" not in _flags and _flags[:1] in ("", "-"):
    os.environ["XLA_FLAGS"] = f"{_flags} --xla_cpu_prefer_vector_width=512".strip()

__version__ = "0.1.0"

_MODULES = {"kernels": "kernels", "cadet": "io.cadet", "column": "column", "plot": "plot", "sklearn": "sklearn"}
_NAMES = {
    "core.errors": ["InputError", "ConvergenceError"],
    "core.devices": ["batch_map"],
    "core.labels": ["Label", "Labels"],
    "core.parameters": ["parameters"],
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
        "LogNormal",
        "Normal",
        "Gamma",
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
    "io.study": ["read_study"],
    "io.reader": ["read_table"],
    "io.batch": ["read_batch"],
    "io.chromatogram": ["read_chromatogram"],
}
__getattr__, __dir__ = lazy_names(__name__, _NAMES, _MODULES)
