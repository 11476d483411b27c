"""Synthetic salt gradients: the laws of `proteins.py` in a column, and what a lab would record of them.

The truth is a rate law of its own, which shares nothing with the isotherms that are fitted to it.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import gprjax
from gprjax.column import RateLaw

FLOW = 1e-6 / 60
COLUMN = {"length": 0.05, "diameter": 0.005, "porosity": 0.7, "dispersion": 8e-7}
# The same bed with beads of 50 micrometres, which resist mass transfer. Without that, a load moves as a near shock.
BEADS = {"porosity": 0.4, "particle_porosity": 0.5, "particle_radius": 25e-6, "film_diffusion": 5e-6}
VOLUME_TIME = np.pi / 4 * COLUMN["diameter"] ** 2 * COLUMN["length"] / FLOW  # seconds for one column volume
FEED = 5.0  # g/L
NOISE, FRACTION_NOISE = 0.003, 0.03  # of the peak; of the value
# The gradient in column volumes, and the load in g/L of bed.
TRAINING = [(10, 0.3), (20, 0.3), (40, 0.3), (10, 10), (30, 25)]
UNSEEN = (20, 18)


class AtEquilibrium(RateLaw):
    """A law of `proteins.py` at pH 5, with the salt as component 0."""

    log_partition: Callable = eqx.field(static=True)
    nbound: tuple = eqx.field(static=True)
    kinetic: tuple = eqx.field(static=True)

    def residual(self, c, q):
        with jax.numpy_rank_promotion("allow"):  # the laws broadcast as NumPy does
            salt, proteins = jnp.broadcast_to(c[..., :1], q.shape), c[..., 1:]
            partition = jnp.exp(self.log_partition(q, salt, 5.0, proteins, jnp))
        return (q - partition * proteins) / (1 + partition)


def gradient(binding, length, load, salts=(70.0, 500.0), shares=(1.0,), times=301, unit=1.0, beads=False):
    """Load, wash for two column volumes, run the gradient, and hold its end for three. A protein's `unit` is in g/L."""
    first, last = (np.append(salt, np.zeros(len(shares))) for salt in salts)
    loading = np.append(salts[0], FEED * np.array(shares) / unit)
    steps = [(load / FEED, loading), (2, first), (length, first, last), (3, last)]
    feed = gprjax.Feed.steps([(volumes * VOLUME_TIME, *ends) for volumes, *ends in steps], FLOW)
    names = ["salt", "protein"] if len(shares) == 1 else ["salt", "monomer", "aggregate"]
    column = gprjax.Column(**COLUMN | (BEADS if beads else {}), binding=binding, initial_c=first)
    return gprjax.Process(column, feed, np.linspace(0, feed.switch_times[-1], times), components=names)


def true_binding(law):
    return AtEquilibrium(law.log_partition, (0, *[1] * law.proteins), (False,) * law.proteins)


def recorded(process, outlet, random):
    """An experiment without a binding, whose UV detector sees the sum of the proteins."""
    uv = np.asarray(outlet)[:, 1:].sum(axis=1)
    measured = uv + NOISE * uv.max() * random.normal(size=len(uv))
    detector = np.arange(process.feed.components) > 0
    return gprjax.Experiment(process.with_binding(None), process.times, measured, detector=detector.astype(float))


def collected(times, outlet, random):
    """Fractions of one column volume across the peaks, from an outlet at close times."""
    proteins = np.asarray(outlet)[:, 1:]
    amounts = np.vstack(
        [0 * proteins[0], np.cumsum(np.diff(times)[:, None] * (proteins[1:] + proteins[:-1]) / 2, axis=0)]
    )
    edges = np.arange(0, times[-1], VOLUME_TIME)
    means = np.column_stack([np.diff(np.interp(edges, times, own)) for own in amounts.T]) / VOLUME_TIME
    kept = np.flatnonzero((means > 0.01 * means.max(axis=0)).any(axis=1))
    std = FRACTION_NOISE * np.hypot(means[kept], 0.01 * means.max(axis=0))
    return gprjax.Fractions(edges[kept], edges[kept + 1], means[kept] + std * random.normal(size=std.shape))
