"""Levenberg-Marquardt with geodesic acceleration, as an Optax transformation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_factor, cho_solve

DAMPING_LIMITS = (1e-15, 1e6)
RELAX, STIFFEN = 3.0, 4.0
DIFFERENCE_STEP = 0.1
"""The fraction of a step over which the residuals' second derivative is differenced."""


class Damping(NamedTuple):
    """The damping, in units of the Gauss-Newton matrix's mean diagonal entry."""

    level: Any


def levenberg_marquardt(damping: float = 1e-6) -> optax.GradientTransformationExtraArgs:
    """Minimise the sum of squares of `residual_fn(params, point)` over the leading axis of `points`.

    Both are keyword arguments of `update`, which needs no gradient: it ignores its first argument. A step that
    does not lower the sum is replaced by zero, and the damping rises.
    """

    def init(params: Any) -> Damping:
        return Damping(np.float64(damping))

    def update(
        updates: Any, state: Any, params: Any = None, *, residual_fn: Callable, points: Any, **_: Any
    ) -> tuple[Any, Damping]:
        flat, unravel = ravel_pytree(params)

        def one(flat: Array, point: Any) -> tuple[Array, Array]:
            return (residual_fn(unravel(flat), point),) * 2

        def residuals(flat: Array) -> Array:
            return jax.vmap(one, (None, 0))(flat, points)[0].ravel()

        # One backward pass per point costs about as much as one for all; a pass per weight would cost far more.
        jacobian, now = jax.vmap(jax.jacrev(one, has_aux=True), (None, 0))(flat, points)
        rows, now = jacobian.reshape(-1, len(flat)).T, now.ravel()
        matrix = rows @ rows.T
        factor = cho_factor(
            matrix + state.level * jnp.trace(matrix) / len(flat) * jnp.eye(len(flat)), lower=True
        )
        velocity = -cho_solve(factor, rows @ now)
        secant = (residuals(flat + DIFFERENCE_STEP * velocity) - now) / DIFFERENCE_STEP
        step = velocity - cho_solve(factor, rows @ (secant - velocity @ rows)) / DIFFERENCE_STEP
        better = jnp.sum(residuals(flat + step) ** 2) < jnp.sum(now**2)
        level = jnp.clip(state.level * jnp.where(better, 1 / RELAX, STIFFEN), *DAMPING_LIMITS)
        return unravel(jnp.where(better, step, 0.0)), Damping(level)

    return optax.GradientTransformationExtraArgs(init, update)  # type: ignore[arg-type]
