"""Evaluate a model at the rows of a table. Prints CSV: the inputs, each output, and its standard deviation.

Columns are matched to the model's inputs by name, ignoring case and unit. A column in another unit is converted, and
one without a unit is in the model's. Other columns are left out. For a general GP, a last column, "outside", says how
far each row lies beyond the data, in units of the data's range. An approximation in a CADET file has no error
bars, so it gets no standard deviations.

example:
  gprjax predict model.gprjax points.csv > predicted.csv
"""

import argparse
import sys
from typing import TYPE_CHECKING, NamedTuple

from gprjax.cli import say
from gprjax.cli.options import add_force_option, add_table_options, check_output_and_plot, model_from, table_from
from gprjax.core.errors import InputError
from gprjax.io.file_kinds import FileKind

if TYPE_CHECKING:
    import numpy as np

    from gprjax.binding import AbstractIsotherm
    from gprjax.regression.regressor import Regressor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, or a CADET file with a GP binding")
    parser.add_argument("table", metavar="TABLE", help="the points: CSV, TSV, .xlsx, or an isotherm in JSON")
    parser.add_argument("-o", "--output", metavar="CSV", help="write here instead of to standard output")
    parser.add_argument("--noise", action="store_true", help="for a general GP: include the noise in the std")
    add_force_option(parser)
    add_table_options(parser)


class _Prediction(NamedTuple):
    mean: "np.ndarray"  # (rows, outputs)
    std: "np.ndarray | None"
    is_beyond: "np.ndarray"  # whether each row lies outside the data
    extras: "dict[str, np.ndarray]"  # further columns


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from gprjax.core.labels import Label
    from gprjax.io.tables.csv_writer import print_csv, write_csv
    from gprjax.io.tables.points import model_inputs
    from gprjax.io.tables.table import name_rows

    check_output_and_plot(args, [args.model, args.table], FileKind.TABLE)
    table, model = table_from(args, args.table), model_from(args.model)
    say(f"Read {table.summary()}")
    inputs, outputs = model.names.inputs, model.names.outputs
    X = model_inputs(table, model.labels and model.labels.inputs, len(inputs), dict(getattr(model, "categories", ())))
    prediction = (_by_gp if hasattr(model, "predict") else _by_isotherm)(model, X, args.noise)
    if prediction.is_beyond.any():
        rows = np.asarray(table.rows)[prediction.is_beyond].tolist()
        say(f"Outside the measured range, so extrapolated: {name_rows(rows)}")

    header, columns = list(inputs), [np.array(column.tolist()) for column in X.T] if X.dtype == object else list(X.T)
    for index, label in enumerate(outputs):
        header.append(label)
        columns.append(prediction.mean[:, index])
        if prediction.std is not None:
            header.append(Label(f"{label.name}_std", label.unit))
            columns.append(prediction.std[:, index])
    header, columns = [*header, *prediction.extras], [*columns, *prediction.extras.values()]
    if args.output:
        write_csv(args.output, header, columns)
    else:
        print_csv(sys.stdout, header, columns)


# A model pads only short tables by itself. A command pads any, since it would otherwise compile for each length.


def _by_gp(model: "Regressor", X: "np.ndarray", noise: bool) -> _Prediction:
    import numpy as np

    from gprjax.core.blocks import on_padded_rows

    moments = on_padded_rows(lambda rows: model.predict(rows, noise=noise), np.asarray(model.checked_inputs(X)))
    mean, variance = (np.asarray(part).reshape(len(X), len(model.names.outputs)) for part in moments)
    outside = np.asarray(model.outside(X))
    return _Prediction(mean, np.sqrt(variance), outside > 0, {"outside": outside})


def _by_isotherm(model: "AbstractIsotherm", X: "np.ndarray", noise: bool) -> _Prediction:
    import numpy as np

    from gprjax.binding.distillation.approximation import is_approximation
    from gprjax.binding.domain import box_for, split_point
    from gprjax.core.blocks import on_padded_rows

    if noise:
        raise InputError("--noise is for general GPs. An isotherm's std is that of the loading itself.")
    mean = np.asarray(on_padded_rows(lambda rows: model(*split_point(model, rows)), X))
    std = None
    if is_approximation(model):
        say("The model is an approximation for CADET, which has no error bars. The exported model has them.")
    else:
        std = np.asarray(on_padded_rows(lambda rows: model.std(*split_point(model, rows)), X))
    is_beyond = np.zeros(len(X), bool)
    if model.data is not None:
        low, high = box_for(model, None, None)
        is_beyond = np.any((low > X) | (high < X), axis=1)
    return _Prediction(mean, std, is_beyond, {})
