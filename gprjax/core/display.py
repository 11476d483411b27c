"""How models show themselves in notebooks."""

from abc import abstractmethod
from typing import Any

import equinox as eqx


class Summarised(eqx.Module):
    """A module that notebooks show as its summary, in plain text so that users' names stay text."""

    @abstractmethod
    def summary(self) -> str:
        """A few readable lines."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.summary())

    # Equinox hashes a module's arrays, which fails; `jax.jit(model)` and `jax.jit(model.method)` need a hash.
    def __hash__(self) -> int:
        return id(self)
