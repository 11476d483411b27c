"""Batches from several files as one, in common units.

Components are matched by name. One that a file lacks was absent from its experiments, so pure isotherms and those of
mixtures make one set of data.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.io.tables.batch_data import Batch
from gprjax.io.tables.roles import role_of
from gprjax.io.tables.table import Table, fold


class _Component(NamedTuple):
    """One component's place in a batch: its column of `c`, its columns of `q`, and their labels."""

    column: int
    states: list[int]
    concentration: Label
    loadings: list[Label]


def join(batches: Sequence[Batch]) -> Batch:
    """The rows of all `batches`. Each quantity has the name and unit of the first batch that holds it."""
    found = _components_by_name(batches)
    model: dict[str, _Component] = {}
    for components in found:
        model = model | {name: component for name, component in components.items() if name not in model}
    # The file with the most components decides their order.
    model = {name: model[name] for name in [*max(found, key=len), *model]}
    for batch in batches:
        if (batch.std is None) != (batches[0].std is None):
            raise InputError(
                f"Only some files have standard deviations (see {batch.sources[0]}). Add them to all, or to none."
            )
    conditions = batches[0].labels.inputs[batches[0].c.shape[1] :]
    parts = [_aligned(batch, own, model, conditions) for batch, own in zip(batches, found, strict=True)]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    inputs = tuple(component.concentration for component in model.values()) + conditions
    outputs = tuple(label for component in model.values() for label in component.loadings)
    has_balance = any(batch.initial is not None for batch in batches)
    notes = list(dict.fromkeys(note for batch in batches for note in batch.notes))
    if any(len(own) < len(model) for own in found):
        notes.append("A component that a file lacks is absent there: its concentration and loading are 0.")
    return Batch(
        c=joined["c"],
        q=joined["q"],
        conditions=joined["conditions"],
        std=None if batches[0].std is None else joined["std"],
        nbound=tuple(len(component.states) for component in model.values()),
        labels=Labels(inputs, outputs),
        notes=tuple(notes),
        initial=joined["initial"] if has_balance else None,
        phase_ratio=joined["phase_ratio"] if has_balance else None,
        rows=np.concatenate([batch.rows for batch in batches]),
        sources=tuple(source for batch in batches for source in batch.sources),
    )


def _components_by_name(batches: Sequence[Batch]) -> list[dict[str, _Component]]:
    found = [_components(batch) for batch in batches]
    names = {name for components in found for name in components}
    if len(names - {""}) <= 1 and all(len(components) == 1 for components in found):
        return [{"": component} for components in found for component in components.values()]
    for batch, components in zip(batches, found, strict=True):
        if list(components) == [""]:
            raise InputError(
                f"{batch.sources[0]} does not say which component it holds. Name its columns like c_A and q_A, or give "
                "--component with one name for each file."
            )
    return found


def _components(batch: Batch) -> dict[str, _Component]:
    components, ends = {}, np.cumsum(batch.nbound)
    for column, (count, end) in enumerate(zip(batch.nbound, ends, strict=True)):
        states, label = list(range(end - count, end)), batch.labels.inputs[column]
        loadings = [batch.labels.outputs[state] for state in states]
        tag = role_of(label.name).tag
        if len(batch.nbound) > 1:
            name = "".join(tag) or fold(label.name)
        else:  # the A of c_A and q_A names a component, unlike the first word of "Relative pressure"
            name = "".join(tag) if role_of(loadings[0].name).tag[: len(tag)] == tag else ""
        components[name] = _Component(column, states, label, loadings)
    return components


def _aligned(
    batch: Batch, own: dict[str, _Component], model: dict[str, _Component], conditions: Sequence[Label]
) -> dict[str, np.ndarray]:
    """A batch's arrays with the components, in the order and the units, of `model`."""
    source, count = batch.sources[0], len(batch.c)
    unknown, zeros = np.full(batch.c.shape, np.nan), np.zeros(count)
    initial = unknown if batch.initial is None else batch.initial
    phase_ratio = unknown if batch.phase_ratio is None else batch.phase_ratio
    std = np.zeros_like(batch.q) if batch.std is None else batch.std
    columns: dict[str, list[np.ndarray]] = {name: [] for name in ("c", "initial", "phase_ratio", "q", "std")}
    for name, wanted in model.items():
        component = own.get(name)
        if (component is None and not wanted.states) or (component and len(component.states) != len(wanted.states)):
            names = ", ".join(map(str, [wanted.concentration, *wanted.loadings]))
            raise InputError(f"{source} does not have the columns of the other files ({names}). Add them to it.")
        if component is None:
            columns["c"].append(zeros)
            columns["initial"].append(0 * initial[:, 0])
            columns["phase_ratio"].append(phase_ratio[:, 0])
            columns["q"] += [zeros] * len(wanted.states)
            columns["std"] += [zeros] * len(wanted.states)
            continue
        on_c = _factor(source, component.concentration, wanted.concentration)
        on_q = [_factor(source, *pair) for pair in zip(component.loadings, wanted.loadings, strict=True)]
        columns["c"].append(on_c * batch.c[:, component.column])
        columns["initial"].append(on_c * initial[:, component.column])
        columns["phase_ratio"].append(on_c / (on_q[0] if on_q else 1) * phase_ratio[:, component.column])
        columns["q"] += list((batch.q[:, component.states] * on_q).T)
        columns["std"] += list((std[:, component.states] * on_q).T)
    levels = Table(source, batch.labels.inputs[batch.c.shape[1] :], list(batch.conditions.T), batch.rows.tolist())
    converted = [levels.numbers(column, unit=label.unit) for column, label in enumerate(conditions)]
    arrays = {name: np.stack(values, axis=1) for name, values in columns.items()}
    return arrays | {"conditions": np.reshape(converted, (len(conditions), count)).T}


def _factor(source: str, label: Label, wanted: Label) -> float:
    """What turns a column into the unit of `wanted`."""
    return float(Table(source, (label,), [np.ones(1)], [1]).numbers(0, unit=wanted.unit)[0])
