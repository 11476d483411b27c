"""Fit parameters, or a whole isotherm, to the chromatograms that a study file names.

A study file, in TOML:

  process = "column.json"         # a CADET file
  [free]                          # values to estimate
  porosity = { lower = 0.3, upper = 0.5 }
  dispersion = {}
  [isotherm]                      # if present, the isotherm is estimated too
  [[experiment]]                  # one for each run
  data = "run.csv"                # a table, or a UNICORN export with curves = "UV"

DIR gets the parameters with their intervals, the model, and for each experiment its fit, a plot and a CADET file.
Ctrl-C ends the search and writes the best values so far.

  gprjax estimate examples/study/study.toml -o results
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from gprjax.cli import progress, say
from gprjax.core.errors import ConvergenceError, GprjaxError, InputError
from gprjax.io.files import check_outputs

if TYPE_CHECKING:
    from gprjax.estimation import Estimate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY.toml")
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="the folder for the results; made if absent"
    )


def run(args: argparse.Namespace) -> int:
    from gprjax.estimation import EstimateStatus
    from gprjax.io.study.reader import read_study
    from gprjax.io.study.results import result_paths, write_numbers

    study, folder = read_study(args.study), Path(args.output)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the results.")
    folder.mkdir(parents=True, exist_ok=True)
    check_outputs(result_paths(folder, study.experiments), study.files)
    with progress("Estimating", first=10):
        result = study.run(throw=False)
    write_numbers(folder, result)
    say(result.summary())
    _draw(folder, result)
    if result.status is EstimateStatus.INTERRUPTED:
        say(f"Wrote the best values so far to {folder}, without CADET files.")
        return 130
    if not result.converged:
        raise ConvergenceError(f"{result.message} The best values so far are in {folder}, without CADET files.")
    with progress("Writing CADET files"):
        _export(folder, result, one_isotherm=study.isotherm is not None)
    say(f"Wrote the results to {folder}")
    return 0


def _draw(folder: Path, result: "Estimate") -> None:
    from gprjax.io.study.results import stems
    from gprjax.plot.canvas import figure_file
    from gprjax.plot.estimation import draw_experiment
    from gprjax.plot.isotherm import plot_isotherm

    for number, stem in enumerate(stems(result.experiments)):
        with figure_file(folder / f"{stem}.fit.png") as figure:
            draw_experiment(figure, result, number)
    if getattr(result.isotherm, "data", None) is not None:
        states = sum(result.isotherm.nbound)
        with figure_file(folder / "isotherm.png", (5.6 * states, 4.4)) as figure:
            for state, ax in enumerate(figure.subplots(1, states, squeeze=False)[0]):
                plot_isotherm(result.isotherm, state, ax)


def _export(folder: Path, result: "Estimate", one_isotherm: bool) -> None:
    import numpy as np

    from gprjax.io.study.results import stems, write_cadet

    first = None
    for stem, experiment in zip(stems(result.experiments), result.experiments, strict=True):
        process = experiment.process.replace(times=np.unique(np.asarray(experiment.times)))
        try:
            written = write_cadet(folder / f"{stem}.cadet.json", process, first if one_isotherm else None)
        except GprjaxError as error:
            raise GprjaxError(
                f'The estimate is in {folder}, but no CADET file for {stem}. "gprjax export" takes '
                f"model.gprjax with more options. {error}"
            ) from None
        if written and not first and not written.exact:
            say(f"In the CADET files the isotherm is approximated, to {written.error:.2%} of the largest loading.")
        first = first or written
