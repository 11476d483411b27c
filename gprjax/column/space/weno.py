"""Weighted essentially non-oscillatory reconstruction (Jiang and Shu, J. Comput. Phys. 126, 1996), as CADET uses it.

Finite volumes know only each cell's mean, and convection needs the value at the cell's downstream face. Several
polynomials through neighbouring cells each propose one. Their blend favours the smoothest, so it is of high order where
the profile is smooth and does not ripple at a front. This makes convection nonlinear in the concentrations.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Cells = Float[Array, "components points"]
FaceSlopes = Float[Array, "stencil components points"]
Orders = Float[Array | np.ndarray, " points"]


class Weno(NamedTuple):
    """A reconstruction from `2 order - 1` cells. `epsilon` keeps the weights finite where the profile is flat.

    The methods take `orders`, the highest order that fits at each cell, which falls towards the ends of a unit.
    """

    order: int
    epsilon: float

    def faces(self, orders: Orders, c: Cells) -> Cells:
        """The concentration at each cell's downstream face."""
        return self._reconstruct(orders, self._stencil(c))

    def slopes(self, orders: Orders, c: Cells) -> FaceSlopes:
        """The derivative of each face's value by the cells of its stencil."""
        by_cell = jax.grad(lambda stencil: self._reconstruct(orders, stencil).sum())(self._stencil(c))
        return jnp.stack(by_cell)

    def linear_faces(self, slopes: FaceSlopes, change: Cells) -> Cells:
        """How the faces change with the cells, to first order."""
        terms = [slopes[i] * cells for i, cells in enumerate(self._stencil(change))]
        return sum(terms[1:], terms[0])

    def _stencil(self, c: Cells) -> list[Cells]:
        """Copies of `c`, shifted so that each cell sees its neighbours from upstream to downstream."""
        reach, points = self.order - 1, c.shape[1]
        padded = jnp.pad(c, ((0, 0), (reach, reach)))
        return [padded[:, i : i + points] for i in range(2 * reach + 1)]

    def _blend(self, shares: list[float], values: list[Cells], roughness: list[Cells]) -> Cells:
        weights = [share / (self.epsilon + rough) ** 2 for share, rough in zip(shares, roughness, strict=True)]
        terms = [weight * value for weight, value in zip(weights, values, strict=True)]
        return sum(terms[1:], terms[0]) / sum(weights[1:], weights[0])

    def _reconstruct(self, orders: Orders, stencil: list[Cells]) -> Cells:
        # The cell itself is c. Upstream of it lie a and b, and downstream d and e.
        b, c, d = stencil[self.order - 2 : self.order + 1]
        from_three = self._blend([2 / 3, 1 / 3], [(c + d) / 2, (3 * c - b) / 2], [(d - c) ** 2, (c - b) ** 2])
        faces = jnp.where(orders[None] > 1, from_three, c)
        if self.order == 2:
            return faces
        a, e = stencil[0], stencil[4]
        values = [(2 * c + 5 * d - e) / 6, (5 * c + 2 * d - b) / 6, (2 * a - 7 * b + 11 * c) / 6]
        roughness = [
            13 / 12 * (c - 2 * d + e) ** 2 + (3 * c - 4 * d + e) ** 2 / 4,
            13 / 12 * (b - 2 * c + d) ** 2 + (b - d) ** 2 / 4,
            13 / 12 * (a - 2 * b + c) ** 2 + (a - 4 * b + 3 * c) ** 2 / 4,
        ]
        from_five = self._blend([0.3, 0.6, 0.1], values, roughness)
        return jnp.where(orders[None] > 2, from_five, faces)
