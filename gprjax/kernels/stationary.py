"""Kernels that depend on the distance between two points."""

from abc import abstractmethod

import jax.numpy as jnp
from jaxtyping import Array, Float

from gprjax.core.errors import InputError
from gprjax.kernels.base import Kernel, hyperparameter


class Stationary(Kernel):
    """`variance * profile(r**2)`, with `r` the Euclidean distance in lengthscales (one, or one per input)."""

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")
    lengthscale: Float[Array, " *inputs"] = hyperparameter("lengthscale", per_input=True)

    @abstractmethod
    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]: ...

    def matrix(self, X: Array, Z: Array) -> Array:
        inputs = X.shape[1]
        if self.lengthscale.size not in (1, inputs):
            raise InputError(f"There are {self.lengthscale.size} lengthscales for {inputs} inputs. Give 1 or {inputs}.")
        inverse = jnp.broadcast_to(1 / self.lengthscale, (inputs,))
        # Differences, not the expanded square, which loses every digit for near neighbours far from the origin.
        squares = [((X[:, i, None] - Z[None, :, i]) * inverse[i]) ** 2 for i in range(inputs)]
        return self.variance * self.profile(sum(squares[1:], squares[0]))

    def diagonal(self, X: Array) -> Array:
        return jnp.broadcast_to(self.variance, X.shape[:1])


class RBF(Stationary):
    """Smooth functions: `variance * exp(-r**2 / 2)`, with `r` the distance in lengthscales."""

    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]:
        return jnp.exp(-squared_distance / 2)
