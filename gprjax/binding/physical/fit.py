"""Fitting the default isotherm: the forms that suit the table compete by evidence, and gross errors are left out.

| Form | Suits |
|---|---|
| sites | any table: each state has its own curve, which may have steps, a convex tail, or even fall |
| partition | conditions such as salt and pH, or several components on one surface |
| ideal mixture | pure isotherms of several components, with few mixture rows or none |
"""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from gprjax.binding.measurements import competition_is_measured
from gprjax.binding.physical.base import ShapedIsotherm
from gprjax.binding.physical.blunders import without_blunders
from gprjax.binding.physical.ideal.fit import fit_ideal_mixture, pure_rows, suits_ideal_mixture
from gprjax.binding.physical.partition.fit import fit_partition
from gprjax.binding.physical.sites.fit import fit_sites
from gprjax.binding.physical.table import FitTable, FormFit
from gprjax.core.errors import ConvergenceError

# Where both fit conditions alike, the partition form is preferred by this many nats: it alone goes on beyond the data.
_EXTRAPOLATION_ODDS = 10.0
_MOSTLY_PURE = 0.5  # of the rows; with fewer pure ones, the mixture rows say more than a theory would
_SLOW_CELLS = 2000  # loadings times inputs, from which a fit takes long enough to say that it has begun


def fit_shaped(
    table: FitTable, variant: str | None = None, row_numbers: np.ndarray | None = None, sources: Sequence[str] = ()
) -> ShapedIsotherm:
    """The default isotherm: from all variants, or only the one named. Rows have `row_numbers` in their `sources`."""
    if table.used.size * table.data.inputs.shape[1] > _SLOW_CELLS:
        logging.getLogger("gprjax").info("Fitting %d bound states to %d rows", *table.used.shape[::-1])
    table, best = without_blunders(table, lambda table: _fit_forms(table, variant))
    if not best.converged:
        raise ConvergenceError(
            "The isotherm's fit did not converge. Check that each column holds what its name says, or fit a plain "
            "kernel such as mlp."
        )
    numbers = None if row_numbers is None else np.asarray(row_numbers, float)
    files = tuple(str(sources[int(row)]) for row, _ in np.argwhere(table.left_out)) if len(set(sources)) > 1 else ()
    outliers = table.left_out.astype(float)
    return best.build(dataclasses.replace(best.evidence, outliers=outliers, row_numbers=numbers, outlier_files=files))


def _fit_forms(table: FitTable, variant: str | None) -> list[FormFit]:
    """The fit of each form that suits the table, with its prior odds in its evidence."""
    has_conditions = table.data.inputs.shape[1] > len(table.binders)
    shares_a_surface = max(table.nbound) == 1 and all(rows.largest_q > 0 for rows in table.states)
    if not shares_a_surface or not (has_conditions or len(table.binders) > 1):
        return [fit_sites(table, [variant]) if variant else fit_sites(table)]

    if variant == "mass-action" and (fit := fit_partition(table, lambda own: own.is_mass_action)):
        return [fit]
    if variant == "langmuir" and not has_conditions:
        return [fit_sites(table, [variant]), *filter(None, [fit_partition(table, lambda own: own.is_langmuir)])]
    if variant:
        return [fit_sites(table, [variant])]

    competition, ideal = competition_is_measured(table.data, table.nbound), suits_ideal_mixture(table)
    if ideal and not competition:
        return [fit_ideal_mixture(table)]
    partition = fit_partition(table)
    assert partition is not None
    fits = [partition._replace(log_evidence=partition.log_evidence + _EXTRAPOLATION_ODDS * has_conditions)]
    if competition:  # the site form knows of competition only what the rows show
        fits.append(fit_sites(table))
    if ideal and np.mean(pure_rows(table).any(axis=1)) >= _MOSTLY_PURE:
        fits.append(fit_ideal_mixture(table))
    return fits
