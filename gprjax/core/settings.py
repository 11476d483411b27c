"""What importing gprjax changes in JAX."""

import os

import jax

# XLA stops at 256 bits unless asked, which halves the speed of kernel evaluation on processors with AVX-512.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# Older XLA compiles only tiny loops as one function, which makes a column's sweeps up to four times as slow.
_BEFORE_JAX_0_12 = {"xla_backend_extra_options": "xla_cpu_small_while_loop_byte_threshold=1048576"}


def configure_jax() -> None:
    """Turn on 64-bit mode, and add to XLA_FLAGS those that the user has not set.

    Flags also reach the caller's own `jit`, as compiler options do not. XLA reads them when JAX is first used.
    """
    jax.config.update("jax_enable_x64", True)
    given = os.environ.get("XLA_FLAGS", "").strip()
    wanted = COMPILER_OPTIONS | (_BEFORE_JAX_0_12 if jax.__version_info__ < (0, 12) else {})
    if given[:1] in ("", "-"):  # anything else names a file of flags
        added = [f"--{name}={value}" for name, value in wanted.items() if name not in given]
        os.environ["XLA_FLAGS"] = " ".join([given, *added]).strip()
