"""Options that several commands share."""

import argparse
import math
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gprjax.cli import say
from gprjax.core.errors import InputError
from gprjax.io.file_kinds import FileKind, check_kind
from gprjax.io.files import check_outputs, replacing

if TYPE_CHECKING:
    from gprjax.io.tables.table import Table


def add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table")
    group.add_argument("--decimal", metavar="MARK", help='"point" or "comma", for tables where 1,234 could be either')
    group.add_argument("--sheet", metavar="NAME", help="a workbook's sheet (default: the first with numbers)")
    group.add_argument("--encoding", metavar="NAME", help="for text other than UTF-8, UTF-16 and Western Windows")
    group.add_argument(
        "--where",
        type=_column_and_value,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="use only the rows with this value; repeat it for further columns, or for further values of one",
    )


def _column_and_value(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f'"{text}" must have the form COLUMN=VALUE')
    return name.strip(), value.strip()


def add_column_options(parser: argparse.ArgumentParser, meanings: dict[str, str]) -> None:
    """One option for each key of `meanings`, which takes any number of columns."""
    group = parser.add_argument_group("naming columns", "Give a name or a position from 1. Repeat for several columns.")
    for option, text in meanings.items():
        group.add_argument(f"--{option}", action="extend", nargs="+", default=[], metavar="COLUMN", help=text)


def table_from(args: argparse.Namespace, path: str) -> "Table":
    """The table at `path`, read with the options of `add_table_options`."""
    from gprjax.io.tables.reader import read_table

    where: dict[str, list[str]] = {}
    for name, value in args.where:
        where.setdefault(name, []).append(value)
    return read_table(path, decimal=args.decimal, sheet=args.sheet, encoding=args.encoding, where=where)


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace an existing file even if it is of another kind")


def check_output_and_plot(args: argparse.Namespace, inputs: list[str | None], kind: FileKind) -> None:
    """Refuse, before any slow work, an `--output` of this `kind` or a `--plot` that cannot or must not be written."""
    plot = getattr(args, "plot", None)
    check_outputs([args.output, plot], inputs)
    check_kind(args.output, kind, args.force)
    if plot:
        from gprjax.plot.canvas import check_picture_path

        check_picture_path(plot)
        check_kind(plot, FileKind.PICTURE, args.force)


def save_with_plot(args: argparse.Namespace, model: Any, topic: str) -> None:
    """Write `--output`, and `--plot` by `draw_fit` of the module `topic`. Neither appears unless both can."""
    from gprjax.io.models import save

    with replacing(args.output) as scratch:
        save(scratch, model)
        if args.plot:
            from gprjax.plot.canvas import figure_file

            with figure_file(args.plot) as figure:
                import_module(f"gprjax.plot.{topic}").draw_fit(figure, model)
    say(f"Wrote {args.output}" + (f" and {args.plot}" if args.plot else ""))


def number(text: str) -> float:
    """An argparse type for one finite number."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f'"{text}" is not a finite number')
    return value


def numbers(text: str) -> list[float]:
    """An argparse type for numbers joined by commas. With `nargs="+"` and `flat`, spaces do as well."""
    return [number(part) for part in text.split(",")]


def flat(lists: list[list[Any]] | None) -> list[Any] | None:
    return None if lists is None else [item for items in lists for item in items]


def assignment(text: str) -> tuple[str, list[float]]:
    """An argparse type for NAME=VALUE, or NAME=VALUE,VALUE."""
    name, _, values = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f'"{text}" must have the form NAME=VALUE')
    return name.strip(), numbers(values)


def single_values(pairs: list[tuple[str, list[float]]], option: str) -> dict[str, float]:
    """The pairs of `assignment`, each of which must have one value."""
    for name, values in pairs:
        if len(values) != 1:
            raise InputError(f'{option} takes one number for "{name}". Write it with a decimal point.')
    return {name: values[0] for name, values in pairs}


def model_from(path: str, *, binding: bool = False, unit: int | None = None, particle_type: int | None = None) -> Any:
    """The GP or isotherm in a model file or a CADET file. A binding gives its isotherm, unless `binding`.

    The isotherm of a rescaled CADET file comes in the units that it had before the export.
    """
    import numpy as np

    from gprjax.io.cadet.tree import HDF5_SUFFIXES
    from gprjax.io.models import is_model_file, load

    if path.lower().endswith((".json", *HDF5_SUFFIXES)) and not is_model_file(path):
        from gprjax.io.cadet.gp_binding import load_binding

        model = load_binding(path, unit=unit, particle_type=particle_type, rescaled=False)
    else:
        model = load(path)
    model = getattr(model, "binding", model)  # of a process
    inner: Any = model.isotherm if hasattr(model, "kkin") else model
    if not hasattr(inner, "predict") and not hasattr(inner, "mean_rows"):
        raise InputError(f"{path} holds neither an isotherm nor a GP. Give a file from gprjax fit or gprjax regress.")
    if hasattr(inner, "mean_rows") and inner.data is not None and np.ndim(inner.data.c) > 2:
        raise InputError(f"{path} holds a batch of draws, which is for jax.vmap in Python. Save a single isotherm.")
    return model if binding else inner


def add_level_option(parser: Any) -> None:
    text = "fix a condition, such as salt=100, in the model's unit"
    parser.add_argument("--at", type=assignment, action="append", default=[], metavar="NAME=LEVEL", help=text)


def add_unit_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("units").add_argument
    add("--loading-basis", choices=["solid", "particle", "bed"], help="the volume that the model's loadings are per")
    add("--units", nargs="+", metavar="UNIT", help="the file's unit, such as mol/m3; one, or one per component")
    add("--molar-mass", type=numbers, nargs="+", metavar="G_PER_MOL", help="to convert between mass and moles")
    add("--density", type=number, metavar="G_PER_ML", help="adsorbent per volume of the basis, for loadings per mass")
    add("--model-units", nargs=2, metavar=("C_UNIT", "Q_UNIT"), help="where the model states none, or wrong ones")
    add("--as-is", action="store_true", help="take the model's numbers as they are, even where the units do not match")


def unit_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `add_unit_options`, as keywords."""
    same = {name: getattr(args, name) for name in ("loading_basis", "units", "model_units", "density", "as_is")}
    return same | {"molar_mass": flat(args.molar_mass)}
