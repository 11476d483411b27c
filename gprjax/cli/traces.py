"""Traced programs kept between commands. JAX's cache holds machine code, but finds it only after tracing again."""

import hashlib
import os
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

import gprjax
from gprjax.core.errors import InputError
from gprjax.core.settings import COMPILER_OPTIONS
from gprjax.io.files import replacing


class Traces:
    """Runs `compiled` functions through `jax.export`, with a file in `folder` for each function and form of arguments.

    A command handles gprjax's own types alone, so their description and gprjax's source settle what a trace will be.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.programs = folder, {}
        sources = [(path, path.stat()) for path in sorted(Path(gprjax.__file__).parent.rglob("*.py"))]
        settings = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
        self.installation = repr([jax.__version__, settings, [(p, s.st_size, s.st_mtime_ns) for p, s in sources]])

    def __call__(self, jitted: Any, arguments: list[Any]) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        key = jitted, structure, tuple(map(jax.typeof, leaves))
        if key not in self.programs:
            self.programs[key] = self._program(*key)
        return self.programs[key](*leaves)

    def _program(self, jitted: Any, structure: Any, types: tuple) -> Callable[..., Any]:
        def traced(*leaves: Any) -> Any:
            return jitted(*jax.tree.unflatten(structure, leaves))

        description = f"{jitted.__module__}.{jitted.__qualname__} {structure!r} {types!r}"
        one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
        if not one_cpu or re.search("<lambda>|<locals>", description):  # those names are not unique
            return traced
        digest = hashlib.sha256((self.installation + re.sub(" at 0x[0-9a-fA-F]+>", ">", description)).encode())
        path = self.folder / f"trace-{digest.hexdigest()}"
        try:
            program, form = pickle.loads(_read(path) or _export(path, jitted, structure, types))
        except (ValueError, NotImplementedError):  # what JAX cannot export is traced, which also raises any real error
            return traced
        call = jax.jit(jax.export.deserialize(program).call, compiler_options=COMPILER_OPTIONS)
        layout = jax.tree.structure(form)
        return lambda *leaves: jax.tree.unflatten(layout, call(*leaves))


def _read(path: Path) -> bytes | None:
    """What follows a file's checksum, if that holds."""
    with suppress(OSError):
        content = path.read_bytes()
        return content[32:] if hashlib.sha256(content[32:]).digest() == content[:32] else None


def _export(path: Path, jitted: Any, structure: Any, types: tuple) -> bytes:
    """A pickle of the program, from leaves to leaves, and of the form of its result. It is kept if it can be."""
    forms = []

    def flat(*leaves: Any) -> list[Any]:
        result = jitted.__wrapped__(*jax.tree.unflatten(structure, leaves))
        forms.append(jax.tree.map(lambda _: 0, result))
        return jax.tree.leaves(result)

    flat.__name__ = jitted.__name__
    shapes = (jax.ShapeDtypeStruct(each.shape, each.dtype, weak_type=each.weak_type) for each in types)
    content = pickle.dumps((jax.export.export(jax.jit(flat))(*shapes).serialize(), forms[0]))
    with suppress(InputError), replacing(path) as scratch:
        scratch.write_bytes(hashlib.sha256(content).digest() + content)
    return content
