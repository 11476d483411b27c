"""What a process is, its discretisation, and its integration in time."""

from gprjax.binding.rate_law import RateLaw
from gprjax.column.accuracy.refinement import refine, solver_error
from gprjax.column.error_bars import OutletBand, band
from gprjax.column.model.feed import Feed
from gprjax.column.model.laws import LangmuirBinding, LinearBinding, StericMassAction
from gprjax.column.model.process import Process
from gprjax.column.model.solver import FiniteVolumes, Galerkin, Grid, Radau, Shells, Solver
from gprjax.column.model.units import Column, Tank, Tubing
from gprjax.column.simulation import simulate
from gprjax.column.solution import Solution
from gprjax.column.time.stepping import Status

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
