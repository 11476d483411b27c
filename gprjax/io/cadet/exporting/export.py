"""Any isotherm into a CADET file: exactly where CADET has its kernel, and else as a checked approximation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding import AbstractIsotherm, Binding, Isotherm, check_shape, distil
from gprjax.binding.converted import Converted
from gprjax.binding.distillation.search import DistillationError
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.io.cadet.exporting.choices import Levels, choose_order, choose_range, choose_rescaling, solid_share_in
from gprjax.io.cadet.exporting.concentrations import concentration_range, rescale_file
from gprjax.io.cadet.exporting.exactness import as_plain, why_inexact
from gprjax.io.cadet.exporting.replacement import replace_binding
from gprjax.io.cadet.gp_binding import check_states, gp_binding_keys
from gprjax.io.cadet.particles import RESCALED, choose_particles
from gprjax.io.cadet.rates import GP_LAW, choose_rates, kinetic_key, rates_in_order
from gprjax.io.cadet.tree import Group, check_suffix, write_tree
from gprjax.io.cadet.versions import upgrade_to_alpha_5, which_cadet_runs
from gprjax.io.conversion import Conversion, rescaling_notes, solid_note
from gprjax.io.file_kinds import FileKind, check_kind
from gprjax.io.files import PathLike, check_outputs

_UNLIKE_RANGES = 3  # where ranges differ by more than this factor, rescaling is what an approximation most needs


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
    as_is: bool = False,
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
    force: bool = False,
) -> Export:
    """Write a copy of the CADET file `into` with `model` as its binding, or else the binding's group alone.

    The copy keeps the layout of `into`, for CADET 5 or 6, and leaves out the results of any earlier run.

    Args:
        path: the file to write, ending in .json or .h5. It may be `into` itself.
        kkin, kinetic: rates (1/s) and modes. By default those of a `Binding`, or else of the file.
        loading_basis: "solid", "particle" or "bed": the volume that the model's loadings are per.
        units: the file's unit of concentration and loading, one for all components or one each.
        model_units: the units of the model's concentrations and loadings, where it states none or wrong ones.
        molar_mass, density: g/mol, one or one per component; and g of adsorbent per mL of the basis.
        as_is: take the model's numbers as they are, even if its units cannot be converted or cannot be the file's.
        at: conditions to fix, such as {"salt": 100}, in the model's units.
        follow: conditions that follow a component of the file. They come first, unless `components` says otherwise.
        components: the model's names for the file's components, in order; "none" for one that it does not know.
        upper: the highest concentration of each component that an approximation must cover, in the file's units.
        tolerance, slope_tolerance: limits on the approximation's `error` and `slope_error`.
        rescale: change components' units throughout the file: True, or factors such as {"c_B": 100}.
        unit, particle_type: the numbers of the units and the particle type, if the file has several.
        upgrade: add the keys that CADET 6.0.0a5 needs to a file for 6.0.0a4.
        force: replace `path` even if it is a file of another kind, such as a simulation by a binding's group.
    """
    check_suffix(path)
    check_outputs([path])
    check_kind(path, FileKind.BINDING if into is None else FileKind.SIMULATION, force)
    source = _without_conditions(model, at or {}, [follow] if isinstance(follow, str) else follow)
    root = None if into is None else Group.read(into)
    places = [] if root is None else choose_particles(root, np.atleast_1d(unit).tolist(), particle_type)
    count = places[0].components if places else len(components or source.nbound)
    if any(place.components != count for place in places):
        raise InputError("The chosen units differ in their number of components. Export into one at a time.")
    version = places[0].version if places else None

    # The model in the file's order and units, and its rates.
    conversion = Conversion(loading_basis, units, model_units, molar_mass, density, as_is)
    order = choose_order(source, components, count)
    target, scales = conversion.apply(source, order)
    if root is None and (scales.basis != "solid" or rescale or upgrade):
        needs = "--rescale or --upgrade" if scales.basis == "solid" else f"a loading per volume of {scales.basis}"
        raise InputError(f"The binding's group alone cannot be written with {needs}. Give a CADET file with --into.")
    shares = [solid_share_in(place, scales.basis) for place in places] or [1.0]
    own_rates = rates_in_order(model, order) if isinstance(model, Binding) else None
    all_rates = [choose_rates(target.nbound, place, kkin, kinetic, own_rates) for place in places or [None]]
    for rates in all_rates:
        kinetic_key(rates.kinetic, GP_LAW, version)  # what cannot be written is refused before the approximation
    notes = scales.notes + solid_note(shares)

    # The range to cover, in the units from before any rescaling, and then the rescaling.
    earlier = places[0].rescaling if places else np.ones(count)
    fed = None if root is None else concentration_range(root, count) / earlier
    if fed is not None and target.data is not None:
        conversion.check_feeds(target.data.c, fed[1], target.names, target.nbound)
    coverage = choose_range(target, fed, upper)
    factors = choose_rescaling(target, coverage.upper, earlier, rescale)
    if root is not None and np.any(factors != earlier):
        rescale_file(root, factors / earlier, places)
    lower, highest = coverage.lower * factors, coverage.upper * factors
    notes += coverage.warnings + rescaling_notes(target.names, factors)
    notes += upgrade_to_alpha_5(root) if root is not None and upgrade else []

    target = target.times(factors, factors / shares[0])
    plain = _on_cadet_kernels(target, lower, highest, tolerance, slope_tolerance, bool(rescale))
    notes += [plain.statement, *dict.fromkeys(rates.summary() for rates in all_rates)]
    bindings = [
        Binding(_times(plain.isotherm, shares[0] / share), rates.kkin, kinetic=rates.kinetic)
        for share, rates in zip(shares, all_rates, strict=True)
    ]
    all_keys = [gp_binding_keys(binding, version) for binding in bindings]
    if np.any(factors != 1):
        for keys in all_keys:
            keys["adsorption"][RESCALED] = factors.tolist()

    if root is None:
        write_tree(path, all_keys[0]["adsorption"], root="")
        notes.append(f"Wrote {path}, with the adsorption group alone. CADET 5.2.0 and 6.0.0a5 both read such a group.")
    else:
        for place, keys in zip(places, all_keys, strict=True):
            notes += replace_binding(root, place, keys, target.nbound)
        notes += [
            f"Wrote {path}, with the binding in {', '.join(place.name for place in places)}",
            which_cadet_runs(root),
        ]
        write_tree(path, root.items, like=into)
    return Export(bindings[0], plain.exact, plain.error, plain.slope_error, lower, highest, tuple(notes))


def _times(isotherm: Isotherm, gain: float) -> Isotherm:
    """The plain GP whose loadings are `gain` times as high."""
    if gain == 1:
        return isotherm
    return as_plain(Converted(isotherm, 1.0, gain, tuple(range(len(isotherm.nbound))), isotherm.labels))


def _without_conditions(model: AbstractIsotherm | Binding, at: Levels, follow: Sequence[str]) -> AbstractIsotherm:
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


class _PlainForm(NamedTuple):
    """A plain GP that CADET can hold, how far it is from the model, and a statement of how it was made."""

    isotherm: Isotherm
    statement: str
    exact: bool = True
    error: float = 0.0
    slope_error: float = 0.0


def _on_cadet_kernels(
    target: Converted, lower: np.ndarray, upper: np.ndarray, tolerance: float, slope_tolerance: float, rescaled: bool
) -> _PlainForm:
    reason = why_inexact(target)
    if reason is None:
        exact = as_plain(target)
        return _PlainForm(exact, f"Exact: CADET has this model's kernel.\n{check_shape(exact, upper, lower).summary()}")
    try:
        result = distil(target, upper, lower=lower, tolerance=tolerance, slope_tolerance=slope_tolerance)
    except DistillationError as error:
        remedy = "Cover less with --upper, or accept more error with --tolerance and --slope-tolerance."
        if (upper.max() > _UNLIKE_RANGES * upper.min() or 0 in target.nbound) and not rescaled:
            remedy = (
                "CADET's kernels treat all components alike, and these differ in scale. Add --rescale, which changes "
                "their units throughout the file."
            )
        raise ConvergenceError(f"{error.shortfall} Nothing was written. {remedy}") from None
    statement = f"Approximated, since {reason}. {result.summary()}"
    return _PlainForm(result.isotherm, statement, False, float(result.error), float(result.slope_error))
