"""The residual of any `Equations`, as a loss for a piece's network and as a measure of its error.

Where a yield relaxes much faster than a piece lasts, a tiny error gives a huge residual. So the loss normalises the
residual with the equations' Jacobian (as in arXiv:2602.21988). It then measures the error itself, in
equilibrium as well as outside.

The error e of a function with residual r obeys e' = J e + r, to first order. `judge` solves that linear equation,
for the polynomial through the network's values. A step that the network hides between two points cannot escape that.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics import radau
from bayes_freezein.pinn.pieces import Equations, Piece

_LEAST = 1e-100  # in its unit: what counts as no yield at all
_LOG_LARGEST = 30.0


class Point(NamedTuple):
    """A collocation point of one case."""

    interval: Any
    coefficients: Any
    t: Array


class Scale(NamedTuple):
    """How the residual at a point is weighed. It is held while the weights take a few steps."""

    log_unit: Array
    normaliser: Array

    @classmethod
    def at(cls, equations: Equations, piece: Piece, point: Point, left: Array, importance: Array) -> "Scale":
        """For the network as it is, and the `importance` of each unknown's error at the right end."""
        here, right = jax.vmap(equations.unknowns, (None, None, None, 0))(
            piece, point.interval, left, jnp.array([point.t, 1.0])
        )
        jacobian = jax.jacfwd(_in_units, 3)(equations, point.coefficients, here, jnp.ones_like(here))
        # An error that is made while a yield is still small counts by its share of the last yield.
        share = jnp.exp(jnp.minimum(here - right, 0))
        return cls(here, (importance * share)[:, None] * _inverse(jnp.eye(len(here)) - jacobian))


def residual(equations: Equations, piece: Piece, point: Point, left: Array, scale: Scale) -> tuple[Array, Array]:
    """The normalised residual at a point, and the unknowns there."""
    value, slope = jax.jvp(lambda t: equations.unknowns(piece, point.interval, left, t), (point.t,), (jnp.ones(()),))
    defect = slope - equations.slope(point.coefficients, value)
    return scale.normaliser @ (jnp.exp(value - scale.log_unit) * defect), value


class Verdict(NamedTuple):
    """One piece for one case. Errors are those that it adds to the unknowns at its right end."""

    right: Array
    error: Array
    bound: Array
    """The error if no two parts of the residual cancelled."""
    propagator: Array
    """d right/d left."""


def judge(equations: Equations, piece: Piece, interval: Any, coefficients: Any, left: Array) -> Verdict:
    """From the `coefficients` at the nodes of a Radau rule, the last of which is the right end."""
    count, size = len(jax.tree.leaves(coefficients)[0]), len(left)
    rule = radau.rule(count)
    derivative = np.linalg.inv(rule.running)
    values = jax.vmap(equations.unknowns, (None, None, None, 0))(piece, interval, left, rule.nodes)

    first_unit, last_unit = equations.log_units(left, values)
    log_units = first_unit + rule.nodes[:, None] * (last_unit - first_unit)
    y, y_left = jnp.maximum(jnp.exp(values - log_units), _LEAST), jnp.exp(left - first_unit)

    def slope(coefficients: Any, log_unit: Array, y: Array) -> tuple[Array, Array]:
        return (_in_units(equations, coefficients, log_unit, y) - (last_unit - first_unit) * y,) * 2

    jacobians, slopes = jax.vmap(jax.jacfwd(slope, 2, has_aux=True))(coefficients, log_units, y)
    defects = (derivative @ (y - y_left) - slopes).ravel()
    blocks = np.eye(count)[:, None, :, None] * jacobians[:, :, None, :]
    linearised = np.kron(derivative, np.eye(size)) - blocks.reshape(count * size, count * size)
    # How a defect at each node moves each unknown at the right end: the Green's function.
    response = jnp.linalg.solve(linearised.T, np.eye(count * size)[:, -size:]).T
    response *= jnp.exp(jnp.minimum(last_unit - values[-1], _LOG_LARGEST))[:, None]
    propagator = response @ np.kron(derivative.sum(axis=1, keepdims=True), np.eye(size)) * y_left
    from_nodes = (response * defects).reshape(size, count, size).sum(axis=2)
    return Verdict(values[-1], from_nodes.sum(axis=1), jnp.abs(from_nodes).sum(axis=1), propagator)


def _in_units(equations: Equations, coefficients: Any, log_unit: Array, y: Array) -> Array:
    """dy/dt for y = exp(unknowns) in a constant unit. The Boltzmann system is a polynomial in those."""
    return y * equations.slope(coefficients, log_unit + jnp.log(y))


def _inverse(matrix: Array) -> Array:
    """LAPACK would be called once for each point."""
    return 1 / matrix if len(matrix) == 1 else jnp.linalg.inv(matrix)
