"""The uncertainty of an estimated isotherm: a mixture of the variants that remain, each with its Laplace posterior."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.physical.base import Evidence, ShapedIsotherm, along_the_data
from gprjax.binding.physical.findings import MEMBERS
from gprjax.core.compiled import compiled
from gprjax.core.labels import Labels
from gprjax.estimation.conclusion import FitUncertainty
from gprjax.estimation.isotherm.batch_data import measurements
from gprjax.estimation.isotherm.form import Concentrations, CurvePoints
from gprjax.estimation.isotherm.linearisation import Linearisation
from gprjax.estimation.isotherm.problem import IsothermProblem
from gprjax.estimation.isotherm.variant_choice import IN_THE_RUNNING, Round, VariantChoice
from gprjax.estimation.isotherm.variant_fits import VariantFit
from gprjax.inference.laplace import Gaussian, Mixture, likeliest
from gprjax.inference.latent import Linearised
from gprjax.inference.least_squares import LinearFit

_CLOSE = 5.0  # nats behind the leader; a variant that is farther back would weigh less than 1%
_LEAST_WEIGHT = 0.02  # of a member, since each slows every later simulation
# A formula that fits where the experiments went need not hold elsewhere, and no evidence can say that it does. So the
# open variant always stays a member, with a weight that is just enough to show in a 95% band.
_OPEN_WEIGHT = 0.06


class VariantRanking(NamedTuple):
    """What the evidence said of every variant."""

    names: tuple[str, ...]
    probability: Float[np.ndarray, " variants"]
    log_evidence: Float[np.ndarray, " variants"]


def joint_uncertainty(choice: VariantChoice, last: Round) -> tuple[FitUncertainty, VariantRanking]:
    """The posterior of the coefficients together with the other freed values, after the last round of a search."""
    linearisation = last.linearisation
    noise = choice.noise(last)
    members, ranking = _members(choice, last)
    excess = noise.excess_scatter(linearisation.jacobian, linearisation.weights)

    of_levels, of_moves, prior_stds = [], [], []
    for name, (_, variant) in members.items():
        move, by_levels = linearisation.move_to(variant.levels)
        # The evidence all but removes a GP that it has no need of, but it cannot show that none is there.
        prior_stds.append(np.maximum(variant.spread, choice.problem.priors[name].std))
        assumed = _laplace(linearisation, variant, by_levels, prior_stds[-1])
        posterior = assumed.with_scatter(by_levels.T @ excess @ by_levels)
        of_levels.append(posterior)
        of_moves.append(Gaussian(move, by_levels @ posterior.root))

    weights = np.array([weight for weight, _ in members.values()])
    weights /= weights.sum()
    bands = np.linalg.norm(linearisation.jacobian @ Mixture(weights, of_moves).collapsed().root, axis=1)
    uncertainty = FitUncertainty(Mixture(weights, of_levels), bands, noise)
    may_be_exact = not choice.problem.form.variants[next(iter(members))].approximates
    return uncertainty.allowing_for_misfit(choice.fit, prior_stds, may_be_exact), ranking


def _members(choice: VariantChoice, last: Round) -> tuple[dict[str, tuple[float, VariantFit]], VariantRanking]:
    """The variants that make up the result, best first, each with its weight and its fit."""
    linearisation, damping, fits, leader = last
    open_variant = choice.problem.form.open_variant
    close = [name for name, each in fits.items() if each.score > fits[leader].score - _CLOSE or name == leader]
    if damping:  # the rivals may have been fitted under less
        fits = fits | choice.fit_variants(linearisation, damping, [name for name in close if name != leader])

    # So far the rivals' misfits were only predicted.
    names = tuple(fits)
    scores = np.full(len(names), -np.inf)
    for name in close:
        scores[names.index(name)] = fits[name].score - choice.try_out(linearisation, fits[name]).surprise
    kept, shares = likeliest(scores, MEMBERS)
    weights = {names[i]: float(share) for i, share in zip(kept, shares, strict=True) if share > _LEAST_WEIGHT}

    if open_variant in fits and leader != open_variant and weights.get(open_variant, 0) < _OPEN_WEIGHT:
        refitted = choice.fit_variants(linearisation, damping, [open_variant], fresh=True)
        if choice.try_out(linearisation, refitted[open_variant]).surprise < IN_THE_RUNNING:
            fits = fits | refitted
            weights[open_variant] = _OPEN_WEIGHT

    log_evidence = np.array([each.log_evidence for each in last.fits.values()])
    ranking = VariantRanking(names, np.bincount(kept, shares, len(names)), log_evidence)
    return {name: (weight, fits[name]) for name, weight in weights.items()}, ranking


def _laplace(
    linearisation: Linearisation,
    variant: VariantFit,
    by_levels: Float[np.ndarray, "directions unknowns"],
    prior_std: Float[np.ndarray, " unknowns"],
) -> Gaussian:
    """One variant's posterior under white noise. Neither the damping nor a bound that it rests on narrows it."""
    directions = len(by_levels)
    reduced = LinearFit(linearisation.weighted, linearisation.residuals, np.zeros(directions)).compressed()
    slopes = np.vstack([reduced.slopes @ by_levels, linearisation.batch_slopes(variant.levels)])
    return Gaussian.from_slopes(variant.levels, slopes, prior_std)


def as_isotherm(
    problem: IsothermProblem,
    posterior: Mixture,
    ranking: VariantRanking | None,
    probed: Concentrations,
    labels: Labels | None,
) -> ShapedIsotherm:
    """The mixture as an ordinary default isotherm.

    Its data are the batch rows and, without loadings, the concentrations that the experiments `probed`. Those say where
    it is known. Without a `ranking` the search ended early, and the posterior's root is NaN.
    """
    form, own = problem.form, slice(problem.coefficients)
    members = [Gaussian(member.mean[own], member.root[own]) for member in posterior.members]
    c = np.vstack([form.batch.rows.c, probed[np.lexsort(probed.T)]])
    q = np.vstack([form.batch.rows.q, np.full((len(probed), sum(form.nbound)), np.nan)])
    evidence = None if ranking is None else _evidence(ranking, q.shape)
    return form.isotherm(Mixture(posterior.weights, members), measurements(c, q), evidence, labels)


@compiled
def drawn_along_curves(points: CurvePoints, size: int, mode: Array, root: Array, white: Array) -> Array:
    """Levels for each row of standard normal numbers, which follow the curved valleys of the first `size` unknowns."""

    def linearised(levels: Array) -> Linearised:
        values, slopes = points.curves(levels[:size])
        jacobian = jax.scipy.linalg.block_diag(*slopes, jnp.eye(len(levels) - size))
        return Linearised(jnp.append(values, levels[size:]), jacobian)

    return jax.lax.map(lambda own: along_the_data(linearised, mode, root, own), white)


def _evidence(ranking: VariantRanking, data_shape: tuple[int, ...]) -> Evidence:
    """The same for all states. Chromatograms have no rows to leave out, so those entries are NaN."""
    states = data_shape[1]
    tables = {
        "probability": np.tile(ranking.probability, (states, 1)),
        "log_evidence": np.tile(ranking.log_evidence, (states, 1)),
        "leave_one_out": np.full((states, len(ranking.names)), np.nan),
        "noise": np.zeros((states, 2)),
        "residuals": np.full(data_shape, np.nan),
    }
    return Evidence(ranking.names, **tables)  # pyright: ignore[reportArgumentType]
