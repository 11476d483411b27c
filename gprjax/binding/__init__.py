"""Isotherms, their physical shape, kinetics, and distillation to CADET's kernels."""

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.conditions import AtLevel, Following
from gprjax.binding.fit import fit_isotherm
from gprjax.binding.formulas import BiLangmuir, FunctionIsotherm, Langmuir, LinearIsotherm
from gprjax.binding.kinetics import Binding
from gprjax.binding.measurements import Measurements
from gprjax.binding.plain import Isotherm, PlainDraw
from gprjax.binding.shaped import ShapedIsotherm
