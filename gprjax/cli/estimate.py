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
These take the place of any earlier results there. Ctrl-C ends the search and writes the best values so far.

  gprjax estimate examples/study/study.toml -o results
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from gprjax.cli import progress, say
from gprjax.cli.options import add_force_option
from gprjax.core.errors import ConvergenceError, GprjaxError

if TYPE_CHECKING:
    from gprjax.estimation import Estimate
    from gprjax.io.study.reader import Study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY.toml")
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="the folder for the results; made if absent"
    )
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    from gprjax.estimation import EstimateStatus
    from gprjax.io.study import results
    from gprjax.io.study.reader import read_study

    study, folder = read_study(args.study), Path(args.output)
    results.check_folder(folder, study.experiments, study.files, args.force)
    with progress("Estimating"):
        result = study.run(throw=False)
    say(result.summary())
    had_model = (folder / results.MODEL).exists()
    with results.replacing_results(folder, result) as scratch:
        results.write_tables(scratch, result)
        results.write_models(scratch, result)
        _draw(scratch, result)
    if had_model and not result.converged:
        say(f"Moved the earlier results to {folder / results.PREVIOUS}")
    if result.status is EstimateStatus.INTERRUPTED:
        say(f"Wrote the best values so far to {folder}, with their model as {results.UNFINISHED}.")
        return 130
    if not result.converged:
        raise ConvergenceError(f"{result.message} The best values so far are in {folder}, without a model.")
    with progress("Writing CADET files"):
        _export(folder, result, study)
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
    if result.isotherm is not None and result.isotherm.data is not None:
        states = sum(result.isotherm.nbound)
        with figure_file(folder / "isotherm.png", (5.6 * states, 4.4)) as figure:
            for state, ax in enumerate(figure.subplots(1, states, squeeze=False)[0]):
                plot_isotherm(result.isotherm, state, ax)


def _export(folder: Path, result: "Estimate", study: "Study") -> None:
    import numpy as np

    from gprjax.io.cadet.writing.process import version_for
    from gprjax.io.study.results import stems, write_cadet

    first, versions = None, set()
    for stem, experiment in zip(stems(result.experiments), result.experiments, strict=True):
        process = experiment.process.replace(times=np.unique(np.asarray(experiment.times)))
        versions.add(version_for(process, study.version))
        # An estimated isotherm is the same in all experiments, so it is approximated only once.
        like = None if study.isotherm is None else first
        try:
            written = write_cadet(folder / f"{stem}.cadet.json", process, study.version, like)
        except GprjaxError as error:
            raise GprjaxError(
                f'The estimate is in {folder}, but no CADET file for {stem}. "gprjax export" takes '
                f"model.gprjax with more options. {error}"
            ) from None
        if written and not first and not written.exact:
            say(f"In the CADET files the isotherm is approximated, to {written.error:.2%} of the largest loading.")
        first = first or written
    named = " and ".join(f"CADET {version}" for version in sorted(versions))
    say(f'The CADET files are for {named}. The study\'s key "version" chooses 5 or 6.')
