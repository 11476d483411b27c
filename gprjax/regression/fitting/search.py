"""One output's fit: pose the problem, explore it, and look again if the residuals are not noise."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.checks import on_device
from gprjax.core.devices import split_rows
from gprjax.core.errors import InputError
from gprjax.core.pointwise import compiled_query
from gprjax.kernels import Kernel
from gprjax.regression.exact import GP
from gprjax.regression.fitting import guesses
from gprjax.regression.fitting.batches import Search
from gprjax.regression.fitting.explorer import Explorer
from gprjax.regression.fitting.guesses import Guess, Spread
from gprjax.regression.fitting.objective import Hyperposterior, Layout, Wishes, pose
from gprjax.regression.posterior import AbstractGP
from gprjax.regression.sparse import SparseGP, scatter

SCOUTED_ROWS = 20_000  # a sparse fit of more rows searches on this many, and then polishes on all
_FURTHER_STARTS = 4
# Inducing points move in units of this many standard deviations, which gives them about the hyperparameters' curvature.
_INDUCING_UNIT = 8.0


class FitOptions(NamedTuple):
    """The options of `fit` that hold for every output."""

    kernel: Any
    mean: Any
    inducing: int | np.ndarray | None
    wishes: Wishes
    uncertain: bool
    starts: int | None
    devices: Sequence[Any] | None


class _Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray  # NaN where missing
    noise: np.ndarray | None  # the known variance: one, or one per row

    def take(self, rows: np.ndarray) -> "_Data":
        return _Data(self.X[rows], self.y[rows], self.noise[rows] if np.ndim(self.noise) else self.noise)  # pyright: ignore[reportOptionalSubscript]


def search(plan: FitOptions, X: np.ndarray, y: np.ndarray, noise: np.ndarray | None) -> Search:
    """Fit one output, with NaN where y is missing. `noise` is its known variance, one or one per row."""
    whole, rows = _Data(X, y, noise), np.flatnonzero(~np.isnan(y))
    if partial := plan.inducing is not None and len(rows) > SCOUTED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, SCOUTED_ROWS, replace=False))
    posed = _pose(plan, whole.take(rows))
    scouted = whole.take(rows) if partial else whole
    explorer = _explorer(*posed, scouted, plan.devices)
    uncertain = plan.uncertain and not partial  # so many rows leave no doubt that would show

    found = yield from explorer.first()
    if thorough := plan.starts is not None or explorer.may_be_fooled(found):
        found = yield from explorer.again(found, plan.starts or _FURTHER_STARTS)
    model = yield from explorer.finish(found, uncertain)
    # In several inputs, inducing points always leave a pattern, which no other start would remove.
    if not thorough and (plan.inducing is None or X.shape[1] == 1):
        residuals = np.asarray(_residuals(model))[np.flatnonzero(~np.isnan(scouted.y))]
        if guesses.has_pattern(X[rows], residuals):
            other = yield from explorer.again(found, _FURTHER_STARTS)
            if other is not found:
                found, model = other, (yield from explorer.finish(other, uncertain))
    if not partial:
        return model
    logging.getLogger("gprjax").info("Searched on %s rows; now polishing on all", f"{len(rows):,}")
    explorer = _explorer(*posed, whole, plan.devices)
    found = yield from explorer.descend(explorer.problem, found.point[None])
    return (yield from explorer.finish(found, False))


def _pose(plan: FitOptions, data: _Data) -> tuple[Hyperposterior, Layout]:
    """The problem, with its scales taken from these rows, and as yet without data."""
    X, y, noise = data
    inputs, target = Spread.of(X), Spread.of(y)
    mean = guesses.choose_mean(plan.mean, X, y, inputs, target)
    centred = plan.mean is None or (isinstance(plan.mean, str) and plan.mean != "zero")
    kernel = guesses.choose_kernel(plan.kernel, inputs, target, centred)
    left = y - (target.centre if centred else 0 if mean is None else np.asarray(mean(on_device(X))))
    if not np.all(np.isfinite(left)):
        raise InputError("The mean function is not finite at every row of X. Correct it, or its starting values.")
    variance = float(np.mean(left**2) if not centred and np.any(left) else target.scale**2)
    hints = guesses.kernel_guesses(kernel, X, left, variance) | guesses.mean_guesses(mean, inputs, variance)
    hints["noise_variance"] = guesses.noise_guess(variance)

    fields = {"kernel": kernel, "X": X[:1], "y": y[:1], "measured": np.ones(1), "mean": mean}
    fields["noise_variance"] = np.asarray(hints["noise_variance"].value if noise is None else 0.0)
    if plan.inducing is not None:
        points = plan.inducing if isinstance(plan.inducing, np.ndarray) else scatter(X, plan.inducing, inputs.scale)
        fields["inducing"], hints["inducing"] = points, Guess(points, unit=_INDUCING_UNIT * inputs.scale)
    held = {"noise_variance": noise is not None, "mean": not (callable(plan.mean) or isinstance(plan.mean, str))}
    model = (GP if plan.inducing is None else SparseGP).unsolved(**fields)
    problem, layout = pose(model, hints, plan.wishes, [head for head in held if held[head]], plan.kernel is None)
    if not isinstance(plan.kernel, Kernel):  # only a kernel that the user built has values of its own
        axes, own = problem.axes, layout.under("kernel")
        axes.given[own] = np.exp(axes.typical[own])
    return problem, layout


def _explorer(problem: Hyperposterior, layout: Layout, data: _Data, devices: Sequence[Any] | None) -> Explorer:
    """An explorer of the problem on these rows, padded to a size that other tables share."""
    shards = len(devices) if devices else 1
    size = -(-padded_size(len(data.X)) // shards) * shards
    missing = np.isnan(data.y)
    tables = [pad_rows(data.X, size), pad_rows(np.where(missing, 0, data.y), size, 0), pad_rows(1.0 - missing, size, 0)]
    known = np.zeros(()) if data.noise is None else data.noise
    tables += [pad_rows(known, size)] if known.ndim else []

    def on(arrays: list[Array], shards: int) -> Hyperposterior:
        model = problem.model.altered(X=arrays[0], y=arrays[1], measured=arrays[2])
        return dataclasses.replace(problem, model=model, known_noise=arrays[3] if known.ndim else known, shards=shards)

    # Tables that need no padding are still copies, so no later change to the caller's arrays reaches the model.
    local = on(jax.device_put(tables), 1)
    shared = on(split_rows(tables, devices), shards) if devices and shards > 1 else local
    return Explorer(shared, local, layout, int(np.sum(~missing)))


@compiled_query
def _residuals(model: AbstractGP) -> Array:
    return model.solution.weights * model.noise_variance if isinstance(model, GP) else model.y - model.mean_at(model.X)
