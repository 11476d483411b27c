"""The order of the units in a CADET file, and what flows into the first.

CADET joins its units by a table of connections, which a switch may replace at the start of a section. gprjax runs one
series of units at a flow that is constant within each section. Several inlets may feed the first unit. Their mixture
is the feed, even where their flows ramp against each other, as long as the total stays constant.
"""

from collections import defaultdict
from itertools import pairwise
from math import comb

import numpy as np
from jaxtyping import Float

from gprjax.column import Feed
from gprjax.io.cadet.tree import COEFFICIENTS, Group

MAX_SECTIONS = 100_000
_TERMS = len(COEFFICIENTS)  # flows and concentrations are cubic in time
_ROUNDING = 1e-9  # flows that differ by less than this share are equal

Link = tuple[int, int]  # from one unit to another
# A link's flow in each section, as a polynomial in the share of the section that has passed.
Flows = dict[Link, Float[np.ndarray, "sections terms"]]


def read_flow(model: Group, sections: Group, units: list[Group]) -> tuple[list[int], Feed]:
    """The numbers of the units in series, and their feed. Units through which nothing flows are marked as skipped."""
    times = sections.numbers("SECTION_TIMES")
    if not 2 <= len(times) <= MAX_SECTIONS + 1 or np.any(np.diff(times) <= 0):
        raise sections.error("SECTION_TIMES", f"must rise, and bound from 1 to {MAX_SECTIONS:,} sections.")
    connections, kinds = model.group("connections"), [unit.text("UNIT_TYPE") for unit in units]
    flows = _flows(connections, sections, units, times)
    chain = _chain(connections, kinds, flows)
    inlets = {source: flow for (source, target), flow in flows.items() if target == chain[0]}
    total = sum(inlets.values(), np.zeros((len(times) - 1, _TERMS)))
    _check_one_flow(connections, kinds, flows, chain, total)
    for number, unit in enumerate(units):
        if number not in chain and number not in inlets:
            unit.skip()

    durations, flow = np.diff(times), total[:, 0]
    polynomials = _mixture(units, inlets, flow, durations, units[chain[0]].integer("NCOMP"))
    degree = max((power for power in range(1, _TERMS) if polynomials[:, power].any()), default=0)
    ramps = polynomials[:, 1 : degree + 1] if degree else None
    is_steady = np.ptp(flow) <= _ROUNDING * flow.max()
    return chain, Feed(durations, polynomials[:, 0], flow[0] if is_steady else flow, ramps, times[0])


def _flows(connections: Group, sections: Group, units: list[Group], times: np.ndarray) -> Flows:
    """The connections that ever carry something."""
    switches = connections.series("switch_")
    if connections.integer("NSWITCHES", len(switches)) != len(switches):
        raise connections.error("NSWITCHES", f"must be the number of switch groups, {len(switches)}.")
    ports = bool(connections.integer("CONNECTIONS_INCLUDE_PORTS", 0))
    ramped = bool(connections.integer("CONNECTIONS_INCLUDE_DYNAMIC_FLOW", 0))
    tables = [_connection_table(switch, units, ports, ramped) for switch in switches]
    count = len(times) - 1
    _check_switching(switches, tables, sections, count)

    flows: Flows = defaultdict(lambda: np.zeros((count, _TERMS)))
    for number, table in enumerate(tables[:count]):
        active = np.arange(number, count, len(tables))  # after the last switch, CADET starts over with the first
        for link, polynomial in table.items():
            flows[link][active] = _within_sections(polynomial, times[active] - times[number], np.diff(times)[active])
    for (source, target), flow in flows.items():
        samples = flow @ np.vander(np.linspace(0, 1, 9), _TERMS, increasing=True).T
        if samples.min() < -_ROUNDING * np.abs(samples).max():
            raise connections.error(
                "", f"has a negative flow rate from unit {source} to unit {target}. Reversed flow is not supported."
            )
    return {link: flow for link, flow in flows.items() if flow.any()}


def _within_sections(polynomial: tuple[float, ...], starts: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """A polynomial in t, for each section as a polynomial in x, where t = start + x duration."""
    terms = np.zeros((len(starts), _TERMS))
    for power, coefficient in enumerate(polynomial):
        for lower in range(power + 1):
            terms[:, lower] += coefficient * comb(power, lower) * starts ** (power - lower) * durations**lower
    return terms


def _connection_table(switch: Group, units: list[Group], ports: bool, ramped: bool) -> dict[Link, tuple[float, ...]]:
    """Each link's flow, as a polynomial in the time since the switch."""
    values, width = switch.numbers("CONNECTIONS"), 5 + 2 * ports + 3 * ramped
    if values.size % width:
        raise switch.error("CONNECTIONS", f"holds {values.size} values, which is not {width} for each connection.")
    table, routes = {}, defaultdict(list)
    for source, target, *rest in values.reshape(-1, width).tolist():
        if not all(end.is_integer() and 0 <= end < len(units) for end in (source, target)):
            raise switch.error("CONNECTIONS", f"joins units {source:g} and {target:g}, but there are {len(units)}.")
        if not set(rest[: 2 * ports]) <= {-1, 0}:
            raise switch.error("CONNECTIONS", "names a second port, but every supported unit has one. Use -1.")
        from_component, to_component, *polynomial = rest[2 * ports :]
        link = int(source), int(target)
        table.setdefault(link, tuple(polynomial))  # CADET takes a link's flow from its first row
        routes[link].append((from_component, to_component))
    for link, own in routes.items():
        sent, received = (units[end].integer("NCOMP") for end in link)
        if len(set(own)) < len(own):
            raise switch.error("CONNECTIONS", f"joins units {link[0]} and {link[1]} twice. Keep one row.")
        if sent != received or sorted(own) not in ([(-1, -1)], [(i, i) for i in range(sent)]):
            raise switch.error("CONNECTIONS", "routes single components, which is not supported. Connect all (-1).")
    return table


def _check_switching(
    switches: list[Group], tables: list[dict[Link, tuple[float, ...]]], sections: Group, count: int
) -> None:
    """Refuse the schedules that CADET does not run as its manual says."""
    starts = [switch.integer("SECTION") for switch in switches]
    is_continuous = sections.numbers("SECTION_CONTINUITY", default=0)[: count - 1].any()
    has_ramps = any(any(polynomial[1:]) for table in tables for polynomial in table.values())
    if len(switches) > 1 and (has_ramps or any(table != tables[0] for table in tables)):
        if is_continuous:
            raise sections.error(
                "SECTION_CONTINUITY", "marks a transition as continuous, but the connections switch. Set it to 0."
            )
        if has_ramps and len(switches) < count:
            raise switches[-1].error("", "is the last switch, so a ramp of flow would repeat. Give each section one.")
    elif starts[0] == 0:
        return  # the connections never change
    for number, (switch, start) in enumerate(zip(switches, starts, strict=True)):
        if start != number:
            raise switch.error(
                "SECTION",
                f"is {start}, so section {number} has no switch. CADET then misses the later switches, against its "
                "manual. Give every section a switch of its own.",
            )


def _chain(connections: Group, kinds: list[str], flows: Flows) -> list[int]:
    """The columns, tubing and tanks in the order of the flow. In a file without any flow, that is its only unit."""
    vessels = {number for number, kind in enumerate(kinds) if kind not in ("INLET", "OUTLET")}
    used = vessels & {end for link in flows for end in link} or vessels
    links = [(source, target) for source, target in flows if source in used and target in used]
    if not used:
        raise connections.error("", "leads through no column, tubing or tank, so there is nothing to simulate.")
    if any(kinds[source] == "OUTLET" or kinds[target] == "INLET" for source, target in flows):
        raise connections.error("", "has a flow out of an OUTLET or into an INLET. Correct CONNECTIONS.")
    chain, remaining = [], set(used)
    while remaining:
        heads = remaining - {target for source, target in links if source in remaining}
        if not heads:
            raise connections.error("", "has a recycle in CONNECTIONS, which is not supported. Put units in series.")
        chain += sorted(heads)
        remaining -= heads
    if set(links) != set(pairwise(chain)):
        raise connections.error(
            "", "has parallel branches or a bypass in CONNECTIONS, which is not supported. Keep one series."
        )
    for source, target in flows:
        # A pump may run to a waste outlet of its own, which leaves the result as it is.
        has_own_outlet = any(start == chain[-1] for start, _ in flows) and (chain[-1], target) not in flows
        if kinds[source] == "INLET" and kinds[target] == "OUTLET" and not has_own_outlet:
            raise connections.error(
                "",
                f"has a bypass in CONNECTIONS, from unit {source} straight to unit {target}, which is not supported. "
                "Remove that connection.",
            )
    return chain


def _check_one_flow(connections: Group, kinds: list[str], flows: Flows, chain: list[int], total: np.ndarray) -> None:
    """Refuse a total flow that changes within a section, and any unit that gets or gives another flow."""
    rounding = _ROUNDING * total[:, 0].max()
    if np.abs(total[:, 1:]).max() > rounding:
        raise connections.error(
            "",
            "has a total flow in CONNECTIONS that changes within a section, which is not supported. Ramps of "
            "several inlets must add up to a constant flow.",
        )
    for number in chain:
        entering = sum(flow for (_, target), flow in flows.items() if target == number)
        leaving = [flow for (source, _), flow in flows.items() if source == number]
        # A column at the end needs no outlet. A tank without one would fill.
        is_open_ended = not leaving and number == chain[-1] and kinds[number] != "CSTR"
        if any(np.abs(flow - total).max() > rounding for flow in [entering] + [sum(leaving)] * (not is_open_ended)):
            raise connections.error(
                "",
                f"gives unit_{number:03d} another flow than the feed's. Side streams and tanks that fill or drain are "
                "not supported: give every row of CONNECTIONS along the series the same flow.",
            )


def _mixture(
    units: list[Group], inlets: dict[int, np.ndarray], total: np.ndarray, durations: np.ndarray, components: int
) -> Float[np.ndarray, "sections terms components"]:
    """The sum over the inlets of concentration times share of the flow, in the time since each section's start."""
    mixed = np.zeros((len(durations), 2 * _TERMS - 1, components))
    is_flowing = total > 0
    for number, flow in inlets.items():
        share = flow / np.where(is_flowing, total, 1)[:, None] / durations[:, None] ** np.arange(_TERMS)
        share[~is_flowing, 0] = 1 / len(inlets)
        concentrations = _inlet(units[number], len(durations), components)
        for power in range(_TERMS):
            mixed[:, power : power + _TERMS] += share[:, power, None, None] * concentrations
        if mixed[:, _TERMS:].any():
            raise units[number].error(
                "", "ramps both its flow in CONNECTIONS and its concentration, to more than a cubic. Ramp only one."
            )
    return mixed[:, :_TERMS]


def _inlet(unit: Group, count: int, components: int) -> Float[np.ndarray, "sections terms components"]:
    """An inlet's concentrations. As in CADET, a coefficient that is left out is zero, and too few sections repeat."""
    if (kind := unit.text("INLET_TYPE")) != "PIECEWISE_CUBIC_POLY":
        raise unit.error("INLET_TYPE", f'is "{kind}", which is not supported. Use PIECEWISE_CUBIC_POLY.')
    sections = unit.series("sec_")
    polynomials = np.array([[section.leading(key, components, 0) for key in COEFFICIENTS] for section in sections])
    return polynomials[np.arange(count) % len(sections)]
