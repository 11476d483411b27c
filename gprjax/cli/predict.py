"""Evaluate a model at the rows of a table. Prints CSV: the inputs, each output, and its standard deviation.

Columns are matched to the model's inputs by name, ignoring case and unit. A column in another unit is converted, and
one without a unit is in the model's. Other columns are left out. For a general GP, a last column, "outside", says how
far each row lies beyond the data, in units of the data's range.

example:
  gprjax predict model.gprjax points.csv > predicted.csv
"""

import argparse
import sys

from gprjax.cli import say
from gprjax.cli.options import add_table_options, model_from, table_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, or a CADET file with a GP binding")
    parser.add_argument("table", metavar="TABLE", help="the points: CSV, TSV, .xlsx, or an isotherm in JSON")
    parser.add_argument("-o", "--output", metavar="CSV", help="write here instead of to standard output")
    parser.add_argument("--noise", action="store_true", help="for a general GP: include the noise in the std")
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from gprjax.core.blocks import on_padded_rows
    from gprjax.core.errors import InputError
    from gprjax.core.labels import Label
    from gprjax.io.files import check_outputs
    from gprjax.io.tables.csv_writer import print_csv, write_csv
    from gprjax.io.tables.points import model_inputs
    from gprjax.io.tables.table import name_rows

    check_outputs([args.output], [args.model, args.table])
    table, model = table_from(args, args.table), model_from(args.model)
    say(f"Read {table.summary()}")
    inputs, outputs = model.names.inputs, model.names.outputs
    X = model_inputs(table, model.labels and model.labels.inputs, len(inputs))
    extras = {}
    # A model pads only short tables by itself. A command pads any, since it would otherwise compile for each length.
    if hasattr(model, "predict"):
        moments = on_padded_rows(lambda rows: model.predict(rows, noise=args.noise), X)
        mean, variance = (np.asarray(part).reshape(len(X), len(outputs)) for part in moments)
        std, extras = np.sqrt(variance), {"outside": model.outside(X)}
        beyond = extras["outside"] > 0
    else:
        from gprjax.binding.domain import box_for, split_point

        if args.noise:
            raise InputError("--noise is for general GPs. An isotherm's std is that of the loading itself.")
        mean = np.asarray(on_padded_rows(lambda rows: model(*split_point(model, rows)), X))
        std = np.asarray(on_padded_rows(lambda rows: model.std(*split_point(model, rows)), X))
        beyond = False
        if model.data is not None:
            low, high = box_for(model, None, None)
            beyond = np.any((low > X) | (high < X), axis=1)
    if np.any(beyond):
        say(f"Outside the measured range, so extrapolated: {name_rows(np.asarray(table.rows)[beyond].tolist())}")
    header, columns = list(inputs), list(X.T)
    for index, label in enumerate(outputs):
        header += [label, Label(f"{label.name}_std", label.unit)]
        columns += [mean[:, index], std[:, index]]
    header, columns = [*header, *extras], [*columns, *extras.values()]
    if args.output:
        write_csv(args.output, header, columns)
    else:
        print_csv(sys.stdout, header, columns)
