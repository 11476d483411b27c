"""Time to fit and to export an isotherm, beside GPy with 30 restarts."""

import tempfile
from functools import partial

import numpy as np

import gprjax
from benchmarks.harness import Row, best, once
from tests.support import proteins
from tests.support.families import langmuir


def table(rows, components):
    random = np.random.default_rng(rows)
    c = np.vstack([np.zeros(components), random.uniform(0, 1, (rows - 1, components))])
    q = langmuir(c, np.concatenate([np.ones(components), np.linspace(9, 4, components)]))
    return c, q + 0.01 * random.normal(size=q.shape)


def fits(rows, components, kernel):
    from benchmarks import gpy_peer

    c, q = table(rows, components)
    theirs, models = once(lambda: [gpy_peer.fit(c, y, kernel) for y in q.T])
    ways = {f"{kernel} by maximum evidence": {"kernel": kernel, "maximum_evidence": True}}
    if kernel == "mlp":
        ways |= {kernel: {"kernel": kernel}, "default": {}}
    for name, options in ways.items():
        fit = partial(gprjax.fit_isotherm, **options)
        first, isotherm = once(partial(fit, c, q))
        note = f"first call {first:.2g} s"
        if rows == 12 and kernel == "mlp":
            yield Row(f"fit, {name}, {rows} x {components}, first call", first, "GPy", theirs)
            longer = once(partial(fit, *table(rows + 1, components)))[0]
            yield Row(f"fit, {name}, then a table one row longer", longer, "GPy", theirs)
        if "maximum_evidence" in options:
            ahead = np.min(isotherm.log_evidence() - np.array([model.log_likelihood() for model in models]))
            note += f"; log evidence {ahead:+.3f}"
        ours = (best if first < 5 else lambda job: once(job)[0])(partial(fit, c, q))
        yield Row(f"fit, {name}, {rows} x {components}", ours, "GPy", theirs, note=note)


def plate_fit():
    """The default on 96 wells over salt and pH. GPy gets the same three inputs, each scaled to a range of one."""
    from benchmarks import gpy_peer

    random = np.random.default_rng(0)
    plate = proteins.draw_plate(proteins.colloidal(random), random)
    x = np.hstack([plate.c, plate.conditions])
    theirs = once(lambda: gpy_peer.fit(x / np.ptp(x, axis=0), plate.q[:, 0] / plate.q.max()))[0]
    fit = partial(gprjax.fit_isotherm, plate.c, plate.q, conditions=plate.conditions, phase_ratio=proteins.PHASE_RATIO)
    first = once(fit)[0]
    return Row("fit, default, a plate of 96 wells", best(fit), "GPy", theirs, note=f"first call {first:.2g} s")


def rows():
    for case in [
        (12, 1, "mlp"),
        (12, 1, "rbf"),
        (12, 1, "linear"),
        (40, 1, "mlp"),
        (40, 1, "rbf+linear"),
        (40, 2, "mlp+linear"),
        (120, 2, "mlp"),
        (120, 10, "mlp"),
    ]:
        yield from fits(*case)
    yield plate_fit()
    for size in [(120, 1), (1200, 1)]:
        c, q = table(*size)
        first = once(lambda c=c, q=q: gprjax.fit_isotherm(c, q))[0]
        later = once(lambda c=c, q=q: gprjax.fit_isotherm(c, q))[0]
        yield Row(f"fit, default, {size[0]} x {size[1]}", later, note=f"first call {first:.1f} s")
    for size in [(12, 1), (36, 2)]:
        with tempfile.TemporaryDirectory() as folder:
            export = partial(gprjax.cadet.export, gprjax.fit_isotherm(*table(*size)), f"{folder}/a.json", kkin=1.0)
            (first, found), later = once(export), once(export)[0]
        yield Row(
            f"export, default, {size[0]} x {size[1]}",
            later,
            note=f"first call {first:.1f} s; approximated on {len(found.binding.isotherm.c)} points",
        )
