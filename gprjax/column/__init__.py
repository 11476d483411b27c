"""Simulating chromatography, with derivatives by every value.

The method is that of lines. `model` says what a process is, `space` turns it into equations on a grid, `time`
integrates and differentiates those, and `accuracy` chooses the grid. `evaluation` joins the first three into one
compiled run, and `simulation` is the entry point for users.
"""

from gprjax.binding.rate_law import RateLaw
from gprjax.column.accuracy.refinement import refine, solver_error
from gprjax.column.error_bars import OutletBand, band
from gprjax.column.model.feed import Feed
from gprjax.column.model.laws import LangmuirBinding, LinearBinding, StericMassAction
from gprjax.column.model.process import Process
from gprjax.column.model.solver import FiniteVolumes, Galerkin, Grid, Radau, Shells, Solver
from gprjax.column.model.units import Column, Tank, Tubing
from gprjax.column.simulation import simulate
from gprjax.column.solution import Solution, Status

__all__ = [
    "Column",
    "Feed",
    "FiniteVolumes",
    "Galerkin",
    "Grid",
    "LangmuirBinding",
    "LinearBinding",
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
