"""A process together with what a detector recorded of it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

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
from gprjax.estimation.fractions import Fractions

MOST_TIMES = 1_000_000
_KNEE = 6  # the power with which a detector saturates: it reads 1.4% low at two thirds of its limit, as UV cells do

Detector = str | int | Sequence[str] | Values | None


class Record(NamedTuple):
    """All that an experiment measured, as one table.

    Its rows are the detector's times and then the fractions, at their middles. Its columns are the detector's signals
    and then, if there are fractions, the components. `values` and `std` are NaN where they are not known.
    """

    times: Float[np.ndarray, " rows"]
    values: Float[np.ndarray, "rows columns"]
    std: Float[np.ndarray, "rows columns"]
    response: Float[np.ndarray, "columns components"]
    baseline: Float[np.ndarray, " columns"]
    names: tuple[str, ...]


class Experiment(Summarised):
    """`measured` (times, signals) at `times` (s), modelled as `gain * (outlet @ detector.T) + baseline`.

    By default there is one signal per component, in the outlet's units. `detector` may instead be a component's name
    or index, a list of names, one weight per component for a single summed signal, or a matrix (signals, components).
    `gain` and `baseline` are one value or one per signal. NaN in `measured` is a value that was not measured.
    `std` gives known standard deviations: one, one per signal, or one per value. Otherwise each signal's is learned.

    `saturation` is the most that a signal can rise above its baseline, as one value or one per signal, which is
    infinite for a linear one. A rise of x then reads as `x / (1 + (x / saturation)**6)**(1 / 6)`.
    `fractions` were collected during the run, and are fitted together with the signals.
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
    saturation: Float[Array, " signals"] | None = positive()
    fractions: Fractions | None = fixed()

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
        saturation: Values | None = None,
        fractions: Fractions | None = None,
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
        if not isinstance(fractions, Fractions | None):
            raise InputError("Give fractions as Fractions(starts, ends, concentrations).")
        if np.isnan(table).all() and fractions is None:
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
        self.saturation = None if saturation is None else on_device(_checked_saturation(saturation, count))
        self.fractions = None if fractions is None else fractions.for_process(process)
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

    @property
    def record(self) -> Record:
        measured = np.asarray(self.measured)
        std = np.full(measured.shape, np.nan) if self.std is None else np.asarray(self.std)
        own = Record(np.asarray(self.times), measured, std, self.response, np.asarray(self.baseline), self.signals)
        if self.fractions is None:
            return own
        fractions, names = self.fractions, self.process.names

        def beside(of_signals: np.ndarray, of_fractions: ArrayLike | None) -> np.ndarray:
            table = np.pad(of_signals, [(0, len(fractions.starts)), (0, len(names))], constant_values=np.nan)
            table[len(measured) :, len(self.signals) :] = np.nan if of_fractions is None else of_fractions
            return table

        return Record(
            times=np.append(own.times, np.add(fractions.starts, fractions.ends) / 2),
            values=beside(measured, fractions.concentrations),
            std=beside(std, fractions.std),
            response=np.vstack([own.response, np.eye(len(names))]),
            baseline=np.append(own.baseline, np.zeros(len(names))),
            names=(*self.signals, *(f"{name} in fractions" for name in names)),
        )

    def detect(self, outlet: Float[ArrayLike, "*rows components"]) -> Float[Array, "*rows signals"]:
        """The signals that the detector gives for these concentrations."""
        seen = jnp.asarray(outlet, dtype=float) @ self.detector.T
        rise = jnp.broadcast_to(self.gain, seen.shape) * seen
        if self.saturation is not None:
            limit = jnp.broadcast_to(self.saturation, seen.shape)
            rise = rise * (1 + (rise / limit) ** _KNEE) ** (-1 / _KNEE)
        return rise + jnp.broadcast_to(self.baseline, seen.shape)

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
        collected = "" if self.fractions is None else f", and {len(self.fractions.starts)} fractions"
        return f"{head} from {times[0]:g} to {times[-1]:g} s{collected}\n{self.process.summary()}"


def _checked_saturation(saturation: Values, count: int) -> Float[np.ndarray, " signals"]:
    limits = np.asarray(one_each(as_numpy(saturation, "saturation"), count, "saturation", "signal"))
    if not np.all(limits > 0):
        raise InputError(f"saturation must be above zero, not {limits}. Give inf for a signal that stays linear.")
    return limits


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
