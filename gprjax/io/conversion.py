"""From the order, the units and the basis that an isotherm was measured in, to those of a process.

A column takes each component's concentration and loading in one unit, with loadings per volume of solid. Exports,
`simulate --model` and studies all get there through `Conversion`, for models and for batch data alike.
"""

import dataclasses
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.converted import Converted, states_in_order
from gprjax.binding.measurements import owners
from gprjax.core.checks import checked, one_each
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels
from gprjax.io.tables import units
from gprjax.io.tables.table import fold

if TYPE_CHECKING:
    from gprjax.column import Process
    from gprjax.column.model.units import Unit
    from gprjax.io.tables.batch import Batch

_BASIS_WORDS = {
    "solid": {"solid"},
    "particle": {"particle", "particles", "bead", "beads"},
    "bed": {"bed", "column", "cv", "settled", "packed"},
}
_UNCLEAR_WORDS = {"resin", "gel", "slurry", "media", "medium", "adsorbent", "sorbent"}

# Mistaken units are usually a factor of 1,000 apart, or a molar mass. A feed this many times the highest measured
# concentration is taken for such a mistake, and so is one below all measurements and this many times below the highest.
_FAR_ABOVE, _FAR_BELOW = 30, 100
_AS_IS = "--as-is (as_is=True) takes the numbers as they are."

Order = tuple[int, ...]
"""For each component of a process, the number of the model's component, or -1 for one that the model does not know."""


class Scales(NamedTuple):
    """What a model's concentrations and loadings are multiplied by, for each component of a process."""

    c: np.ndarray
    q: np.ndarray  # the loadings are then in the process's unit, but still per volume of `basis`
    labels: Labels
    basis: str
    notes: list[str]


class Conversion(NamedTuple):
    """What the user says about units. `gprjax.cadet.export` describes each field."""

    loading_basis: str | None = None
    units: str | Sequence[str | None] | None = None
    model_units: Sequence[str] | None = None
    molar_mass: float | Sequence[float] | None = None
    density: float | None = None
    as_is: bool = False

    @property
    def is_stated(self) -> bool:
        return self.as_is or any(field is not None for field in self[:-1])

    def scales(self, labels: Labels, nbound: tuple[int, ...], order: Order) -> Scales:
        """The factors for a model or a table with these labels and bound states."""
        stated = self._stated_labels(labels, nbound)
        inputs, outputs = stated.inputs, stated.outputs
        basis, why = _choose_basis(self.loading_basis, outputs)
        loadings = [[q for q, owner in zip(outputs, owners(nbound), strict=True) if owner == own] for own in order]
        targets, masses = self._targets(len(order)), self._masses(loadings)
        on_c, on_q = np.ones(len(order)), np.ones(len(order))
        new_inputs, new_outputs, notes = [], [], ["Units:"]
        for position, own in enumerate(order):
            if own < 0:
                new_inputs.append(Label(f"component {position}"))
                notes.append(f"  component {position}: does not bind, and has no effect")
                continue
            c, states, target = inputs[own], loadings[position], targets[position]
            if len({label.unit for label in states}) > 1:
                raise InputError(f"The loadings of {c.name} differ in their units. Fit them in one unit.")
            q = states[0] if states else None
            on_c[position], on_q[position], statement = self._factors(c, q, target, masses[position])
            new_inputs.append(Label(c.name, target or c.unit))
            new_outputs += [Label(label.name, target or c.unit) for label in states]
            notes.append(f"  component {position}: {statement}")
        notes.append(f"Basis: loadings are taken as per volume of {basis} ({why}).")
        return Scales(on_c, on_q, Labels(tuple(new_inputs), tuple(new_outputs)), basis, notes)

    def apply(self, isotherm: AbstractIsotherm, order: Order) -> tuple[Converted, Scales]:
        """The isotherm in the process's order and units. Its loadings are still per volume of `Scales.basis`."""
        scales = self.scales(isotherm.names, isotherm.nbound, order)
        return Converted(isotherm, scales.c, scales.q, order, scales.labels), scales

    def within(self, process: "Process") -> "Process":
        """The process with its column's isotherm converted, where that changes anything.

        That includes the factors by which an export has multiplied the components of the process's file.
        """
        binding = process.binding
        if not isinstance(binding, Binding):
            return process
        converted, scales = self.apply(binding.isotherm, tuple(range(len(binding.nbound))))
        rescaling = np.broadcast_to(process.cadet_rescaling or 1.0, len(binding.nbound))
        if converted.data is not None:
            self.check_feeds(converted.data.c, _highest_in(process) / rescaling, converted.names, converted.nbound)
        share = solid_share(process.column, scales.basis)
        notes = scales.notes + solid_note([share]) + rescaling_notes(converted.names, rescaling)
        logging.getLogger("gprjax").info("\n".join(notes))
        if np.all(scales.c * rescaling == 1) and np.all(scales.q * rescaling / share == 1):
            return process
        converted = converted.times(rescaling, rescaling / share)
        process = process.with_binding(Binding(converted, binding.kkin, kinetic=binding.kinetic))
        if np.all(rescaling == 1):
            return process
        pairs = zip(converted.names.inputs, rescaling, strict=True)
        return process.replace(components=[str(_rescaled(label, factor)) for label, factor in pairs])

    def batch_for(self, batch: "Batch", process: "Process") -> "Batch":
        """Batch data in the order and the units of the process's components, with loadings per volume of solid."""
        components = [Label.parse(name) for name in process.names]
        if batch.conditions.size or len(batch.nbound) != len(components):
            raise InputError(
                f"the batch data need one concentration per component ({len(components)}), and no conditions."
            )
        order = matching_order(batch.labels.inputs, [label.name for label in components])
        # A table that states no unit is taken to be in the process's.
        stated = [bool(batch.labels.inputs[own].unit or self.model_units) for own in order]
        targets = [
            label.unit if known and label.unit else None for label, known in zip(components, stated, strict=True)
        ]
        conversion = self._replace(units=targets)
        scales = conversion.scales(batch.labels, batch.nbound, order)

        nbound, states = tuple(batch.nbound[own] for own in order), states_in_order(batch.nbound, order)
        c = batch.c[:, order] * scales.c
        on_loadings = scales.q / solid_share(process.column, scales.basis)
        on_q = on_loadings[owners(nbound)]
        conversion.check_feeds(c, _highest_in(process), scales.labels, nbound)
        std = None if batch.std is None else batch.std[:, states] * on_q
        if batch.initial is not None and batch.phase_ratio is not None:
            phase_ratio = batch.phase_ratio[:, order] * scales.c / on_loadings
            batch = dataclasses.replace(batch, initial=batch.initial[:, order] * scales.c, phase_ratio=phase_ratio)
        return dataclasses.replace(
            batch, c=c, q=batch.q[:, states] * on_q, std=std, nbound=nbound, labels=scales.labels
        )

    def check_feeds(self, measured: ArrayLike, fed: np.ndarray, labels: Labels, nbound: tuple[int, ...]) -> None:
        """Refuse feeds so far from the `measured` concentrations that their units must differ.

        `fed` is each component's highest concentration in the process. Units that the user has stated are trusted.
        """
        measured = np.asarray(measured)
        highest = measured.max(axis=0)
        lowest = np.where(measured > 0, measured, np.inf).min(axis=0)
        is_assumed = np.array([target is None for target in self._targets(len(fed))])
        is_comparable = is_assumed & (fed > 0) & (highest > 0) & (not self.as_is)
        above = is_comparable & (fed > _FAR_ABOVE * highest)
        below = is_comparable & (fed < lowest) & (fed < highest / _FAR_BELOW)
        for component in np.flatnonzero(above | below):
            name, unit = labels.inputs[component]
            # An impurity may be fed in traces, if another solute in the same unit shows that the unit is right.
            alike = np.array([label.unit == unit for label in labels.inputs]) & (np.array(nbound) > 0)
            if below[component] and nbound[component] and np.any(alike & is_comparable & ~below):
                continue
            raise InputError(
                f"The process has {name} up to {fed[component]:.4g}, but it was measured from {lowest[component]:.4g} "
                f"to {highest[component]:.4g}{f' {unit}' if unit else ''}, so their units must differ. State the "
                f"process's unit with --units, and the model's with --model-units if it has none. If they do agree, "
                + _AS_IS
            )

    def _stated_labels(self, labels: Labels, nbound: tuple[int, ...]) -> Labels:
        """`labels` with the `model_units`, which are not those of a component that does not bind."""
        if not self.model_units:
            return labels
        if isinstance(self.model_units, str) or len(self.model_units) != 2:
            raise InputError("--model-units needs two units: that of the concentrations, and that of the loadings.")
        c_unit, q_unit = self.model_units
        inputs = [Label(label.name, c_unit) if n else label for label, n in zip(labels.inputs, nbound, strict=True)]
        return Labels(tuple(inputs), tuple(Label(label.name, q_unit) for label in labels.outputs))

    def _targets(self, components: int) -> list[str | None]:
        """The process's unit for each component, or None where it is taken to be the model's."""
        targets = [self.units] if self.units is None or isinstance(self.units, str) else list(self.units)
        if len(targets) not in (1, components):
            raise InputError(f"--units has {len(targets)} values. Give one, or one per component ({components}).")
        return targets * (components // len(targets))

    def _masses(self, loadings: list[list[Label]]) -> list[float | None]:
        """A molar mass for each component, from one each, or one for each that binds."""
        if self.molar_mass is None:
            return [None] * len(loadings)
        given = checked(self.molar_mass, "--molar-mass", "positive")
        takers = [i for i, own in enumerate(loadings) if own or given.size == len(loadings)]
        masses = dict(zip(takers, one_each(given, len(takers), "--molar-mass", "component").tolist(), strict=True))
        return [masses.get(i) for i in range(len(loadings))]

    def _factors(self, c: Label, q: Label | None, target: str | None, mass: float | None) -> tuple[float, float, str]:
        """The factors on one component's concentration and loading, and a statement of them."""

        def factor(label: Label, unit: str) -> float:
            if not label.unit:
                raise InputError(f'No unit is stated for "{label.name}". Give it with --model-units C_UNIT Q_UNIT.')
            return units.factor(label.unit, unit, molar_mass=mass, density=self.density)

        def statement(label: Label, unit: str, factor: float) -> str:
            return f"{label.name} in {unit}" + (f" (from {label.unit}, times {factor:.6g})" if factor != 1 else "")

        unit = target or c.unit
        on_c = 1.0 if target is None else factor(c, target)
        said = statement(c, unit or "the model’s unit, which is not stated", on_c)
        if q is None:
            return on_c, 1.0, said
        if not (unit and q.unit) and on_c == 1 and self.density is None and mass is None:
            return 1.0, 1.0, f"{said}; {q} is taken to be in the same unit"
        try:
            on_q = factor(q, unit) if unit else factor(c, q.unit)
        except InputError as error:
            if not self.as_is:
                raise InputError(
                    f"A column takes concentrations and loadings in one unit. {error} Or else {_AS_IS}"
                ) from None
            return on_c, 1.0, f"{said}; {q.name} in {q.unit}, taken as it is"
        return on_c, on_q, f"{said}; {statement(q, unit, on_q)}"


def find_component(name: str, labels: Sequence[Label]) -> int | None:
    """The number of the one component called `name`, if there is one. "A" will do for "c_A"."""
    names = [label.name for label in labels]
    for spelling in (str, fold, lambda text: fold(text.partition("_")[2] or text)):
        found = [i for i, own in enumerate(names) if spelling(own) in (name, fold(name))]
        if len(found) == 1:
            return found[0]
    return None


def matching_order(labels: Sequence[Label], names: Sequence[str]) -> Order:
    """The order that puts `labels` under the process's `names` if each of these finds its own, or else their order."""
    found = [number for name in names if (number := find_component(name, labels)) is not None]
    return tuple(found) if sorted(found) == list(range(len(labels))) else tuple(range(len(labels)))


def _choose_basis(given: str | None, outputs: Sequence[Label]) -> tuple[str, str]:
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


def solid_share(unit: "Unit", basis: str) -> float:
    """The share of solid in a volume of `basis`."""
    from gprjax.column import Column

    if basis == "solid":
        return 1.0
    if not isinstance(unit, Column) or (basis == "particle" and unit.particle_porosity is None):
        raise InputError(f"The process has no {basis} porosity. Give the loadings per volume of solid.")
    if unit.solid_share == 0:
        raise InputError("The column has a porosity of 1, and so no solid to bind to. Correct the porosity.")
    share_of_bed = 1.0 if basis == "bed" else 1 - float(unit.porosity)
    return float(unit.solid_share) / share_of_bed


def solid_note(shares: Sequence[float]) -> list[str]:
    factors = ", ".join(f"{1 / share:.6g}" for share in shares)
    return [f"  A column's are per volume of solid: times {factors}."] * any(share != 1 for share in shares)


def rescaling_notes(labels: Labels, factors: np.ndarray) -> list[str]:
    return [
        f"Rescaled: every concentration and loading of {label.name} in the file, and in its results, is {factor:g} "
        "times its value in the unit above."
        for label, factor in zip(labels.inputs, factors, strict=True)
        if factor != 1
    ]


def _rescaled(label: Label, factor: float) -> Label:
    """The label of values that were multiplied by `factor`, such as "c_B (0.01 g/L)"."""
    return label if factor == 1 else Label(label.name, f"{1 / factor:g} {label.unit}".strip())


def feed_samples(
    polynomials: Float[np.ndarray, "sections terms components"], durations: np.ndarray
) -> Float[np.ndarray, "samples components"]:
    """A feed's concentrations at enough times in each section to show the range of a cubic."""
    times = np.multiply.outer(durations, np.linspace(0, 1, 33))
    powers = times[..., None] ** np.arange(polynomials.shape[1])
    return (powers @ polynomials).reshape(-1, polynomials.shape[2])


def _highest_in(process: "Process") -> np.ndarray:
    """Each component's highest concentration in the feed and in the column at the start."""
    fed = feed_samples(np.asarray(process.feed.coefficients), np.asarray(process.feed.durations)).max(axis=0)
    return fed if process.column.initial_c is None else np.maximum(fed, process.column.initial_c)
