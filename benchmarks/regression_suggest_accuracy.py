"""`suggest` beside BoTorch's default log expected improvement, on synthetic problems without noise.

Both start from the same Latin hypercube, and fit again after each run. The regret is that of the best feasible run, as
a median over the seeds.
"""

import warnings
from typing import NamedTuple

import numpy as np
from numpy import cos, pi, sin

import gprjax
from benchmarks.harness import Row
from benchmarks.regression_functions import FUNCTIONS, Function

SEEDS = range(20)


class Problem(NamedTuple):
    """Minimise `cost` where every limit is at most zero."""

    cost: Function
    minimum: float
    first_runs: int
    suggestions: int
    limits: tuple = ()

    def measure(self, X):
        return np.column_stack([self.cost(X), *(limit(*X.T) for limit in self.limits)])


PROBLEMS = {
    "Branin": Problem(FUNCTIONS["Branin"], 0.397887, 6, 18),
    "Hartmann 6": Problem(FUNCTIONS["Hartmann 6"], -3.32237, 14, 30),
    "Gramacy, constrained": Problem(
        Function(lambda a, b: a + b, [(0, 1)] * 2),
        0.599788,
        6,
        18,
        (lambda a, b: 1.5 - a - 2 * b - sin(2 * pi * (a**2 - 2 * b)) / 2, lambda a, b: a**2 + b**2 - 1.5),
    ),
    "Gardner, constrained": Problem(
        Function(lambda a, b: cos(2 * a) * cos(b) + sin(a), [(0, 6)] * 2),
        -1.888751,
        6,
        18,
        (lambda a, b: cos(a + b) + 0.5,),
    ),
}


def by_gprjax(X, Y, bounds):
    cost, *limits = (gprjax.fit(X, y) for y in Y.T)
    constraints = [gprjax.Constraint(limit, below=0) for limit in limits]
    return gprjax.suggest(cost, bounds, goal="minimise", subject_to=constraints)


def by_botorch(X, Y, bounds):
    import torch
    from botorch.acquisition.analytic import LogConstrainedExpectedImprovement, LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(len(X))
    box, feasible = torch.tensor(bounds, dtype=torch.float64).T, np.all(Y[:, 1:] <= 0, axis=1)
    best = Y[feasible, 0].min() if feasible.any() else Y[:, 0].max()
    with warnings.catch_warnings(action="ignore"):
        model = SingleTaskGP(torch.tensor(X), torch.tensor(Y), input_transform=Normalize(len(bounds), bounds=box))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        if limits := dict.fromkeys(range(1, Y.shape[1]), (None, 0.0)):
            gain = LogConstrainedExpectedImprovement(model, best, 0, limits, maximize=False)
        else:
            gain = LogExpectedImprovement(model, best, maximize=False)
        return optimize_acqf(gain, box, q=1, num_restarts=8, raw_samples=512)[0].numpy()[0]


def regret(problem, propose, seed):
    X = problem.cost.design(problem.first_runs, np.random.default_rng(seed))
    for _ in range(problem.suggestions):
        X = np.vstack([X, propose(X, problem.measure(X), problem.cost.bounds)])
    Y = problem.measure(X)
    return Y[np.all(Y[:, 1:] <= 0, axis=1), 0].min(initial=np.inf) - problem.minimum


def rows():
    for name, problem in PROBLEMS.items():
        ours, theirs = (np.median([regret(problem, by, seed) for seed in SEEDS]) for by in (by_gprjax, by_botorch))
        yield Row(f"{name}: regret after {problem.suggestions} suggestions", ours, "BoTorch", theirs, "")
