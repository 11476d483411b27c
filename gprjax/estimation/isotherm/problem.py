"""What stays the same while an isotherm is estimated: its form, and the priors of its variants.

The unknowns are the form's coefficients, and then the other values that were freed.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.estimation.isotherm.form import Form
from gprjax.inference.latent import CoefficientPrior
from gprjax.inference.space import Space

_OTHER_SPREAD = 3.0  # in levels, for a freed value without a prior: the evidence needs one, and this is a factor of 20


class IsothermProblem(NamedTuple):
    """`priors` hold one for each variant that may be chosen, over all unknowns.

    `spread` is each coefficient's largest prior standard deviation in any variant.
    """

    form: Form
    priors: dict[str, CoefficientPrior]
    spread: Float[np.ndarray, "blocks coefficients"]

    @classmethod
    def of(cls, form: Form, variants: list[str], space: Space) -> "IsothermProblem":
        """For these variants. `space` gives the priors of the unknowns that are no coefficients."""
        spread = np.max([each.prior.std for each in form.variants.values()], axis=0)
        others = space.take(slice(spread.size, None))
        precision = np.where(others.prior_precision > 0, others.prior_precision, _OTHER_SPREAD**-2)
        of_others = CoefficientPrior(others.prior_mean, precision**-0.5, np.zeros(others.size))
        priors = {name: CoefficientPrior(*map(np.append, form.variants[name].prior, of_others)) for name in variants}
        return cls(form, priors, spread.reshape(form.blocks, -1))

    @property
    def coefficients(self) -> int:
        """How many of the unknowns are coefficients."""
        return self.spread.size
