"""What gprjax asks of XLA. Every request belongs to one program, so other code in the process compiles as it would."""

import os
from functools import cache

import jax

# XLA stops at 256 bits unless asked, which halves the speed of kernel evaluation on processors with AVX-512.
_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# Every JAX from the oldest that gprjax allows up to this one is known to accept them.
_LAST_KNOWN_JAX = (0, 12)


@cache
def compiler_options() -> dict[str, int]:
    """The options for gprjax's own programs, less any that this JAX does not know or that XLA_FLAGS already sets."""
    flags = os.environ.get("XLA_FLAGS", "")
    wanted = {name: value for name, value in _OPTIONS.items() if name not in flags}
    if jax.__version_info__[:2] <= _LAST_KNOWN_JAX:
        return wanted
    return {name: value for name, value in wanted.items() if _is_accepted(name, value)}


def _is_accepted(name: str, value: int) -> bool:
    """Whether a trivial program compiles with this option. An unknown option raises, where an unknown flag aborts."""
    try:
        jax.jit(lambda x: x, compiler_options={name: value}).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
