"""From the units and the basis that a model was measured in, to a process's: one unit, and per volume of solid."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.converted import Converted
from gprjax.binding.measurements import owners
from gprjax.core.checks import checked, one_each
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels
from gprjax.io.tables import units

if TYPE_CHECKING:
    from gprjax.column import Process

_BASIS_WORDS = {
    "solid": {"solid"},
    "particle": {"particle", "particles", "bead", "beads"},
    "bed": {"bed", "column", "cv", "settled", "packed"},
}
_UNCLEAR_WORDS = {"resin", "gel", "slurry", "media", "medium", "adsorbent", "sorbent"}


class Conversion(NamedTuple):
    """What the user says about units. `gprjax.cadet.export` describes each field."""

    loading_basis: str | None = None
    units: str | Sequence[str] | None = None
    model_units: Sequence[str] | None = None
    molar_mass: float | Sequence[float] | None = None
    density: float | None = None

    def apply(self, isotherm: AbstractIsotherm, order: tuple[int, ...]) -> tuple[Converted, str, list[str]]:
        """The isotherm in the process's order and units; the basis that its loadings are still per; and a statement."""
        inputs, outputs = isotherm.names.inputs, isotherm.names.outputs
        if given := self.model_units:
            if isinstance(given, str) or len(given) != 2:
                raise InputError("--model-units needs two units: that of the concentrations, and that of the loadings.")
            inputs = [
                Label(name, given[0] if n else unit) for (name, unit), n in zip(inputs, isotherm.nbound, strict=True)
            ]
            outputs = [Label(label.name, given[1]) for label in outputs]
        basis, why = choose_basis(self.loading_basis, outputs)
        targets = [self.units] if self.units is None or isinstance(self.units, str) else list(self.units)
        if len(targets) not in (1, len(order)):
            raise InputError(f"--units has {len(targets)} values. Give one, or one per component ({len(order)}).")
        own = [[q for q, owner in zip(outputs, owners(isotherm.nbound), strict=True) if owner == i] for i in order]
        scales, notes, names = np.ones((2, len(order))), ["Units:"], ([], [])
        for position, (i, loadings, mass) in enumerate(zip(order, own, self._masses(own), strict=True)):
            target, said = targets[position % len(targets)], "does not bind, and has no effect"
            if len({label.unit for label in loadings}) > 1:
                raise InputError(f"The loadings of {inputs[i].name} differ in their units. Fit them in one unit.")
            if i >= 0:
                *scales[:, position], said = _factors(inputs[i], next(iter(loadings), None), target, mass, self.density)
            label = Label(inputs[i].name, target or inputs[i].unit) if i >= 0 else Label(f"component {position}")
            names[0].append(label)
            names[1].extend(Label(each.name, label.unit) for each in loadings)
            notes.append(f"  component {position}: {said}")
        notes.append(f"Basis: loadings are taken as per volume of {basis} ({why}).")
        return Converted(isotherm, scales[0], scales[1], order, Labels(*map(tuple, names))), basis, notes

    def _masses(self, loadings: list[list[Label]]) -> list[float | None]:
        """A molar mass for each component, from one each, or one for each that binds."""
        if self.molar_mass is None:
            return [None] * len(loadings)
        given = checked(self.molar_mass, "--molar-mass", "positive")
        takers = [i for i, own in enumerate(loadings) if own or given.size == len(loadings)]
        masses = dict(zip(takers, one_each(given, len(takers), "--molar-mass", "component").tolist(), strict=True))
        return [masses.get(i) for i in range(len(loadings))]

    def within(self, process: "Process") -> "Process":
        """The process with its column's isotherm converted, where that changes anything."""
        binding = process.binding
        if not isinstance(binding, Binding):
            return process
        converted, basis, notes = self.apply(binding.isotherm, tuple(range(len(binding.nbound))))
        converted = converted.times(1.0, 1 / (share := solid_share(process.column, basis)))
        changed = np.any(np.array([converted.c_scale, converted.q_scale]) != 1)
        level = logging.WARNING if any("Warning" in note for note in notes) else logging.INFO
        logging.getLogger("gprjax").log(level, "\n".join(notes + solid_note([share])))
        return process.with_binding(Binding(converted, binding.kkin, kinetic=binding.kinetic)) if changed else process


def choose_basis(given: str | None, outputs: Sequence[Label]) -> tuple[str, str]:
    """The volume that loadings are per, and where that came from."""
    if given is not None:
        if given not in _BASIS_WORDS:
            raise InputError(f'There is no loading basis "{given}". {suggestion(given, _BASIS_WORDS)}')
        return given, "as given"
    words = {word for label in outputs for word in units.basis_words(label.unit)}
    stated = [basis for basis, names in _BASIS_WORDS.items() if names & words]
    if len(stated) == 1:
        return stated[0], "as the unit says"
    by_volume = any((unit := units.parse(label.unit)) and "length" in unit.below for label in outputs)
    if stated or (words & _UNCLEAR_WORDS and by_volume):
        raise InputError(
            f'The loading is in "{outputs[0].unit}", and a column\'s is per volume of solid, which can be several '
            "times as much. Say which volume was measured: --loading-basis bed (settled resin), particle or solid."
        )
    return "solid", "the default: give --loading-basis if they are per volume of bed or particle"


def solid_share(unit: Any, basis: str) -> float:
    """The share of solid in a volume of `basis`, in a process's column."""
    if basis == "solid":
        return 1.0
    pores, bed = (getattr(unit, name, None) for name in ("particle_porosity", "porosity"))
    if (pores if basis == "particle" else bed) is None:
        raise InputError(f"The process has no {basis} porosity. Give the loadings per volume of solid.")
    return (1 - float(0 if pores is None else pores)) * (1 - float(bed if basis == "bed" else 0))  # pyright: ignore


def solid_note(shares: Sequence[float]) -> list[str]:
    factors = ", ".join(f"{1 / share:.6g}" for share in shares)
    return [f"  A column's are per volume of solid: times {factors}."] * any(share != 1 for share in shares)


def _factors(
    c: Label, q: Label | None, target: str | None, molar_mass: float | None, density: float | None
) -> tuple[float, float, str]:
    """The factors from the model's units of one component to the process's, and a statement of them."""
    if target is None:
        said = f"{c.name} in {c.unit or 'the model’s unit, which is not stated'}"
        if q is None or (c.unit and units.same_unit(c.unit, q.unit)):
            return 1.0, 1.0, said + (f", and {q.name} too" if q else "")
        if density is None and molar_mass is None:
            if not (c.unit and q.unit):
                return 1.0, 1.0, f"{said}; {q} is taken to be in the same unit"
            if not units.comparable(q.unit, c.unit):
                warning = "a column takes both in one unit, so convert with --model-units and --units"
                return 1.0, 1.0, f"{said}; {q.name} in {q.unit}, NOT CONVERTED. Warning: {warning}"
        target = c.unit
    factors, parts = [], []
    for label in (c, q) if q else (c,):
        if not label.unit:
            raise InputError(f'The model states no unit for "{label.name}". Give it with --model-units C_UNIT Q_UNIT.')
        try:
            factors.append(units.factor(label.unit, target, molar_mass=molar_mass, density=density))
        except InputError as error:
            raise InputError(f"A column takes concentrations and loadings in one unit. {error}") from None
        change = f" (from {label.unit}, times {factors[-1]:.6g})" if factors[-1] != 1 else ""
        parts.append(f"{label.name} in {target}{change}")
    return factors[0], factors[-1], "; ".join(parts)
