"""The uncertainty of an estimated isotherm: a mixture of the variants that remain, each with its Laplace posterior."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.binding.physical.base import Evidence
from gprjax.binding.physical.findings import MEMBERS
from gprjax.binding.physical.sites.isotherm import SiteIsotherm
from gprjax.core.labels import Labels
from gprjax.estimation.conclusion import FitUncertainty
from gprjax.estimation.isotherm.first_guess import measurements
from gprjax.estimation.isotherm.linearisation import Concentrations, Linearisation
from gprjax.estimation.isotherm.problem import IsothermProblem
from gprjax.estimation.isotherm.variant_choice import IN_THE_RUNNING, Round, VariantChoice
from gprjax.estimation.isotherm.variant_fits import VariantFit
from gprjax.inference.laplace import Gaussian, Mixture, likeliest
from gprjax.inference.least_squares import LinearFit

_CLOSE = 5.0  # nats behind the leader; a variant that is farther back would weigh less than 1%
_LEAST_WEIGHT = 0.02  # of a member, since each slows every later simulation
# A formula that fits where the experiments went need not hold elsewhere, and no evidence can say that it does. So this
# variant always stays a member, with a weight that is just enough to show in a 95% band.
_OPEN_VARIANT = "flexible"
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

    of_levels, of_moves = [], []
    for name, (_, variant) in members.items():
        move, by_levels = linearisation.move_to(variant.levels)
        assumed = _laplace(linearisation, variant, by_levels, choice.problem.priors[name].std)
        posterior = assumed.with_scatter(by_levels.T @ excess @ by_levels)
        of_levels.append(posterior)
        of_moves.append(Gaussian(move, by_levels @ posterior.root))

    weights = np.array([weight for weight, _ in members.values()])
    weights /= weights.sum()
    bands = np.linalg.norm(linearisation.jacobian @ Mixture(weights, of_moves).collapsed().root, axis=1)
    return FitUncertainty(Mixture(weights, of_levels), bands, noise), ranking


def _members(choice: VariantChoice, last: Round) -> tuple[dict[str, tuple[float, VariantFit]], VariantRanking]:
    """The variants that make up the result, best first, each with its weight and its fit."""
    linearisation, damping, fits, leader = last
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

    if _OPEN_VARIANT in fits and leader != _OPEN_VARIANT and weights.get(_OPEN_VARIANT, 0) < _OPEN_WEIGHT:
        refitted = choice.fit_variants(linearisation, damping, [_OPEN_VARIANT], fresh=True)
        if choice.try_out(linearisation, refitted[_OPEN_VARIANT]).surprise < IN_THE_RUNNING:
            fits = fits | refitted
            weights[_OPEN_VARIANT] = _OPEN_WEIGHT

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
    return Gaussian.from_slopes(variant.levels, slopes, np.where(variant.spread > 0, variant.spread, prior_std))


def as_isotherm(
    problem: IsothermProblem,
    posterior: Mixture,
    ranking: VariantRanking | None,
    probed: Concentrations,
    labels: Labels | None,
) -> SiteIsotherm:
    """The mixture as an ordinary default isotherm, in which each state has its own part of the posterior.

    Its data are the batch rows and, without loadings, the concentrations that the experiments `probed`. Those say where
    it is known. Without a `ranking` the search ended early, and the posterior's root is NaN.
    """
    states, per_state = problem.spread.shape
    coefficients, roots = [], []
    for state in range(states):
        own = slice(state * per_state, (state + 1) * per_state)
        parts = [Gaussian(member.mean[own], member.root[own]) for member in posterior.members]
        coefficients.append([part.mean for part in parts])
        roots.append([part.root if ranking is None else part.compressed().root for part in parts])

    c = np.vstack([problem.batch.rows.c, probed[np.lexsort(probed.T)]])
    q = np.vstack([problem.batch.rows.q, np.full((len(probed), states), np.nan)])
    weights = np.tile(posterior.weights, (states, 1))
    return SiteIsotherm(
        coefficients=np.array(coefficients),
        root=np.array(roots),
        weights=weights,
        may_fall=np.zeros_like(weights),
        frame=problem.frame,
        data=measurements(c, q),
        evidence=None if ranking is None else _evidence(ranking, q.shape),
        nbound=problem.nbound,
        labels=labels,
    )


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
