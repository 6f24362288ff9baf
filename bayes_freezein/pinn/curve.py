"""Trained pieces, joined into the history of one model."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import equation
from bayes_freezein.pinn.ansatz import Interval, Piece, envelope, interval
from bayes_freezein.pinn.box import Box


def stack(pieces: Sequence[Piece], multiple: int = 1) -> Piece:
    """The pieces as one pytree, padded with empty ones so that their number rarely recompiles."""
    padding = [pieces[-1]._replace(part=np.ones(2))] * (-len(pieces) % multiple)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *jax.device_get([*pieces, *padding]))


class Curve(NamedTuple):
    """W(z) and the background's state. `W` and `states` hold the values at the pieces' ends."""

    model: Model
    pieces: Piece
    intervals: Interval
    anchors: equation.Terms
    W: Array
    states: Array

    @classmethod
    def of(cls, model: Model, box: Box, pieces: Piece) -> Self:
        """Join stacked pieces."""
        start, one = equation.initial(model), jnp.ones(())
        intervals = jax.vmap(interval, (0, None, None, None))(pieces, box, box.locate(model), box.edges(model))
        changes = jax.vmap(Interval.state_change, (0, 0, None))(intervals, pieces.state_weights, one)
        states = start.state + jnp.cumsum(jnp.pad(changes, ((1, 0), (0, 0))), axis=0)
        anchors = jax.vmap(Interval.anchors, (0, None, 0, 0))(intervals, model, states[:-1], states[1:])
        outputs = jax.vmap(Interval.subnetwork, (0, 0, None))(intervals, pieces.weights, one)[:, 0]

        def cross(W: Array, piece: tuple[equation.Terms, Array, Array]) -> tuple[Array, Array]:
            anchors, width, N = piece
            return envelope(anchors, W, width, one).W(N), W

        last, lefts = jax.lax.scan(cross, jnp.asarray(start.W, float), (anchors, intervals.width, outputs))
        return cls(model, pieces, intervals, anchors, jnp.append(lefts, last), states)

    def log_yield(self) -> Array:
        """Today's ln Y."""
        return equation.log_yield_today(self.model, self.W[-1], self.states[-1])

    def at(self, z: Array) -> tuple[Array, Array]:
        """W and the state at one z. Beyond the history's ends, the end values hold."""
        lefts, used = self.intervals.left, self.intervals.width > 0
        index = jnp.maximum(jnp.max(jnp.where(used & (lefts <= z), jnp.arange(len(lefts)), 0)), jnp.argmax(used))
        piece, here, anchors, W, state = jax.tree.map(lambda leaf: leaf[index], self[1:])
        x = (z - here.left) / here.width
        t = here.clock(self.model, jnp.where((x < 0) | (x > 1), jnp.clip(x, 0, 1), x))[0]
        N = here.subnetwork(piece.weights, t)[0]
        return envelope(anchors, W, here.width, t).W(N), state + here.state_change(piece.state_weights, t)


def unknowns(model: Model, box: Box, pieces: Piece, z: Array) -> tuple[Array, Array]:
    """W and the state at one z. Under `jax.vmap` over z, the pieces are joined only once."""
    return Curve.of(model, box, pieces).at(z)
