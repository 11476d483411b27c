"""The order of the units in a CADET file, and what flows into the first."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from gprjax.column import Feed
from gprjax.io.cadet.reading.unit import unit_kind
from gprjax.io.cadet.tree import COEFFICIENTS, Group

MAX_SECTIONS = 100_000

Flows = dict[tuple[int, int], np.ndarray]  # from one unit to another, in each section


def read_flow(model: Group, sections: Group, units: list[Group]) -> tuple[list[int], Feed]:
    """The units in series, and their feed. Several inlets into the first unit mix by their flows."""
    switches = sections.numbers("SECTION_TIMES")
    if not 2 <= len(switches) <= MAX_SECTIONS + 1 or np.any(np.diff(switches) <= 0):
        raise sections.error("SECTION_TIMES", f"must rise, and bound from 1 to {MAX_SECTIONS:,} sections.")
    count = len(switches) - 1
    kinds = [unit.text("UNIT_TYPE") for unit in units]
    connections = model.group("connections")
    flows = _flows(connections, units, count)
    chain = _chain(connections, kinds, flows)

    inlets = {source: flow for (source, target), flow in flows.items() if target == chain[0]}
    total = sum(inlets.values(), np.zeros(count))
    for i in chain:
        entering, leaving = (sum((q for pair, q in flows.items() if pair[end] == i), 0 * total) for end in (1, 0))
        open_ended = unit_kind(units[i]) != "CSTR" and i == chain[-1]
        if not np.allclose(entering, total, rtol=1e-9, atol=0) or not (
            open_ended or np.allclose(leaving, total, rtol=1e-9, atol=0)
        ):
            raise connections.error(
                "",
                f"gives unit_{i:03d} another flow than the feed's. Side streams and tanks that fill or drain are not "
                "supported: give every connection of a section the same flow.",
            )

    components = units[chain[0]].integer("NCOMP")
    polynomials = np.zeros((count, 4, components))
    for source, flow in inlets.items():
        share = np.divide(flow, total, out=np.full(count, 1 / len(inlets)), where=total > 0)
        polynomials += share[:, None, None] * _inlet(units[source], count, components)
    degree = max((power for power in (1, 2, 3) if polynomials[:, power].any()), default=0)
    ramps = polynomials[:, 1 : degree + 1] if degree else None
    return chain, Feed(np.diff(switches), polynomials[:, 0], total if np.ptp(total) else total[0], ramps, switches[0])


def _inlet(unit: Group, count: int, components: int) -> np.ndarray:
    if (kind := unit.text("INLET_TYPE")) != "PIECEWISE_CUBIC_POLY":
        raise unit.error("INLET_TYPE", f'is "{kind}", which is not supported. Use PIECEWISE_CUBIC_POLY.')
    # As in CADET, a coefficient that is left out is zero, and too few sections start over.
    given = max(len(unit.groups("sec_")), 1)
    sections = (unit.group(f"sec_{i:03d}") for i in range(min(given, count)))
    polynomials = np.array([[section.numbers(key, components, 0.0) for key in COEFFICIENTS] for section in sections])
    return polynomials[np.arange(count) % given]


def _flows(connections: Group, units: list[Group], count: int) -> Flows:
    """The connections that ever carry something."""
    switches = [connections.group(f"switch_{i:03d}") for i in range(max(connections.integer("NSWITCHES"), 1))]
    starts = [switch.integer("SECTION") for switch in switches]
    if starts[0] != 0 or np.any(np.diff(starts) <= 0):
        raise connections.error("", "must have switches whose SECTION starts at 0 and rises.")
    # CADET starts over with the first switch in the section after that of the last.
    active = np.searchsorted(starts, np.arange(count) % (starts[-1] + 1), side="right") - 1
    ports = connections.integer("CONNECTIONS_INCLUDE_PORTS", 0)
    dynamic = connections.integer("CONNECTIONS_INCLUDE_DYNAMIC_FLOW", 0)
    flows: Flows = defaultdict(lambda: np.zeros(count))
    for number, switch in enumerate(switches):
        for pair, flow in _switch(switch, units, bool(ports), bool(dynamic)).items():
            flows[pair][active == number] = flow
    return {pair: flow for pair, flow in flows.items() if flow.any()}


def _switch(switch: Group, units: list[Group], ports: bool, dynamic: bool) -> dict[tuple[int, int], float]:
    values, width = switch.numbers("CONNECTIONS"), 5 + 2 * ports + 3 * dynamic
    if values.size % width:
        raise switch.error("CONNECTIONS", f"holds {values.size} values, which is not {width} for each connection.")
    flows, carried = {}, defaultdict(set)
    for row in values.reshape(-1, width):
        source, target, (first, second, flow, *change) = row[0], row[1], row[2 + 2 * ports :]
        if not all(end.is_integer() and 0 <= end < len(units) for end in (source, target)):
            raise switch.error("CONNECTIONS", f"joins units {source:g} and {target:g}, but there are {len(units)}.")
        if any(change):
            raise switch.error("CONNECTIONS", "has a dynamic flow rate, which is not supported. Use constant sections.")
        if flow < 0:
            raise switch.error("CONNECTIONS", "has a negative flow rate. Reversed flow is not supported.")
        pair = int(source), int(target)
        flows.setdefault(pair, float(flow))
        carried[pair].add((first, second))
    for pair, routes in carried.items():
        source, target = (units[end].integer("NCOMP") for end in pair)
        if source != target or routes not in ({(-1, -1)}, {(i, i) for i in range(source)}):
            raise switch.error("CONNECTIONS", "routes single components, which is not supported. Connect all (-1).")
    return flows


def _chain(connections: Group, kinds: list[str], flows: Flows) -> list[int]:
    real = {i for i, kind in enumerate(kinds) if kind not in ("INLET", "OUTLET")}
    used = real & {end for pair in flows for end in pair} or real
    links = [(source, target) for source, target in flows if source in used and target in used]
    if not used:
        raise connections.error("", "leads through no column, tubing or tank, so there is nothing to simulate.")
    if any(kinds[source] == "OUTLET" or kinds[target] == "INLET" for source, target in flows):
        raise connections.error("", "has a flow out of an OUTLET or into an INLET. Correct CONNECTIONS.")
    chain, remaining = [], set(used)
    while remaining:
        heads = remaining - {target for source, target in links if source in remaining}
        if not heads:
            raise connections.error("", "has a recycle, which is not supported. Put the units in series.")
        chain += sorted(heads)
        remaining -= heads
    if set(links) != set(pairwise(chain)):
        raise connections.error("", "has parallel branches or a bypass, which is not supported. Keep one series.")
    return chain
