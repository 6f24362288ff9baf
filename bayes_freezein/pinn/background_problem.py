"""The equations of a background with a state, on one piece. The yield does not act back on them."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import equation
from bayes_freezein.pinn.ansatz import Interval, Piece, interval
from bayes_freezein.pinn.box import Box
from bayes_freezein.pinn.collocation import Boundary, Grid
from bayes_freezein.pinn.perceptron import Weights
from bayes_freezein.pinn.training import LeastSquares


class Point(NamedTuple):
    """Everything about a collocation point that the weights do not change."""

    u: Array
    interval: Interval
    z: Array
    t: Array
    speed: Array
    left_state: Array


class BackgroundProblem(LeastSquares):
    """d state/dz = flow(z, state), for the cosmology's own flow."""

    model: Model
    box: Box
    grid: Grid
    all_points: Point
    left: Boundary
    goal: Array

    @classmethod
    def of(cls, model: Model, box: Box, grid: Grid, edges: Array, piece: Piece, left: Boundary, goal: Array) -> Self:
        """The problem, with the error that the piece may add to the state."""

        def point(u: Array, x: Array, edges: Array, state: Array) -> Point:
            here = interval(piece, box, u, edges)
            return Point(u, here, here.left + here.width * x, *here.clock(box.place(model, u), x), state)

        points = jax.vmap(jax.vmap(point, (None, 0, None, None)))(grid.u, grid.x, edges, left.state)
        return cls(model, box, grid, points, left, goal)

    @property
    def points(self) -> Point:
        return self.grid.training(self.all_points)

    def residual(self, params: Weights, point: Point) -> Array:
        """Through asinh, because an untrained state gives exponentially large flows."""
        state, slope = self._state(params, point)
        width = point.interval.width
        return (jnp.arcsinh(slope) - jnp.arcsinh(width * self._flow(state, point))) / self.goal

    def inspect(self, weights: Weights) -> tuple[Array, tuple[Boundary, Array]]:
        """The worst fresh case's error over the goal, the right end, and the state's bound at each point.

        To first order the error obeys e' = A e + residual, with A = d flow/d state. Replacing the residual
        and A's off-diagonal entries by their magnitudes bounds it.
        """

        def linearise(point: Point) -> tuple[Array, Array, Array]:
            state, slope = self._state(weights, point)
            A, flow = jax.jacfwd(lambda state: (point.interval.width * self._flow(state, point),) * 2, has_aux=True)(
                state
            )
            return state, jnp.abs(slope - flow), A

        def spread(error: Array, node: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            defect, A, dx = node
            own = jnp.diagonal(A)
            error = error * jnp.exp(own * dx) + dx * (jnp.abs(A - jnp.diag(own)) @ error + defect)
            return error, error

        states, defects, A = jax.vmap(jax.vmap(linearise))(self.all_points)
        last, drift = jax.vmap(lambda first, *nodes: jax.lax.scan(spread, first, (*nodes, self.grid.dx)))(
            self.left.state_error, defects, A
        )
        score = self.grid.worst(defects.sum(axis=-1) @ self.grid.dx) / self.goal
        return score, (self.left._replace(state=states[:, -1], state_error=last), drift)

    def _state(self, weights: Weights, point: Point) -> tuple[Array, Array]:
        change, slope = jax.jvp(lambda t: point.interval.state_change(weights, t), (point.t,), (point.speed,))
        return point.left_state + change, slope

    def _flow(self, state: Array, point: Point) -> Array:
        model = self.box.place(self.model, point.u)
        return equation.moment(model, point.z, state).flow
