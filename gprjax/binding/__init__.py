"""Isotherms, their physical shape, kinetics, and distillation to CADET's kernels."""

from gprjax.binding.base import AbstractIsotherm, AtLevel, Following
from gprjax.binding.distillation.approximation import Approximation
from gprjax.binding.distillation.search import Distilled, distil
from gprjax.binding.fit import fit_isotherm
from gprjax.binding.formulas import BiLangmuir, FunctionIsotherm, Langmuir, LinearIsotherm
from gprjax.binding.kinetics import Binding
from gprjax.binding.measurements import Measurements
from gprjax.binding.physical.base import ShapedIsotherm
from gprjax.binding.physical.constants.report import Constants, Interval
from gprjax.binding.plain.expansion import PlainDraw
from gprjax.binding.plain.isotherm import Isotherm
from gprjax.binding.precision import single_precision_error
from gprjax.binding.shape_check import ShapeReport, check_shape

__all__ = [
    "AbstractIsotherm",
    "Approximation",
    "AtLevel",
    "BiLangmuir",
    "Binding",
    "Constants",
    "Distilled",
    "Following",
    "FunctionIsotherm",
    "Interval",
    "Isotherm",
    "Langmuir",
    "LinearIsotherm",
    "Measurements",
    "PlainDraw",
    "ShapeReport",
    "ShapedIsotherm",
    "check_shape",
    "distil",
    "fit_isotherm",
    "single_precision_error",
]
