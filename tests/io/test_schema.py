import dataclasses

import numpy as np
import pytest

import gprjax
from gprjax.binding import AbstractIsotherm, FunctionIsotherm
from gprjax.column.space.tabulation import Table
from gprjax.core.solved import Solved
from gprjax.io import schema
from gprjax.io.schema import TYPES, Field, stored
from gprjax.kernels import RBF, Kernel
from gprjax.regression.regressor import Regressor


@pytest.mark.parametrize("name", TYPES)
def test_each_class_has_the_attributes_that_the_schema_lists(name):
    kind = TYPES[name].find_class()
    attributes = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else kind._fields
    solved_again = {field.name for field in dataclasses.fields(Solved)} if issubclass(kind, Solved) else set()
    listed = [field.attribute for field in TYPES[name].fields]
    assert sorted(listed) == sorted(set(attributes) - solved_again), "gprjax/io/schema.py says how to mend this"
    assert schema.stored_name(kind) == name


def test_every_kernel_isotherm_and_regressor_is_listed():
    def concrete(kind):
        own = [kind] * (kind.__module__.startswith("gprjax.") and not kind.__subclasses__())
        return own + [leaf for child in kind.__subclasses__() for leaf in concrete(child)]

    for row in TYPES.values():
        row.find_class()
    for kind in (leaf for base in (Kernel, AbstractIsotherm, Regressor) for leaf in concrete(base)):
        if not kind.__name__.startswith("_") and kind not in (FunctionIsotherm, Table):  # a table lasts for one run
            assert schema.stored_name(kind), kind


def test_a_file_outlives_a_renamed_and_an_added_attribute(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setitem(TYPES, "RBF", stored("kernels.RBF", Field("height", attribute="variance")))
        gprjax.save(tmp_path / "kernel.gprjax", RBF(3.0))
    later = stored("kernels.RBF", Field("height", attribute="variance"), Field("lengthscale", default=np.array(2.0)))
    monkeypatch.setitem(TYPES, "RBF", later)
    assert gprjax.load(tmp_path / "kernel.gprjax")([0.0], [2.0])[0, 0] == pytest.approx(3 * np.exp(-0.5))
