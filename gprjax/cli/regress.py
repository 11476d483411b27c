"""Fit a general Gaussian process to a table, print a summary with its calibration, and save the model.

The last column of numbers is the target and the others are the inputs, unless options name them. A column that only
numbers the rows, such as "run" or "id", is left out. An empty target is skipped. `gprjax predict` evaluates the model.

examples:
  gprjax regress runs.csv -o model.gprjax --plot fit.png
  gprjax regress shots.csv --target tau --ignore shot --log-inputs --log-outputs -o model.gprjax
"""

import argparse
import re
from typing import TYPE_CHECKING, Any

from gprjax.cli import progress, say
from gprjax.cli.options import add_force_option, add_table_options, check_output_and_plot, save_with_plot, table_from
from gprjax.core.errors import InputError
from gprjax.io.file_kinds import FileKind

if TYPE_CHECKING:
    from gprjax.io.tables.table import Table


_IDENTIFIER = re.compile(r"(run|sample|exp(eriment)?|row|shot|trial)?[ _]*(id|no\.?|nr\.?|number|index|#)?|date", re.I)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="CSV, TSV or .xlsx, with a row per run")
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
    group = parser.add_argument_group("naming columns", "Give a name or a position from 1. Repeat for several columns.")
    for option, text in {
        "target": "an output",
        "inputs": "the inputs",
        "std": "each target's measured standard deviation, which is then not fitted",
        "ignore": "a column to leave out",
    }.items():
        group.add_argument(f"--{option}", action="extend", nargs="+", default=[], metavar="COLUMN", help=text)
    for side in ("inputs", "outputs"):
        text = f"model these {side} as logarithms; all of them if none is named"
        group.add_argument(f"--log-{side}", action="extend", nargs="*", metavar="COLUMN", help=text)
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from gprjax.core.labels import Labels
    from gprjax.io.tables.table import name_rows
    from gprjax.regression.fitting.fit import fit

    check_output_and_plot(args, [args.table], FileKind.MODEL)
    table = table_from(args, args.table)
    say(f"Read {table.summary()}")
    inputs, targets, deviations = _roles(table, args)
    y = np.stack([table.numbers(column, missing=True) for column in targets], axis=1)
    if len(skipped := np.flatnonzero(np.isnan(y).any(axis=1))):
        say(f"Skipped an empty target in {name_rows(np.asarray(table.rows)[skipped].tolist())}")
    used = ~np.isnan(y).all(axis=1)
    X = np.stack([table.numbers(column, missing=~used) for column in inputs], axis=1)
    options: dict[str, Any] = {"skip_missing": True}
    for side, columns, values in (("inputs", inputs, X), ("outputs", targets, y)):
        options[f"log_{side}"] = log = _logarithmic(table, columns, getattr(args, f"log_{side}"), side)
        _refuse_cells(table, columns, (values <= 0) & log & used[:, None], "is not positive, so it has no logarithm.")
    if deviations:
        pairs = zip(deviations, targets, strict=True)
        std = np.stack([table.numbers(each, missing=True, unit=table.labels[own].unit) for each, own in pairs], axis=1)
        _refuse_cells(table, deviations, ~(std >= 0) & ~np.isnan(y), "must hold a standard deviation of zero or more.")
        options["noise_variance"] = np.nan_to_num(std[used]) ** 2
    if table.has_header:
        options["labels"] = Labels(*(tuple(table.labels[column] for column in side) for side in (inputs, targets)))
    if not used.any():
        raise InputError(f"{table.source} has no row with a target. Name another column with --target.")

    y = y[used] if len(targets) > 1 else y[used, 0]
    with progress("Fitting"):
        model = fit(X[used], y, args.kernel, False if args.exact else args.inducing, **options)
    say(model.summary())
    say(f"Leaving one row out at a time:\n{model.leave_one_out().summary()}")
    save_with_plot(args, model, "regression")


def _find(table: "Table", names: list[str]) -> list[int]:
    """Columns by name or position. A word that names no column may be a list with commas."""
    return [table.find(part) for name in names for part in ([name] if table.matches(name) else name.split(","))]


def _roles(table: "Table", args: argparse.Namespace) -> tuple[list[int], list[int], list[int]]:
    """The columns of the inputs, of the targets, and of their standard deviations."""
    inputs, targets, deviations, ignored = (
        _find(table, getattr(args, name)) for name in ("inputs", "target", "std", "ignore")
    )
    named = inputs + targets + deviations + ignored
    if twice := [column for column in named if named.count(column) > 1]:
        raise InputError(f'Column "{table.labels[twice[0]].name}" is named twice. Give each column one role.')
    rest = [column for column in range(len(table.labels)) if column not in named]
    free = [column for column in rest if table.labels[column].name and _holds_measurements(table, column)]
    # A column such as y_std beside y, as `gprjax predict` writes them, is neither an input nor a target.
    names = {label.name.casefold() for label in table.labels}
    stems = {column: table.labels[column].name.casefold().rpartition("_") for column in free}
    free = [column for column, (stem, _, tail) in stems.items() if not (tail == "std" and stem in names)]
    targets = targets or free[-1:]
    free = [column for column in free if column not in targets]
    inputs = inputs or [column for column in free if not _counts_rows(table, column)] or free
    if not inputs or not targets:
        raise InputError(f"{table.source} needs a column of numbers for an input, and another for the target.")
    if deviations and len(deviations) != len(targets):
        raise InputError(f"--std names {len(deviations)} columns for {len(targets)} targets. Give one for each.")
    chosen = [table.labels[column].name for column in inputs + targets]
    if table.has_header and (repeated := [name for name in chosen if chosen.count(name) > 1]):
        raise InputError(
            f'{table.source} has two columns called "{repeated[0]}". Rename one, or --ignore its position.'
        )
    if unused := [
        str(table.labels[column]) or f"column {column + 1}" for column in rest if column not in inputs + targets
    ]:
        say(f"Left out: {', '.join(unused)}")
    return inputs, targets, deviations


def _holds_measurements(table: "Table", column: int) -> bool:
    """Numbers, or numbers with units, which are refused when they are read rather than left out unseen."""
    from gprjax.io.tables.table import has_unit

    sample = [cell for cell in table.columns[column][:100] if cell != ""]
    return table.is_numeric(column) or 2 * sum(map(has_unit, sample)) > len(sample)


def _counts_rows(table: "Table", column: int) -> bool:
    if not _IDENTIFIER.fullmatch(table.labels[column].name):
        return False
    values = table.numbers(column, missing=True)
    return len(set(values)) == len(values) and not (values % 1).any()


def _logarithmic(table: "Table", columns: list[int], names: list[str] | None, side: str) -> list[bool]:
    chosen = [] if names is None else _find(table, names) or columns
    if strays := [column for column in chosen if column not in columns]:
        raise InputError(f'--log-{side} names "{table.labels[strays[0]].name}", which is not among the {side}.')
    return [column in chosen for column in columns]


def _refuse_cells(table: "Table", columns: list[int], wrong: Any, problem: str) -> None:
    if wrong.any():
        row, column = divmod(int(wrong.argmax()), len(columns))
        raise table.error(columns[column], row, problem)
