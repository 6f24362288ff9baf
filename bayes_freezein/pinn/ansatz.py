"""How subnetworks represent the unknowns, for one model.

The range of z is cut into pieces, within which the equation's coefficients are smooth. Each piece has a small
network N(t), with t running from 0 to 1 across it, and

    Y = Y_left + envelope(t) N(t),        state = state_left + width t N_state(t)

so the initial condition and continuity are exact. The envelope carries the source's order of magnitude and
leaves N of order one. It is a factor, not a first guess: an untrained N is zero, and then Y stays at its
initial value.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import equation
from bayes_freezein.pinn.box import Box
from bayes_freezein.pinn.perceptron import Weights, apply

_ANCHORS = np.array([0.02, 0.98])  # just inside a piece, because the source may jump at its ends
_LARGEST_RISE = 300.0
_NARROW = 1e-4


class Piece(NamedTuple):
    """A part of one of the panels between `Box.edges`, with its subnetworks."""

    panel: Any
    part: Any
    """Its two ends, as fractions of the panel."""
    centre: Any
    spread: Any
    """These two scale its ends, in z, to inputs within [-1, 1]."""
    weights: Weights
    state_weights: Weights | None


class Interval(NamedTuple):
    """Where a piece lies for one model."""

    left: Array
    width: Array
    inputs: Array
    """The subnetworks' inputs besides t."""

    def subnetwork(self, weights: Weights, t: Array) -> Array:
        """N(t)."""
        return apply(weights, jnp.concatenate([2 * t[None] - 1, self.inputs]))

    def clock(self, model: Model, x: Array) -> tuple[Array, Array]:
        """t and dt/dx at the fraction x of the width.

        t is linear in ln s, not in z. That absorbs the derivative of g_s, the roughest factor of every
        coefficient.
        """
        first, now, last = (model.eos(equation.temperature(model, self.left + self.width * f)) for f in (0, x, 1))
        wide = self.width > _NARROW  # otherwise the differences are mostly rounding
        fall = jnp.where(wide, first.log_s - last.log_s, 1.0)
        t, speed = (first.log_s - now.log_s) / fall, 3 * now.cooling * self.width / fall
        return jnp.where(wide, t, x), jnp.where(wide, speed, 1.0)

    def state_change(self, weights: Weights | None, t: Array) -> Array:
        """How far the background's state has moved since the left end."""
        return jnp.zeros(0) if weights is None else self.width * t * self.subnetwork(weights, t)

    def anchors(self, model: Model, left_state: Array, right_state: Array) -> equation.Terms:
        """The equation's coefficients at the two ends."""
        z, states = self.left + self.width * _ANCHORS, jnp.stack([left_state, right_state])
        return jax.vmap(equation.terms, (None, 0, 0))(model, z, states)


def ends(panel: Any, part: Any, edges: Any) -> Any:
    """The first and the last z of a part of a panel."""
    return edges[..., panel, None] * (1 - part) + edges[..., panel + 1, None] * part


def interval(piece: Piece, box: Box, u: Array, edges: Array) -> Interval:
    """The piece at the point u of the box.

    Edges pass each other as parameters change, which puts kinks in N as a function of those. With its own
    ends among the inputs, N is smooth again.
    """
    z = ends(piece.panel, piece.part, edges)
    inputs = [u[np.array(box.inputs)], (z - piece.centre) / piece.spread] if box.inputs else [jnp.zeros(0)]
    return Interval(z[0], jnp.maximum(z[1] - z[0], 0.0), jnp.concatenate(inputs))


def input_count(box: Box) -> int:
    """How many inputs a subnetwork has."""
    return 1 + (len(box.inputs) + 2 if box.inputs else 0)


class Envelope(NamedTuple):
    """The size that Y - Y_left can have. Amounts are in the local unit exp(`log_unit`), which is near Y."""

    log_unit: Array
    left: Array
    size: Array
    slope: Array
    """d size/dt."""

    def W(self, N: Array) -> Array:
        """ln Y, for the subnetwork's output."""
        return self.log_unit + jnp.log(self.left + self.size * N)


def envelope(anchors: equation.Terms, W_left: Array, width: Array, t: Array) -> Envelope:
    """It starts from zero, rises as a rising source does, and levels off under a falling one."""
    first, last = anchors.log_source
    first = jnp.maximum(first, last - _LARGEST_RISE)
    change = jnp.maximum(last - first, -_LARGEST_RISE) / np.ptp(_ANCHORS)
    pace = jnp.sqrt(1 + change**2)
    rise, duration = (change + pace) / 2, jnp.tanh(width)
    log_unit = jax.lax.stop_gradient(jnp.logaddexp(W_left, first + rise * t + jnp.log(duration + 1e-30)))
    left, gain = jnp.exp(W_left - log_unit), duration * jnp.exp(first + rise * t - log_unit)
    # Back-reaction goes on after the source has died.
    sourceless = jax.tree.map(lambda pair: pair[0], anchors)._replace(log_source=jnp.asarray(LOG_ZERO))
    loss = left * jnp.tanh(duration * jnp.minimum(-equation.growth(sourceless, W_left), 1e30))
    ramp = -jnp.expm1(-pace * t)
    return Envelope(log_unit, left, gain * ramp + loss * t, gain * (rise * ramp + pace * (1 - ramp)) + loss)
