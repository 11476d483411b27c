"""What a model file may hold: every stored type, its fields, and where each lives in the code today.

The names in a file are fixed here, apart from the names of classes and attributes, so the code can change while the
files stay readable. `TYPES` lists the only types that a file can name. To keep it true:

- When a class moves or is renamed, change its place, which is the first argument of `stored`.
- When an attribute is renamed, replace "old" by `Field("old", attribute="new")`.
- When an attribute is added, add `Field("new", default=...)`. Files without the field get that value.
- When a field changes its meaning or its shape, raise `VERSION` and add a step to `MIGRATIONS`.

The tests fail when a class and this table disagree, and they open stored files of every type.
"""

from collections.abc import Callable
from dataclasses import MISSING
from importlib import import_module
from typing import Any, NamedTuple

VERSION = 2


class Field(NamedTuple):
    """One stored value: its `name` in files, the `attribute` that holds it, and its `default` if files may lack it."""

    name: str
    attribute: str = ""
    default: object = MISSING


class StoredType(NamedTuple):
    """A class, by its `place` within gprjax, and the fields that a file holds for it."""

    place: str
    fields: tuple[Field, ...]

    def find_class(self) -> type:
        """The class itself. It is imported only now, so that opening an isotherm does not import the column."""
        module, _, name = self.place.rpartition(".")
        return getattr(import_module(f"gprjax.{module}"), name)


def stored(place: str, *fields: str | Field) -> StoredType:
    """A row of `TYPES`. A plain name stands for a field whose attribute has that same name."""
    spelt_out = [Field(field) if isinstance(field, str) else field for field in fields]
    return StoredType(place, tuple(field._replace(attribute=field.attribute or field.name) for field in spelt_out))


TYPES = {
    "Label": stored("core.labels.Label", "name", "unit"),
    "Labels": stored("core.labels.Labels", "inputs", "outputs"),
    "RBF": stored("kernels.RBF", "variance", "lengthscale"),
    "Linear": stored("kernels.Linear", "variance"),
    "MLP": stored("kernels.MLP", "variance", "weight_variance", "bias_variance"),
    "Matern": stored("kernels.Matern", "variance", "lengthscale", "nu"),
    "Periodic": stored("kernels.Periodic", "variance", "lengthscale", "period"),
    "RationalQuadratic": stored("kernels.RationalQuadratic", "variance", "lengthscale", "alpha"),
    "Blend": stored("kernels.Blend", "variance", "lengthscale", "roughness"),
    "Constant": stored("kernels.Constant", "variance"),
    "Trend": stored(
        "kernels.Trend", "variance", "origin", "scale", Field("box", default=None), Field("bends", default=None)
    ),
    "Logarithmic": stored("kernels.Logarithmic", "kernel", "knees"),
    "Sum": stored("kernels.Sum", "left", "right"),
    "Product": stored("kernels.Product", "left", "right"),
    "OnInputs": stored("kernels.OnInputs", "kernel", "inputs"),
    "Rescaled": stored("kernels.Rescaled", "kernel", "origin", "scale"),
    "GP": stored(
        "regression.exact.GP",
        "kernel",
        "X",
        "y",
        "noise_variance",
        "mean",
        "measured",
        "doubt",
        "labels",
        Field("noise_law", default=None),
        Field("gross_errors", default=None),
        Field("gradients", default=None),
    ),
    "SparseGP": stored(
        "regression.sparse.SparseGP",
        "kernel",
        "X",
        "y",
        "noise_variance",
        "mean",
        "measured",
        "doubt",
        "labels",
        "inducing",
        Field("noise_law", default=None),
        Field("gross_errors", default=None),
    ),
    "Surrogate": stored(
        "regression.surrogate.Surrogate",
        "outputs",
        "log_inputs",
        "log_outputs",
        "several",
        "labels",
        Field("categories", default=()),
    ),
    "Category": stored("regression.categories.Category", "column", "levels"),
    "Gradients": stored("regression.gradients.Gradients", "X", "directions", "values", "noise"),
    "NoiseLaw": stored("regression.noise.NoiseLaw", "level", "slopes", "box", "knees"),
    "Doubt": stored("regression.posterior.Doubt", "kernel", "mean", "noise", "widening"),
    "ConstantMean": stored("regression.means.ConstantMean", "value"),
    "LinearMean": stored("regression.means.LinearMean", "value", "slope", "origin"),
    "Draws": stored("regression.draws.Draws", "model", "paths", "features", "single"),
    "Paths": stored("regression.draws.Paths", "keys", "weights", "doubts"),
    "Isotherm": stored(
        "binding.Isotherm",
        "kernels",
        "mean",
        "condition_scale",
        "nbound",
        "labels",
        "c",
        "q",
        "noise_variance",
        "conditions",
        "assigned",
        Field("doubts", default=None),
    ),
    "PlainDraw": stored(
        "binding.PlainDraw", "kernels", "mean", "condition_scale", "nbound", "labels", "data", "centres", "weights"
    ),
    "ShapedIsotherm": stored(
        "binding.physical.sites.isotherm.SiteIsotherm",
        "coefficients",
        "root",
        "weights",
        "may_fall",
        "frame",
        "data",
        "evidence",
        "nbound",
        "labels",
    ),
    "LinearIsotherm": stored("binding.LinearIsotherm", "nbound", "labels", "slope"),
    "Langmuir": stored("binding.Langmuir", "nbound", "labels", "capacity", "affinity"),
    "BiLangmuir": stored("binding.BiLangmuir", "nbound", "labels", "capacity", "affinity"),
    "AtLevel": stored("binding.AtLevel", "isotherm", "condition", "level"),
    "Following": stored("binding.Following", "isotherm", "condition", "scale", "position"),
    "Binding": stored("binding.Binding", "isotherm", "kkin", "kinetic"),
    "Measurements": stored("binding.Measurements", "c", "q", "conditions"),
    "Evidence": stored(
        "binding.physical.base.Evidence",
        "variants",
        "probability",
        "log_evidence",
        "leave_one_out",
        "noise",
        "residuals",
        Field("concentration_noise", default=None),
        Field("outliers", default=None),
        Field("row_numbers", default=None),
        Field("outlier_files", default=()),
    ),
    "PartitionIsotherm": stored(
        "binding.physical.partition.isotherm.PartitionIsotherm",
        "coefficients",
        "root",
        "weights",
        "readings",
        "frame",
        "data",
        "evidence",
        "nbound",
        "labels",
    ),
    "PartitionFrame": stored(
        "binding.physical.partition.curve.PartitionFrame",
        "largest_c",
        "largest_q",
        "steepest",
        "low",
        "high",
        "offset",
        "kernel",
        "knots",
        "to_weights",
        "to_bend",
    ),
    "Reading": stored("binding.physical.partition.curve.Reading", "logarithmic", "counter_ion"),
    "IdealMixture": stored(
        "binding.physical.ideal.isotherm.IdealMixture",
        "coefficients",
        "root",
        "pure",
        "data",
        "evidence",
        "nbound",
        "labels",
    ),
    "Converted": stored("binding.converted.Converted", "isotherm", "order", "labels", "c_scale", "q_scale"),
    "Frame": stored(
        "binding.physical.sites.curve.Frame",
        "largest_c",
        "largest_q",
        "smoothing",
        "low",
        "span",
        "log_offset",
        "reference",
        "competes",
    ),
    "Process": stored(
        "column.Process",
        "column",
        "feed",
        "times",
        "upstream",
        "downstream",
        "solver",
        "components",
        Field("cadet_version", default=None),
        Field("cadet_rescaling", default=None),
        Field("movable_times", default=False),
    ),
    "Column": stored(
        "column.Column",
        "length",
        "area",
        "porosity",
        "dispersion",
        "particle_radius",
        "particle_porosity",
        "film_diffusion",
        "pore_diffusion",
        "surface_diffusion",
        "pore_accessibility",
        "binding",
        "initial_c",
        "initial_cp",
        "initial_q",
    ),
    "Tubing": stored("column.Tubing", "length", "area", "dispersion", "initial_c"),
    "Tank": stored("column.Tank", "volume", "solid_volume", "binding", "initial_c", "initial_q"),
    "Feed": stored("column.Feed", "durations", "concentrations", "flow", "ramps", "start"),
    "Solver": stored("column.Solver", "grids", "tolerance", "max_steps", "memory"),
    "Grid": stored("column.Grid", "axial", "radial"),
    "Galerkin": stored("column.Galerkin", "elements", "degree"),
    "FiniteVolumes": stored("column.FiniteVolumes", "cells", "order", "epsilon"),
    "Radau": stored("column.Radau", "points"),
    "Shells": stored("column.Shells", "points", "edges"),
    "LinearBinding": stored("column.LinearBinding", "ka", "kd", "nbound", "kinetic"),
    "LangmuirBinding": stored("column.LangmuirBinding", "ka", "kd", "capacity", "nbound", "kinetic"),
    "StericMassAction": stored(
        "column.StericMassAction",
        "ka",
        "kd",
        "charge",
        "shielding",
        "capacity",
        "reference_c",
        "reference_q",
        "nbound",
        "kinetic",
    ),
    "GeneralisedIonExchange": stored(
        "column.GeneralisedIonExchange",
        "ka",
        "kd",
        "charge",
        "shielding",
        "capacity",
        "reference_c",
        "reference_q",
        "nbound",
        "kinetic",
        "charge_linear",
        "charge_quadratic",
        "ka_linear",
        "ka_quadratic",
        "ka_salt",
        "ka_protein",
        "kd_linear",
        "kd_quadratic",
        "kd_salt",
        "kd_protein",
    ),
    "MobilePhaseModulator": stored(
        "column.MobilePhaseModulator", "ka", "kd", "capacity", "gamma", "beta", "linear_threshold", "nbound", "kinetic"
    ),
    "ConstantWaterActivity": stored(
        "column.ConstantWaterActivity",
        "ka",
        "kd",
        "capacity",
        "ligands",
        "beta0",
        "beta1",
        "water_activity",
        "nbound",
        "kinetic",
    ),
}
TYPES["Approximation"] = TYPES["Isotherm"]._replace(place="binding.Approximation")


def stored_name(kind: type) -> str | None:
    """The name that files give to exactly this class, or None if a file cannot hold it."""
    for name, row in TYPES.items():
        if row.place.endswith(f".{kind.__name__}") and row.find_class() is kind:
            return name
    return None


# A migration takes one object of a file, as its type's name and its fields, and returns both as the next version has
# them. The fields' values are already arrays and objects of today's classes.
Fields = dict[str, Any]
Migration = Callable[[str, Fields], tuple[str, Fields]]


def _from_version_1(name: str, fields: Fields) -> tuple[str, Fields]:
    """Version 1 used the classes' own names. Version 2 keeps them all, except the one that was private."""
    return ("Paths" if name == "_Paths" else name), fields


MIGRATIONS: dict[int, Migration] = {1: _from_version_1}


def attributes_of(name: str, fields: Fields, version: int) -> tuple[type, Fields]:
    """Today's class and attributes for an object that a file of `version` holds. ValueError if there are none."""
    for step in range(version, VERSION):
        name, fields = MIGRATIONS[step](name, fields)
    if name not in TYPES:
        raise ValueError(f'this gprjax has no type "{name}"')
    row = TYPES[name]
    known = [field.name for field in row.fields]
    required = {field.name for field in row.fields if field.default is MISSING}
    if not required <= set(fields) <= set(known):
        raise ValueError(f"its {name} has other fields than {', '.join(known)}")
    return row.find_class(), {field.attribute: fields.get(field.name, field.default) for field in row.fields}
