"""Traced programs kept on disk, so that a new process need not run their Python again.

JAX's cache holds machine code, but finds it only after tracing the function anew, which takes most of a short job's
time. So a trace is stored with `jax.export`, under a name that digests all that it can depend on: the function, the
form and types of its arguments, JAX's settings, and the installed code.

A user's own kernel or function can change without our knowing, so a call that involves one is always traced.
"""

import hashlib
import io
import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any
from uuid import uuid4

import jax

from gprjax.core.cache import start_cache, trim, trim_if_due

# Classes and functions from these packages change only when one is installed anew, which changes every trace's name.
_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "numpy", "scipy")
_KNOWN_PACKAGES = {"gprjax", "builtins", "copyreg", "functools", *_LIBRARIES}
_DIGEST_BYTES = hashlib.sha256().digest_size


def call_through_cache(jitted: Any, arguments: Sequence[Any]) -> Any:
    """`jitted(*arguments)` by way of a stored trace, if it can have one.

    This runs inside a `jit`, and so only once in a process for each form of the arguments.
    """
    folder = start_cache()
    if folder is None:
        return jitted.__wrapped__(*arguments)
    trim_if_due(folder)
    leaves, structure = jax.tree.flatten(arguments)
    types = [jax.typeof(leaf) for leaf in leaves]
    path = _path_for(folder, jitted, structure, types)
    content = path and (_read(path) or _export(path, jitted, structure, types))
    if not content:
        return jitted.__wrapped__(*arguments)
    program, blank_result = pickle.loads(content)
    return jax.tree.structure(blank_result).unflatten(jax.export.deserialize(program).call(*leaves))


def _path_for(folder: Path, jitted: Any, structure: Any, types: list[Any]) -> Path | None:
    """The file for this call's trace, or None if it must not have one."""
    # An exported program is tied to its platform and its number of devices. Only one CPU device has been tested.
    is_one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
    if not is_one_cpu or jax.config.values["jax_disable_jit"]:
        return None
    name = f"{jitted.__module__}.{jitted.__qualname__}"
    if not name.startswith("gprjax.") or "<" in name:  # "<lambda>" and "<locals>" do not name one function
        return None
    try:
        form = _pickled(structure)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    settings = sorted(item for item in jax.config.values.items() if "cache" not in item[0])
    description = repr([name, types, [each.weak_type for each in types], settings, _installation()])
    return folder / f"trace-{hashlib.sha256(description.encode() + form).hexdigest()}"


class _KnownCodePickler(pickle.Pickler):
    """Refuses any class or function from outside the known packages."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, jax.sharding.Mesh):  # devices cannot be pickled, and a trace is kept only if there is one
            return str, (repr(obj),)
        is_code = isinstance(obj, type | FunctionType | BuiltinFunctionType)
        if is_code and str(obj.__module__).partition(".")[0] not in _KNOWN_PACKAGES:
            raise pickle.PicklingError(f"{obj!r} may change between processes")
        return NotImplemented


def _pickled(value: Any) -> bytes:
    stream = io.BytesIO()
    pickler = _KnownCodePickler(stream)
    pickler.fast = True  # no back-references, so that equal values give equal bytes
    pickler.dump(value)
    return stream.getvalue()


@cache
def _installation() -> str:
    """A digest that changes when gprjax's source is edited, or a library that it traces is installed anew."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    files += [Path(spec.origin) for spec in map(find_spec, _LIBRARIES) if spec and spec.origin]
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr([jax.__version__, stamps]).encode()).hexdigest()


def _read(path: Path) -> bytes | None:
    """What `_write` stored, or None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if hashlib.sha256(content).digest() == digest:
        return content
    # Whatever damaged this file may have reached JAX's files, which JAX would warn about for ever. So start afresh.
    trim(path.parent, max_bytes=0)
    return None


def _write(path: Path, content: bytes) -> None:
    """Store `content` behind its digest. Other processes see the whole file or none, and a failure only costs time."""
    scratch = path.with_name(f"partial-{uuid4().hex}")
    with suppress(OSError):
        scratch.write_bytes(hashlib.sha256(content).digest() + content)
        os.replace(scratch, path)


def _export(path: Path, jitted: Any, structure: Any, types: list[Any]) -> bytes | None:
    """Trace the function from leaves to leaves, and store that with its result's structure. None if JAX cannot."""

    def flat(*leaves: Any) -> list[Any]:
        return jax.tree.leaves(jitted(*structure.unflatten(leaves)))

    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype, weak_type=each.weak_type) for each in types]
    # An error of the function's own is raised here. JAX keeps this trace, and the export uses it.
    result = jitted.eval_shape(*structure.unflatten(shapes))
    try:
        program = jax.export.export(jax.jit(flat))(*shapes).serialize()
        # Equinox's tree structures do not survive a pickle, but a tree with zeros for leaves does.
        content = _pickled((program, jax.tree.map(lambda _: 0, result)))
    except (ValueError, NotImplementedError, pickle.PicklingError, AttributeError, TypeError):
        return None  # for example, a program that calls back into Python
    _write(path, content)
    return content
