"""CADET-Process on the batch elution problem, with COBYLA from the middle of the bounds. It prints one line of JSON.

`design_speed` runs this in a process of its own, which needs CADET-Process and CADET 5.
"""

import json
import logging
import os
import tempfile
import time
import warnings

import numpy as np
from CADETProcess import processModel as parts
from CADETProcess.fractionation import FractionationOptimizer
from CADETProcess.modelBuilder import BatchElution
from CADETProcess.optimization import COBYLA, OptimizationProblem
from CADETProcess.performance import PerformanceProduct
from CADETProcess.simulator import Cadet

from benchmarks.design_cases import batch_elution
from tests.support.cadet import find_cadet

FIRST_STEP, LAST_STEP = 100.0, 1.0  # COBYLA's, in seconds of cycle and of feed


def process_of(case, cycle_time, feed_duration):
    components = parts.ComponentSystem(case["components"])
    binding = parts.Langmuir(components, is_kinetic=False)
    binding.adsorption_rate, binding.desorption_rate, binding.capacity = case["ka"], case["kd"], case["qmax"]
    column = parts.LumpedRateModelWithoutPores(components, name="column")
    column.binding_model, column.length, column.diameter = binding, case["length"], case["diameter"]
    column.axial_dispersion, column.total_porosity = case["dispersion"], case["porosity"]
    return BatchElution(column, case["c_feed"], case["flow"], feed_duration, cycle_time)


def optimise(case):
    bounds = case["bounds"]
    middle = [float(np.mean(bounds[name])) for name in ("cycle_time", "feed_duration")]
    problem = OptimizationProblem("batch elution", use_diskcache=False)
    problem.add_evaluation_object(process_of(case, *middle))
    for name, path in (("cycle_time", "cycle_time"), ("feed_duration", "feed_duration.time")):
        problem.add_variable(path, lb=bounds[name][0], ub=bounds[name][1])
    problem.add_linear_constraint(["feed_duration.time", "cycle_time"], [1, -1])

    simulator, cutter = Cadet(install_path=find_cadet(5)), FractionationOptimizer()
    simulator.evaluate_stationarity = True
    problem.add_evaluator(simulator)
    options = {"purity_required": case["purity"], "ignore_failed": False, "allow_empty_fractions": False}
    problem.add_evaluator(cutter, kwargs=options)
    problem.add_objective(PerformanceProduct(ranking=[1, 1]), requires=[simulator, cutter], minimize=False)

    start = time.perf_counter()
    found = COBYLA(rhobeg=FIRST_STEP, tol=LAST_STEP).optimize(
        problem, x0=middle, save_results=False, use_checkpoint=False
    )
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "objective": abs(float(found.f[0, 0])), "evaluations": int(found.n_evals)}


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")  # it warns of the path to CADET at every run
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # it leaves files where it runs
        print(json.dumps(optimise(batch_elution(0.95)[0])))
