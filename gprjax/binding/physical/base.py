"""What every form of the default isotherm shares: the record of its fit, and how a posterior draw is made."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.base import AbstractIsotherm, Inputs
from gprjax.binding.measurements import Measurements
from gprjax.binding.physical.constants.curves import MemberCurves
from gprjax.binding.physical.constants.probes import probes
from gprjax.binding.physical.constants.reading import read_constants
from gprjax.binding.physical.constants.report import Constants
from gprjax.binding.salt import named_salt
from gprjax.core.checks import on_device
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed
from gprjax.core.labels import Labels
from gprjax.core.pointwise import compiled_query
from gprjax.core.solved import Solved
from gprjax.inference.latent import Linearised
from gprjax.inference.least_squares import LinearFit, descend

_ANCHORS = 64  # rows of the data at which a draw is held to the linearised posterior
_CORRECTIONS = 20  # steps of least squares for that
_LEEWAY = 0.3  # of the band at each anchor
_NAMED_SHARE = 0.005  # a less probable variant is not named in a summary
_DECISIVE = 2.0  # nats by which a GP must beat Langmuir's formula to be called better


class Evidence(eqx.Module):
    """What a fit found out beside the curve. Errors and noise in q are fractions of each state's largest loading."""

    variants: tuple[str, ...] = eqx.field(static=True)
    probability: Float[Any, "states variants"]
    log_evidence: Float[Any, "states variants"]
    leave_one_out: Float[Any, "states variants"]
    noise: Float[Any, "states 2"]  # in q, absolute and relative; zeros if standard deviations were given
    residuals: Float[Any, "points states"]  # leave-one-out, in the loading's units
    concentration_noise: Float[Any, "states 2"] | None = None  # absolute, in the concentration's unit, and relative
    outliers: Float[Any, "points states"] | None = None  # 1 for a loading that was left out, and else 0
    row_numbers: Float[Any, " points"] | None = None  # of each point in its file
    outlier_files: tuple[str, ...] = eqx.field(static=True, default=())  # of each outlier, if there were several files


class ShapedIsotherm(AbstractIsotherm, Solved):
    """The result of `fit_isotherm` by default. Any values of `coefficients` keep its shape guarantees.

    Subclasses are the forms that the fit chooses among. `data` and `evidence` are a record of the fit, and changing
    them changes no loading.
    """

    records: ClassVar[tuple[str, ...]] = ("data", "evidence", "labels")

    _: KW_ONLY
    coefficients: Float[Array, "..."]
    data: Measurements = fixed()
    evidence: Evidence | None = fixed()
    nbound: tuple[int, ...] = eqx.field(static=True)
    labels: Labels | None = eqx.field(static=True)

    largest_q: eqx.AbstractVar[Float[Array, " states"]]

    def _take(self, nbound: tuple[int, ...], labels: Labels | None, **arrays: Any) -> None:
        """Set every field, and solve."""
        for name, tree in arrays.items():
            setattr(self, name, jax.tree.map(on_device, tree))
        self.nbound, self.labels = nbound, labels
        self.keep()

    @property
    def outliers(self) -> list[tuple[int, int]]:
        """The row and the state of each loading that the fit left out as a gross error, counted from 0."""
        flags = None if self.evidence is None else self.evidence.outliers
        return [] if flags is None else [(int(row), int(state)) for row, state in np.argwhere(np.asarray(flags))]

    @property
    def outlier_names(self) -> list[str]:
        """What summaries and plots call each of `outliers`: its row, and its file if there were several."""
        if self.evidence is None:
            return []
        numbers, files = self.evidence.row_numbers, self.evidence.outlier_files
        if numbers is None:
            rows = [f"row {row} (counted from 0)" for row, _ in self.outliers]
        else:
            rows = [f"row {np.asarray(numbers)[row]:.0f}" for row, _ in self.outliers]
        return [f"{row} of {file}" for row, file in zip(rows, files, strict=True)] if files else rows

    @property
    def salt(self) -> int | None:
        """Which of the inputs is a salt, counted from 0 over the components and then the conditions."""
        return named_salt(self)

    @abstractmethod
    def member_curves(self, x: Inputs) -> MemberCurves:
        """The posterior of each state's loadings: pure, and unchecked. An infinite concentration gives a capacity."""

    def constants(self, state: int = 0, levels: Mapping[str, float] | None = None) -> Constants:
        """A state's initial slope, capacity, characteristic charge and best classical formula, with 95% intervals.

        They hold for its component alone, in the data's units. `levels` sets conditions, and components that do not
        bind, by name. Any that is not named is at the median of its measured levels.
        """
        if not 0 <= state < sum(self.nbound):
            raise InputError(f"state must be from 0 to {sum(self.nbound) - 1}, but is {state}.")
        if self.batch_axes:
            raise InputError("These are several draws. Ask the fitted isotherm for its constants.")
        return self._constants({} if levels is None else levels)[state]

    def _constants(self, levels: Mapping[str, float]) -> list[Constants]:
        salt = self.salt
        points = probes(self.data, self.nbound, self.names, salt, levels)
        curves = jax.device_get(_member_curves(self, points.x))
        return read_constants(curves, points, self.nbound, self.names, salt)

    def leave_one_out(self) -> Float[Array, "points states"]:
        """Each measured loading minus its prediction from the other rows, by linearising the fit. NaN if unknown."""
        return self.evidence.residuals if self.evidence else jnp.full(self.data.q.shape, jnp.nan)

    def _anchors(self) -> Inputs:
        """Some of the measured inputs, evenly spread through the table."""
        x = jnp.hstack([self.data.c, self.data.conditions])
        return x[np.linspace(0, len(x) - 1, min(len(x), _ANCHORS)).round().astype(int)]

    def summary(self) -> str:
        if self.evidence is None:
            return "Posterior draw of a shaped GP isotherm."
        lines = ["Shaped GP isotherm.", *self._remarks()]
        for state, (label, constants) in enumerate(zip(self.names.outputs, self._constants({}), strict=True)):
            first, *others = self._findings(state)
            if constants.initial_slope is not None:
                others += constants.summary().splitlines()
            lines += [f"{label}: {first}", *(f"  {line}" for line in others)]
        return "\n".join(lines)

    def _remarks(self) -> list[str]:
        """What a summary says of the isotherm as a whole."""
        return []

    def _findings(self, state: int) -> list[str]:
        """What a summary says of one state."""
        assert self.evidence is not None
        found, largest = jax.device_get(self.evidence), float(np.asarray(self.largest_q)[state])
        if largest == 0:
            return ["zero, as every measured loading is"]
        probability = found.probability[state]
        order = [i for i in np.argsort(-probability) if probability[i] >= _NAMED_SHARE]
        lines = [f"kernel chosen by evidence: {', '.join(f'{found.variants[i]} {probability[i]:.0%}' for i in order)}"]
        if np.isnan(found.leave_one_out[state]).all():
            return lines
        error = np.sqrt(np.nanmean(found.residuals[:, state] ** 2)) / largest
        lines += [_noise_sentence(found, state, largest), f"leave-one-out error {error:.2%} of the largest loading"]
        if "langmuir" in found.variants and len(found.variants) > 1:
            langmuir = found.variants.index("langmuir")
            behind = found.log_evidence[state, order[0]] - found.log_evidence[state, langmuir]
            better = f"the GP is better, by {behind:.1f} in log evidence"
            verdict = better if behind >= _DECISIVE else "the simple formula is enough"
            lines.append(f"Langmuir's is {found.leave_one_out[state, langmuir]:.2%}: {verdict}")
        named = zip(self.outliers, self.outlier_names, strict=True)
        return lines + [self._outlier_sentence(name, row, state) for (row, own), name in named if own == state]

    def _outlier_sentence(self, name: str, row: int, state: int) -> str:
        inputs = zip(self.names.inputs, self.data.inputs[row], strict=True)
        place = ", ".join(f"{label.name} = {value:.4g}" for label, value in inputs)
        return f"outlier, left out: {name}, with a loading of {np.asarray(self.data.q)[row, state]:.4g} at {place}"


@compiled_query
def _member_curves(isotherm: ShapedIsotherm, x: Inputs) -> MemberCurves:
    return isotherm.member_curves(x)


def _noise_sentence(found: Evidence, state: int, largest_q: float) -> str:
    absolute, relative = found.noise[state]
    sentence = (
        f"noise {absolute * largest_q:.3g} absolute and {relative:.2%} relative" if absolute else "noise as given"
    )
    if found.concentration_noise is None or not found.concentration_noise[state].any():
        return sentence
    absolute, relative = found.concentration_noise[state]
    return f"{sentence}; in the concentration, {absolute:.3g} and {relative:.2%}"


def along_the_data(
    linearised: Callable[[Array], Linearised], mode: Array, root: Array, white: Array
) -> Float[Array, " coefficients"]:
    """The coefficients nearest `mode + root @ white` whose curve moves, at the data, as far as the linearised one.

    Poorly known coefficients trade off along curved valleys, which a normal draw would leave. `linearised` gives the
    curve at the data and its derivatives, and `white` is standard normal.
    """
    values, jacobian, _ = linearised(mode)
    target = values + jacobian @ root @ white
    band = jnp.sqrt(jnp.sum((jacobian @ root) ** 2, axis=1))
    leeway = _LEEWAY * band + 1e-3 * jnp.max(band) + 1e-12  # the band is zero at the origin

    def linear_fit(trial: Array, fitted: Linearised) -> LinearFit:
        return LinearFit(fitted.jacobian @ root / leeway[:, None], (target - fitted.values) / leeway, trial - white)

    # From the mode, the first step heads for the plain normal draw.
    found = descend(lambda trial: linearised(mode + root @ trial), linear_fit, 0 * white, 0.0, 0.01, _CORRECTIONS)
    return mode + root @ found.point
