"""The default isotherm's variants. Each is a prior over the same curve, and the evidence weighs them."""

from typing import NamedTuple

import numpy as np

from gprjax.binding.physical.curve import MODES, TRENDS, WAVES, Coefficients, Frame, flatten

Normal = tuple[float, float]  # a mean and a standard deviation

_OFF: Normal = (0.0, 0.0)
_ABSENT: Normal = (-40.0, 0.0)

# Coefficients in one group share a scale that the evidence sets. Group 0 keeps its prior.
GROUPS = 4
_BEND, _RIVALS, _WAVES = 1, 2, 3


class Variant(NamedTuple):
    """Priors on logarithms, with concentrations in units of the largest measured."""

    affinity: Normal = (2.0, 2.5)
    exponent: Normal = _OFF
    heterogeneity: Normal = _OFF
    second_site: Normal = _ABSENT
    second_affinity: Normal = _OFF
    second_exponent: Normal = _OFF
    growth: Normal = _ABSENT
    bend: float = 0.03
    conditions: float = 1.0  # how freely conditions act, beyond a power law in the affinity
    smooth_modes: float = 2.0
    may_fall: bool = False
    log_odds: float = 0.0


VARIANTS = {
    "langmuir": Variant(bend=0.0, log_odds=1.5),
    "two-site": Variant(affinity=(3.5, 2.0), second_site=(-0.5, 1.3), second_affinity=(0.0, 1.8), log_odds=0.5),
    "sips": Variant(exponent=(0.0, 0.6)),
    "toth": Variant(affinity=(3.0, 2.5), heterogeneity=(-0.5, 0.7)),
    "mass-action": Variant(affinity=(3.0, 2.5), heterogeneity=(-0.6, 0.4), bend=0.2, conditions=0.03, log_odds=-0.5),
    "power-law": Variant(affinity=(-30.0, 0.0), exponent=(-0.5, 0.7)),
    "multilayer": Variant(affinity=(3.0, 2.0), second_site=(0.5, 1.2), second_affinity=(-30.0, 0.0), growth=(0.3, 1.0)),
    "s-shaped": Variant(
        affinity=(1.5, 2.0), second_site=(1.0, 1.5), second_affinity=(1.0, 1.0), second_exponent=(1.1, 0.6)
    ),
    "flexible": Variant(exponent=(0.0, 0.5), heterogeneity=(-0.2, 0.5), bend=0.4, smooth_modes=3.0, log_odds=-1.0),
    "steps": Variant(
        affinity=(3.0, 2.5),
        exponent=(0.0, 0.5),
        second_site=(0.0, 1.5),
        second_affinity=(1.0, 1.5),
        second_exponent=(0.5, 1.0),
        bend=0.3,
        smooth_modes=5.0,
        log_odds=-1.5,
    ),
    "falling": Variant(second_site=(-0.5, 1.0), second_affinity=(-0.5, 1.0), bend=1.5, smooth_modes=2.5, may_fall=True),
}


class Prior(NamedTuple):
    """Independent normal priors on a flat vector of coefficients. A standard deviation of zero fixes one."""

    mean: np.ndarray
    std: np.ndarray
    group: np.ndarray


def prior(variant: Variant, frame: Frame) -> Prior:
    rival = np.asarray(frame.competes)[:, None] > 0
    two_sites = variant.second_site != _ABSENT
    # The spectrum of a Matérn 5/2 process. The constant mode matters only to a slope that is not normalised.
    spectrum = (1 + (np.arange(MODES) / variant.smooth_modes) ** 2) ** -1.5
    spectrum[0] = variant.may_fall
    # Pure Langmuir competition has no further effect of one component on another.
    loose = np.where(rival, variant.bend > 0, variant.conditions)
    waves = np.ones_like(rival) / (1 + np.arange(WAVES)) ** 1.5

    power_law = ~rival * 4.0 * (1 - variant.conditions) * (np.arange(TRENDS + WAVES) == 1)

    def trends(of_rival: float, of_condition: float) -> np.ndarray:
        return loose * np.where(rival, of_rival, of_condition) * np.ones(2)

    def features(of_rival: float, of_condition: float, wavy: float) -> np.ndarray:
        return np.hstack([trends(of_rival, of_condition), loose * np.where(rival, 0.3, 1) * wavy * waves])

    def normals(index: int) -> Coefficients:
        return Coefficients(*[0.0] * len(Coefficients._fields))._replace(
            capacity=(0.0, 0.0 if variant.may_fall else 1.0)[index],
            affinity=[variant.affinity[index], variant.second_affinity[index]],
            exponent=[variant.exponent[index], variant.second_exponent[index]],
            heterogeneity=variant.heterogeneity[index],
            second_site=variant.second_site[index],
            growth=variant.growth[index],
        )

    std = normals(1)._replace(
        ratio=np.array([[1.8], [1.0 * two_sites]]) * rival.T,
        tail=0.5 * (variant.bend > 0),
        bend=variant.bend * spectrum,
        capacity_shift=features(0.05, 0.4, 0.05),
        affinity_shift=features(0.15, 4.0, 0.15) + power_law,
        second_affinity_shift=two_sites * trends(0.15, 1.0),
        exponent_shift=(variant.bend > 0) * trends(0.03, 0.1),
        ratio_shift=rival.any() * (trends(0.15, 1.5) + power_law[:, :TRENDS] / 3),
        interaction=(np.where(rival | rival.T, 0.1 * (variant.bend > 0), 1.5))[np.triu_indices(len(rival), 1)],
    )
    linear = np.where(rival, _RIVALS, 0) * np.ones(2)
    full = np.hstack([linear, np.full_like(waves, _WAVES)])
    group = Coefficients(0, 0, 0, 0, 0, 0, 0, 0, _BEND, full, full, linear, _RIVALS, linear, 0)
    return Prior(*(flatten(parts, len(rival)) for parts in (normals(0), std, group)))


def starts(variant: Variant, frame: Frame) -> list[np.ndarray]:
    """Where searches begin, in the prior's standard deviations: weak and strong binding, early and late steps."""
    blank = Coefficients(*[0.0] * len(Coefficients._fields))
    offsets = [(-0.4, 0.0), (0.6, 0.0)] if variant.affinity[1] else [(0.0, 0.0)]
    if variant.second_exponent[1] and variant.second_affinity[0] > 0:
        offsets = [(0.0, -0.6), (0.3, 0.2), (-0.6, 1.2)]
    return [flatten(blank._replace(affinity=offset), len(frame.low)) for offset in offsets]
