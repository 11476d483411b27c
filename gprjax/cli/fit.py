"""Fit an isotherm to batch data, print a summary, and save the model.

Columns named c, c_A or "C (g/L)" are concentrations; q, q_A or q_A_2 are loadings; q_std is a measured standard
deviation. Of two columns with other names, the first is the concentration. Columns c0, c, volume and resin give the
loadings by mass balance. An empty loading is skipped.

examples:
  gprjax fit batch.csv -o model.gprjax --plot fit.png
  gprjax fit plate.xlsx --condition salt -o model.gprjax
  gprjax fit low.json high.json --condition "salt (M)=0.1,0.5" -o model.gprjax
"""

import argparse
import re
from contextlib import suppress

from gprjax.cli import progress, say
from gprjax.cli.options import (
    add_force_option,
    add_table_options,
    assignment,
    check_output_and_plot,
    save_with_plot,
    table_from,
)
from gprjax.io.file_kinds import FileKind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="CSV, TSV, .xlsx, or ISODB or pyGAPS JSON")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL.gprjax", help="where to save the model")
    parser.add_argument("--plot", metavar="PICTURE", help="draw data, curve, band and residuals (.png, .svg, .pdf)")
    add_force_option(parser)
    parser.add_argument(
        "--kernel",
        metavar="NAME",
        help="rbf, linear, mlp, rbf+linear or mlp+linear for a plain GP with no shape imposed "
        "(default: a physical isotherm, its kernel chosen by evidence)",
    )
    parser.add_argument(
        "--condition",
        action="append",
        default=[],
        type=_condition,
        metavar="NAME[=LEVELS]",
        help="a column such as salt, pH or temperature to use as a further input; or a name and one level per file",
    )
    parser.add_argument("--no-origin", action="store_true", help="do not add the row c = 0, q = 0 for a plain GP")
    group = parser.add_argument_group("naming columns", "Give a name or a position from 1. Repeat for several columns.")
    for option, text in {
        "c": "a concentration",
        "q": "a loading",
        "std": "a loading's measured standard deviation",
        "initial": "an initial concentration, for a mass balance",
        "volume": "the liquid's volume, for a mass balance",
        "resin": "the resin's mass or volume, for a mass balance",
        "ignore": "a column to leave out",
    }.items():
        group.add_argument(f"--{option}", action="extend", nargs="+", default=[], metavar="COLUMN", help=text)
    group.add_argument("--nbound", type=int, nargs="+", default=[], metavar="N", help="bound states of each component")
    add_table_options(parser)


def _condition(text: str) -> tuple[str, list[float]]:
    return assignment(text) if re.search(r".=\s*[-+.\d]", text) else (text, [])


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from gprjax.binding import Isotherm, check_shape
    from gprjax.core.errors import ConvergenceError
    from gprjax.io.tables.batch import read_batch

    check_output_and_plot(args, args.tables, FileKind.MODEL)
    columns = {
        name: getattr(args, name) for name in ("c", "q", "std", "initial", "volume", "resin", "ignore", "nbound")
    }
    batch = read_batch(
        *(table_from(args, path) for path in args.tables),
        conditions=[name for name, levels in args.condition if not levels],
        levels={name: levels for name, levels in args.condition if levels},
        **columns,
    )
    say(batch.summary())
    with progress("Fitting"):
        isotherm = batch.fit(args.kernel, origin=not args.no_origin)
    say(isotherm.summary())
    if isinstance(isotherm, Isotherm):  # the default's own summary has this comparison
        with suppress(ConvergenceError), progress("Fitting a Langmuir isotherm to compare"):
            errors = np.ravel(batch.fit("langmuir").evidence.leave_one_out)
            say(f"Langmuir's leave-one-out error is {', '.join(f'{error:.2%}' for error in errors)}")
    say(check_shape(isotherm).summary())
    save_with_plot(args, isotherm, "isotherm")
