"""`jax.jit`, with the widest vectors that the processor has."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax.core import eval_context
from jax.extend.core import get_opaque_trace_state

# XLA stops at 256 bits unless asked, which halves the speed of kernel evaluation on processors with AVX-512.
_OPTIONS = {"xla_cpu_prefer_vector_width": 512}

with eval_context():
    _OUTERMOST = get_opaque_trace_state()


def wide_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit(function, **options)`. JAX takes compiler options from the outermost call only."""
    inner, outer = jax.jit(function, **options), jax.jit(function, compiler_options=_OPTIONS, **options)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return (outer if get_opaque_trace_state() == _OUTERMOST else inner)(*arguments, **keywords)

    return call
