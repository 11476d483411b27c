"""Model files: a ZIP archive of `model.json`, which describes the model, and its arrays as `.npy` members."""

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
_MAX_DEPTH = 200


def save(path: PathLike, model: Any) -> None:
    """Write an isotherm, a binding, a GP or a process. The file appears whole, or the old one stays."""
    if not dataclasses.is_dataclass(model):
        raise InputError(f"save takes a path and then a model, but the model given is a {type(model).__name__}.")
    if is_traced(model):
        raise InputError("A model cannot be saved under jit, vmap or grad. Return it, and save it outside.")
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": VERSION, "written_by": f"gprjax {gprjax.__version__}"}
    document["model"] = _encode(model, arrays, "model")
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
            entries = archive.infolist()
            if len(entries) > MAX_ARRAYS + 1 or sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // MEGABYTE} MB or {MAX_ARRAYS:,} arrays")
            if archive.getinfo("model.json").file_size > MAX_JSON_BYTES:
                raise ValueError("its description is too large")
            document = parse_json(archive.read("model.json"), "its description", max_depth=_MAX_DEPTH)
            if document["format"] != FORMAT or type(document["version"]) is not int or document["version"] < 1:
                raise ValueError("it does not state the format and its version")
            if document["version"] <= VERSION:
                model = _Decoder(archive, document["version"]).value(document["model"])
                _check_signs(model)
                _try_out(model)
                return model
    except Exception as error:  # the ZIP and array readers, and JAX on inconsistent shapes, raise many kinds
        cause = (str(error) or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise InputError(
            f"{path} is damaged, or is not a gprjax model file ({cause}). Copy it again, or fit the model anew."
        ) from None
    raise InputError(
        f"{path} has format version {document['version']}, which is newer than the version {VERSION} that gprjax "
        f"{gprjax.__version__} reads. Upgrade gprjax."
    )


def _encode(value: Any, arrays: list[np.ndarray], place: str) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return {"key": _encode(jax.random.key_data(value), arrays, place), "generator": str(jax.random.key_impl(value))}
    if isinstance(value, np.ndarray | jax.Array):
        arrays.append(np.asarray(value))
        return {"array": len(arrays) - 1} | ({"host": True} if isinstance(value, np.ndarray) else {})
    kind = type(value)
    if kind in (tuple, list):
        items = [_encode(item, arrays, f"{place}.{i}") for i, item in enumerate(value)]
        return items if kind is tuple else {"list": items}
    if kind is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode(item, arrays, f"{place}.{key}") for key, item in value.items()}}
    name = stored_name(kind)
    if name is None:
        raise InputError(
            f"Cannot save {place}, a {kind.__name__}: a model file holds only gprjax's own types, and no code such as "
            "your own function or kernel. Keep the script that builds it, or save gprjax.distil(isotherm).isotherm."
        )
    fields = {
        field.name: _encode(getattr(value, field.attribute), arrays, f"{place}.{field.attribute}")
        for field in TYPES[name].fields
    }
    batched = isinstance(value, Solved) and value.kept is not None and np.ndim(value.kept.checksum)  # type: ignore
    return {"type": name, "fields": fields} | ({"batch_axes": batched} if batched else {})


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, version: int) -> None:
        self.archive, self.version, self.used = archive, version, set()

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(self.value(item) for item in node)
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return self.array(node["array"]) if node.get("host") else on_device(self.array(node["array"]))
        if "key" in node:
            return jax.random.wrap_key_data(self.value(node["key"]), impl=node["generator"])
        if "list" in node:
            return list(self.value(node["list"]))
        if "dict" in node:
            return {key: self.value(item) for key, item in node["dict"].items()}
        fields = {name: self.value(item) for name, item in node["fields"].items()}
        kind, attributes = attributes_of(node["type"], fields, self.version)
        if not dataclasses.is_dataclass(kind):
            return kind(**attributes)
        # Constructors take other arguments than the fields, so they are bypassed.
        module = object.__new__(kind)
        for field in dataclasses.fields(kind):
            object.__setattr__(module, field.name, attributes.get(field.name))
        return _solved(module, min(node.get("batch_axes", 0), 8)) if isinstance(module, Solved) else module

    def array(self, index: int) -> np.ndarray:
        if index in self.used:  # or a small file could fill the memory
            raise ValueError("an array is used twice")
        self.used.add(index)
        array = np.lib.format.read_array(io.BytesIO(self.archive.read(f"{index:d}.npy")), allow_pickle=False)
        if array.dtype.kind not in "biuf":
            raise ValueError("an array does not hold numbers")
        return array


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
    solve = resolve
    for _ in range(batch_axes):  # as for draws, which have a leading axis on every leaf
        solve = jax.vmap(solve)
    if sum(np.size(leaf) for leaf in jax.tree.leaves(module)) > 20_000:
        shapes = jax.tree.leaves(jax.eval_shape(solve, module))
        if sum(8 * shape.size for shape in shapes) > MAX_SOLVE_BYTES:
            raise ValueError(f"solving it would take more than {MAX_SOLVE_BYTES // MEGABYTE:,} MB")
    return solve(module)


def _try_out(model: Any) -> None:
    """Trace one prediction, without computing it, so that fields that do not fit together are found now."""
    if not dataclasses.is_dataclass(model):
        raise ValueError("it holds no model")
    isotherm: Any = getattr(model, "isotherm", model) if hasattr(model, "kkin") else model
    if not hasattr(isotherm, "mean_rows"):
        return
    names = isotherm.names
    if (len(names.inputs), len(names.outputs)) != (len(isotherm.nbound) + isotherm.nconditions, sum(isotherm.nbound)):
        raise ValueError("its names do not match its inputs and outputs")
    if not _can_predict(without_records(isotherm)):
        raise ValueError("the shapes of its arrays do not fit together")


@compiled
def _can_predict(isotherm: Any) -> bool:
    """Compiled only so that the trace is kept."""

    def predict(one: Any) -> jax.Array:
        return one.mean_rows(jnp.zeros((1, len(isotherm.nbound) + isotherm.nconditions)))

    for function in (predict, jax.vmap(predict)):  # draws have a leading axis on every leaf
        with suppress(TypeError, ValueError, IndexError, AttributeError):
            if jax.eval_shape(function, isotherm).shape[-2:] == (1, sum(isotherm.nbound)):
                return True
    return False
