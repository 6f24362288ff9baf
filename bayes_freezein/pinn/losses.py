"""The two losses of the fast path. Both are sums of squared, normalised residuals.

`PieceLoss` trains one piece's network over many cases, from given values at its left end. `InverseLoss` trains all
the pieces of one case together with the unknown parameters, on the residual and on the data.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.pinn.levenberg_marquardt import Damping, Grouped, levenberg_marquardt
from bayes_freezein.pinn.perceptron import Weights
from bayes_freezein.pinn.pieces import Equations, Piece
from bayes_freezein.pinn.residual import Point, Scale, residual
from bayes_freezein.pinn.training import LeastSquares, advance, begin

_OPTIMISER = levenberg_marquardt()


class Row(NamedTuple):
    """A collocation point, with its case's unknowns at the left end and the importance of their errors."""

    point: Point
    left: Array
    importance: Array


class PieceLoss(LeastSquares):
    """The one group's own parameters are the weights."""

    equations: Equations
    piece: Piece
    rows: Row
    scales: Scale

    @property
    def points(self) -> tuple[Row, Scale]:
        return jax.tree.map(lambda leaf: leaf[None], (self.rows, self.scales))

    def residual(self, own: Weights, shared: Array, point: tuple[Row, Scale]) -> Array:
        row, scale = point
        return residual(self.equations, self.piece._replace(weights=own), row.point, row.left, scale)[0]


def train_piece(equations: Equations, piece: Piece, rows: Row, damping: Array, steps: int) -> tuple[Weights, Array]:
    """The piece's weights and the damping, after some steps."""
    scales = jax.vmap(lambda row: Scale.at(equations, piece, *row))(rows)
    params = Grouped(jax.tree.map(lambda leaf: leaf[None], piece.weights), jnp.zeros(0))
    training, _ = advance(PieceLoss(equations, piece, rows, scales), _OPTIMISER, begin(params, Damping(damping)), steps)
    return jax.tree.map(lambda leaf: leaf[0], training.params.own), training.optimiser_state.level


class Linear(NamedTuple):
    """A pytree of arrays, to first order in the shift of some parameters."""

    values: Any
    slopes: Any
    """With a last axis that runs over the parameters."""

    def at(self, shift: Array) -> Any:
        """The pytree after that shift."""
        return jax.tree.map(lambda value, slope: value + slope @ shift, self.values, self.slopes)


class InverseLoss(LeastSquares):
    """The residuals of all pieces, the jumps between them, and the misses of the data and of the initial condition.

    Each piece is a group, whose own parameters are its weights. They share the shifts of the yields at the pieces'
    ends (multiple shooting), followed by those of the unknown parameters. The equations' coefficients are logarithms
    of rates, and enter to first order in the unknowns, so a step needs no derivative of a model's own code.
    """

    equations: Equations
    pieces: Piece
    collocation: Linear
    """Of `Point`, with the axes (piece, point). Each piece's last point is its right end."""
    boundaries: Array
    importance: Array
    conditions: Linear
    """The misses, in all the shared parameters."""
    reach: Array
    scales: Scale | None = None

    @property
    def points(self) -> Any:
        pieces, points = self.collocation.values.t.shape
        return self.collocation, self.scales, *jnp.indices((pieces, points))

    def with_scales(self) -> Self:
        """Itself, with each residual weighed for the networks as they are."""

        def scales(piece: Piece, points: Point, left: Array, importance: Array) -> Scale:
            return jax.vmap(lambda point: Scale.at(self.equations, piece, point, left, importance))(points)

        found = jax.vmap(scales)(self.pieces, self.collocation.values, self.boundaries[:-1], self.importance)
        return type(self)(**vars(self) | {"scales": found})

    def residual(self, own: Weights, shared: Array, point: Any) -> Array:
        collocation, scale, index, place = point
        shifts, unknowns = jnp.split(shared, [self.boundaries.size])
        boundaries = self.boundaries + shifts.reshape(self.boundaries.shape)
        piece = Piece(None, jnp.zeros(0), None, own)
        defect, value = residual(self.equations, piece, collocation.at(unknowns), boundaries[index], scale)
        is_end = place == self.collocation.values.t.shape[1] - 1
        return jnp.where(is_end, self.importance[index] * (value - boundaries[index + 1]), defect)

    def shared_residual(self, shared: Array) -> Array:
        return self.conditions.at(shared)

    def shared_reach(self) -> Array:
        return jnp.append(jnp.full(self.boundaries.size, jnp.inf), self.reach)


def train_inverse(loss: InverseLoss, damping: Array, steps: int) -> tuple[Weights, Array, Array]:
    """The stacked weights, the shift of the unknowns and the damping, after some steps."""
    params = Grouped(loss.pieces.weights, jnp.zeros_like(loss.shared_reach()))
    training, _ = advance(loss.with_scales(), _OPTIMISER, begin(params, Damping(damping)), steps)
    return training.params.own, training.params.shared[loss.boundaries.size :], training.optimiser_state.level
