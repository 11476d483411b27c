"""An isotherm in a CADET file's order of components and its units."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding import AbstractIsotherm, Isotherm, Measurements
from gprjax.binding.base import Inputs, Loadings
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels
from gprjax.io import units
from gprjax.io.cadet.binding import obstacle
from gprjax.io.cadet.particles import BASES
from gprjax.io.table import fold
from gprjax.kernels import MLP, RBF, Kernel, Linear, Sum

_BASIS_WORDS = {
    "solid": {"solid"},
    "particle": {"particle", "particles", "bead", "beads"},
    "bed": {"bed", "column", "cv", "settled", "packed"},
}
_UNCLEAR_WORDS = {"resin", "gel", "slurry", "media", "medium", "adsorbent", "sorbent"}


class Embedded(AbstractIsotherm):
    """`isotherm` with its component `order[i]` as component i (-1: one that it does not know), and other units.

    Concentrations here are `c_scale` times the model's, and loadings `q_scale` times.
    """

    isotherm: AbstractIsotherm
    c_scale: Float[Array, " components"]
    q_scale: Float[Array, " components"]
    order: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, isotherm: AbstractIsotherm, c_scale: Any, q_scale: Any, order: tuple[int, ...]) -> None:
        self.isotherm, self.c_scale, self.q_scale, self.order = isotherm, c_scale, q_scale, order

    @property
    def nbound(self) -> tuple[int, ...]:
        return tuple(self.isotherm.nbound[i] if i >= 0 else 0 for i in self.order)

    @property
    def nconditions(self) -> int:
        return 0

    @property
    def row_cost(self) -> int:
        return self.isotherm.row_cost

    @property
    def states(self) -> np.ndarray:
        """The model's state behind each state here."""
        return np.array([sum(self.isotherm.nbound[:i]) for i, n in zip(self.order, self.nbound, strict=True) if n])

    @property
    def labels(self) -> Labels:
        names = self.isotherm.names
        inputs = [Label(names.inputs[i].name if i >= 0 else f"component {n}") for n, i in enumerate(self.order)]
        return Labels(tuple(inputs), tuple(Label(names.outputs[state].name) for state in self.states))

    @property
    def data(self) -> Measurements | None:
        if data := self.isotherm.data:
            c = np.asarray(data.c)[:, self.order] * np.where(np.array(self.order) < 0, 0, self.c_scale)
            q = np.asarray(data.q)[:, self.states] * np.asarray(self.q_scale)[np.flatnonzero(self.nbound)]
            tables: Any = c, q, np.zeros((len(c), 0))
            return Measurements(*tables)

    def mean_rows(self, x: Inputs) -> Loadings:
        columns = [self.order.index(i) for i in range(len(self.isotherm.nbound))]
        loadings = self.isotherm.mean_rows(jnp.stack([x[:, i] / self.c_scale[i] for i in columns], axis=1))
        pairs = zip(self.states, np.flatnonzero(self.nbound), strict=True)
        return jnp.stack([loadings[:, state] * self.q_scale[i] for state, i in pairs], axis=1)

    def obstacle(self) -> str | None:
        """Why CADET cannot hold this exactly, or None if it can."""
        if min(self.order) < 0:
            return "CADET's kernels cannot ignore a component"
        if np.ptp(np.asarray(self.c_scale)) > 1e-12 * np.max(np.asarray(self.c_scale)):
            return obstacle(self.isotherm) or "its components change unit by different factors"
        return obstacle(self.isotherm)

    def exactly(self) -> Isotherm:
        """The same function as a plain GP, where there is no obstacle."""
        inner: Any = self.isotherm
        data: Any = self.data
        stretch, gains = float(np.asarray(self.c_scale)[0]), np.asarray(self.q_scale)[np.flatnonzero(self.nbound)]
        kernels = [_scaled(inner.kernels[state], stretch, gain) for state, gain in zip(self.states, gains, strict=True)]
        noise = np.asarray(inner.noise_variance)[..., self.states] * gains**2
        return Isotherm(kernels, data.c, data.q, noise, self.nbound, labels=self.labels)

    def summary(self) -> str:
        return self.isotherm.summary()


def _scaled(kernel: Any, stretch: float, gain: float) -> Kernel:
    """The kernel of `gain * f(x / stretch)`."""
    if isinstance(kernel, Sum):
        return Sum(_scaled(kernel.left, stretch, gain), _scaled(kernel.right, stretch, gain))
    host: Any = jax.device_get(kernel)
    variance = host.variance * gain**2
    if isinstance(kernel, MLP):
        return MLP(variance, host.weight_variance / stretch**2, host.bias_variance)
    return RBF(variance, host.lengthscale * stretch) if isinstance(kernel, RBF) else Linear(variance / stretch**2)


def find_component(name: str, labels: Sequence[Label]) -> int:
    """The index of the component called `name`; "A" will do for "c_A"."""
    names = [label.name for label in labels]
    for spelling in (str, fold, lambda text: fold(text.partition("_")[2] or text)):
        found = [i for i, own in enumerate(names) if spelling(own) in (name, fold(name))]
        if len(found) == 1:
            return found[0]
    raise InputError(f'The model has no component "{name}". {suggestion(name, names)}')


def component_order(isotherm: AbstractIsotherm, components: Sequence[str] | None, ncomp: int) -> tuple[int, ...]:
    """The model's component behind each of the file's, or -1 where `components` says "none"."""
    labels = isotherm.names.inputs
    own = ", ".join(label.name for label in labels)
    if components is None:
        if len(labels) != ncomp:
            remedy = 'List the file\'s components with --components, with "none" for any that the model does not know.'
            remedy = remedy if ncomp > len(labels) else "Use a file with as many."
            raise InputError(f"The file has {ncomp} components, but the model has {len(labels)} ({own}). {remedy}")
        return tuple(range(ncomp))
    order = tuple(-1 if name.lower() in ("none", "-") else find_component(name, labels) for name in components)
    if len(order) != ncomp or sorted(i for i in order if i >= 0) != list(range(len(labels))):
        raise InputError(f"--components must list the file's {ncomp} components, with each of {own} once among them.")
    return order


def choose_basis(given: str | None, outputs: Sequence[Label]) -> tuple[str, str]:
    """The volume that loadings are per, and where that came from."""
    if given is not None:
        if given not in BASES:
            raise InputError(f'There is no loading basis "{given}". {suggestion(given, BASES)}')
        return given, "as given"
    words = {word for label in outputs for word in units.basis_words(label.unit)}
    stated = [basis for basis, names in _BASIS_WORDS.items() if names & words]
    if len(stated) == 1:
        return stated[0], "as the unit says"
    by_volume = any((unit := units.parse(label.unit)) and "length" in unit.below for label in outputs)
    if stated or (words & _UNCLEAR_WORDS and by_volume):
        raise InputError(
            f'The loading is in "{outputs[0].unit}", and CADET\'s is per volume of solid, which can be several times '
            "as much. Say which volume was measured: --loading-basis bed (settled resin), particle or solid."
        )
    return "solid", "the default: give --loading-basis if they are per volume of bed or particle"


def unit_factors(
    c: Label, q: Label | None, target: str | None, molar_mass: float | None, density: float | None
) -> tuple[float, float, str]:
    """The factors from the model's units of one component to the file's, and a statement of them."""
    if target is None:
        said = f"{c.name} in {c.unit or 'the model’s unit, which is not stated'}"
        if q is None or (c.unit and units.same_unit(c.unit, q.unit)):
            return 1.0, 1.0, said + (f", and {q.name} too" if q else "")
        if not (c.unit and q.unit) and density is None and molar_mass is None:
            return 1.0, 1.0, f"{said}; {q} is taken to be in the same unit"
        target = c.unit
        if density is None and molar_mass is None:
            try:
                units.factor(q.unit, target)
            except InputError:
                warning = "CADET takes both in one unit, so convert with --units, --density and --molar-mass"
                return 1.0, 1.0, f"{said}; {q.name} in {q.unit}, NOT CONVERTED. Warning: {warning}"
    factors, parts = [], []
    for label in (c, q) if q else (c,):
        if not label.unit:
            raise InputError(f'The model states no unit for "{label.name}". Give it with --model-units C_UNIT Q_UNIT.')
        factors.append(units.factor(label.unit, target, molar_mass=molar_mass, density=density))
        change = f" (from {label.unit}, times {factors[-1]:.6g})" if factors[-1] != 1 else ""
        parts.append(f"{label.name} in {target}{change}")
    return factors[0], factors[-1], "; ".join(parts)
