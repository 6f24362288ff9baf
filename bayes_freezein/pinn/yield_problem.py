"""The Boltzmann equation on one piece, as a least-squares problem for its subnetwork."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import equation
from bayes_freezein.pinn.ansatz import Envelope, Interval, Piece, envelope, interval
from bayes_freezein.pinn.box import Box
from bayes_freezein.pinn.collocation import Boundary, Grid
from bayes_freezein.pinn.perceptron import Weights
from bayes_freezein.pinn.residual import residual
from bayes_freezein.pinn.training import LeastSquares


class Goal(NamedTuple):
    """The error that one piece may add."""

    local: float
    """Relative to Y in the piece itself, which keeps the whole curve right."""
    final: float
    """Relative to the last Y. This is what counts towards the tolerance."""
    W_final: Array | NDArray
    """The networks' own last W for each case, from the previous sweep; infinite in the first."""


class Point(NamedTuple):
    """Everything about a collocation point that the weights do not change."""

    interval: Interval
    t: Array
    speed: Array
    envelope: Envelope
    terms: equation.Terms
    weight: Array
    inherited: Array
    """The defect that the background's error may hide."""

    def defect(self, weights: Weights, floor: float) -> tuple[Array, Array]:
        """Y times the residual, per unit x and in the local unit, for Y no lower than `floor`; and N."""
        N, dN = jax.jvp(lambda t: self.interval.subnetwork(weights, t)[0], (self.t,), (jnp.ones(()),))
        log_unit, left, size, slope = self.envelope
        Y, dY = jnp.maximum(left + size * N, floor), (slope * N + size * dN) * self.speed
        return Y * residual(self.terms, log_unit + jnp.log(Y), dY / Y, self.interval.width), N


class YieldProblem(LeastSquares):
    """It holds numbers only, so models of every kind share its compiled programs."""

    grid: Grid
    all_points: Point
    W_left: Array
    error_left: Array

    @classmethod
    def of(
        cls, model: Model, box: Box, grid: Grid, edges: Array, piece: Piece, left: Boundary, drift: Array, goal: Goal
    ) -> Self:
        """The problem, given the piece's trained background and the bound `drift` on that at each point."""

        def case(u: Array, x: Array, edges: Array, left: Boundary, drift: Array, W_final: Any) -> Point:
            placed, here = box.place(model, u), interval(piece, box, u, edges)
            right_state = left.state + here.state_change(piece.state_weights, jnp.ones(()))
            anchors = here.anchors(placed, left.state, right_state)

            def point(x: Array, drift: Array) -> Point:
                z, (t, speed) = here.left + here.width * x, here.clock(placed, x)
                state = left.state + here.state_change(piece.state_weights, t)
                size = envelope(anchors, left.W, here.width, t)
                terms, inherited = equation.terms(placed, z, state), jnp.zeros(())
                if state.size:  # at Y equal to the local unit, which is where a loss term matters
                    pull = jax.jacfwd(lambda s: equation.growth(equation.terms(placed, z, s), size.log_unit))
                    inherited = here.width * jnp.abs(pull(state)) @ drift
                weight = 1 / goal.local + jnp.exp(jnp.minimum(size.log_unit - W_final, 5.0)) / goal.final
                return Point(here, t, speed, size, terms, weight, inherited)

            return jax.vmap(point)(x, drift)

        return cls(grid, jax.vmap(case)(grid.u, grid.x, edges, left, drift, goal.W_final), left.W, left.error)

    @property
    def points(self) -> Point:
        return self.grid.training(self.all_points)

    def residual(self, params: Weights, point: Point) -> Array:
        # Y cancels from the source's term, but its derivative would leave rounding errors of order 1/Y.
        return point.weight * point.defect(params, floor=1e-6)[0]

    def inspect(self, weights: Weights) -> tuple[Array, tuple[Array, Array]]:
        """The worst fresh case's error in units of the goal, and W and its bound at the right end."""
        points, dx = self.all_points, self.grid.dx
        defect, N = jax.vmap(jax.vmap(lambda point: point.defect(weights, floor=1e-100)))(points)
        W = points.envelope.W(N)[:, -1]
        added = (jnp.abs(defect) + points.inherited) * jnp.exp(points.envelope.log_unit - W[:, None])
        error = self.error_left * jnp.exp(self.W_left - W) + added @ dx
        score = self.grid.worst((points.weight * jnp.abs(defect)) @ dx)
        return jnp.where(jnp.isfinite(W).all(), score, jnp.inf), (W, error)
