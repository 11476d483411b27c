import json

import numpy as np
import pytest

import gprjax
from gprjax.core.errors import InputError
from gprjax.io.cadet.gp_binding import gp_binding_keys, read_adsorption
from gprjax.io.cadet.tree import Group, read_tree

GROUP = {
    "KERNEL": "RBF",
    "IS_KINETIC": 1,
    "GPR_KKIN": [2, 3],
    "CP_NDIM": 2,
    "CS_NDIM": 2,
    "CP_VALS": [0, 0, 1, 0, 0, 1],
    "CS_VALS": [0, 0, 2, 0, 0, 3],
    "RBF_VARIANCE": 5,
    "RBF_VARIANCE_BND_001": 99,
    "RBF_LENGTHSCALE_BND_000": 4,
    "RBF_LENGTHSCALE_BND001": 9,
    "GAUSSIAN_NOISE_VARIANCE": [0.1],
}


def test_suffixes_and_the_squared_lengthscale():
    binding = read_adsorption(Group(GROUP, "f"), 6)
    assert [(float(k.variance), float(k.lengthscale)) for k in binding.isotherm.kernels] == [(5, 2), (5, 3)]
    written = gp_binding_keys(binding, 6)["adsorption"]
    assert (written["RBF_LENGTHSCALE_BND_001"], written["RBF_VARIANCE_BND_001"]) == (9, 5)
    assert "RBF_VARIANCE" not in written


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"KERNEL": "Linear"}, "CADET knows"),
        ({"CP_VALS": [0, 1, 2]}, "CP_VALS and CS_VALS hold 3 and 6"),
        ({"CS_VALS": [0, 0, np.nan, 0, 0, 3]}, "finite"),
        ({"RBF_LENGTHSCALE": 0}, "must be positive"),
        ({"GPR_KKIN": -1}, "negative rate"),
        ({"KERNEL": "MLP"}, "MLP_VARIANCE_BND_000 is missing"),
    ],
)
def test_broken_groups(change, message):
    with pytest.raises(InputError, match=message):
        read_adsorption(Group(GROUP | change, "f"), 6)


@pytest.mark.parametrize(("case", "offset"), [("MLP_7", 0.82364437), ("RBF_15", 24.7369), ("2comp*", 0)])
def test_cadets_own_bindings_read_and_write_back(shared, tmp_path, case, offset):
    for source in (shared / "cadet").glob(f"*{case}.*"):
        binding = gprjax.cadet.load_binding(source)
        assert float(binding.isotherm.offset[0]) == pytest.approx(offset, rel=1e-5, abs=1e-5)
        gprjax.cadet.export(binding, out := tmp_path / f"out{source.suffix}", into=source)
        again, c = gprjax.cadet.load_binding(out), np.asarray(binding.isotherm.c) + 0.1
        np.testing.assert_allclose(again.residual(c, c), binding.residual(c, c), rtol=1e-11)
        trees = [read_tree(path) for path in (source, out)]
        old, new = (tree["model"]["unit_001"]["particle_type_000"].pop("adsorption") for tree in trees)
        np.testing.assert_array_equal(np.ravel(old["CS_VALS"]), new["CS_VALS"])
        assert len({json.dumps(tree, default=np.ndarray.tolist) for tree in trees}) == 1


def test_an_approximation_from_before_the_marker_is_known_by_its_noise():
    mlp = {"KERNEL": "MLP", "MLP_VARIANCE": 1, "MLP_WEIGHT_VARIANCE": 9, "MLP_BIAS_VARIANCE": 1}
    assert read_adsorption(Group(GROUP | mlp, "f"), 6).isotherm.std([1, 1]).all()
    distilled = read_adsorption(Group(GROUP | mlp | {"GAUSSIAN_NOISE_VARIANCE": 1}, "f"), 6)
    assert not distilled.isotherm.std([1, 1]).any()
