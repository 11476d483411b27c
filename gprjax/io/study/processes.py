"""A study's processes: the file that each experiment names, with the study's model, feed and values put in."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding import AbstractIsotherm, Binding, LinearIsotherm
from gprjax.binding.converted import Converted, states_in_order
from gprjax.binding.rate_law import RateLaw
from gprjax.column import Process
from gprjax.core.checks import array_module, as_array, require
from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.estimation.processes import bound_states, feed_points, say_if_rates_are_guessed, with_isotherm
from gprjax.inference.parameters import replace, select
from gprjax.io.cadet.particles import RESCALED, all_particles
from gprjax.io.cadet.rates import rates_in_order
from gprjax.io.cadet.reading.process import read
from gprjax.io.cadet.tree import Group
from gprjax.io.conversion import Conversion, matching_order
from gprjax.io.models import is_model_file, load
from gprjax.io.study.feeds import read_feed
from gprjax.io.study.keys import CONVERSION, FEED, TomlTable, checked_table, dotted_entries, listed, picked

Model = AbstractIsotherm | RateLaw

_MISMATCH = (
    'so it no longer matches the measurements. Give the file from before the export as "process", and the exported '
    'model as "model".'
)


def read_process(path: Path, model_path: Path | None, study: TomlTable) -> Process:
    """The process in a CADET file or a model file, under the keys at the top of the `study`."""
    components = [Label.parse(name) for name in listed(study.get("components", []))]
    model = None if model_path is None else _in_order_of(components, _load_model(model_path))
    conversion = _conversion(model, components, study)
    if not is_model_file(path):
        _refuse_rescaled(path)
        process = read(path, model, kkin=None if model is None else study.get("kkin"), **conversion._asdict())
    elif not isinstance(process := load(path), Process):
        raise InputError(f'{path} holds a {type(process).__name__}. Give a CADET file or a saved process as "process".')
    elif process.cadet_rescaling is not None:
        raise InputError(f"{path} came from a file whose units an export changed, {_MISMATCH}")
    elif isinstance(model, AbstractIsotherm):
        if "kkin" not in study:
            say_if_rates_are_guessed(process, 'Give "kkin", or list it under [free].')
        process = conversion.within(with_isotherm(process, model, feed_points(process).max(axis=0)))
    elif model is not None:
        process = conversion.within(process.with_binding(model))

    if "kkin" in study:
        if "isotherm" not in study and not isinstance(process.binding, Binding):
            raise InputError('"kkin" is the rate of an isotherm. Give "model" or [isotherm] too, or remove it.')
        process = _with_rates(process, study["kkin"])
    return process.replace(components=listed(study["components"])) if components else process


def _load_model(path: Path) -> Model:
    model = load(path)
    if not isinstance(model, AbstractIsotherm | RateLaw):
        raise InputError(f'"model" holds a {type(model).__name__}. Give an isotherm, as from "gprjax fit".')
    return model


def _in_order_of(components: list[Label], model: Model) -> Model:
    """The model with its components in the study's order, if their names say that its own order is another."""
    isotherm = model.isotherm if isinstance(model, Binding) else model
    if not isinstance(isotherm, AbstractIsotherm) or isotherm.nconditions:
        return model
    inputs, outputs = isotherm.names.inputs, isotherm.names.outputs
    order = matching_order(inputs, [label.name for label in components])
    if order == tuple(sorted(order)):
        return model
    states = states_in_order(isotherm.nbound, order)
    labels = Labels(tuple(inputs[i] for i in order), tuple(outputs[j] for j in states))
    reordered = Converted(isotherm, 1.0, 1.0, order, labels)
    if not isinstance(model, Binding):
        return reordered
    rates = rates_in_order(model, order)
    return Binding(reordered, rates.kkin, kinetic=rates.kinetic)


def _conversion(model: Model | None, components: list[Label], study: TomlTable) -> Conversion:
    """The model is converted to the components' units, if both it and they state theirs."""
    options = picked(study, *CONVERSION)
    if model is None and options:
        raise InputError(f'"{next(iter(options))}" at the top is for "model". Give that too, or remove it.')
    isotherm = model.isotherm if isinstance(model, Binding) else model
    if not isinstance(isotherm, AbstractIsotherm):
        return Conversion(**options)
    has_units = "model_units" in options or all(label.unit for label in isotherm.names.inputs)
    if has_units and components and all(label.unit for label in components):
        return Conversion(**options, units=[label.unit for label in components])
    return Conversion(**options)


def _refuse_rescaled(path: Path) -> None:
    for particles in all_particles(Group.read(path)):
        if np.any(particles.rescaling != 1):
            raise particles.adsorption.error(RESCALED, f"says that an export changed the file's units, {_MISMATCH}")


def _with_rates(process: Process, kkin: ArrayLike) -> Process:
    """The process with a kinetic binding at these rates."""
    if isinstance(process.binding, Binding):
        isotherm = process.binding.isotherm
    else:  # a placeholder, which only carries the rates until the estimated isotherm takes its place
        nbound = bound_states([process], None)
        isotherm = LinearIsotherm(np.ones(sum(nbound)), nbound)
    return process.with_binding(Binding(isotherm, kkin))


def for_experiment(process: Process, study: TomlTable, experiment: TomlTable) -> Process:
    """The process with the experiment's `feed`, and with the values in the study's `set` and then in its own."""
    feed = checked_table(experiment["feed"], FEED, "feed") if "feed" in experiment else None
    tables = (table.get("set", {}) for table in (study, experiment))
    return with_changes(process, feed, [entry for table in tables for entry in dotted_entries(table, are_tables=False)])


def with_changes(process: Process, feed: TomlTable | None, entries: Collection[tuple[str, Any]]) -> Process:
    """The process with the `feed` of a file, and then the `entries` of its `set`. Their numbers may be traced."""

    def with_feed_for(sized: Process) -> Process:
        changed = process if feed is None else process.replace(feed=read_feed(feed, sized))
        for path, given in entries:
            changed = with_value(changed, path, given)
        return changed

    # Twice, since `set` may change both the feed and the column by which its steps are measured.
    return with_feed_for(with_feed_for(process)).replace(times=None)


def with_value(process: Process, path: str, given: ArrayLike) -> Process:
    """The process with one entry of a `set` table. The value may be traced."""
    for parameter in select(process, path):
        new, shape = as_array(given, path), np.shape(parameter.value)
        if new.size not in (1, np.prod(shape)):
            raise InputError(f'set: "{parameter.path}" has the shape {shape}. Give one number, or one per element.')
        if parameter.constraint != "real":
            most = 1 if parameter.constraint == "fraction" else np.inf
            require(new, lambda each, most=most: (each >= 0) & (each <= most), path, f"from 0 to {most}")
        xp = array_module(new)
        process = replace(process, [parameter], [as_array(xp.resize(xp.asarray(new), shape), path)])
    return process
