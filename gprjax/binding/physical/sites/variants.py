"""The variants of the site curve. Each is a prior over the same coefficients, and the evidence weighs them.

A variant expects one classical law, such as Langmuir's or Tóth's, by fixing the coefficients that the law lacks. Its
GPs then let the curve depart from that law as far as the data ask.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gprjax.binding.physical.coefficients import flatten
from gprjax.binding.physical.gp_priors import cosine_spectrum
from gprjax.binding.physical.sites.curve import MODES, TRENDS, WAVES, Coefficients, shapes
from gprjax.inference.latent import CoefficientPrior
from gprjax.kernels import Kernel, Matern

Normal = tuple[float, float]  # a mean and a standard deviation

_OFF: Normal = (0.0, 0.0)  # a factor of one
_ABSENT: Normal = (-40.0, 0.0)  # a factor of zero
_UNSATURATED: Normal = (-30.0, 0.0)  # an affinity so low that the site never fills
_ZEROS = Coefficients(*[0.0] * len(Coefficients._fields))

# The groups of coefficients that share a scale, which the evidence sets.
_BEND, _RIVALS, _WAVES = 1, 2, 3

# The GP on another input. Its cosines span twice that input's range, which is the unit of this length.
_WAVE_KERNEL = Matern(lengthscale=0.55, nu=1.5)  # pyright: ignore[reportArgumentType]


class Variant(NamedTuple):
    """Priors on logarithms, with concentrations in units of the largest measured."""

    affinity: Normal = (2.0, 2.5)
    exponent: Normal = _OFF
    heterogeneity: Normal = _OFF
    second_site: Normal = _ABSENT
    second_affinity: Normal = _OFF
    second_exponent: Normal = _OFF
    growth: Normal = _ABSENT
    bend: float = 0.03  # the size of the GP g, which bends the law
    bend_length: float = 0.356  # its lengthscale, as a share of the largest loading
    conditions: float = 1.0  # how freely conditions act, beyond a power law in the affinity
    may_fall: bool = False
    log_odds: float = 0.0  # of this variant before any data

    @property
    def bend_kernel(self) -> Kernel:
        return Matern(lengthscale=self.bend_length, nu=2.5)  # pyright: ignore[reportArgumentType]


VARIANTS = {
    "langmuir": Variant(bend=0.0, log_odds=1.5),
    "two-site": Variant(affinity=(3.5, 2.0), second_site=(-0.5, 1.3), second_affinity=(0.0, 1.8), log_odds=0.5),
    "sips": Variant(exponent=(0.0, 0.6)),
    "toth": Variant(affinity=(3.0, 2.5), heterogeneity=(-0.5, 0.7)),
    "mass-action": Variant(affinity=(3.0, 2.5), heterogeneity=(-0.6, 0.4), bend=0.2, conditions=0.03, log_odds=-0.5),
    "power-law": Variant(affinity=_UNSATURATED, exponent=(-0.5, 0.7)),
    "multilayer": Variant(affinity=(3.0, 2.0), second_site=(0.5, 1.2), second_affinity=_UNSATURATED, growth=(0.3, 1.0)),
    "s-shaped": Variant(
        affinity=(1.5, 2.0), second_site=(1.0, 1.5), second_affinity=(1.0, 1.0), second_exponent=(1.1, 0.6)
    ),
    "flexible": Variant(exponent=(0.0, 0.5), heterogeneity=(-0.2, 0.5), bend=0.4, bend_length=0.237, log_odds=-1.0),
    "steps": Variant(
        affinity=(3.0, 2.5),
        exponent=(0.0, 0.5),
        second_site=(0.0, 1.5),
        second_affinity=(1.0, 1.5),
        second_exponent=(0.5, 1.0),
        bend=0.3,
        bend_length=0.142,
        log_odds=-1.5,
    ),
    "falling": Variant(
        second_site=(-0.5, 1.0), second_affinity=(-0.5, 1.0), bend=1.5, bend_length=0.285, may_fall=True, log_odds=-6.0
    ),
}


@cache
def prior(variant: Variant, competes: tuple[bool, ...]) -> CoefficientPrior:
    """The prior of one state's coefficients. `competes` says which of its other inputs are rivals for its sites."""
    law = {
        "capacity": (0.0, 0.0 if variant.may_fall else 1.0),
        "affinity": (variant.affinity, variant.second_affinity),
        "exponent": (variant.exponent, variant.second_exponent),
        "heterogeneity": variant.heterogeneity,
        "second_site": variant.second_site,
        "growth": variant.growth,
    }
    mean = _ZEROS._replace(**{name: np.array(normal)[..., 0] for name, normal in law.items()})
    std = _ZEROS._replace(**{name: np.array(normal)[..., 1] for name, normal in law.items()})

    spectrum = cosine_spectrum(variant.bend_kernel, MODES)
    # A constant in g matters only to a slope that is not normalised.
    bend = variant.bend * np.append(variant.may_fall, spectrum[1:] / spectrum[0])
    rival = np.array(competes, bool)[:, None]
    std = _with_other_inputs(std._replace(bend=bend, tail=0.5 * (variant.bend > 0)), variant, rival)

    trends = np.where(rival, _RIVALS, 0) * np.ones(TRENDS)
    features = np.hstack([trends, np.full((len(rival), WAVES), _WAVES)])
    group = _ZEROS._replace(
        bend=_BEND,
        capacity_shift=features,
        affinity_shift=features,
        second_affinity_shift=trends,
        exponent_shift=trends,
        ratio_shift=trends,
    )
    return CoefficientPrior(*(flatten(parts, shapes(len(rival))) for parts in (mean, std, group)))


def _with_other_inputs(std: Coefficients, variant: Variant, rival: np.ndarray) -> Coefficients:
    """`std` with the standard deviations of what rivals and conditions do, over the range of the data.

    A rival acts mostly by taking sites, so its other effects are small. A condition may change an affinity by decades.
    """
    bends, two_sites = variant.bend > 0, variant.second_site != _ABSENT
    freedom = np.where(rival, bends, variant.conditions)  # in Langmuir's law, rivals have no other effect
    spectrum = cosine_spectrum(_WAVE_KERNEL, WAVES + 1)[1:]
    waves = freedom * np.where(rival, 0.3, 1) * spectrum / spectrum[0]
    logarithmic_trend = np.arange(TRENDS + WAVES) == 1
    power_law = ~rival * 4.0 * (1 - variant.conditions) * logarithmic_trend

    def trends(of_rival: float, of_condition: float) -> np.ndarray:
        return freedom * np.where(rival, of_rival, of_condition) * np.ones(TRENDS)

    between_inputs = np.where(rival | rival.T, 0.1 * bends, 1.5)
    return std._replace(
        ratio=np.array([[1.8], [1.0 * two_sites]]) * rival.T,
        capacity_shift=np.hstack([trends(0.05, 0.4), 0.05 * waves]),
        affinity_shift=np.hstack([trends(0.15, 4.0), 0.15 * waves]) + power_law,
        second_affinity_shift=two_sites * trends(0.15, 1.0),
        exponent_shift=bends * trends(0.03, 0.03),
        ratio_shift=rival.any() * (trends(0.15, 1.5) + power_law[:, :TRENDS] / 3),
        interaction=between_inputs[np.triu_indices(len(rival), 1)],
    )


@cache
def starts(variant: Variant, others: int) -> list[np.ndarray]:
    """Where searches begin, in the prior's standard deviations from its mean. Only the two affinities vary."""
    has_a_step = variant.second_exponent[1] > 0 and variant.second_affinity[0] > 0
    if has_a_step:
        offsets = [(0.0, -0.6), (0.3, 0.2), (-0.6, 1.2)]  # a late, a middle and an early step
    elif variant.affinity[1] > 0:
        offsets = [(-0.4, 0.0), (0.6, 0.0)]  # weak and strong binding
    else:
        offsets = [(0.0, 0.0)]
    return [flatten(_ZEROS._replace(affinity=offset), shapes(others)) for offset in offsets]
