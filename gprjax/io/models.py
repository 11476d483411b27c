"""Model files: a ZIP archive of `model.json`, which describes the model, and its arrays as `.npy` members.

A model is a tree of modules, tuples, plain values and arrays. Saving writes that tree as JSON, with each array replaced
by its number in the archive. `schema.py` lists the types and fields that may appear, so a file can name no other code.
A solved model's factorisation is not stored. It is done again on loading, and so cannot disagree with its data.

A file may come from anywhere. Its sizes are checked before anything is unpacked or solved, and the model is tried out
before it is returned. docs/files.md describes the format.
"""

import dataclasses
import io
import json
import zipfile
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import gprjax
from gprjax.core.checks import is_traced, on_device, require_double_precision
from gprjax.core.compiled import compiled
from gprjax.core.errors import InputError
from gprjax.core.fields import constraint_of
from gprjax.core.solved import Solved, resolve, without_records
from gprjax.io.files import MAX_JSON_BYTES, MEGABYTE, PathLike, parse_json, read_bytes, replacing
from gprjax.io.schema import TYPES, VERSION, attributes_of, stored_name

FORMAT = "gprjax model"
MAX_BYTES = 1024 * MEGABYTE
MAX_ARRAYS = 10_000
MAX_SOLVE_BYTES = 16 * 1024 * MEGABYTE
_MAX_DEPTH = 200  # levels of JSON; each kernel in a sum takes two
_MAX_BATCH_AXES = 8  # each is one `vmap` on loading
# The factor of a GP has the square of its rows as entries, so one with fewer numbers than this is within the limit.
_SURELY_SMALL_MODEL = 20_000
_MAX_CAUSE_LENGTH = 200  # characters of a library's error that our message repeats

Json = Any  # what `json.loads` returns


def save(path: PathLike, model: Any) -> None:
    """Write an isotherm, a binding, a GP or a process. The file appears whole, or the old one stays."""
    if not dataclasses.is_dataclass(model):
        raise InputError(f"save takes a path and then a model, but the model given is a {type(model).__name__}.")
    if is_traced(model):
        raise InputError("A model cannot be saved under jit, vmap or grad. Return it, and save it outside.")
    encoder = _Encoder()
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"gprjax {gprjax.__version__}",
        "model": encoder.node(model, "model"),
    }
    arrays = encoder.arrays
    if sum(array.nbytes for array in arrays) > MAX_BYTES - MAX_JSON_BYTES or len(arrays) > MAX_ARRAYS:
        raise InputError(f"The model is past the limit of {MAX_BYTES // MEGABYTE} MB or {MAX_ARRAYS:,} arrays.")
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(document, indent=1))
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def is_model_file(path: PathLike) -> bool:
    """Whether an existing file starts as a model file does."""
    return read_bytes(path, 2**62, head=2) == b"PK"


def load(path: PathLike) -> Any:
    """The model that `save` wrote. Loading runs nothing from the file, and opens no other."""
    require_double_precision()
    content = read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = _description(archive)
            if document["version"] <= VERSION:
                model = _Decoder(archive, document["version"]).value(document["model"])
                _check_signs(model)
                _try_out(model)
                return model
    except Exception as error:  # the ZIP and array readers, and JAX on inconsistent shapes, raise many kinds
        cause = (str(error) or type(error).__name__).splitlines()[0][:_MAX_CAUSE_LENGTH].rstrip(".")
        raise InputError(
            f"{path} is damaged, or is not a gprjax model file ({cause}). Copy it again, or fit the model anew."
        ) from None
    raise InputError(
        f"{path} has format version {document['version']}, which is newer than the version {VERSION} that gprjax "
        f"{gprjax.__version__} reads. Upgrade gprjax."
    )


def _description(archive: zipfile.ZipFile) -> dict[str, Json]:
    """The parsed `model.json`, once the archive is known to be within the limits and to state its version."""
    entries = archive.infolist()
    unpacked_bytes = sum(entry.file_size for entry in entries)
    if len(entries) > MAX_ARRAYS + 1 or unpacked_bytes > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES // MEGABYTE} MB or {MAX_ARRAYS:,} arrays")
    if archive.getinfo("model.json").file_size > MAX_JSON_BYTES:
        raise ValueError("its description is too large")
    document = parse_json(archive.read("model.json"), "its description", max_depth=_MAX_DEPTH)
    version = document["version"]
    if document["format"] != FORMAT or type(version) is not int or version < 1:
        raise ValueError("it does not state the format and its version")
    return document


class _Encoder:
    """Turns a model into JSON, and collects its `arrays` on the way."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def node(self, value: Any, place: str) -> Json:
        """The JSON for `value`. `place` is its path within the model, for messages."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray | jax.Array):
            return self._array(value)
        # These are exact types, since a named tuple is one of the schema's.
        if type(value) in (tuple, list):
            items = [self.node(item, f"{place}.{index}") for index, item in enumerate(value)]
            return items if type(value) is tuple else {"list": items}
        if type(value) is dict and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.node(item, f"{place}.{key}") for key, item in value.items()}}
        return self._object(value, place)

    def _array(self, array: np.ndarray | jax.Array) -> Json:
        if isinstance(array, jax.Array) and jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            return {"key": self._array(jax.random.key_data(array)), "generator": str(jax.random.key_impl(array))}
        node = {"array": len(self.arrays)}
        self.arrays.append(np.asarray(array))
        return node | {"host": True} if isinstance(array, np.ndarray) else node

    def _object(self, value: Any, place: str) -> Json:
        name = stored_name(type(value))
        if name is None:
            raise InputError(
                f"Cannot save {place}, a {type(value).__name__}: a model file holds only gprjax's own types, and no "
                "code such as your own function or kernel. Keep the script that builds it, or save "
                "gprjax.distil(isotherm).isotherm."
            )
        fields = {
            field.name: self.node(getattr(value, field.attribute), f"{place}.{field.attribute}")
            for field in TYPES[name].fields
        }
        node: dict[str, Json] = {"type": name, "fields": fields}
        if isinstance(value, Solved) and value.batch_axes:
            node["batch_axes"] = value.batch_axes
        return node


class _Decoder:
    """Turns the JSON of a file of some `version` back into a model of today's classes."""

    def __init__(self, archive: zipfile.ZipFile, version: int) -> None:
        self.archive = archive
        self.version = version
        self.arrays_read: set[int] = set()

    def value(self, node: Json) -> Any:
        if isinstance(node, list):
            return tuple(self.value(item) for item in node)
        if not isinstance(node, dict):
            return node
        if "array" in node:
            array = self._array(node["array"])
            return array if node.get("host") else on_device(array)
        if "key" in node:
            return jax.random.wrap_key_data(self.value(node["key"]), impl=node["generator"])
        if "list" in node:
            return list(self.value(node["list"]))
        if "dict" in node:
            return {key: self.value(item) for key, item in node["dict"].items()}
        return self._object(node)

    def _array(self, index: int) -> np.ndarray:
        if index in self.arrays_read:  # or a small file could fill the memory
            raise ValueError("an array is used twice")
        self.arrays_read.add(index)
        content = self.archive.read(f"{index:d}.npy")
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
        if array.dtype.kind not in "biuf":
            raise ValueError("an array does not hold numbers")
        return array

    def _object(self, node: Json) -> Any:
        fields = {name: self.value(item) for name, item in node["fields"].items()}
        kind, attributes = attributes_of(node["type"], fields, self.version)
        if not dataclasses.is_dataclass(kind):  # a named tuple
            return kind(**attributes)
        # Constructors take other arguments than the fields, so they are bypassed. A solve's own field starts as None.
        module = object.__new__(kind)
        for field in dataclasses.fields(kind):
            object.__setattr__(module, field.name, attributes.get(field.name))
        if isinstance(module, Solved):
            return _solved(module, min(node.get("batch_axes", 0), _MAX_BATCH_AXES))
        return module


def _check_signs(value: Any) -> None:
    """Refuse a negative number in a field that must be positive."""
    if isinstance(value, tuple | list):
        for item in value:
            _check_signs(item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            item, constraint = getattr(value, field.name), constraint_of(field)
            is_bounded = constraint in ("positive", "fraction") and isinstance(item, np.ndarray | jax.Array)
            if is_bounded and not np.all(np.asarray(item) >= 0):
                raise ValueError(f"{field.name} is negative or not a number")
            if constraint != "fixed":  # a fixed field may hold changes to positive values, which have either sign
                _check_signs(item)


def _solved(module: Solved, batch_axes: int) -> Solved:
    """`module` with its solve done, unless that would take too much memory."""
    solve = resolve
    for _ in range(batch_axes):
        solve = jax.vmap(solve)
    if sum(np.size(leaf) for leaf in jax.tree.leaves(module)) > _SURELY_SMALL_MODEL:
        shapes = jax.tree.leaves(jax.eval_shape(solve, module))
        if sum(8 * shape.size for shape in shapes) > MAX_SOLVE_BYTES:
            raise ValueError(f"solving it would take more than {MAX_SOLVE_BYTES // MEGABYTE:,} MB")
    return solve(module)


def _try_out(model: Any) -> None:
    """Trace one prediction, without computing it, so that fields that do not fit together are found now."""
    if not dataclasses.is_dataclass(model):
        raise ValueError("it holds no model")
    # Bindings and isotherms are known by their attributes, so that opening a general GP need not import them.
    isotherm: Any = getattr(model, "isotherm", model) if hasattr(model, "kkin") else model
    if not hasattr(isotherm, "mean_rows"):
        return
    inputs, states = len(isotherm.nbound) + isotherm.nconditions, sum(isotherm.nbound)
    if len(isotherm.names.inputs) != inputs or len(isotherm.names.outputs) != states:
        raise ValueError("its names do not match its inputs and outputs")
    if not _can_predict(without_records(isotherm)):
        raise ValueError("the shapes of its arrays do not fit together")


@compiled
def _can_predict(isotherm: Any) -> bool:
    """Whether one point gives one loading per state. It is compiled only so that the cache keeps the answer."""

    def predict(one: Any) -> jax.Array:
        return one.mean_rows(jnp.zeros((1, len(isotherm.nbound) + isotherm.nconditions)))

    for function in (predict, jax.vmap(predict)):  # draws have a leading axis on every leaf
        with suppress(TypeError, ValueError, IndexError, AttributeError):
            if jax.eval_shape(function, isotherm).shape[-2:] == (1, sum(isotherm.nbound)):
                return True
    return False
