"""A process together with what a detector recorded of it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.column import Process, Solver, simulate
from gprjax.column.model.feed import Values
from gprjax.column.model.process import checked_times
from gprjax.core.checks import (
    as_columns,
    as_deviations,
    as_numpy,
    checked,
    on_device,
    one_each,
)
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError, suggestion
from gprjax.core.fields import fixed, positive
from gprjax.core.labels import frame_labels

MOST_TIMES = 1_000_000

Detector = str | int | Sequence[str] | Values | None


class Experiment(Summarised):
    """`measured` (times, signals) at `times` (s), modelled as `gain * (outlet @ detector.T) + baseline`.

    By default there is one signal per component, in the outlet's units. `detector` may instead be a component's name
    or index, a list of names, one weight per component for a single summed signal, or a matrix (signals, components).
    `gain` and `baseline` are one value or one per signal. NaN in `measured` is a value that was not measured.
    `std` gives known standard deviations: one, one per signal, or one per value. Otherwise each signal's is learned.
    """

    process: Process
    detector: Float[Array, "signals components"]
    baseline: Float[Array, " signals"]
    name: str | None = eqx.field(static=True)
    signals: tuple[str, ...] = eqx.field(static=True)
    times: Float[Array, " times"] = fixed()
    measured: Float[Array, "times signals"] = fixed()
    gain: Float[Array, " signals"] = positive()
    std: Float[Array, "times signals"] | None = fixed()

    def __init__(
        self,
        process: Process,
        times: Values,
        measured: Values,
        *,
        detector: Detector = None,
        gain: Values = 1.0,
        baseline: Values = 0.0,
        std: Values | None = None,
        name: str | None = None,
        signals: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(process, Process):
            raise InputError(f"An Experiment needs a Process, not {type(process).__name__}. See cadet.read(path).")
        headers = frame_labels(measured)
        times = np.asarray(checked_times(as_numpy(times, "times"), process.feed))
        table = as_columns(as_numpy(measured, "measured"), "measured", "finite or NaN")
        if len(table) != len(times) or len(times) > MOST_TIMES:
            raise InputError(
                f"measured has {len(table)} rows for {len(times)} times. Give one row per time, up to {MOST_TIMES:,}."
            )
        if np.isnan(table).all():
            raise InputError("measured holds no number at all. Check that the right column was read.")
        known = [label.split(" (")[0] for label in process.names]
        if detector is None and headers and {label.name for label in headers} <= set(known):
            detector = [label.name for label in headers]
        weights = _detector_weights(detector, known)
        count = table.shape[1]
        if len(weights) != count:
            raise InputError(
                f"measured has {count} column(s), but the detector gives {len(weights)} signal(s). Say what each "
                'column sees, as in detector="name" for one component or detector=[1, 1] for a sum.'
            )
        self.process = process
        self.times = on_device(times)
        self.measured = on_device(table)
        self.detector = on_device(weights)
        self.name = None if name is None else str(name)
        self.gain = on_device(one_each(checked(gain, "gain", "positive"), count, "gain", "signal"))
        self.baseline = on_device(one_each(checked(baseline, "baseline"), count, "baseline", "signal"))
        self.std = None if std is None else on_device(as_deviations(std, table, "signal", "positive"))
        seen = [" + ".join(np.array(process.names)[row != 0]) for row in weights]
        self.signals = tuple(map(str, signals or headers or seen))
        if len(self.signals) != count:
            raise InputError(f"signals has {len(self.signals)} names for {count} column(s). Give one each.")

    @classmethod
    def unmeasured(cls, process: Process) -> "Experiment":
        """A run that is yet to be made: every component at the process's own times, with zeros for the values."""
        return cls(process, process.times, np.zeros((len(process.times), process.feed.components)))

    @property
    def response(self) -> Float[np.ndarray, "signals components"]:
        """What a unit of each component's concentration adds to each signal."""
        return np.asarray(self.gain)[:, None] * np.asarray(self.detector)

    def detect(self, outlet: Float[ArrayLike, "*rows components"]) -> Float[Array, "*rows signals"]:
        """The signals that the detector gives for these concentrations."""
        seen = jnp.asarray(outlet, dtype=float) @ self.detector.T
        return jnp.broadcast_to(self.gain, seen.shape) * seen + jnp.broadcast_to(self.baseline, seen.shape)

    def simulate(self) -> Float[Array, "times signals"]:
        """The signals that the process predicts. Pure if the process has a solver."""
        return self.detect(simulate(self.process, self.times).outlet)

    def replace(self, **changes: Any) -> "Experiment":
        """A copy with other arguments, such as `process=` or `measured=`."""
        arguments = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return Experiment(**arguments | changes)

    def summary(self) -> str:
        times = np.asarray(self.times)
        head = f"{self.name or 'Experiment'}: {', '.join(self.signals)} at {len(times)} times"
        return f"{head} from {times[0]:g} to {times[-1]:g} s\n{self.process.summary()}"


def _detector_weights(detector: Detector, names: list[str]) -> Float[np.ndarray, "signals components"]:
    """The matrix that any form of the `detector` argument stands for."""
    every = np.eye(len(names))
    if detector is None:
        return every
    if isinstance(detector, int | np.integer):
        if not 0 <= detector < len(names):
            raise InputError(f"detector is component {detector}, but they are counted from 0 to {len(names) - 1}.")
        return every[[int(detector)]]
    chosen = [detector] if isinstance(detector, str) else detector
    if isinstance(chosen, list | tuple) and chosen and all(isinstance(name, str) for name in chosen):
        wanted = [str(name) for name in chosen]
        for name in wanted:
            if name not in names:
                raise InputError(f'The process has no component "{name}". {suggestion(name, names)}')
        return every[[names.index(name) for name in wanted]]
    weights = np.atleast_2d(checked(as_numpy(detector, "detector"), "detector"))
    if weights.ndim != 2 or weights.shape[1] != len(names) or not np.all(weights.any(axis=1)):
        raise InputError(f"detector needs one weight per component ({len(names)}) for each signal, and not all zero.")
    return weights


def checked_experiments(experiments: Experiment | Sequence[Experiment]) -> list[Experiment]:
    """A list of one or more experiments."""
    listed = list(experiments) if isinstance(experiments, Sequence) else [experiments]
    if not listed or not all(isinstance(each, Experiment) for each in listed):
        raise InputError("Give one or more experiments, each made as Experiment(process, times, measured).")
    return listed


def with_solvers(experiments: Sequence[Experiment], solvers: Sequence[Solver]) -> list[Experiment]:
    """The experiments, each with one of the solvers in its process."""
    pairs = zip(experiments, solvers, strict=True)
    return [experiment.replace(process=experiment.process.replace(solver=solver)) for experiment, solver in pairs]


def titles(experiments: Sequence[Experiment]) -> list[str]:
    """A distinct name for each experiment: its own, or else its number from 1."""
    names = [each.name for each in experiments]
    return [name if name and names.count(name) == 1 else f"{name or 'run'} {i + 1}" for i, name in enumerate(names)]
