"""`pool`: what is collected between two cuts of an outlet."""

import dataclasses
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.column import Solution
from gprjax.column.model.feed import Values
from gprjax.core.checks import checked, is_traced, one_each, require
from gprjax.core.compiled import compiled
from gprjax.core.display import Summarised
from gprjax.core.errors import ConvergenceError, InputError, suggestion
from gprjax.core.labels import Label
from gprjax.design.cuts import Cuts, best_cuts, threshold_cuts
from gprjax.design.cycles import Cycle
from gprjax.design.elution import Elution, PerComponent, Targets, ratio

Target = str | int | Sequence[str | int]
PerTarget = Float[Array, "*targets"]

_NOTICEABLE = 0.01  # of the target's height; below that, the outlet's purity is the solver's noise


class Pool(Summarised):
    """What is collected. For a list of targets, every field has a leading axis with one entry for each.

    Amounts are in the unit of concentration times m³, which is mol for mol/m³ and kg for g/L.
    """

    cuts: Float[Array, "*targets 2"]  # the start and the end, in s
    amount: PerTarget  # of the target
    purity: PerTarget  # the target's share of the weighted `amounts`; zero for an empty pool
    recovery: PerTarget  # the amount over all that was fed, or in the column at the start
    concentration: PerTarget  # of the target
    volume: PerTarget  # m³
    productivity: PerTarget  # the amount per m³ of column, and per second of the whole feed
    eluent: PerTarget  # m³ fed in the sections without the target
    amounts: Float[Array, "*targets components"]
    targets: tuple[str, ...] = eqx.field(static=True, default=())

    def summary(self) -> str:
        if np.size(self.amount) != len(self.targets):
            return f"A batch of pools of the shape {np.shape(self.amount)}."
        fields = self.purity, self.recovery, self.amount, self.volume, self.concentration
        rows = zip(self.targets, np.reshape(self.cuts, (-1, 2)), *map(np.ravel, fields), strict=True)
        return "\n".join(
            f"{name}: from {start:.5g} to {end:.5g} s, purity {purity:.2%}, recovery {recovery:.1%}; "
            f"amount {amount:.4g} in {volume:.4g} m³, concentration {concentration:.4g}"
            for name, (start, end), purity, recovery, amount, volume, concentration in rows
        )


def pool(
    solution: Solution | Cycle,
    target: Target,
    *,
    purity: Values | None = None,
    cuts: Values | None = None,
    thresholds: Values | None = None,
    detector: Values | None = None,
    weights: Values | None = None,
    throw: bool = True,
) -> Pool:
    """Collect `target`, a component's name or number, from the result of `simulate` or `steady_cycle`.

    A list of targets gives each its own pool. Give one of `purity`, `cuts` and `thresholds`. This works under `jit`,
    `vmap` and `grad`, and derivatives include the movement of the cuts.

    Args:
        purity: choose the cuts with the most product at this purity, such as 0.99. One, or one per target.
        cuts: (start, end) in seconds, or one such pair per target. In a cycle they may lie in the next or the last.
        thresholds: (rise, fall), or one pair per target. The pool starts where the detector's signal rises through the
            first into the target's peak, and ends where it next falls through the second.
        detector: the signal for a unit of each component's concentration. By default the `weights`.
        weights: what a unit of each component counts for in a purity, such as its molar mass. By default 1, and 0 for
            the buffer: components that do not bind, and are in the column at the start or are fed without a target.
        throw: raise `ConvergenceError` if no pool reaches `purity`. Otherwise, and under `jit`, that pool is empty.
    """
    cyclic = isinstance(solution, Cycle)
    solution = solution.solution if isinstance(solution, Cycle) else solution
    _check_solution(solution, throw)
    targets = target_numbers(target, solution.names)
    if sum(given is not None for given in (purity, cuts, thresholds)) != 1:
        raise InputError("Give exactly one of purity=, cuts=(start, end) and thresholds=(rise, fall).")
    if detector is not None and thresholds is None:
        raise InputError("detector has no effect without thresholds. Give those too, or leave it out.")
    weights = checked_weights(weights, "weights", targets, solution.feed.components)
    detector = checked_weights(detector, "detector", targets[:0], solution.feed.components)

    if purity is not None:
        rule, setting = "purity", checked_shares(purity, "purity", len(targets))
    elif cuts is not None:
        rule, setting = "cuts", _checked_cuts(cuts, len(targets), solution, cyclic)
    else:
        rule, setting = "thresholds", _pairs(thresholds, "thresholds", len(targets))
    pools, purest = _pool(solution, targets, weights, detector, rule, setting, cyclic, is_several(target))

    names = tuple(solution.names[number] for number in targets)
    if throw and purity is not None and not is_traced(pools):
        for name, volume, wanted, reached in zip(names, np.ravel(pools.volume), setting, purest, strict=True):
            if not volume > 0:
                raise ConvergenceError(
                    f'No pool of "{name}" has a purity of {wanted:.4g}: the outlet is at most {reached:.4g} pure. Ask '
                    "for less, or improve the separation. If a buffer counts as an impurity, give it a weight of 0."
                )
    return dataclasses.replace(pools, targets=names)


def collect(elution: Elution, targets: Targets, cuts: Cuts) -> Pool:
    """The pools between given cuts, with a leading axis of targets."""
    passed = elution.at(cuts)
    amounts = jnp.maximum(passed.amounts[:, 1] - passed.amounts[:, 0], 0.0)  # a ripple alone is no negative impurity
    volume = passed.volume[:, 1] - passed.volume[:, 0]
    amount = amounts[jnp.arange(len(targets)), targets]
    return Pool(
        cuts=cuts,
        amount=amount,
        purity=ratio(amount * elution.weights[targets], amounts @ elution.weights),
        recovery=ratio(amount, elution.supplied[targets]),
        concentration=ratio(amount, volume),
        volume=volume,
        productivity=amount / (elution.duration * elution.column_volume),
        eluent=elution.eluent[targets],
        amounts=amounts,
    )


def signal_of(elution: Elution, detector: PerComponent | None) -> Float[Array, " times"]:
    """What the detector shows."""
    return elution.c @ (elution.weights if detector is None else detector)


def cuts_at_thresholds(
    elution: Elution, targets: Targets, thresholds: Cuts, detector: PerComponent | None, cyclic: bool
) -> Cuts:
    """Each target's cuts, for its own pair of thresholds."""
    signal = signal_of(elution, detector)
    return jax.vmap(lambda target, pair: threshold_cuts(elution, target, pair, signal, cyclic))(targets, thresholds)


@compiled
def _pool(
    solution: Solution,
    targets: Targets,
    weights: PerComponent | None,
    detector: PerComponent | None,
    rule: str,
    setting: Array,
    cyclic: bool,
    several: bool,
) -> tuple[Pool, Float[Array, " targets"]]:
    """The pools, and the highest purity that the outlet has of each target."""
    elution = Elution.of(solution, targets, weights, cyclic)
    elution = elution.unrolled() if cyclic else elution
    cuts = setting
    if rule == "purity":
        cuts = best_cuts(elution, targets, setting, cyclic)
    elif rule == "thresholds":
        cuts = cuts_at_thresholds(elution, targets, setting, detector, cyclic)
    validity = jnp.where(solution.ok, 1.0, jnp.nan)
    pools = jax.tree.map(lambda field: validity * (field if several else field[0]), collect(elution, targets, cuts))

    c = jnp.maximum(elution.c, 0.0) * elution.weights[None]
    own = c[:, targets]
    is_there = own > _NOTICEABLE * own.max(axis=0, keepdims=True)
    return pools, jnp.max(jnp.where(is_there, ratio(own, c.sum(axis=1, keepdims=True)), 0.0), axis=0)


def is_several(target: Target) -> bool:
    """Whether `target` is a list, whose results have a leading axis even if it has one entry."""
    return isinstance(target, Sequence | np.ndarray) and not isinstance(target, str)


def target_numbers(target: Target, names: tuple[str, ...]) -> np.ndarray:
    """The components that `target` names. A name may leave out its unit."""
    bare = [Label.parse(name).name for name in names]
    numbers = []
    for each in target if is_several(target) else [target]:  # pyright: ignore[reportGeneralTypeIssues]
        if isinstance(each, int | np.integer) and not isinstance(each, bool) and 0 <= each < len(names):
            numbers.append(int(each))
        elif each in names or bare.count(each) == 1:  # pyright: ignore[reportArgumentType]
            numbers.append((list(names) if each in names else bare).index(str(each)))
        else:
            raise InputError(f'The process has no component "{each}" to be the target. {suggestion(str(each), names)}')
    if not numbers or len(set(numbers)) < len(numbers):
        raise InputError(f"target is {target!r}. Name at least one component, and each only once.")
    return np.array(numbers)


def checked_shares(given: Values, name: str, targets: int) -> Float[np.ndarray, " targets"]:
    """A purity or a recovery for each target."""
    shares = one_each(checked(given, name), targets, name, "target")
    if not is_traced(shares) and np.any((np.asarray(shares) < 0) | (np.asarray(shares) > 1)):
        raise InputError(f"{name} is {given}, but must be from 0 to 1. Write 0.99 for 99%.")
    return shares


def checked_weights(given: Values | None, name: str, positive: np.ndarray, components: int) -> PerComponent | None:
    """One factor for each component, of which the `positive` ones may not be zero."""
    if given is None:
        return None
    factors = one_each(checked(given, name, "zero or positive"), components, name, "component")
    require(factors[positive], lambda factor: factor > 0, f"A target's entry in {name}", "positive")
    return factors


def _check_solution(solution: Solution, throw: bool) -> None:
    if not isinstance(solution, Solution):
        raise InputError(f"pool needs the result of simulate or steady_cycle, not a {type(solution).__name__}.")
    if solution.outlet.ndim != 2 or len(solution.times) < 2:
        raise InputError("pool needs one run with two or more output times. For a batch of runs, use jax.vmap.")
    if throw and not is_traced(solution.status):
        solution.check()
        if np.any(np.asarray(solution.missed_peak)):
            raise InputError(
                "The output times are too far apart to show every peak, so a pool's amounts would be wrong. Simulate "
                "with more times, or with the default ones. throw=False pools them as they are."
            )


def _pairs(given: Values | None, name: str, targets: int) -> Cuts:
    pairs = checked(given, name)
    if pairs.shape != (targets, 2) and (pairs.shape, targets) != ((2,), 1):
        raise InputError(f"{name} has the shape {pairs.shape}. Give a pair of numbers for each target ({targets}).")
    return pairs.reshape(targets, 2)


def _checked_cuts(given: Values, targets: int, solution: Solution, cyclic: bool) -> Cuts:
    cuts = _pairs(given, "cuts", targets)
    if is_traced(cuts, solution.times):
        return cuts
    first, last = np.asarray(solution.times)[[0, -1]]
    span = last - first
    reach = span if cyclic else 1e-9 * span  # a sum of durations may round to just beside the last time
    for start, end in np.asarray(cuts):
        if not first - reach <= start <= end <= min(last, start + span) + reach or end - start > span * (1 + 1e-9):
            limit = "at most one cycle apart" if cyclic else "within those times"
            raise InputError(
                f"The cuts are {start:g} and {end:g} s, and the outlet runs from {first:g} to {last:g} s. "
                f"Give (start, end) in that order, {limit}."
            )
    return cuts
