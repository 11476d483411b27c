"""Running the real CADET on a process."""

import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from gprjax.column import FiniteVolumes, Galerkin, Grid, Radau, Shells, Solver, StericMassAction
from gprjax.io.cadet.tree import Group, write_tree
from gprjax.io.cadet.versions import file_version
from gprjax.io.cadet.writing.process import process_tree


@functools.cache
def find_cadet(version):
    """The path of CADET 5's or 6's program, or None.

    It is the one that GPRJAX_CADET5 or GPRJAX_CADET6 names, or else a cadet-cli of that version beside Python or on
    the PATH.
    """
    if named := os.environ.get(f"GPRJAX_CADET{version}"):
        return named
    program = shutil.which("cadet-cli", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if program is None:
        return None
    said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=60).stdout
    return program if f"version {version}." in said else None


def run_file(path, *more, version=None, timeout=120):
    """Run the real CADET on a file: by default the version whose layout the file has."""
    program = find_cadet(version or file_version(Group.read(path)) or 6)
    command, pipes = [program, *map(str, (path, *more))], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # The program may be a script that starts CADET, which would outlive it. So the whole group is ended.
    with subprocess.Popen(command, **pipes, text=True, start_new_session=True) as running:
        try:
            said = running.communicate(timeout=timeout)
        except BaseException:
            os.killpg(running.pid, signal.SIGKILL) if hasattr(os, "killpg") else running.kill()
            raise
    done = subprocess.CompletedProcess(command, running.returncode, *said)
    if done.returncode:
        raise RuntimeError(f"CADET failed: {(done.stdout + done.stderr)[-500:]}")
    return done


def run_tree(tree, timeout=120, group="solution", key="SOLUTION_OUTLET", version=None):
    """The last unit's outlet, or another of its results, and the seconds that CADET spent simulating."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.h5"
        write_tree(path, tree)
        run_file(path, version=version, timeout=timeout)
        with h5py.File(path) as file:
            units = file[f"output/{group}"]
            last = max(name for name in units if name.startswith("unit_"))
            return units[last][key][()], float(file["meta/TIME_SIM"][()])


def on_grid(process, grid, tolerance=1e-6):
    """The process with the same grid in every unit."""
    return process.replace(solver=Solver((grid,) * len(process.units), tolerance))


def run_cadet(process, version=6, **options):
    return run_tree(process_tree(process, version), version=version, **options)[0]


def error(outlet, reference):
    """The worst component's RMS error over its peak."""
    outlet, reference = np.asarray(outlet), np.asarray(reference)
    return float(np.max(np.sqrt(np.mean((outlet - reference) ** 2, axis=0)) / np.abs(reference).max(axis=0)))


def converged_cadet(process, within, timeout=120, version=6):
    """CADET's outlet on ever finer grids, until it changes by less than `within`."""
    # CADET's Galerkin schemes fail with two types of site, so these get finite volumes, extrapolated to zero width.
    cells = max(getattr(process.binding, "nbound", [0])) > 1
    # With surface diffusion and kinetic ion exchange, its Galerkin particle misses the limit of its own shells by 4e-3.
    exchange = isinstance(process.binding, StericMassAction) and any(process.binding.kinetic)
    shells = cells or (exchange and getattr(process.column, "surface_diffusion", None) is not None)

    def run(grid):
        tree = process_tree(on_grid(process, grid, within / 100), version)
        tree["solver"]["time_integrator"] |= {"RELTOL": within / 100, "USE_MODIFIED_NEWTON": int(not cells)}
        return run_tree(tree, timeout, version=version)[0]

    previous = None
    for elements, nodes in ((4, 5), (6, 7), (9, 9), (14, 12), (22, 15), (34, 19), (52, 24)):
        if shells:
            along = [FiniteVolumes(8 * n * elements) if cells else Galerkin(elements, 4) for n in (1, 2)]
            coarse, fine = (run(Grid(along[n - 1], Shells(n * nodes))) for n in (1, 2))
            outlet = (4 * fine - coarse) / 3
        else:
            outlet = run(Grid(Galerkin(elements, 4), Radau(nodes)))
        if previous is not None and error(previous, outlet) < within:
            return outlet
        previous = outlet
    raise RuntimeError("CADET did not converge.")
