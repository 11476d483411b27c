"""What a user waits for: whole Python processes, from an empty cache and then from the one that they leave.

`python -m benchmarks.waiting [--release FOLDER_OR_REVISION] [CASE ...]` chooses the cases, and the earlier gprjax
that first starts are compared with. All inputs are synthetic. Run it on an idle machine.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gprjax
from benchmarks.commands import GPY_FIT
from benchmarks.estimation_cases import NOISE, cases
from benchmarks.harness import HEADER, Row, line
from examples import make_examples
from tests.support.processes import capture_step, load_wash_elute

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "1dbf3a5"  # gprjax 0.1.0

# Each script uses only names that the release has too.
FIT = "import gprjax; gprjax.read_batch('batch.csv').fit()"
LOAD_WASH_ELUTE = """
import gprjax
print(gprjax.simulate(gprjax.refine(gprjax.cadet.read("lwe.h5"))).outlet.max())
"""
ON_THE_FILES_GRID = "import gprjax; print(gprjax.simulate(gprjax.cadet.read('lwe.h5')).outlet.max())"
ESTIMATE = """
import gprjax, numpy as np
times, measured = np.loadtxt("chromatogram.csv", unpack=True)
bed = {"length": 0.05, "diameter": 0.007, "porosity": 0.37, "dispersion": 4e-7}
column = gprjax.Column(**bed, particle_radius=4.5e-5, particle_porosity=0.6, film_diffusion=3e-6)
process = gprjax.Process(column, gprjax.Feed.pulse(2.0, 600, 1500, 1e-6 / 60))
gprjax.estimate_isotherm(gprjax.Experiment(process, times, measured))
"""
CAPTURE = """
import gprjax
isotherm = gprjax.read_batch("near_rectangular.csv").fit()
process = gprjax.load("capture.gprjax").with_binding(gprjax.Binding(isotherm, kkin=1.0))
print(gprjax.simulate(gprjax.refine(process)).outlet.max())
"""
RUNS = """
import sys, gprjax, numpy as np
process = gprjax.cadet.read("lwe.h5")
for run in range(int(sys.argv[1])):
    steps = [(10, [50, 1, 1, 1]), *((1500 / (run + 1), [100 + 280 * i / (run + 1), 0, 0, 0]) for i in range(run + 1))]
    feed = gprjax.Feed.steps(steps, 6.7e-8)
    gprjax.simulate(process.replace(feed=feed, times=np.linspace(0, 1500, 101 + 197 * run)))
"""


def write_inputs(folder):
    random = np.random.default_rng(0)
    c = np.sort(5 * random.uniform(0.05, 1, 12) ** 2)
    table = np.c_[c, make_examples.measure(make_examples.loading(c), random)]
    np.savetxt(folder / "batch.csv", table, delimiter=",", header="c,q", comments="")
    shutil.copy(ROOT / "tests/column/tables/near_rectangular.csv", folder)
    gprjax.save(folder / "capture.gprjax", capture_step(None))


def write_load_wash_elute(folder):
    """The file of CADET 5's own createLWE if that is installed, and otherwise the same process on the same grid."""
    from tests.support.cadet import find_cadet, on_grid

    cadet = find_cadet(5)
    if cadet and (program := shutil.which("createLWE", path=Path(cadet).parent)):
        subprocess.run([program, "-o", folder / "lwe.h5"], check=True, capture_output=True)
    else:
        grid = gprjax.column.Grid(gprjax.column.FiniteVolumes(10), gprjax.column.Shells(4))
        gprjax.cadet.write(folder / "lwe.h5", on_grid(load_wash_elute(), grid, 1e-5), version=5)


def unpacked(release, folder):
    """A folder that holds the package as it was in `release`, which is such a folder or a git revision."""
    if Path(release).is_dir():
        return Path(release).resolve()
    archive = subprocess.run(["git", "archive", release, "gprjax"], cwd=ROOT, check=True, capture_output=True).stdout
    (folder / "release.tar").write_bytes(archive)
    shutil.unpack_archive(folder / "release.tar", folder / "release")
    return folder / "release"


class Starts:
    """Runs scripts in `folder`, with this gprjax or with that of `release`."""

    def __init__(self, folder, release):
        self.folder, self.release = folder, release

    def seconds(self, script, *words, package=ROOT):
        own = {"GPRJAX_CACHE_DIR": str(self.folder / "cache"), "GPRJAX_NO_CACHE": "", "PYTHONPATH": str(package)}
        start = time.perf_counter()
        command = [sys.executable, "-c", script, *words]
        subprocess.run(command, cwd=self.folder, env=os.environ | own, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    def first(self, script, *words, package=ROOT):
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        return self.seconds(script, *words, package=package)

    def against_the_release(self, case, script):
        theirs = self.first(script, package=unpacked(self.release, self.folder))
        first = self.first(script)
        yield Row(f"{case}, first start", first, "the release", theirs)
        yield Row(f"{case}, second start", self.seconds(script), "the first start", first)


def fit(starts):
    first = starts.first(FIT)
    second = min(starts.seconds(FIT) for _ in range(2))
    peer = min(starts.seconds(GPY_FIT, "batch.csv") for _ in range(2)) if importlib.util.find_spec("GPy") else None
    yield Row("fit an isotherm to 12 rows, second start", second, "GPy script", peer, note=f"first {first:.1f} s")


def gradient(starts):
    write_load_wash_elute(starts.folder)
    yield from starts.against_the_release("load-wash-elute, refined to 1e-3", LOAD_WASH_ELUTE)


def own_grid(starts):
    write_load_wash_elute(starts.folder)
    yield from starts.against_the_release("load-wash-elute on the file's grid", ON_THE_FILES_GRID)


def runs(starts):
    write_load_wash_elute(starts.folder)
    one, ten = starts.first(RUNS, "1"), starts.first(RUNS, "10")
    yield Row("ten runs with other times and sections, first start", ten, "twice one run", 2 * one)


def estimation(starts):
    (process,) = cases()["bi-Langmuir"].processes
    outlet = np.asarray(gprjax.simulate(process).outlet)[:, 0]
    measured = outlet + NOISE * outlet.max() * np.random.default_rng(0).normal(size=outlet.shape)
    np.savetxt(starts.folder / "chromatogram.csv", np.c_[process.times, measured])
    yield from starts.against_the_release("an isotherm from one chromatogram", ESTIMATE)


def capture(starts):
    first = starts.first(CAPTURE)
    note = f"second start {starts.seconds(CAPTURE):.1f} s"
    yield Row("fit a nearly rectangular isotherm, and run it to 1e-3, first start", first, note=note)


CASES = {case.__name__: case for case in (fit, gradient, own_grid, runs, estimation, capture)}


def rows(names=CASES, release=RELEASE):
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for name in names:
            yield from CASES[name](Starts(Path(folder), release))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--release", default=RELEASE, help="a folder with an earlier gprjax, or a git revision")
    args = parser.parse_args()
    if unknown := set(args.names) - set(CASES):
        parser.error(f"no case {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")
    print(HEADER)
    for row in rows(args.names or CASES, args.release):
        print(line(row), flush=True)
