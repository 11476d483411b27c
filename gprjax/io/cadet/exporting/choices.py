"""What an export takes from its arguments, or else from the model and the file: order, basis, range and rescaling."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding import AbstractIsotherm
from gprjax.binding.converted import Converted
from gprjax.core.checks import checked, one_each
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.io.cadet.particles import Particles
from gprjax.io.cadet.tree import Group
from gprjax.io.conversion import Order, find_component, solid_share

Levels = Mapping[str, float]

_REACH = 1.1  # an approximation covers this many times the highest concentration, since solvers overshoot a little
_DISPLACED_REACH = 1.5  # and this many times a feed among several solutes, since a displaced one rises above its feed
_ROUNDING = 1e-3  # a feed beyond the data by less than this share is not worth a warning
# A loading bends far more sharply with its own component than with a salt, whose range is best kept this much shorter.
_SALT_RANGE = 0.02
_DIMENSIONS = {"SLAB": 1, "CYLINDER": 2, "SPHERE": 3}


def _component(name: str, labels: Sequence[Label]) -> int:
    number = find_component(name, labels)
    if number is None:
        raise InputError(f'The model has no component "{name}". {suggestion(name, [label.name for label in labels])}')
    return number


def choose_order(isotherm: AbstractIsotherm, names: Sequence[str] | None, count: int) -> Order:
    """The model's component behind each of the file's `count`, or -1 where `names` says "none"."""
    labels = isotherm.names.inputs
    own = ", ".join(label.name for label in labels)
    if names is None:
        if len(labels) != count:
            remedy = 'List the file\'s components with --components, with "none" for any that the model does not know.'
            remedy = remedy if count > len(labels) else "Use a file with as many."
            raise InputError(f"The file has {count} components, but the model has {len(labels)} ({own}). {remedy}")
        return tuple(range(count))
    order = tuple(-1 if name.lower() in ("none", "-") else _component(name, labels) for name in names)
    if len(order) != count or sorted(i for i in order if i >= 0) != list(range(len(labels))):
        raise InputError(f"--components must list the file's {count} components, with each of {own} once among them.")
    return order


def solid_share_in(particles: Particles, basis: str) -> float:
    """The share of solid in a volume of `basis`. A particle's inert core does not count as solid."""
    if basis == "solid":
        return 1.0
    from gprjax.column import Column

    def porosity(group: Group, key: str) -> float:
        if key not in group:
            raise group.error(key, f"is missing, but a loading per volume of {basis} needs it. Add it to the file.")
        if not 0 < group.number(key) < 1:
            raise group.error(key, "must lie between 0 and 1.")
        return group.number(key)

    # The file's unit may be one that gprjax cannot simulate, so this column has only its porosities.
    unit, group, column_with = particles.unit, particles.group, partial(Column, length=1.0, area=1.0, dispersion=0.0)
    if basis == "bed" and not particles.has_film:
        return solid_share(column_with(porosity=porosity(unit, "TOTAL_POROSITY")), basis)
    bed = porosity(unit, "COL_POROSITY") if basis == "bed" else 0.5  # which a share of the particle does not depend on
    pores = porosity(group, "PAR_POROSITY")
    share = solid_share(column_with(porosity=bed, particle_porosity=pores, particle_radius=1, film_diffusion=0), basis)

    core = group.number("PAR_CORERADIUS", 0) if particles.has_pore_diffusion else 0
    if not core:
        return share
    if not 0 < core < group.number("PAR_RADIUS"):
        raise group.error("PAR_CORERADIUS", "must lie between 0 and PAR_RADIUS.")
    return share * (1 - (core / group.number("PAR_RADIUS")) ** _DIMENSIONS.get(group.text("PAR_GEOM", "SPHERE"), 3))


class Coverage(NamedTuple):
    """The concentrations that an approximation must cover, and warnings where the file goes beyond the data."""

    lower: np.ndarray
    upper: np.ndarray
    warnings: list[str]


def choose_range(target: Converted, fed: np.ndarray | None, upper: ArrayLike | Sequence[float] | None) -> Coverage:
    """From the data, and from the lowest and the highest concentrations `fed` in the file, if there is one."""
    count, binds, data = len(target.nbound), np.array(target.nbound) > 0, target.data
    seen = np.zeros((2, count)) if fed is None else fed
    if data is not None:
        seen = np.where(np.array(target.order) >= 0, [np.min(data.c, axis=0), np.max(data.c, axis=0)], seen)
    (lowest_seen, highest_seen), (lowest_fed, highest_fed) = seen, seen if fed is None else fed

    reach = np.maximum(_REACH * highest_seen, (_REACH if binds.sum() == 1 else _DISPLACED_REACH) * highest_fed)
    highest = np.where(binds, reach, np.maximum(highest_seen, highest_fed))
    if upper is not None:
        highest = np.asarray(one_each(checked(upper, "--upper", "positive"), count, "--upper", "component"))
    elif np.any(highest[binds] <= 0):
        raise InputError("Neither data nor a feed sets the range of every component. Give the highest with --upper.")
    lowest = np.where(binds, 0, np.minimum(lowest_seen, lowest_fed))
    # A component that stays at one level still needs a range.
    highest = np.where(highest > lowest, highest, np.where(lowest > 0, _REACH * lowest, highest.max()))

    warnings = []
    for i, label in enumerate(target.names.inputs):
        is_above = highest_fed[i] > (1 + _ROUNDING) * highest_seen[i]
        is_below = not binds[i] and lowest_fed[i] < (1 - _ROUNDING) * lowest_seen[i]
        if is_above or is_below:
            warnings.append(
                f"Warning: the file has {label.name} from {lowest_fed[i]:.4g} to {highest_fed[i]:.4g}, but it was "
                f"measured from {lowest_seen[i]:.4g} to {highest_seen[i]:.4g}. The model extrapolates there."
            )
        if highest_fed[i] > highest[i]:
            warnings.append(f"Warning: the file feeds {label.name} at {highest_fed[i]:.4g}, which is beyond --upper.")
    return Coverage(lowest, highest, warnings)


def choose_rescaling(target: Converted, highest: np.ndarray, earlier: np.ndarray, rescale: bool | Levels) -> np.ndarray:
    """What each component is multiplied by, against the file as it was before the `earlier` rescaling."""
    if isinstance(rescale, Mapping):
        factors = earlier.copy()
        for name, factor in rescale.items():
            factors[_component(name, target.names.inputs)] = checked(factor, "--rescale", "positive")
        return factors
    if not rescale:
        return earlier
    binds = np.array(target.nbound) > 0
    wanted = np.max(highest * binds) * np.where(binds, 1, _SALT_RANGE)
    return 10.0 ** np.round(np.log10(wanted / highest))
