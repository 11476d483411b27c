"""A linear map that is given together with its transpose.

JAX cannot transpose a loop whose length depends on data. With both loops written out, one derivative rule serves
forward and reverse mode.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Map = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]

_primitive = Primitive("linear_map")
_primitive.multiple_results = True


def linear_map(forward: Map, transpose: Map, constants: Sequence, inputs: Sequence, like: Sequence) -> list:
    """`forward(constants, inputs)`, a list of arrays shaped `like`. Neither function may close over a tracer."""
    shapes = tuple(ShapedArray(x.shape, x.dtype) for x in like)
    return _primitive.bind(*constants, *inputs, maps=(forward, transpose), split=len(constants), shapes=shapes)


def _evaluate(*arguments: Any, maps: tuple[Map, Map], split: int, shapes: tuple) -> list:
    return list(maps[0](arguments[:split], arguments[split:]))


def _differentiate(primals: Sequence, tangents: Sequence, **settings: Any) -> tuple[list, list]:
    tangents = [ad.instantiate_zeros(tangent) for tangent in tangents]
    return jax.jvp(lambda *arguments: _evaluate(*arguments, **settings), list(primals), tangents)


def _transpose(cotangents: Sequence, *arguments: Any, maps: tuple[Map, Map], split: int, shapes: tuple) -> list:
    inputs = arguments[split:]
    like = [x.aval if ad.is_undefined_primal(x) else x for x in inputs]
    pulled = linear_map(maps[1], maps[0], arguments[:split], [ad.instantiate_zeros(x) for x in cotangents], like)
    return [None] * split + [y if ad.is_undefined_primal(x) else None for x, y in zip(inputs, pulled, strict=True)]


def _batch(arguments: Sequence, axes: Sequence, *, maps: tuple[Map, Map], split: int, shapes: tuple) -> tuple:
    size = next(x.shape[axis] for x, axis in zip(arguments, axes, strict=True) if axis is not None)
    # Constants without a batch axis stay so: tangents then share one primal run and its factorisations.
    inputs = [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(arguments[split:], axes[split:], strict=True)
    ]
    forward, transpose = (jax.vmap(function, in_axes=(tuple(axes[:split]), 0)) for function in maps)
    like = [ShapedArray((size, *x.shape), x.dtype) for x in shapes]
    return linear_map(forward, transpose, arguments[:split], inputs, like), [0] * len(like)


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda *_, shapes, **__: list(shapes))
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
