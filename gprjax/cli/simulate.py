"""Run the process in a CADET file (JSON or HDF5), and write its outlet as CSV.

The grid and the tolerance are chosen for the accuracy asked for, and a note says if the file's own grid is further
off than that. Accuracy is the RMS error of the outlet over its peak.

  gprjax simulate column.json -o outlet.csv --plot outlet.png
  gprjax simulate column.json --model resin.gprjax --draws 128 -o outlet.csv
"""

import argparse
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from gprjax.cli import progress, say
from gprjax.cli.options import (
    add_force_option,
    add_unit_options,
    check_output_and_plot,
    flat,
    number,
    numbers,
    unit_options,
)
from gprjax.core.errors import InputError
from gprjax.io.file_kinds import FileKind

if TYPE_CHECKING:
    from gprjax.binding import AbstractIsotherm
    from gprjax.binding.rate_law import RateLaw
    from gprjax.column import OutletBand, Process, Solution


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="CADET_FILE")
    parser.add_argument("-o", "--output", metavar="OUT", help="the CSV file (default: standard output)")
    parser.add_argument("--model", help="an isotherm or binding (.gprjax) to put in the place of the file's")
    parser.add_argument(
        "--kkin", type=numbers, nargs="+", metavar="RATE", help="its rates in 1/s (default: the file's GPR_KKIN)"
    )
    grid = parser.add_mutually_exclusive_group()
    grid.add_argument("--accuracy", type=number, default=1e-3, metavar="E", help="default: 1e-3")
    grid.add_argument("--own-grid", action="store_true", help="run on the file's grid, as CADET does")
    parser.add_argument("--time-limit", type=number, default=300, metavar="S", help="for that search (default: 300 s)")
    parser.add_argument("--draws", type=int, metavar="N", help="add a 95%% band from N draws of the isotherm")
    parser.add_argument("--seed", type=int, default=0, help="for the draws (default: 0)")
    parser.add_argument("--plot", metavar="PICTURE", help="also draw the outlet (.png, .svg or .pdf)")
    add_force_option(parser)
    add_unit_options(parser)


def run(args: argparse.Namespace) -> None:
    check_output_and_plot(args, [args.file, args.model], FileKind.TABLE)
    from gprjax.io.cadet.reading.process import read

    model = _binding(args.model) if args.model else None
    process = read(args.file, model, kkin=flat(args.kkin), own_grid=args.own_grid, **unit_options(args))
    with progress("Simulating"):
        result = _solve(process, args)
    say(result.summary())
    _write(result, args)


def _binding(path: str) -> "AbstractIsotherm | RateLaw":
    from gprjax.binding import AbstractIsotherm
    from gprjax.binding.rate_law import RateLaw
    from gprjax.io.models import load

    model = load(path)
    if not isinstance(model, AbstractIsotherm | RateLaw):
        raise InputError(f'{path} holds a {type(model).__name__}, not an isotherm. Make one with "gprjax fit".')
    return model


def _solve(process: "Process", args: argparse.Namespace) -> "Solution | OutletBand":
    from gprjax.column import band, refine, simulate
    from gprjax.column.accuracy.outlet_error import outlet_error
    from gprjax.column.accuracy.refinement import converged
    from gprjax.column.error_bars import check_error_bars
    from gprjax.column.simulation import warn_of_extrapolation

    if args.draws is not None:
        check_error_bars(process)
        refined = process if args.own_grid else refine(process, args.accuracy, time_limit=args.time_limit)
        result = band(refined, args.draws, args.seed)
        solution = result.solution
    elif args.own_grid:
        result = solution = simulate(process)
    else:
        result = solution = converged(process, None, args.accuracy, args.time_limit)[1]
        warn_of_extrapolation(process, solution)
    if process.solver is not None and not args.own_grid:
        own = simulate(process, solution.times, throw=False)
        if (error := outlet_error(own.outlet, solution.outlet, solution.scale)) > args.accuracy:
            verdict = f"is off by {error:.1e} of the peak (RMS)" if own.ok else "does not run to the end"
            say(
                f"Note: the file's own grid ({process.solver.summary()}) {verdict}. "
                f"This result is within {args.accuracy:g}; --own-grid runs the file as it is."
            )
    return result


def _write(result: "Solution | OutletBand", args: argparse.Namespace) -> None:
    import numpy as np

    from gprjax.column import OutletBand
    from gprjax.core.labels import Label
    from gprjax.io.tables.csv_writer import print_csv, write_csv

    solution = result.solution if isinstance(result, OutletBand) else result
    header, columns = ["time (s)", *solution.names], [solution.times, *np.asarray(solution.outlet).T]
    if isinstance(result, OutletBand):
        for part in ("std", "lower", "upper"):
            header += [str(Label(f"{name}_{part}", unit)) for name, unit in map(Label.parse, solution.names)]
            columns += list(getattr(result, part).T)
    with ExitStack() as stack:
        if args.plot:
            from gprjax.plot.canvas import figure_file
            from gprjax.plot.chromatogram import plot_chromatogram

            plot_chromatogram(result, stack.enter_context(figure_file(args.plot, (7.2, 4.2))).subplots())
        if args.output:
            write_csv(args.output, header, columns)
        else:
            print_csv(sys.stdout, header, columns)
