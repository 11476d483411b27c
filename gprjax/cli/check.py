"""Say where an isotherm is negative, falls as its own component rises, or is loaded without its component.

The exit status is 0 if it does none of these, and 3 if it does.

examples:
  gprjax check model.gprjax
  gprjax check column.json --upper 12
"""

import argparse
from typing import Any

from gprjax.cli.options import add_level_option, flat, model_from, numbers, single_values

UNPHYSICAL = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, or a CADET file with a GP binding")
    parser.add_argument(
        "--upper", type=numbers, nargs="+", metavar="C", help="highest value of each input (default: 3x the data)"
    )
    add_level_option(parser)
    parser.add_argument("--unit", type=int, metavar="N", help="the CADET unit operation, if several bind")
    parser.add_argument("--particle-type", type=int, metavar="N", help="the particle type, if a unit has several")


def run(args: argparse.Namespace) -> int:
    from gprjax import binding
    from gprjax.core.errors import InputError

    isotherm = model_from(args.model, unit=args.unit, particle_type=args.particle_type)
    if not isinstance(isotherm, binding.AbstractIsotherm):
        raise InputError(f"{args.model} holds a general GP, which has no shape to keep. Give an isotherm.")
    upper: Any = flat(args.upper)
    report = binding.check_shape(isotherm.at(single_values(args.at, "--at")), upper)
    print(report.summary())
    return 0 if report.ok else UNPHYSICAL
