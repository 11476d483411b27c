"""Synthetic CADET files as trees, and edits to them.

`files/two_pump_gradient.json` is the input that CADET-Process 0.12 wrote for a synthetic process, with fewer outputs.
"""

import copy
from pathlib import Path

import jax
import numpy as np

from gprjax.io.cadet.tree import read_tree

FILES = Path(__file__).with_name("files")


def sample(name):
    return read_tree(FILES / f"{name}.json")


def edit(tree, path, value):
    """Set the key at `path`, or remove it if `value` is None."""
    *groups, key = path.split("/")
    for group in groups:
        tree = tree.setdefault(group, {})
    if value is None:
        tree.pop(key, None)
    else:
        tree[key] = value


def edited(tree, changes):
    """A copy with `changes`, whose paths may start with the short name of a group of unit 1, in either layout."""
    tree, unit = copy.deepcopy(tree), "model/unit_001"
    particle = f"{unit}/particle_type_000" if "particle_type_000" in tree["model"]["unit_001"] else unit
    places = {"unit": unit, "particle": particle, "adsorption": f"{particle}/adsorption", "inlet": "model/unit_000"}
    for path, value in changes.items():
        first, _, rest = path.partition("/")
        edit(tree, f"{places[first]}/{rest}" if first in places else path, value)
    return tree


def assert_same(one, other):
    assert jax.tree.structure(one) == jax.tree.structure(other)
    for a, b in zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-13)
