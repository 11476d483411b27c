import io
import json
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import gprjax
from examples import make_examples
from gprjax.binding import BiLangmuir, Binding, FunctionIsotherm, Isotherm, Langmuir, LinearIsotherm
from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.kernels import MLP, RBF, Linear

C = np.array([0.0, 0.5, 1, 2, 4])
Q = np.array([0, 3, np.nan, 7, 8])
LABELS = Labels((Label("=c", "µM"),), (Label("q", "mg/g"),))


def plain():
    return Isotherm(MLP(30, 2, 0.1) + RBF(2, 1) * Linear(), C, Q, 0.01, mean=Langmuir(9, 1), labels=LABELS)


def conditioned():
    return Isotherm(RBF(20, 2), C, Q, 0.01, conditions=C[::-1])


def same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for one, other in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Binding(plain(), 3.0, kinetic=False),
        lambda: conditioned().at(1.0),
        lambda: conditioned().following(),
        lambda: plain().draws(0, 3),
        lambda: LinearIsotherm([1.0, 2.0]),
        lambda: gprjax.cadet.read(Path(make_examples.__file__).with_name("column.json")),
        lambda: BiLangmuir([1.0, 2.0], [3.0, 4.0]),
        lambda: gprjax.GP(RBF(2, 1.5), C, C**2, 0.1, mean=2.0),
    ],
)
def test_round_trip(tmp_path, build):
    gprjax.save(path := tmp_path / "m.gprjax", model := build())
    same(gprjax.load(path), model)


def test_a_fitted_isotherm_and_its_draws(tmp_path):
    isotherm = gprjax.fit_isotherm(np.linspace(0.1, 4, 12), np.linspace(0.1, 4, 12) ** 0.5)
    gprjax.save(path := tmp_path / "m.gprjax", isotherm)
    same(gprjax.load(path), isotherm)
    gprjax.save(path, draws := isotherm.draws(0, 3))
    np.testing.assert_allclose(*(jax.vmap(lambda one: one(C))(each) for each in (gprjax.load(path), draws)), rtol=1e-12)


def test_draws_of_a_gp(tmp_path):
    gprjax.save(path := tmp_path / "m.gprjax", draws := gprjax.GP(RBF(2, 1.5), C, C**2, 0.1, mean=2.0).draws(0, 2))
    np.testing.assert_allclose(gprjax.load(path)(C), draws(C), rtol=1e-12)


def test_a_users_function_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"model\.isotherm, a FunctionIsotherm.*no code"):
        gprjax.save(tmp_path / "m.gprjax", Binding(FunctionIsotherm(lambda c: c), 1.0))
    assert not list(tmp_path.iterdir())


def write_by_hand(path, change=lambda document, arrays: None):
    """The example of docs/files.md."""
    fields = {"nbound": [1], "labels": None, "capacity": {"array": 0}, "affinity": {"array": 1}}
    document = {"format": "gprjax model", "version": 2, "model": {"type": "Langmuir", "fields": fields}}
    arrays = [np.array([10.0]), np.array([3.0])]
    change(document, arrays)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        for index, array in enumerate(arrays):
            np.save(content := io.BytesIO(), array)
            archive.writestr(f"{index}.npy", content.getvalue())
    return path


def test_the_documented_format(tmp_path):
    assert gprjax.load(write_by_hand(tmp_path / "m"))(1.0) == pytest.approx([7.5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, a: d.update(version=99, model=None), "newer.*Upgrade gprjax"),
        (lambda d, a: d.update(format="other"), "not a gprjax model"),
        (lambda d, a: d["model"].update(type="os.system"), "has no type"),
        (lambda d, a: d["model"]["fields"].pop("labels"), "other fields"),
        (lambda d, a: a.insert(0, np.ones(3)), "damaged"),
        (lambda d, a: d["model"]["fields"].update(capacity="ten"), "damaged"),
        (lambda d, a: d["model"]["fields"].update(capacity={"array": "../x"}), "damaged"),
        (lambda d, a: a.insert(0, np.array([{}])), "Object arrays"),
        (lambda d, a: a.insert(0, np.array([-1.0])), "capacity is negative"),
        (lambda d, a: a.pop(), "damaged"),
    ],
)
def test_damaged_and_newer_files(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        gprjax.load(write_by_hand(tmp_path / "m", change))


def test_any_cut_or_changed_byte_is_noticed_or_harmless(tmp_path):
    gprjax.save(path := tmp_path / "m.gprjax", model := Langmuir(9, 1, labels=LABELS))
    content = path.read_bytes()
    for place in np.random.default_rng(0).integers(len(content), size=60):
        path.write_bytes(content[:place])
        with pytest.raises(InputError, match="damaged"):
            gprjax.load(path)
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        try:
            loaded = gprjax.load(path)
        except InputError:
            continue
        same(loaded, model)
