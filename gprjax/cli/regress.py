"""Fit a general Gaussian process to a table, print a summary with its calibration, and save the model.

The last column is the target and the other columns of numbers are the inputs, unless options name them. Remarks, row
numbers, standard deviations and columns such as 1/T beside T are left out. An empty target is skipped.
`gprjax predict` evaluates the model.

examples:
  gprjax regress runs.csv -o model.gprjax --plot fit.png
  gprjax regress screen.csv --categorical resin -o model.gprjax
  gprjax regress shots.csv --target tau --ignore shot --log-inputs --log-outputs -o model.gprjax
"""

import argparse

from gprjax.cli import progress, say
from gprjax.cli.options import (
    add_column_options,
    add_force_option,
    add_table_options,
    check_output_and_plot,
    save_with_plot,
    table_from,
)
from gprjax.io.file_kinds import FileKind

_COLUMNS = {
    "target": "an output",
    "inputs": "the inputs",
    "categorical": "an input whose values are levels without an order, such as names",
    "std": "each target's measured standard deviation, which is then not fitted",
    "ignore": "a column to leave out",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="CSV, TSV or Excel, with a row per run")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL.gprjax", help="where to save the model")
    parser.add_argument("--plot", metavar="PICTURE", help="draw slices with bands, and the calibration")
    add_force_option(parser)
    parser.add_argument(
        "--kernel",
        metavar="NAME",
        help="rbf, matern12, matern32, matern52, rq, periodic, linear, mlp or constant, joined by + or * "
        "(default: learned smoothness and a trend, with bands that include doubt about both)",
    )
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--inducing", type=int, metavar="N", help="be sparse, on N points (default: 256 above 5,000 rows)"
    )
    size.add_argument("--exact", action="store_true", help="never be sparse")
    add_column_options(parser, _COLUMNS)
    for side in ("inputs", "outputs"):
        text = f"model these {side} as logarithms; all of them if none is named"
        parser.add_argument(f"--log-{side}", action="extend", nargs="*", metavar="COLUMN", help=text)
    parser.add_argument("--no-logs", action="store_true", help="take no other logarithms, whatever the evidence says")
    parser.add_argument("--keep-outliers", action="store_true", help="fit even a row that looks like a gross error")
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from gprjax.io.tables.runs import runs_of
    from gprjax.regression.fitting.fit import fit

    check_output_and_plot(args, [args.table], FileKind.MODEL)
    runs = runs_of(
        table_from(args, args.table),
        inputs=args.inputs,
        targets=args.target,
        std=args.std,
        ignore=args.ignore,
        categorical=args.categorical,
        log_inputs=args.log_inputs,
        log_outputs=args.log_outputs,
    )
    say(runs.summary())
    with progress("Fitting"):
        model = fit(
            runs.X,
            runs.y if runs.y.shape[1] > 1 else runs.y[:, 0],
            args.kernel,
            False if args.exact else args.inducing,
            noise_variance=None if runs.std is None else np.nan_to_num(runs.std) ** 2,
            log_inputs=runs.log_inputs if args.log_inputs is not None or args.no_logs else None,
            log_outputs=runs.log_outputs if args.log_outputs is not None or args.no_logs else None,
            categorical=runs.categorical,
            keep_outliers=args.keep_outliers,
            labels=runs.labels,
            skip_missing=True,
        )
    say(model.summary(runs.rows))
    say(f"Leaving one row out at a time:\n{model.leave_one_out().summary()}")
    save_with_plot(args, model, "regression")
