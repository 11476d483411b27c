"""What a process is, its discretisation, and its integration in time."""

from gprjax.column.error_bars import Band, band
from gprjax.column.feed import Feed
from gprjax.column.grid import FiniteVolumes, Galerkin, Grid, Radau, Shells, Solver
from gprjax.column.laws import LangmuirBinding, LinearBinding, StericMassAction
from gprjax.column.march import Status
from gprjax.column.process import Process
from gprjax.column.refinement import refine, solver_error
from gprjax.column.simulation import simulate
from gprjax.column.solution import Solution
from gprjax.column.units import Column, Tank, Tubing

__all__ = [
    "Band",
    "Column",
    "Feed",
    "FiniteVolumes",
    "Galerkin",
    "Grid",
    "LangmuirBinding",
    "LinearBinding",
    "Process",
    "Radau",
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
