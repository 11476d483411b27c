"""Fitting an ideal mixture: each pure isotherm from its own rows, and then the departures from the mixture rows."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gprjax.binding.measurements import FEWEST_ROWS
from gprjax.binding.physical.base import Evidence
from gprjax.binding.physical.findings import findings
from gprjax.binding.physical.ideal.isotherm import IdealMixture
from gprjax.binding.physical.noise import BatchNoise, observed
from gprjax.binding.physical.sites.fit import fit_sites
from gprjax.binding.physical.sites.isotherm import SiteIsotherm
from gprjax.binding.physical.sites.variants import VARIANTS
from gprjax.binding.physical.table import CellFits, FitTable, FormFit, member
from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.compiled import compiled
from gprjax.core.solved import without_records
from gprjax.inference.laplace import Gaussian
from gprjax.inference.latent import CoefficientPrior, Linearised, Mode, Observed, Stage, find_mode

# How far a real mixture is from an ideal one, as standard deviations of logarithms.
_RIVALRY = 0.3
_SIZE = 0.1
_SIZE_BY_MASS = 0.5  # where the loadings are masses, and the molar masses are not known

_RISING = tuple(name for name, variant in VARIANTS.items() if not variant.may_fall)


def pure_rows(table: FitTable) -> np.ndarray:
    """(rows, states): where a state's component is the only one there."""
    return table.present & (table.present.sum(axis=1, keepdims=True) == 1)


def suits_ideal_mixture(table: FitTable) -> bool:
    """Whether there is a pure isotherm for each of several components, in one unit, and nothing else that varies."""
    if set(table.nbound) != {1} or len(table.nbound) < 2 or table.data.conditions.shape[1]:
        return False
    units = {label.unit for label in table.labels.outputs} if table.labels else {""}
    return len(units) == 1 and bool(np.all(np.sum(pure_rows(table) & table.used, axis=0) >= FEWEST_ROWS))


def fit_ideal_mixture(table: FitTable) -> FormFit:
    alone, count = pure_rows(table), len(table.nbound)
    fits = [fit_sites(table.part(alone[:, state], state), _RISING) for state in range(count)]
    pure = tuple(fit.build(fit.evidence) for fit in fits)
    assert all(isinstance(each, SiteIsotherm) for each in pure)

    prior = _prior(table)
    posterior = Gaussian(prior.mean, np.diag(prior.std))

    def build(evidence: Evidence | None) -> IdealMixture:
        coefficients = posterior.mean.reshape(count, count)
        return IdealMixture(coefficients, posterior.root, pure, table.data, evidence, table.labels)  # pyright: ignore[reportArgumentType]

    shape = len(_RISING), *table.used.shape
    cells = CellFits(np.zeros(shape), np.ones(shape), np.zeros(shape), np.dstack([fit.cells.behind for fit in fits]))
    residuals, parts = np.full(table.used.shape, np.nan), [*fits]
    if (table.used & ~alone).any():
        mode, mixed = _fit_mixture_rows(table, alone, build(None), prior)
        posterior, residuals, parts = mode.posterior, np.array(mixed.evidence.residuals), [*fits, mixed]
        for whole, own in zip(cells[:3], mixed.cells[:3], strict=True):
            whole[:] = own
    for state, fit in enumerate(fits):
        residuals[alone[:, state], state] = fit.evidence.residuals[:, 0]
        for whole, own in zip(cells[:3], fit.cells[:3], strict=True):
            whole[:, alone[:, state], state] = own[:, :, 0]

    records = [dataclasses.replace(fit.evidence, residuals=None) for fit in fits]
    evidence = dataclasses.replace(jax.tree.map(lambda *rows: np.concatenate(rows), *records), residuals=residuals)
    return FormFit(sum(fit.log_evidence for fit in parts), all(fit.converged for fit in parts), cells, evidence, build)


def _prior(table: FitTable) -> CoefficientPrior:
    unit = table.labels.outputs[0].unit.casefold() if table.labels else ""
    counts_molecules = not unit or "mol" in unit or "stp" in unit or unit in ("m", "mm")
    is_size = np.eye(len(table.nbound), dtype=bool).ravel()
    std = np.where(is_size, _SIZE if counts_molecules else _SIZE_BY_MASS, _RIVALRY)
    return CoefficientPrior(0 * std, std, np.where(is_size, 1.0, 2.0))


def _fit_mixture_rows(
    table: FitTable, alone: np.ndarray, ideal: IdealMixture, prior: CoefficientPrior
) -> tuple[Mode, FormFit]:
    """The departures from ideality, with the pure isotherms held as they are."""
    states = [rows._replace(used=rows.used & ~alone[:, state]) for state, rows in enumerate(table.states)]
    measured, chords = observed(states)
    c = pad_rows(np.asarray(table.cleaned.c), padded_size(len(alone)))
    scales = np.array([(rows.largest_c, rows.largest_q) for rows in states]).T
    first = Stage.first(prior.mean, measured, chords)
    mode = jax.device_get(_fit(without_records(ideal), c, scales, measured, prior, first))
    fit = findings(table, ["ideal"], member(mode, (None, None)), np.zeros((1, 1)), lambda _: ideal)
    # The pure rows have paid for their unit already.
    paid = sum(rows.log_unit for rows in table.states) - sum(rows.log_unit for rows in states)
    return mode, fit._replace(log_evidence=fit.log_evidence - paid)


@compiled
def _fit(
    ideal: IdealMixture, c: Array, scales: Array, measured: Observed, prior: CoefficientPrior, first: Stage
) -> Mode:
    noise, (largest_c, largest_q), count = measured.likelihood, scales, c.shape[1]
    assert isinstance(noise, BatchNoise)

    def loadings(vector: Array, shift: Array) -> tuple[Array, Array]:
        q = ideal.loadings_with(vector.reshape(count, count), c + (shift * largest_c)[None, :]).T / largest_q[:, None]
        return q, q

    def model(vector: Array) -> Linearised:
        (by_vector, by_c), q = jax.jacfwd(loadings, (0, 1), has_aux=True)(vector, jnp.zeros(count))
        slope = jnp.diagonal(by_c, axis1=0, axis2=2).T.ravel()
        # Where the tangent at the measured concentration meets each row's line.
        along = 1 / (1 + noise.ratio.ravel() * slope)
        values = measured.values + along * (q.ravel() - measured.values)
        return Linearised(values, along[:, None] * by_vector.reshape(q.size, -1), slope)

    return find_mode(model, measured, prior, first)
