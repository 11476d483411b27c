"""What gprjax asks of XLA, without leaving anything in the environment.

A flag in `XLA_FLAGS` that XLA does not know ends the whole process, and child processes inherit it. So gprjax passes
options with each of its own programs instead, and only those that this JAX knows.
"""

import os
from functools import cache

import jax

# XLA stops at 256 bits unless asked, which halves the speed of kernel evaluation on processors with AVX-512.
_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# XLA hands larger sums to a library, one call at a time. A loop that holds such a call is not compiled as one function.
_SMALL_STEPS_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": ""}
# Such a loop has hundreds of tiny kernels. From JAX 0.12 these compile them a sixth sooner, and they run no slower.
_QUICK_OPTIONS = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
# Every JAX from the oldest that gprjax allows up to this one is known to accept them.
_LAST_KNOWN_JAX = (0, 12)
# Before JAX 0.12, XLA compiles only tiny loops as one function, and a column then takes up to four times as long.
_WHOLE_LOOPS_SINCE = (0, 12)
_WHOLE_LOOPS_FLAG = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1048576"


def on_cpu() -> bool:
    """Whether what is traced now will run on a CPU, because there is nothing else or because it has been chosen."""
    chosen = jax.default_device.value or jax.default_backend()
    return getattr(chosen, "platform", chosen) == "cpu"


@cache
def compiler_options(small_steps: bool = False) -> dict[str, int | str]:
    """The options for gprjax's own programs, less any that this JAX does not know or that XLA_FLAGS already sets."""
    options: dict[str, int | str] = dict(_OPTIONS)
    if small_steps:
        options |= _SMALL_STEPS_OPTIONS
        # A GPU's compiler would heed these too, so they are for machines without one.
        if jax.__version_info__ >= _WHOLE_LOOPS_SINCE and jax.default_backend() == "cpu":
            options |= _QUICK_OPTIONS
    flags = os.environ.get("XLA_FLAGS", "")
    wanted = {name: value for name, value in options.items() if name not in flags}
    if jax.__version_info__[:2] <= _LAST_KNOWN_JAX:
        return wanted
    return {name: value for name, value in wanted.items() if _is_accepted(name, value)}


def _is_accepted(name: str, value: int | str) -> bool:
    """Whether a trivial program compiles with this option. An unknown option raises, where an unknown flag aborts."""
    try:
        jax.jit(lambda x: x, compiler_options={name: value}).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


@cache
def start_xla() -> None:
    """On JAX 0.10 and 0.11, have XLA compile small loops whole, as later versions do unasked.

    Those versions take this only as a flag, which they all know. XLA reads its flags once, when it starts, so the flag
    is set for that moment alone. gprjax calls this just before it would start XLA anyway. If the user's program has
    started XLA already, nothing happens.
    """
    given = os.environ.get("XLA_FLAGS")
    flags = (given or "").strip()
    names_a_file = flags[:1] not in ("", "-")
    if jax.__version_info__ >= _WHOLE_LOOPS_SINCE or names_a_file or "xla_backend_extra_options" in flags:
        return
    os.environ["XLA_FLAGS"] = f"{flags} {_WHOLE_LOOPS_FLAG}".strip()
    try:
        jax.devices()
    finally:
        if given is None:
            del os.environ["XLA_FLAGS"]
        else:
            os.environ["XLA_FLAGS"] = given
