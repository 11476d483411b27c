"""CADET's fastest setting for each run and error in `column_speed`."""

import itertools

import gprjax
from benchmarks.column_speed import TARGETS, cadet_trial, cases, is_the_front, reference_outlet
from benchmarks.harness import Row

ELEMENTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)
NODES = (3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 20)


def best_cadet(process, reference, target):
    """The fastest setting found. For each degree: the fewest elements, then nodes, then the loosest tolerance."""
    tight, found = target / 10, []
    radial = NODES if process.column.pore_diffusion is not None else NODES[:1]
    plenty = min(radial[-1], refined_nodes(process) + 4)

    def meets(*setting):
        wrong, seconds = cadet_trial(process, reference, *setting)
        if wrong <= target:
            found.append((seconds, setting))
        return wrong <= target

    for degree in (3, 4, 5):
        # Half of gprjax's points are never enough.
        counts = [n for n in ELEMENTS if 2 * n * (degree + 1) >= process.solver.grids[0].axial.points]
        fewest = next((i for i, count in enumerate(counts) if meets(count, degree, plenty, tight)), None)
        for elements in () if fewest is None else counts[fewest : fewest + 2]:
            nodes = next(
                (count for count in radial if 2 * count >= plenty - 4 and meets(elements, degree, count, tight)), plenty
            )
            next((True for factor in (10, 3, 1, 0.3) if meets(elements, degree, nodes, factor * target)), None)
    for (_, setting), newton in itertools.product(sorted(found)[:3], (0, 1, 1)):
        meets(*setting[:4], newton)
    return min(found)


def refined_nodes(process):
    radial = process.solver.grids[0].radial
    return 0 if radial is None else radial.points


def rows():
    for name, process in cases():
        if is_the_front(process):  # nearly every trial would run out of time
            continue
        reference = reference_outlet(process)
        for target in TARGETS:
            seconds, setting = best_cadet(gprjax.refine(process, target), reference, target)
            yield Row(f"{name}, to {target:.0e}", seconds, note=f"CADET with {setting}")
