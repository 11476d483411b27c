"""Any isotherm into a CADET file: exactly where CADET has its kernel, and else as a checked approximation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding import AbstractIsotherm, Binding, Isotherm, check_shape, distil
from gprjax.binding.converted import Converted
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.io.cadet.concentrations import RESCALED, rescale_file
from gprjax.io.cadet.exporting.choices import Levels, choose_factors, choose_order, choose_range, choose_rates
from gprjax.io.cadet.exporting.exactness import as_plain, why_inexact
from gprjax.io.cadet.gp_binding import binding_keys, check_states
from gprjax.io.cadet.particles import choose_particles, dialect_notes
from gprjax.io.cadet.tree import Group, check_suffix, write_tree
from gprjax.io.conversion import Conversion, solid_note
from gprjax.io.files import PathLike, check_outputs


@dataclass(frozen=True, repr=False)
class Export:
    """What `export` wrote.

    `binding` is in the file's units. `error` is the largest error of the loading between `lower` and `upper`, over
    the largest loading, and `slope_error` the relative error of the initial slopes; both are zero if `exact`.
    """

    binding: Binding
    exact: bool
    error: float
    slope_error: float
    lower: np.ndarray
    upper: np.ndarray
    notes: tuple[str, ...]

    def summary(self) -> str:
        return "\n".join(self.notes)

    __repr__ = summary


def export(
    model: AbstractIsotherm | Binding,
    path: PathLike,
    *,
    into: PathLike | None = None,
    kkin: ArrayLike | Sequence[float] | None = None,
    kinetic: bool | Sequence[bool] | None = None,
    loading_basis: str | None = None,
    units: str | Sequence[str] | None = None,
    model_units: tuple[str, str] | None = None,
    molar_mass: float | Sequence[float] | None = None,
    density: float | None = None,
    at: Levels | None = None,
    follow: str | Sequence[str] = (),
    components: Sequence[str] | None = None,
    upper: float | Sequence[float] | None = None,
    tolerance: float = 1e-3,
    slope_tolerance: float = 1e-2,
    rescale: bool | Levels = False,
    unit: int | Sequence[int] = (),
    particle_type: int | None = None,
    upgrade: bool = False,
) -> Export:
    """Write a copy of the CADET file `into` with `model` as its binding, or else the binding's group alone.

    Args:
        path: the file to write, ending in .json or .h5. It may be `into` itself.
        kkin, kinetic: rates (1/s) and modes. By default those of a `Binding`, or else of the file.
        loading_basis: "solid", "particle" or "bed": the volume that the model's loadings are per.
        units: the file's unit of concentration and loading, one for all components or one each.
        model_units: the units of the model's concentrations and loadings, where it states none or wrong ones.
        molar_mass, density: g/mol, one or one per component; and g of adsorbent per mL of the basis.
        at: conditions to fix, such as {"salt": 100}, in the model's units.
        follow: conditions that follow a component of the file. They come first, unless `components` says otherwise.
        components: the model's names for the file's components, in order; "none" for one that it does not know.
        upper: the highest concentration of each component that an approximation must cover, in the file's units.
        tolerance, slope_tolerance: limits on the approximation's `error` and `slope_error`.
        rescale: change components' units throughout the file: True, or factors such as {"c_B": 100}.
        unit, particle_type: the numbers of the units and the particle type, if the file has several.
        upgrade: add the keys that CADET 6.0.0a5 needs to a file for 6.0.0a4.
    """
    check_suffix(path)
    check_outputs([path])
    source = _without_conditions(model, at or {}, [follow] if isinstance(follow, str) else follow)
    root = None if into is None else Group.read(into)
    sites = [] if root is None else choose_particles(root, np.atleast_1d(unit).tolist(), particle_type)
    ncomp = sites[0].ncomp if sites else len(components or source.nbound)
    if any(site.ncomp != ncomp for site in sites):
        raise InputError("The chosen units differ in their number of components. Export into one at a time.")
    conversion = Conversion(loading_basis, units, model_units, molar_mass, density)
    target, basis, notes = conversion.apply(source, choose_order(source, components, ncomp))
    if root is None and (basis != "solid" or rescale or upgrade):
        needs = "--rescale or --upgrade" if basis == "solid" else f"a loading per volume of {basis}"
        raise InputError(f"The binding's group alone cannot be written with {needs}. Give a CADET file with --into.")
    fractions = [site.solid_fraction(basis) for site in sites] or [1.0]
    notes += solid_note(fractions)
    laws = [choose_rates(model, target, site, kkin, kinetic) for site in sites or [None]]
    earlier = sites[0].adsorption.numbers(RESCALED, ncomp, 1) if sites else np.ones(ncomp)
    lower, highest, beyond = choose_range(target, root, earlier, upper)
    factors = choose_factors(target, highest, earlier, rescale)
    if root is not None and np.any(factors != earlier):
        rescale_file(root, factors / earlier, sites)
    target = target.times(factors, factors / fractions[0])
    lower, highest = lower * factors, highest * factors
    notes += beyond + [
        f"Rescaled: every concentration and loading of {label.name} in the file, and in CADET's results, is "
        f"{factor:g} times its value in the unit above."
        for label, factor in zip(target.names.inputs, factors, strict=True)
        if factor != 1
    ]
    isotherm, errors, how = _on_cadet_kernels(target, lower, highest, tolerance, slope_tolerance, bool(rescale))
    notes.append(how)
    written = []
    for index, (fraction, (rates, modes, said)) in enumerate(zip(fractions, laws, strict=True)):
        own = isotherm
        if fraction != fractions[0]:
            own = as_plain(Converted(isotherm, 1.0, fractions[0] / fraction, tuple(range(ncomp)), isotherm.labels))
        written.append(Binding(own, rates, kinetic=modes))
        keys = binding_keys(written[-1])
        if np.any(factors != 1):
            keys["adsorption"][RESCALED] = factors.tolist()
        notes += [said] * (said not in notes)
        if root is None:
            write_tree(path, keys["adsorption"], root="")
        else:
            notes += sites[index].put(keys, target.nbound)
    if root is not None:
        notes += dialect_notes(root, upgrade)
        write_tree(path, root.items, like=into)
    place = f"the binding in {', '.join(site.name for site in sites)}" if sites else "the adsorption group alone"
    return Export(
        written[0], errors is None, *(errors or (0, 0)), lower, highest, (*notes, f"Wrote {path}, with {place}")
    )


def _without_conditions(model: Any, at: Levels, follow: Sequence[str]) -> AbstractIsotherm:
    isotherm = model.isotherm if isinstance(model, Binding) else model
    if not isinstance(isotherm, AbstractIsotherm):
        raise InputError(
            f"Only an isotherm or a Binding can be exported, not a {type(model).__name__}. Use gprjax fit."
        )
    if isinstance(isotherm, Isotherm) and not isotherm.assigned and len(isotherm.nbound) != sum(isotherm.nbound) == 1:
        raise InputError("The isotherm does not say which component binds. Build it with nbound.")
    check_states(isotherm.nbound)
    isotherm = isotherm.at(at) if at else isotherm
    for position, name in enumerate(follow):
        isotherm = isotherm.following(name, position)
    if isotherm.nconditions:
        name = isotherm.names.inputs[len(isotherm.nbound)].name
        raise InputError(
            f'CADET\'s binding has no input for the condition "{name}". Fix its level with --at "{name}=VALUE", or let '
            f'it follow the file\'s first component with --follow "{name}".'
        )
    return isotherm


def _on_cadet_kernels(
    target: Converted, lower: np.ndarray, upper: np.ndarray, tolerance: float, slope_tolerance: float, rescaled: bool
) -> tuple[Isotherm, tuple[float, float] | None, str]:
    """A plain GP that CADET can hold, its two errors (None if it is exact), and a statement of how it was made."""
    reason = why_inexact(target)
    if reason is None:
        exact = as_plain(target)
        return exact, None, f"Exact: CADET has this model's kernel.\n{check_shape(exact, upper, lower).summary()}"
    try:
        result = distil(target, upper, lower=lower, tolerance=tolerance, slope_tolerance=slope_tolerance)
    except ConvergenceError as error:
        remedy = "Cover less with --upper, or accept more error with --tolerance and --slope-tolerance."
        if (upper.max() > 3 * upper.min() or 0 in target.nbound) and not rescaled:
            remedy = (
                "CADET's kernels treat all components alike, and these differ in scale. Add --rescale, which changes "
                "their units throughout the file."
            )
        cause = str(error).rpartition(". ")[0]  # its last sentence is the remedy for a caller of distil
        raise ConvergenceError(f"{cause}. Nothing was written. {remedy}") from None
    how = f"Approximated, since {reason}. {result.summary()}"
    return result.isotherm, (float(result.error), float(result.slope_error)), how
