"""The points on which a piece is trained, and the fresh ones on which it is judged."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.pinn.box import Box
from bayes_freezein.pinn.residual import fresh_nodes


class Grid(eqx.Module):
    """Cases, which are points of the box, each with its own fractions x of a piece's width.

    The first `training_cases` train, on their first `training_nodes`. The others are fresh. Every row ends in
    x = 1.
    """

    u: Any
    x: Any
    dx: Any
    """The fresh rows' quadrature weights."""
    training_cases: int = eqx.field(static=True)
    training_nodes: int = eqx.field(static=True)

    @classmethod
    def of(cls, box: Box, cases: int, rng: np.random.Generator) -> Self:
        """Chebyshev-distributed training points, since a fit is worst at its borders; and fresh cases."""
        nodes, dx = fresh_nodes(2 if box.inputs else 3)
        dimensions, per_case = len(box.names), 2 if box.inputs else len(nodes)
        cube = -np.cos(np.pi * _even_points(cases, dimensions + 1, rng))
        shift = np.arccos(cube[:, -1:]) / np.pi if box.inputs else np.full((cases, 1), 0.5)
        x = (1 - np.cos(np.pi * (np.arange(len(nodes)) % per_case + shift) / per_case)) / 2
        fresh = np.clip(1.1 * (2 * _even_points(max(cases // 2, 1), dimensions, rng) - 1), -1, 1)
        fresh = np.concatenate([fresh, box.corners()]) if dimensions else fresh
        x = np.concatenate([x, np.tile(nodes, (len(fresh), 1))])
        u = np.concatenate([cube[:, :-1], fresh])
        return cls(u, np.pad(x, ((0, 0), (0, 1)), constant_values=1.0), np.append(dx, 0.0), cases, per_case)

    def training(self, points: Any) -> Any:
        """The training points, along one axis, of a pytree of arrays that start with (cases, nodes)."""
        count = self.training_cases * self.training_nodes
        return jax.tree.map(
            lambda leaf: leaf[: self.training_cases, : self.training_nodes].reshape(count, *leaf.shape[2:]), points
        )

    def worst(self, values: Array) -> Array:
        """The largest value among the fresh cases."""
        return values[self.training_cases :].max()


class Boundary(NamedTuple):
    """The unknowns where one piece ends and the next begins, for each case."""

    W: Array
    state: Array
    error: Array
    """The bound on |Y_net - Y|/Y_net."""
    state_error: Array


def _even_points(count: int, dimensions: int, rng: np.random.Generator) -> NDArray:
    """A randomly shifted Kronecker sequence, whose steps are powers of a generalised golden ratio."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return (rng.random(dimensions) + np.arange(count)[:, None] * ratio ** -np.arange(1.0, dimensions + 1)) % 1
