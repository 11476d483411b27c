"""How often a design meets its limits on the true isotherm, over many synthetic data sets.

For each data set an isotherm is fitted, and two designs are made: one at probability 0.95, and one with the mean model.
Both are then run on the truth. The cost is the productivity that they lose there against a design that knows the truth.
`python -m benchmarks.design_accuracy CASE DATA_SETS` runs one case, "pulse" or "gradient", and prints each data set.
"""

import sys

import numpy as np

import gprjax
from benchmarks.design_cases import binary_pulse, gradient
from benchmarks.harness import Row, line

DATA_SETS = 40
CASES = {"pulse": binary_pulse, "gradient": gradient}


def study(case, data_sets, report=lambda *_: None):
    true_build, limits = case.builder(case.truth), case.limits
    ideal = gprjax.design(true_build, case.bounds, **limits)
    exact = gprjax.refine(ideal.process, 1e-4).solver

    def on_the_truth(isotherm, probability, seed):
        """Whether the design meets the limits, and its share of the ideal productivity. No design counts as a miss."""
        try:
            best = gprjax.design(case.builder(isotherm), case.bounds, **limits, probability=probability, key=seed)
        except gprjax.ConvergenceError:
            return False, np.nan
        solution = gprjax.simulate(true_build(**best.values).replace(solver=exact))
        pool = gprjax.pool(solution, limits["target"], cuts=best.cuts)
        meets = pool.purity >= limits["purity"] and pool.recovery >= limits["recovery"]
        return bool(meets), float(pool.productivity) / ideal.productivity.value

    results = []
    for seed in range(data_sets):
        isotherm = case.fitted(seed)
        results.append([on_the_truth(isotherm, probability, seed) for probability in (0.95, None)])
        report(seed, results[-1])
    for name, (meets, shares) in zip(("at 0.95", "with the mean model"), np.transpose(results, (1, 2, 0)), strict=True):
        note = (
            f"{int(meets.sum())} of {data_sets} meet them; {np.isnan(shares).sum()} found no design; "
            f"productivity {1 - np.nanmean(shares):.1%} below that with the truth known"
        )
        yield Row(f"{case.name}, {name}: misses the limits", 100 * (1 - meets.mean()), unit="%", note=note)


def rows():
    for case in CASES.values():
        yield from study(case(), DATA_SETS)


if __name__ == "__main__":
    for row in study(CASES[sys.argv[1]](), int(sys.argv[2]), lambda *each: print(*each, flush=True)):
        print(line(row))
