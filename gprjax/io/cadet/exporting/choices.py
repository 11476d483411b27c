"""What an export takes from its arguments, or else from the model and the file: order, rates, ranges and rescaling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.converted import Converted
from gprjax.core.checks import checked, one_each
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.io.cadet.concentrations import concentration_range
from gprjax.io.cadet.particles import Particles
from gprjax.io.cadet.tree import Group
from gprjax.io.tables.table import fold

Levels = Mapping[str, float]


def find_component(name: str, labels: Sequence[Label]) -> int:
    """The index of the component called `name`; "A" will do for "c_A"."""
    names = [label.name for label in labels]
    for spelling in (str, fold, lambda text: fold(text.partition("_")[2] or text)):
        found = [i for i, own in enumerate(names) if spelling(own) in (name, fold(name))]
        if len(found) == 1:
            return found[0]
    raise InputError(f'The model has no component "{name}". {suggestion(name, names)}')


def choose_order(isotherm: AbstractIsotherm, components: Sequence[str] | None, ncomp: int) -> tuple[int, ...]:
    """The model's component behind each of the file's, or -1 where `components` says "none"."""
    labels = isotherm.names.inputs
    own = ", ".join(label.name for label in labels)
    if components is None:
        if len(labels) != ncomp:
            remedy = 'List the file\'s components with --components, with "none" for any that the model does not know.'
            remedy = remedy if ncomp > len(labels) else "Use a file with as many."
            raise InputError(f"The file has {ncomp} components, but the model has {len(labels)} ({own}). {remedy}")
        return tuple(range(ncomp))
    order = tuple(-1 if name.lower() in ("none", "-") else find_component(name, labels) for name in components)
    if len(order) != ncomp or sorted(i for i in order if i >= 0) != list(range(len(labels))):
        raise InputError(f"--components must list the file's {ncomp} components, with each of {own} once among them.")
    return order


def choose_rates(
    model: Any, target: Converted, site: Particles | None, kkin: Any, kinetic: Any
) -> tuple[Any, Any, str]:
    """Rates per component and modes per state, from the arguments, the model or the file, and a statement of them."""
    ncomp, binds = len(target.nbound), np.flatnonzero(target.nbound)
    old = site.adsorption if site else Group({}, "")
    if kkin is not None:
        given = checked(kkin, "kkin", "zero or positive")
        if given.size == len(binds) != ncomp:
            given = np.bincount(binds, np.ravel(given), ncomp) + (np.array(target.nbound) == 0) * np.max(given)
        rates, modes, origin = one_each(given, ncomp, "kkin", "component"), True, "as given"
    elif isinstance(model, Binding):
        rates = np.asarray(model.kkin)[list(target.order)]
        modes, origin = np.array(model.kinetic)[target.states], "from the model"
    else:
        flags = old.numbers("IS_KINETIC", default=1) != 0
        by_state = site is not None and len(flags) == site.nbound.sum() > 1 and np.all(site.nbound[binds] > 0)
        modes = flags[(np.cumsum(site.nbound) - 1)[binds]] if site and by_state else flags.any()
        if "GPR_KKIN" not in old and np.any(modes if kinetic is None else kinetic):
            where = f"{old.file or site.group.file} has no GPR_KKIN" if site else "There is no file to take rates from"
            raise InputError(
                f"{where}. Give the rates (1/s) with --kkin, or choose rapid equilibrium with --equilibrium."
            )
        rates, origin = old.numbers("GPR_KKIN", ncomp, 1), "from the file"
    flags = checked(modes if kinetic is None else kinetic, "kinetic")
    modes = one_each(flags, len(binds), "kinetic", "bound state") != 0
    rates = checked(rates, "kkin", "zero or positive")
    if not modes.all():  # in rapid equilibrium the rate only weights an equation, which zero would remove
        rates = np.where(rates > 0, rates, np.bincount(binds, ~modes, ncomp))
    said = f"Rates: {', '.join(f'{rate:g}' for rate in rates)} 1/s, {origin}" if modes.any() else "Rates: none"
    return (
        rates,
        modes.tolist(),
        said + ("." if modes.all() else f"; rapid equilibrium for {np.sum(~modes)} of {len(modes)} states."),
    )


def choose_range(
    target: Converted, root: Group | None, earlier: np.ndarray, upper: Any
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The concentrations that an approximation must cover, and warnings where the file goes beyond the data."""
    ncomp, binds, data = len(target.nbound), np.array(target.nbound) > 0, target.data
    fed = np.zeros((2, ncomp)) if root is None else np.array(concentration_range(root, ncomp)) / earlier
    known = np.array(target.order) >= 0
    seen = fed if data is None else np.where(known, [np.min(data.c, axis=0), np.max(data.c, axis=0)], fed)
    fed = seen if root is None else fed
    # A displaced component rises above its feed.
    reach = np.maximum(1.1 * seen[1], (1.1 if binds.sum() == 1 else 1.5) * fed[1])
    highest = np.where(binds, reach, np.maximum(seen[1], fed[1]))
    if upper is not None:
        highest = one_each(checked(upper, "--upper", "positive"), ncomp, "--upper", "component")
    elif np.any(highest[binds] <= 0):
        raise InputError("Neither data nor a feed sets the range of every component. Give the highest with --upper.")
    lower = np.where(binds, 0, np.minimum(seen[0], fed[0]))
    highest = np.where(highest > lower, highest, 1.1 * lower + (lower == 0) * highest.max())
    warnings = []
    for i, label in enumerate(target.names.inputs):
        if fed[1, i] > 1.001 * seen[1, i] or (not binds[i] and fed[0, i] < 0.999 * seen[0, i]):
            warnings.append(
                f"Warning: the file has {label.name} from {fed[0, i]:.4g} to {fed[1, i]:.4g}, but it was measured from "
                f"{seen[0, i]:.4g} to {seen[1, i]:.4g}. The model extrapolates there; check the units."
            )
        if fed[1, i] > highest[i]:
            warnings.append(f"Warning: the file feeds {label.name} at {fed[1, i]:.4g}, which is beyond --upper.")
    return lower, highest, warnings


def choose_factors(target: Converted, highest: np.ndarray, earlier: np.ndarray, rescale: bool | Levels) -> np.ndarray:
    """What each component is multiplied by, against the file as it was before any rescaling."""
    if isinstance(rescale, Mapping):
        factors = earlier.copy()
        for name, factor in rescale.items():
            factors[find_component(name, target.names.inputs)] = checked(factor, "--rescale", "positive")
        return factors
    if not rescale:
        return earlier
    binds = np.array(target.nbound) > 0
    # A loading bends far more sharply with its own component than with a salt, whose range is best kept short.
    wanted = np.max(highest * binds) * np.where(binds, 1, 0.02)
    return 10.0 ** np.round(np.log10(wanted / highest))
