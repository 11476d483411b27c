"""Where a pool starts and ends: at the cuts that give the most product at a purity, or at a detector's thresholds.

The surplus of a stretch of outlet is its product less `purity` times its whole content. A pool is pure enough exactly
if the running surplus is no lower at its end than at its start. So the best end for any start is the last time at
which the running surplus is that high, and trying every start finds the best pool, however many peaks there are.

Derivatives do not pass through that search. They follow from the two conditions that hold at its result: the purity is
met exactly, and the outlet is equally pure at both cuts. A cut at the edge of the peak replaces one of them.

For a steady cycle, all functions here take the `unrolled` elution, and place the pools around its middle cycle.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from gprjax.design.elution import Elution, Targets, ratio

Cuts = Float[Array, "targets 2"]
Pair = Float[Array, "2"]

# A peak ends where it falls below this share of its height. Collecting further would add volume, and no product.
_PEAK_EDGE = 1e-4
_ZOOMS, _ZOOM_POINTS = 5, 33  # each narrows the start sixteenfold, to a millionth of the output's spacing in all
_PURITY_CLEARANCE = 1e-12  # so that rounding cannot leave a pool below its purity


def best_cuts(elution: Elution, targets: Targets, purities: Float[Array, " targets"], cyclic: bool) -> Cuts:
    """For each target, the cuts with the most of it at its purity. Both are the same if no pool is that pure.

    The pools do not overlap. Two that would are parted where their targets are equally concentrated.
    """
    targets = jnp.asarray(targets)
    apexes = elution.times[jax.vmap(lambda target: _apex(elution, target, cyclic))(targets)]
    windows = jax.vmap(lambda target, apex: _window(elution, target, apex, cyclic))(targets, apexes)
    best_within = jax.vmap(_best_within, in_axes=(None, 0, 0, 0))
    if len(targets) == 1:
        return best_within(elution, targets, purities, windows)

    order = jnp.argsort(apexes)

    def place(windows: Cuts, _: None) -> tuple[Cuts, Cuts]:
        cuts = best_within(elution, targets[order], purities[order], windows)
        return _parted(elution, targets[order], cuts, windows, cyclic), cuts

    # The first pass places each pool on its own, and the second between its neighbours.
    _, passes = lax.scan(place, windows[order], length=2)
    return passes[-1][jnp.argsort(order)]


def threshold_cuts(elution: Elution, target: Array, thresholds: Pair, signal: Array, cyclic: bool) -> Pair:
    """From where `signal` rises through the first threshold into the target's peak, until it falls through the second.

    If the signal never rises that high, the pool is empty. If it never falls, the pool lasts to the end.
    """
    times, (rise, fall) = elution.times, thresholds
    apex, steps = _apex(elution, target, cyclic), jnp.arange(len(times) - 1)
    rises = (signal[:-1] < rise) & (signal[1:] >= rise)
    last_before = jnp.max(jnp.where(rises & (steps < apex), steps, -1))
    first_after = jnp.min(jnp.where(rises & (steps >= apex), steps, len(steps)))
    opens = jnp.where(signal[apex] >= rise, last_before, first_after)
    falls = (signal[:-1] >= fall) & (signal[1:] < fall)
    closes = jnp.min(jnp.where(falls & (steps > opens), steps, len(steps)))
    start, end = _crossing(times, signal, rise, opens), _crossing(times, signal, fall, closes)
    return jnp.stack([start, jnp.minimum(end, start + elution.duration) if cyclic else end])


def _crossing(times: Array, signal: Array, level: Array | float, step: Int[Array, ""]) -> Array:
    """When `signal` meets `level` between the output time `step` and the next. Outside the run, the nearer end."""
    k = jnp.clip(step, 0, len(times) - 2)
    share = jnp.clip(ratio(level - signal[k], signal[k + 1] - signal[k]), 0, 1)
    share = jnp.where(step < k, 0.0, jnp.where(step > k, 1.0, share))
    return times[k] + share * (times[k + 1] - times[k])


def _apex(elution: Elution, target: Array, cyclic: bool) -> Int[Array, ""]:
    """The output time at which the target is highest."""
    c, cycle = elution.c[:, target], len(elution.times) // 3
    return cycle + jnp.argmax(c[cycle : 2 * cycle]) if cyclic else jnp.argmax(c)


def _window(elution: Elution, target: Array, apex: Array, cyclic: bool) -> Pair:
    """The times within which a pool may lie: the whole run, or one cycle from the trough before the target's peak."""
    times = elution.times
    if not cyclic:
        return jnp.stack([times[0], times[-1]])
    is_before = (times <= apex) & (times > apex - elution.duration)
    trough = times[jnp.argmin(jnp.where(is_before, elution.c[:, target], jnp.inf))]
    return jnp.stack([trough, trough + elution.duration])


def _parted(elution: Elution, targets: Array, cuts: Cuts, windows: Cuts, cyclic: bool) -> Cuts:
    """The windows of pools in the order of their peaks, narrowed so that neighbours cannot overlap."""
    times, is_last = elution.times, jnp.arange(len(targets)) == len(targets) - 1
    lap = jnp.where(is_last, elution.duration, 0.0)  # the last pool's neighbour is the first of the next cycle

    def border(target: Array, follower: Array, end: Array, next_start: Array) -> Array:
        lead = elution.c[:, target] * elution.weights[target] - elution.c[:, follower] * elution.weights[follower]
        amounts = elution.at(jnp.clip(times, next_start, end)).amounts * elution.weights[None]
        k = jnp.argmax(amounts[:, target] - amounts[:, follower])
        k = jnp.maximum(k, jnp.sum(times <= next_start) - 1)
        even = _crossing(times, lead, 0.0, jnp.where(lead[k] > 0, k, k - 1))
        return jnp.where(end > next_start, jnp.clip(even, next_start, end), (end + next_start) / 2)

    borders = jax.vmap(border)(targets, jnp.roll(targets, -1), cuts[:, 1], jnp.roll(cuts[:, 0], -1) + lap)
    is_filled = cuts[:, 1] > cuts[:, 0]
    applies = is_filled & jnp.roll(is_filled, -1) & (cyclic | ~is_last)
    earliest = jnp.roll(jnp.where(applies, borders - lap, -jnp.inf), 1)
    latest = jnp.where(applies, borders, jnp.inf)
    return jnp.stack([jnp.maximum(windows[:, 0], earliest), jnp.minimum(windows[:, 1], latest)], axis=1)


def _peak_edges(elution: Elution, target: Array, window: Pair) -> Pair:
    """The first and the last time in the window at which the target is worth collecting."""
    times, c = elution.times, elution.c[:, target]
    inside = (times >= window[0]) & (times <= window[1])
    edge = _PEAK_EDGE * jnp.max(jnp.where(inside, c, 0.0))
    worth = inside & (c >= edge)
    first, last = jnp.argmax(worth), len(times) - 1 - jnp.argmax(worth[::-1])
    # A peak that the window cuts off has not fallen to its edge at the next output time outside.
    start = jnp.where(c[first - 1] >= edge, -jnp.inf, _crossing(times, c, edge, first - 1))
    end = jnp.where(c[jnp.minimum(last + 1, len(c) - 1)] >= edge, jnp.inf, _crossing(times, c, edge, last))
    return jnp.stack([jnp.maximum(start, window[0]), jnp.minimum(end, window[1])])


def _best_within(elution: Elution, target: Array, purity: Array, window: Pair) -> Pair:
    """The best cuts for one target, with their derivatives."""
    product = jnp.where(jnp.arange(len(elution.weights)) == target, elution.weights, 0.0)
    surplus = product - jnp.minimum(purity + _PURITY_CLEARANCE, 1.0) * elution.weights
    edges = _peak_edges(elution, target, window)
    found = _search(*lax.stop_gradient((elution, product, surplus, edges)))
    on_edge, is_empty = found == edges, found[0] >= found[1]

    def conditions(cuts: Pair) -> Pair:
        passed = elution.at(cuts)
        is_pure_enough = (passed.amounts[1] - passed.amounts[0]) @ surplus
        own, whole = passed.c @ product, passed.c @ elution.weights
        is_balanced = own[0] * whole[1] - own[1] * whole[0]
        free = jnp.stack([jnp.where(on_edge[1], is_pure_enough, is_balanced), is_pure_enough])
        return jnp.where(is_empty, cuts - found, jnp.where(on_edge, cuts - edges, free))

    def solve_linear(linear: Callable[[Pair], Pair], right: Pair) -> Pair:
        (a, b), (c, d) = jax.jacfwd(linear)(right)
        return ratio(jnp.stack([d * right[0] - b * right[1], a * right[1] - c * right[0]]), a * d - b * c)

    return jnp.asarray(lax.custom_root(conditions, found, lambda _, found: found, solve_linear))


def _search(elution: Elution, product: Array, surplus: Array, edges: Pair) -> Pair:
    """The cuts between `edges` with the most product and a surplus of zero or more. Both are weights on components."""
    nodes = jnp.clip(elution.times, *edges)
    passed = elution.at(nodes)
    running, slopes = passed.amounts @ surplus, passed.c @ surplus
    highest_later = lax.cummax(running, reverse=True)

    def end_for(starts: Array) -> Array:
        level = elution.at(starts).amounts @ surplus
        last = jnp.searchsorted(-highest_later, -level, side="right") - 1
        k = jnp.clip(last, 0, len(nodes) - 2)
        # Within the step after that node, the running surplus is the parabola level + c + b x + a x².
        volume = passed.volume[k + 1] - passed.volume[k]
        a, b, c = volume * (slopes[k + 1] - slopes[k]) / 2, volume * slopes[k], running[k] - level
        root = jnp.sqrt(jnp.maximum(b**2 - 4 * a * c, 0))
        share = jnp.clip(jnp.where(b < 0, ratio(2 * c, root - b), ratio(-b - root, 2 * a)), 0, 1)
        ends = jnp.where(last > k, edges[1], nodes[k] + share * (nodes[k + 1] - nodes[k]))
        return jnp.where((last < 0) | (nodes[jnp.maximum(last, 0)] < starts), starts, ends)

    def best_of(starts: Array) -> Float[Array, "3"]:
        """The best start, between its two neighbours."""
        gains = (elution.at(end_for(starts)).amounts - elution.at(starts).amounts) @ product
        start = starts[jnp.argmax(gains)]
        before = jnp.max(jnp.where(starts < start, starts, starts[0]))
        return jnp.stack([before, start, jnp.min(jnp.where(starts > start, starts, starts[-1]))])

    def zoom(bracket: Array, _: None) -> tuple[Array, None]:
        return best_of(jnp.interp(jnp.linspace(0.0, 2.0, _ZOOM_POINTS), jnp.arange(3.0), bracket)), None

    _, start, later = lax.scan(zoom, best_of(nodes), length=_ZOOMS)[0]
    # Where the end has all but reached the edge, it is put there, so that the right conditions give the derivatives.
    ends = end_for(jnp.stack([start, later]))
    reaches_edge = (ends[0] < edges[1]) & (ends[1] == edges[1])
    return jnp.where(reaches_edge, jnp.stack([later, ends[1]]), jnp.stack([start, ends[0]]))
