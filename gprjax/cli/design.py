"""Choose the values and the cuts that are best, and that meet a purity in spite of the model's uncertainty.

A design file, in TOML:

  process = "column.json"         # a CADET file, or a saved process
  model = "model.gprjax"          # optional: an isotherm, whose error bars the design allows for
  components = ["A", "B"]
  target = "A"
  purity = 0.98
  recovery = 0.8
  [values]                        # bounds, or one number to hold
  load = [20, 200]
  [feed]                          # any number here, or in [set], may be a formula of the values
  steps = [["load", [3, 3]], ["900 - load", [0, 0]]]
  [vary]                          # optional: how far values stray in operation
  load = "5%"

DIR gets a summary, the figures with their intervals, a plot, and the chosen process for gprjax and for CADET. The
tables [trade_off] and [design_space] each add a table and a plot. All take the place of any earlier design there.

  gprjax design examples/design/design.toml -o results
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from gprjax.cli import progress, say
from gprjax.cli.options import add_force_option
from gprjax.core.errors import GprjaxError

if TYPE_CHECKING:
    from gprjax.design.result import Design
    from gprjax.io.cadet.versions import Version


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("design", metavar="DESIGN.toml")
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="the folder for the results; made if absent"
    )
    add_force_option(parser)


def run(args: argparse.Namespace) -> None:
    from gprjax.design.front import trade_off
    from gprjax.design.probability_map import design_space
    from gprjax.io.design import results
    from gprjax.io.design.reader import read_design
    from gprjax.plot.canvas import figure_file
    from gprjax.plot.design import plot_design, plot_design_space, plot_trade_off

    asked, folder = read_design(args.design), Path(args.output)
    results.check_folder(folder, asked.files, args.force)
    with progress("Designing"):
        best = asked.run()
    summaries = [best.summary()]
    say(summaries[-1])

    with results.replacing_results(folder) as scratch:
        if asked.trade_off is not None:
            with progress("Tracing the trade-off"):
                front = trade_off(best, **asked.trade_off)
            summaries.append(front.summary())
            results.write_front(scratch / "trade_off.csv", best, front)
            with figure_file(scratch / "trade_off.png") as figure:
                plot_trade_off(front, figure.subplots())
        if asked.design_space is not None:
            with progress("Mapping the design space"):
                space = design_space(best, **asked.design_space)
            summaries.append(space.summary())
            results.write_design_space(scratch / "design_space.csv", space)
            with figure_file(scratch / "design_space.png") as figure:
                plot_design_space(space, figure.subplots())
        results.write_design(scratch, best, "\n\n".join(summaries))
        with figure_file(scratch / "design.png") as figure:
            plot_design(best, figure.subplots())
    for summary in summaries[1:]:
        say(summary)
    with progress("Writing the CADET file"):
        _export(folder / results.CADET, best, asked.version)
    say(f"Wrote the results to {folder}")


def _export(path: Path, best: "Design", version: "Version | None") -> None:
    from gprjax.io.cadet.writing.process import version_for
    from gprjax.io.study.results import write_cadet

    try:
        written = write_cadet(path, best.whole_run, version)
    except GprjaxError as error:
        raise GprjaxError(f"The design is in {path.parent}, but without a CADET file. {error}") from None
    if written and not written.exact:
        say(f"In the CADET file the isotherm is approximated, to {written.error:.2%} of the largest loading.")
    say(f'The CADET file is for CADET {version_for(best.process, version)}. The key "version" chooses 5 or 6.')
