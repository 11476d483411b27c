"""Fit an isotherm to batch data, print a summary, and save the model.

Columns named c, c_A or "C (g/L)" are concentrations; q and q_A are loadings; q_A_2 is a second bound state; q1, q2
and q3 are replicates; q_std is a measured standard deviation. Of two columns with other names, the first is the
concentration. Columns c0, c, volume and resin give the loadings by mass balance. An empty loading is skipped. Any other
column that divides the rows into different curves stops the fit.

examples:
  gprjax fit batch.csv -o model.gprjax --plot fit.png
  gprjax fit plate.xlsx --condition salt -o model.gprjax
  gprjax fit screen.csv --where "resin=Capto Q" -o model.gprjax
  gprjax fit low.json high.json --condition "salt (M)=0.1,0.5" -o model.gprjax
"""

import argparse
import re
from contextlib import suppress

from gprjax.cli import progress, say
from gprjax.cli.options import (
    add_column_options,
    add_force_option,
    add_table_options,
    assignment,
    check_output_and_plot,
    save_with_plot,
    table_from,
)
from gprjax.io.file_kinds import FileKind

_COLUMNS = {
    "c": "a concentration",
    "q": "a loading",
    "std": "a loading's measured standard deviation",
    "initial": "an initial concentration, for a mass balance",
    "volume": "the liquid's volume, for a mass balance",
    "resin": "the resin's mass or volume, for a mass balance",
    "ignore": "a column to leave out, even if it divides the rows into different curves",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="CSV, TSV, Excel, AIF, or ISODB or pyGAPS JSON")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL.gprjax", help="where to save the model")
    parser.add_argument(
        "--plot",
        metavar="PICTURE",
        help="draw the data, the curve with its band, the residuals, and q / c against any salt (.png, .svg, .pdf)",
    )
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
    parser.add_argument(
        "--maximum-evidence",
        action="store_true",
        help="fit a plain GP as GPy would, with a band that ignores doubt about its noise and hyperparameters",
    )
    parser.add_argument(
        "--nbound",
        type=int,
        nargs="+",
        default=[],
        metavar="N",
        help="the number of bound states of each component; any further columns of loadings are replicates",
    )
    parser.add_argument(
        "--component",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="the component of each file, where files hold the pure isotherms of different components",
    )
    add_column_options(parser, _COLUMNS)
    add_table_options(parser)


def _condition(text: str) -> tuple[str, list[float]]:
    return assignment(text) if re.search(r".=\s*[-+.\d]", text) else (text, [])


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from gprjax.binding import Isotherm, check_shape
    from gprjax.core.errors import ConvergenceError
    from gprjax.io.tables.batch import read_batch

    check_output_and_plot(args, args.tables, FileKind.MODEL)
    batch = read_batch(
        *(table_from(args, path) for path in args.tables),
        conditions=[name for name, levels in args.condition if not levels],
        levels={name: levels for name, levels in args.condition if levels},
        components=args.component,
        nbound=args.nbound,
        **{option: getattr(args, option) for option in _COLUMNS},
    )
    say(batch.summary())
    with progress("Fitting"):
        isotherm = batch.fit(args.kernel, origin=not args.no_origin, maximum_evidence=args.maximum_evidence)
    say(isotherm.summary())
    if isinstance(isotherm, Isotherm):  # the default's own summary has this comparison
        with suppress(ConvergenceError), progress("Fitting a Langmuir isotherm to compare"):
            errors = np.ravel(batch.fit("langmuir").evidence.leave_one_out)
            say(f"Langmuir's leave-one-out error is {', '.join(f'{error:.2%}' for error in errors)}")
    say(check_shape(isotherm).summary())
    save_with_plot(args, isotherm, "isotherm")
