"""A linear map that is given together with its transpose.

JAX gets reverse mode by transposing the linear part of a forward-mode rule, but it cannot transpose a loop whose length
depends on data. Here both loops are written out and joined in one primitive, whose transpose is the same primitive with
the two exchanged. One `custom_jvp` rule then serves forward mode, reverse mode and Hessians.

`jax.custom_derivatives.linear_call` has the same idea, but it does not work under `vmap`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

Map = Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]

_primitive = Primitive("linear_map")
_primitive.multiple_results = True


class _Definition(NamedTuple):
    """The primitive's one static parameter. Its arguments are `constants` arrays, followed by the linear inputs."""

    forward: Map
    transpose: Map
    constants: int
    outputs: tuple[ShapedArray, ...]


def linear_map(
    forward: Map,
    transpose: Map,
    constants: Sequence[Array],
    inputs: Sequence[Array],
    like: Sequence[Array | ShapedArray],
) -> list[Array]:
    """`forward(constants, inputs)`, which must be linear in `inputs` and return a list of arrays shaped `like`.

    `transpose(constants, cotangents)` is its transpose. Neither function may close over a tracer.
    """
    outputs = tuple(ShapedArray(x.shape, x.dtype) for x in like)
    return _primitive.bind(*constants, *inputs, definition=_Definition(forward, transpose, len(constants), outputs))


def _evaluate(*arguments: Array, definition: _Definition) -> list[Array]:
    split = definition.constants
    return list(definition.forward(arguments[:split], arguments[split:]))


def _differentiate(primals: Sequence[Array], tangents: Sequence[Array], *, definition: _Definition) -> tuple:
    """Second derivatives go through the loops themselves, which JAX can do in forward mode."""
    tangents = [ad.instantiate_zeros(tangent) for tangent in tangents]
    return jax.jvp(partial(_evaluate, definition=definition), list(primals), tangents)


def _transpose(cotangents: Sequence[Array], *arguments: Array, definition: _Definition) -> list[Array | None]:
    constants, inputs = arguments[: definition.constants], arguments[definition.constants :]
    like = [x.aval if ad.is_undefined_primal(x) else x for x in inputs]
    cotangents = [ad.instantiate_zeros(cotangent) for cotangent in cotangents]
    pulled = linear_map(definition.transpose, definition.forward, constants, cotangents, like)
    wanted = [y if ad.is_undefined_primal(x) else None for x, y in zip(inputs, pulled, strict=True)]
    return [None] * len(constants) + wanted


def _batch(
    _axis_data: object, arguments: Sequence[Array], axes: Sequence[int | None], *, definition: _Definition
) -> tuple[list[Array], list[int | None]]:
    sizes = [x.shape[axis] for x, axis in zip(arguments, axes, strict=True) if axis is not None]
    if not sizes:
        return _primitive.bind(*arguments, definition=definition), [None] * len(definition.outputs)
    size, split = sizes[0], definition.constants
    inputs = [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(arguments[split:], axes[split:], strict=True)
    ]
    # Constants without a batch axis stay so: tangents then share one primal run and its factorisations.
    in_axes = tuple(axes[:split]), 0
    forward = jax.vmap(definition.forward, in_axes)
    transpose = jax.vmap(definition.transpose, in_axes)
    like = [ShapedArray((size, *x.shape), x.dtype) for x in definition.outputs]
    return linear_map(forward, transpose, arguments[:split], inputs, like), [0] * len(like)


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda *_, definition: list(definition.outputs))
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _batch
