"""Any isotherm into a CADET file: exactly where CADET has its kernel, and else as a checked substitute."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding import AbstractIsotherm, Binding, Isotherm, check_shape
from gprjax.binding.converted import Converted
from gprjax.binding.domain import Box
from gprjax.binding.rate_law import RateLaw
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.io.cadet.exporting.choices import Levels, choose_order, choose_range, choose_rescaling, solid_share_in
from gprjax.io.cadet.exporting.concentrations import concentration_range, rescale_file
from gprjax.io.cadet.exporting.exactness import as_plain, why_inexact
from gprjax.io.cadet.exporting.replacement import replace_binding
from gprjax.io.cadet.gp_binding import check_states, gp_binding_keys
from gprjax.io.cadet.particles import RESCALED, Particles, choose_particles
from gprjax.io.cadet.rates import GP_LAW, Rates, choose_rates, kinetic_key, rates_in_order
from gprjax.io.cadet.substitution.choice import GP, SLOPE_TOLERANCE, TOLERANCE, NoSubstitute, Search, Substitute
from gprjax.io.cadet.tree import Group, Tree, check_suffix, write_tree
from gprjax.io.cadet.versions import Version, upgrade_to_alpha_5, which_cadet_runs
from gprjax.io.conversion import Conversion, rescaling_notes, solid_note
from gprjax.io.file_kinds import FileKind, check_kind
from gprjax.io.files import PathLike, check_outputs

if TYPE_CHECKING:
    from gprjax.column import Process, Solution

_UNLIKE_RANGES = 3  # where ranges differ by more than this factor, rescaling is what an approximation most needs


@dataclass(frozen=True, repr=False)
class Export:
    """What `export` wrote.

    `binding` is in the file's units, and `law` is its name: "gp", or that of one of CADET's formulas.

    `error` is the largest error of the loading between `lower` and `upper`, over the largest loading, and `slope_error`
    the relative error of the initial slopes. Both are zero if `exact`, and NaN for a formula that an outlet has judged.
    If one has, `solution` is the file's run with `binding`, and `outlet_error` its root-mean-square distance from the
    run with the model, over the peak. Otherwise these are None and NaN.
    """

    binding: RateLaw
    exact: bool
    error: float
    slope_error: float
    lower: np.ndarray
    upper: np.ndarray
    notes: tuple[str, ...]
    law: str
    outlet_error: float
    solution: "Solution | None"
    file_notes: int = 0  # how many of the last notes are about the file that was written

    def summary(self) -> str:
        return "\n".join(self.notes)

    def without_file(self) -> "Export":
        """This report without its notes on the file, for a binding that goes elsewhere."""
        return replace(self, notes=self.notes[: len(self.notes) - self.file_notes])

    __repr__ = summary


def export(
    model: AbstractIsotherm | Binding,
    path: PathLike,
    *,
    into: PathLike | None = None,
    law: str | None = None,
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
    tolerance: float = TOLERANCE,
    slope_tolerance: float = SLOPE_TOLERANCE,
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
        law: the binding that CADET gets: "gp", "langmuir", "constant-water-activity", "mobile-phase-modulator",
            "steric-mass-action" or "generalised-ion-exchange". By default, the GP if it reproduces the model, and else
            a formula that does.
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
    binding = Binding(target, all_rates[0].kkin, kinetic=all_rates[0].kinetic)
    box, process = Box(lower, highest), partial(_process_with, binding, root, places)
    found, exact = binding_for_cadet(Search(binding, box, process, (tolerance, slope_tolerance)), law, bool(rescale))
    notes += [*dict.fromkeys(rates.summary() for rates in all_rates), found.statement]
    bindings = [
        _for_place(found.binding, shares[0] / share, rates, all_rates[0])
        for share, rates in zip(shares, all_rates, strict=True)
    ]
    all_keys = [binding_keys(binding, version) for binding in bindings]
    if np.any(factors != 1):
        for keys in all_keys:
            keys["adsorption"][RESCALED] = factors.tolist()

    on_binding = len(notes)
    if root is None:
        write_tree(path, all_keys[0]["adsorption"], root="")
        notes.append(
            f"Wrote {path}, with the adsorption group alone, for ADSORPTION_MODEL = {all_keys[0]['ADSORPTION_MODEL']} "
            f"and NBOUND = {all_keys[0]['NBOUND']}. CADET 5.2.0 and 6.0.0a5 both read such a group."
        )
    else:
        for place, keys, binding in zip(places, all_keys, bindings, strict=True):
            notes += replace_binding(root, place, keys, binding)
        notes += [
            f"Wrote {path}, with the binding in {', '.join(place.name for place in places)}",
            which_cadet_runs(root),
        ]
        write_tree(path, root.items, like=into)
    judged = found.law, found.outlet_error, found.solution, len(notes) - on_binding
    return Export(bindings[0], exact, found.error, found.slope_error, lower, highest, tuple(notes), *judged)


def _process_with(binding: Binding, root: Group | None, places: Sequence[Particles]) -> "Process":
    """The file's simulation with `binding` in its one place, or an `InputError` that says why gprjax has none."""
    if root is None:
        raise InputError("Give a simulation with --into.")
    from gprjax.io.cadet.reading.process import process_in, with_cadets_start

    process, particles = process_in(Group(root.items, root.file), binding)
    if [particles.name] != [place.name for place in places]:
        raise InputError("Export into a file with a single packed column.")
    return with_cadets_start(process)


def _for_place(binding: RateLaw, gain: float, rates: Rates, first: Rates) -> RateLaw:
    """The binding with loadings `gain` times as high, and the `rates` of one of the file's places for the `first`'s."""
    if isinstance(binding, Binding):
        isotherm = binding.isotherm
        if gain != 1:
            isotherm = as_plain(Converted(isotherm, 1.0, gain, tuple(range(len(isotherm.nbound))), isotherm.labels))
        return Binding(isotherm, rates.kkin, kinetic=rates.kinetic)
    if gain != 1 or rates.kinetic != first.kinetic:
        raise InputError("One formula cannot serve units that differ in porosity or kinetics. Export to one at a time.")
    return binding


def binding_keys(binding: RateLaw, version: Version | None) -> Tree:
    """ADSORPTION_MODEL, NBOUND and the `adsorption` group. Only a formula needs the column to be imported."""
    if isinstance(binding, Binding):
        return gp_binding_keys(binding, version)
    from gprjax.io.cadet.laws import law_keys

    return law_keys(binding, version)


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


def binding_for_cadet(search: Search, law: str | None, rescaled: bool) -> tuple[Substitute, bool]:
    """What CADET gets for the search's binding, whose isotherm is a `Converted`, and whether that is exact."""
    binding, (lower, upper) = search.binding, search.box
    target = binding.isotherm
    assert isinstance(target, Converted)
    reason = why_inexact(target) if law in (None, GP) else "a formula was asked for"
    if reason is None:
        exact = Binding(as_plain(target), binding.kkin, kinetic=binding.kinetic)
        statement = f"Exact: CADET has this model's kernel.\n{check_shape(exact.isotherm, upper, lower).summary()}"
        return Substitute(exact, GP, statement, 0.0, 0.0), True
    try:
        found = search.choose(law, insist_on_gp=rescaled)
    except NoSubstitute as error:
        raise ConvergenceError(f"{error} Nothing was written. {_remedy(search, law, rescaled)}") from None
    return found._replace(statement=f"Approximated, since {reason}. {found.statement}"), False


def _remedy(search: Search, law: str | None, rescaled: bool) -> str:
    upper = search.box.upper
    if law not in (None, GP):
        return "Leave out --as, so that all of CADET's bindings are tried."
    if search.is_too_steep_for_gp:
        return (
            "A formula follows a narrower range of states more closely, such as that of a smaller load. Ion exchange "
            'frees salt unless the proteins are in moles: give --units, or add --rescale "SALT=1000" with its name. '
            "gprjax simulate --model runs the model itself."
        )
    if (upper.max() > _UNLIKE_RANGES * upper.min() or 0 in search.binding.nbound) and not rescaled:
        return (
            "CADET's kernels treat all components alike, and these differ in scale. Add --rescale, which changes "
            "their units throughout the file."
        )
    return "Cover less with --upper, or accept more error with --tolerance and --slope-tolerance."
