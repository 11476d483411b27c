"""Simulating chromatography, with derivatives by every value.

The method is that of lines. `model` says what a process is, `space` turns it into equations on a grid, `time`
integrates and differentiates those, and `accuracy` chooses the grid. `evaluation` joins the first three into one
compiled run, and `simulation` is the entry point for users.
"""

from gprjax.binding.rate_law import RateLaw
from gprjax.column.accuracy.refinement import refine, solver_error
from gprjax.column.error_bars import OutletBand, band
from gprjax.column.model.feed import Feed
from gprjax.column.model.laws.ion_exchange import GeneralisedIonExchange, StericMassAction
from gprjax.column.model.laws.modulated import ConstantWaterActivity, MobilePhaseModulator
from gprjax.column.model.laws.simple import LangmuirBinding, LinearBinding
from gprjax.column.model.process import Process
from gprjax.column.model.solver import FiniteVolumes, Galerkin, Grid, Radau, Shells, Solver
from gprjax.column.model.units import Column, Tank, Tubing
from gprjax.column.simulation import simulate
from gprjax.column.solution import Solution, Status

__all__ = [
    "Column",
    "ConstantWaterActivity",
    "Feed",
    "FiniteVolumes",
    "Galerkin",
    "GeneralisedIonExchange",
    "Grid",
    "LangmuirBinding",
    "LinearBinding",
    "MobilePhaseModulator",
    "OutletBand",
    "Process",
    "Radau",
    "RateLaw",
    "Shells",
    "Solution",
    "Solver",
    "Status",
    "StericMassAction",
    "Tank",
    "Tubing",
    "band",
    "refine",
    "simulate",
    "solver_error",
]
