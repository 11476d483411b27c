"""Write an isotherm into a copy of a CADET file, in place of its binding. The rest of the file stays as it is.

A model whose kernel CADET has is written exactly. Any other is approximated by CADET's GP, or else by one of its
formulas, to an error that is measured and reported. The summary states the units and the basis of the loadings that
were taken, which binding CADET gets, and which version of CADET runs the result.

examples:
  gprjax export model.gprjax --into column.json -o ready.json --kkin 10
  gprjax export model.gprjax --into column.h5 -o ready.h5 --loading-basis bed --units mol/m3 --molar-mass 66500
  gprjax export plate.gprjax --into gradient.json -o ready.json --at pH=5 --follow salt --equilibrium
"""

import argparse

from gprjax.cli import progress, say
from gprjax.cli.options import (
    add_force_option,
    add_level_option,
    add_unit_options,
    assignment,
    flat,
    model_from,
    number,
    numbers,
    single_values,
    unit_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, or a CADET file with a GP binding")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write: .json or .h5")
    parser.add_argument("--into", metavar="CADET_FILE", help="the simulation (without it: the binding's group alone)")
    add_force_option(parser)
    add = parser.add_argument_group("rates").add_argument
    add("--kkin", type=numbers, nargs="+", metavar="RATE", help="1/s, one or one per component (default: the file's)")
    add("--equilibrium", action="store_true", help="rapid equilibrium instead of a rate")
    add_unit_options(parser)
    add = (group := parser.add_argument_group("components and conditions")).add_argument
    add_level_option(group)
    add("--follow", action="append", default=[], metavar="NAME", help="let a condition follow the first component")
    add("--components", nargs="+", metavar="NAME", help='the file\'s components in order; "none" for one with no role')
    add = parser.add_argument_group("approximation").add_argument
    add(
        "--as",
        dest="law",
        metavar="LAW",
        help="gp, langmuir, constant-water-activity, mobile-phase-modulator, steric-mass-action or "
        "generalised-ion-exchange (default: the GP if it reproduces the model, else a formula that does)",
    )
    add("--upper", type=numbers, nargs="+", metavar="C", help="each component's highest concentration to cover")
    add("--tolerance", type=number, default=1e-3, metavar="E", help="share of the largest loading (default: 0.001)")
    add("--slope-tolerance", type=number, default=1e-2, metavar="E", help="share of an initial slope (default: 0.01)")
    add(
        "--rescale",
        type=assignment,
        nargs="*",
        metavar="NAME=FACTOR",
        help="change components' units throughout the file, so that their ranges are alike (or by the factors given)",
    )
    add = parser.add_argument_group("the file").add_argument
    add("--unit", type=int, nargs="+", default=[], metavar="N", help="the unit operations, if several bind")
    add("--particle-type", type=int, metavar="N", help="the particle type, if a unit has several")
    add("--upgrade", action="store_true", help="add the keys that CADET 6.0.0a5 needs to a file for 6.0.0a4")


def run(args: argparse.Namespace) -> None:
    from gprjax.io.cadet.exporting.export import export
    from gprjax.io.files import check_outputs

    check_outputs([args.output], [args.model])
    same = ["into", "follow", "components", "tolerance", "slope_tolerance", "unit", "particle_type", "upgrade", "force"]
    with progress("Exporting"):
        report = export(
            model_from(args.model, binding=True),
            args.output,
            law=args.law,
            kkin=flat(args.kkin),
            kinetic=False if args.equilibrium else None,
            at=single_values(args.at, "--at"),
            upper=flat(args.upper),
            rescale=args.rescale is not None and (single_values(args.rescale, "--rescale") or True),
            **unit_options(args),
            **{name: getattr(args, name) for name in same},
        )
    say(report.summary())
