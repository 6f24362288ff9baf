"""Collocation at Radau points: the Radau IIA methods for stiff equations (Hairer and Wanner, Solving ODEs II, IV.5).

On each step the solution is the polynomial that obeys the equation at s points, the last of which is the step's end.
The order is 2s - 1. Whatever relaxes much faster than a step is damped at once, and sums that the equation conserves
are conserved exactly. The steps are given in advance, so the equation's coefficients can be evaluated at all the
points together, and derivatives pass through in both modes.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import legendre
from numpy.typing import NDArray

from bayes_freezein.numerics.recurrence import differentiable, gauss_jordan

NEWTON_TOLERANCE = 1e-5
"""On the relative change in one iteration. The error that is left is about its square."""
MOST_ITERATIONS = 100
"""Far from the root of a quadratic equation, Newton's method only halves the distance each time."""


class Rule(NamedTuple):
    """A collocation method on [0, 1]."""

    nodes: NDArray
    running: NDArray
    """`running @ values` integrates from 0 to each node. Its last row holds the weights."""

    @property
    def weights(self) -> NDArray:
        """Those of the quadrature rule on the nodes."""
        return self.running[-1]


@cache
def rule(points: int) -> Rule:
    """Radau IIA. Its nodes are the roots of P_s - P_(s-1)."""
    x = np.sort(legendre.legroots([*np.zeros(points - 1), -1.0, 1.0]).real)
    to_series = np.linalg.inv(legendre.legvander(x, points - 1))
    return Rule((x + 1) / 2, legendre.legval(x, legendre.legint(to_series, lbnd=-1)).T / 2)


def march(method: Rule, slope: Callable[[Any, Array], Array], y: Array, widths: Array, coefficients: Any) -> Array:
    """Solve dy/dx = slope(coefficients at x, y) for a vector y, which is given at the first step's start.

    Args:
        widths: Those of the steps. They may be zero.
        coefficients: A pytree of arrays whose first two axes run over the steps and the method's nodes.

    Returns:
        y with the axes (step, node, component). It is NaN from a step on whose equations could not be solved.
    """

    def residual(y: Array, width: Array, at_nodes: Any, stages: Array) -> Array:
        """Of the collocation equations on one step. The stages have the axes (component, node)."""
        slopes = jax.vmap(slope, in_axes=(0, 1), out_axes=1)(at_nodes, stages)
        return stages - y[:, None] - width * jnp.sum(method.running * slopes[:, None, :], axis=2)

    def step(y: Array, inputs: tuple[Array, Any]) -> tuple[Array, Array]:
        width, at_nodes = inputs

        def correction(stages: Array) -> Array:
            local = width * jax.vmap(jax.jacfwd(slope, argnums=1), in_axes=(0, 1), out_axes=2)(at_nodes, stages)
            blocks = method.running[None, :, None, :] * local[:, None]
            jacobian = jnp.eye(stages.size) - blocks.reshape(stages.size, stages.size)
            return gauss_jordan(jacobian, residual(y, width, at_nodes, stages).ravel()).reshape(stages.shape)

        stages = _newton(correction, jnp.repeat(y[:, None], len(method.nodes), axis=1), needed=width > 0)
        return stages[:, -1], stages

    _, stages = jax.lax.scan(step, *jax.lax.stop_gradient((y, (widths, coefficients))))

    def residuals(rows: Array) -> Array:
        each = rows.reshape(stages.shape)
        starts = jnp.concatenate([y[None], each[:-1, :, -1]])
        return jax.vmap(residual)(starts, widths, coefficients, each).reshape(rows.shape)

    return differentiable(residuals, stages.reshape(len(widths), -1)).reshape(stages.shape).swapaxes(1, 2)


def _newton(correction: Callable[[Array], Array], guess: Array, needed: Array) -> Array:
    """Newton's iteration, until each component has settled relative to its own size."""

    def iterate(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        stages, _, count = state
        change = correction(stages)
        stages = stages - change
        size = jnp.abs(stages).max(axis=1, keepdims=True)
        return stages, jnp.any(jnp.abs(change) > NEWTON_TOLERANCE * size + 1e-300), count + 1

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        _, unsettled, count = state
        return unsettled & (count < MOST_ITERATIONS)

    stages, unsettled, _ = jax.lax.while_loop(unfinished, iterate, (guess, needed, jnp.zeros((), int)))
    return jnp.where(unsettled, jnp.nan, stages)
