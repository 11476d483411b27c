"""The user's values, and the process that `build` makes of them.

`build` is never compiled into a simulation. It is traced on its own, which takes a moment, and tells which arrays of
the process move with the values and how fast. The simulation takes those as arguments. So one compiled simulation
serves every `build` of the same structure, and a `build` whose surroundings have changed is never stale.

The search sees each free value as a position from 0 to 1 between its bounds, in logarithms if both are positive.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from gprjax.column import Process
from gprjax.column.model.feed import Values
from gprjax.core.checks import array_module, checked, is_traced
from gprjax.core.errors import InputError, suggestion
from gprjax.inference.starts import spread

Build = Callable[..., Process]
Leaves = dict[str, Array | np.ndarray]  # some arrays of a process, by their paths
Position = Float[np.ndarray, " free"]
Tree = TypeVar("Tree")

MOST_VALUES = 32  # each free one costs a derivative of every run
_PROBES = 16  # scattered positions at which the structure of the process is compared, besides those on the bounds
_SAME_STRUCTURE = (
    "The values may change only numbers: keep the same units, components and number of sections, and leave out "
    "times=. To choose between structures, design each and compare the results."
)


def leaves_of(tree: PyTree) -> Leaves:
    """Every leaf under its path."""
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def with_leaves(tree: Tree, new: Leaves) -> Tree:
    """`tree` with these leaves in the place of its own."""
    return jax.tree.map_with_path(lambda path, leaf: new.get(jax.tree_util.keystr(path), leaf), tree)


class Upset(NamedTuple):
    """How one run departs from the settings: each value is multiplied by its factor, and its shift is added."""

    factors: Float[np.ndarray, "*runs values"]
    shifts: Float[np.ndarray, "*runs values"]


class Recipe:
    """`build` with its bounds and variations, all checked. `example` is its process at the position `centre`."""

    def __init__(self, build: Build, bounds: Mapping[str, Values], vary: Mapping[str, float | str] | None) -> None:
        self.build = build
        self.names, self.box = _checked_bounds(bounds)
        self.free = np.flatnonzero(self.box[0] < self.box[1])
        self._relative, self._absolute = _checked_variations(vary or {}, self.names)
        _check_signature(build, self.names)
        self.centre, self.example = self._probe()
        self.moving = self._moving_paths()
        self._linearised = jax.jit(self._linearise)
        try:
            self.linearised(self.centre, Upset(np.ones(len(self.names)), np.zeros(len(self.names))))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise _not_traceable(error) from None

    @property
    def varies(self) -> bool:
        """Whether any value varies in operation."""
        return bool(self._relative.any() or self._absolute.any())

    def upsets(self, shares: Float[np.ndarray, "runs values"]) -> Upset:
        """The upsets that lie these shares of the way through each variation's range."""
        return Upset(1 + (2 * shares - 1) * self._relative, (2 * shares - 1) * self._absolute)

    def settings(self, position: ArrayLike) -> Float[Array, " values"]:
        """All values, the held ones too, at a position."""
        xp = array_module(position)
        low, high = self.box[:, self.free]
        logs = np.log(np.where(low > 0, [low, high], 1.0))
        in_logs = xp.exp(logs[0] + position * (logs[1] - logs[0]))
        free = xp.where(low > 0, in_logs, low + position * (high - low))
        is_free = self.box[0] < self.box[1]
        return xp.where(is_free, np.eye(len(self.names))[:, self.free] @ free, self.box[0])

    def values(self, position: Position) -> dict[str, float]:
        """The settings by name."""
        return dict(zip(self.names, np.clip(self.settings(position), *self.box).tolist(), strict=True))

    def process(self, values: Mapping[str, ArrayLike]) -> Process:
        """What `build` makes of these values."""
        process = self.build(**values)
        if not isinstance(process, Process):
            raise InputError(f"build must return a Process, but returned a {type(process).__name__}.")
        return process

    def linearised(self, position: Position, upset: Upset) -> tuple[Leaves, Leaves]:
        """The moving arrays of one run, and their derivatives by the position, along a last axis."""
        return self._linearised(position, upset)

    def _linearise(self, position: Array, upset: Upset) -> tuple[Leaves, Leaves]:
        def moving(position: Array) -> Leaves:
            leaves = self._leaves(self.settings(position) * upset.factors + upset.shifts)
            return {path: jnp.asarray(leaves[path], float) for path in self.moving}

        return moving(position), jax.jacfwd(moving)(position)

    def _leaves(self, settings: Array) -> Leaves:
        return leaves_of(self.process(dict(zip(self.names, settings, strict=True))))

    def _probe(self) -> tuple[Position, Process]:
        """The most central position that builds, and its process. Others that build must have the same structure."""
        size = len(self.free)
        on_bounds = 0.5 + 0.5 * np.concatenate([np.eye(size), -np.eye(size)])
        built, refusals = [], []
        for position in np.concatenate([spread(_PROBES, size), on_bounds]) if size else np.zeros((1, 0)):
            try:
                built.append((position, self.process(self.values(position))))
            except InputError as error:  # some values do not go together, such as a pulse longer than its cycle
                refusals.append(f"At {describe(self.values(position))}: {error}")
        if not built:
            raise InputError(f"build made no process within the bounds. {refusals[0]}")
        centre, example = built[0]
        for position, process in built[1:]:
            if _structure(process) != _structure(example):
                places = describe(self.values(centre)), describe(self.values(position))
                raise InputError(
                    f"build changes the structure of the process between ({places[0]}) and ({places[1]}). "
                    + _SAME_STRUCTURE
                )
        return centre, example

    def _moving_paths(self) -> tuple[str, ...]:
        """The arrays that depend on the values. A design chooses its own output times."""
        paths: list[str] = []

        def note(settings: Array) -> Array:
            paths.extend(path for path, leaf in self._leaves(settings).items() if is_traced(leaf) and path != ".times")
            return settings

        settings = np.asarray(self.settings(self.centre))
        try:
            jax.jvp(note, (settings,), (settings,))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise _not_traceable(error) from None
        return tuple(paths)


def describe(values: Mapping[str, float]) -> str:
    """Values in one line."""
    return ", ".join(f"{name} = {value:.5g}" for name, value in values.items())


def _structure(process: Process) -> tuple[object, list[tuple[int, ...]]]:
    leaves, structure = jax.tree.flatten(process)
    return structure, [np.shape(leaf) for leaf in leaves]


def _not_traceable(error: Exception) -> InputError:
    return InputError(
        f"build must be a JAX function of its values, but JAX cannot follow it ({type(error).__name__}). Use jax.numpy "
        f"on them, and no if, int() or float(), which could change the structure of the process. {_SAME_STRUCTURE}"
    )


def _checked_bounds(bounds: Mapping[str, Values]) -> tuple[tuple[str, ...], Float[np.ndarray, "2 values"]]:
    if not isinstance(bounds, Mapping) or not all(isinstance(name, str) for name in bounds):
        raise InputError('bounds must be a dict of (low, high) by name, such as {"load": (20, 60)}.')
    if not 0 < len(bounds) <= MOST_VALUES:
        raise InputError(f"bounds has {len(bounds)} values. Give from 1 to {MOST_VALUES}.")
    box = np.zeros((2, len(bounds)))
    for column, (name, given) in enumerate(bounds.items()):
        pair = np.ravel(checked(given, f'The bounds on "{name}"'))
        if len(pair) not in (1, 2) or pair[0] > pair[-1]:
            raise InputError(
                f'The bounds on "{name}" are {given}. Give (low, high) in that order, or one value to hold.'
            )
        box[:, column] = pair
    return tuple(bounds), box


def _checked_variations(vary: Mapping[str, float | str], names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The half-width of each value's variation: as a share of the value, and in its unit."""
    if not isinstance(vary, Mapping):
        raise InputError('vary must be a dict by name, such as {"salt": 5, "load": "10%"}.')
    relative, absolute = np.zeros((2, len(names)))
    for name, given in vary.items():
        if name not in names:
            raise InputError(
                f'"{name}" varies, but is not among the values. {suggestion(str(name), names)} A value that is not to '
                "be chosen takes one number in place of its bounds."
            )
        is_share = isinstance(given, str) and given.strip().endswith("%")
        try:
            width = float(str(given).strip()[:-1]) / 100 if is_share else float(given)
        except (TypeError, ValueError):
            width = np.nan
        if not 0 <= width < (1 if is_share else np.inf):
            raise InputError(f'The variation of "{name}" is {given!r}. Give a half-width, such as 5 or "10%".')
        (relative if is_share else absolute)[names.index(name)] = width
    return relative, absolute


def _check_signature(build: Build, names: tuple[str, ...]) -> None:
    if not callable(build):
        raise InputError(f"build must be a function from the values to a Process, not a {type(build).__name__}.")
    try:
        inspect.signature(build).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(f"build cannot take the values {', '.join(names)}: {error}. Give bounds for each.") from None
