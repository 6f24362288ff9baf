"""Levenberg-Marquardt with geodesic acceleration, as an Optax transformation."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_factor, cho_solve, solve_triangular
from threadpoolctl import ThreadpoolController

DAMPING_LIMITS = (1e-26, 1e6)
FEW_WEIGHTS = 100
"""Up to here steps are solved by QR. The normal equations are faster, but stall at residuals near 1e-8."""
RELAX, STIFFEN = 3.0, 4.0
DIFFERENCE_STEP = 0.1
"""The fraction of a step over which the residuals' second derivative is differenced."""


class Damping(NamedTuple):
    """The damping, in units of the Gauss-Newton matrix's mean diagonal entry."""

    level: Any


def levenberg_marquardt(damping: float = 1e-4) -> optax.GradientTransformationExtraArgs:
    """Minimise the sum of squares of `residual_fn(params, point)` over the leading axis of `points`.

    Both are keyword arguments of `update`, which needs no gradient: it ignores its first argument. A step
    that does not lower the sum is replaced by zero, and the damping rises.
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

        # One backward pass per point costs about as much as one for all; one per weight would cost far more.
        jacobian, now = jax.vmap(jax.jacrev(one, has_aux=True), (None, 0))(flat, points)
        jacobian, now = jacobian.reshape(-1, len(flat)), now.ravel()
        solve = _damped_solver(jacobian, state.level * jnp.sum(jacobian**2) / len(flat))
        velocity = -solve(now)
        secant = (residuals(flat + DIFFERENCE_STEP * velocity) - now) / DIFFERENCE_STEP
        step = velocity - solve(secant - jacobian @ velocity) / DIFFERENCE_STEP
        better = jnp.sum(residuals(flat + step) ** 2) < jnp.sum(now**2)
        level = jnp.clip(state.level * jnp.where(better, 1 / RELAX, STIFFEN), *DAMPING_LIMITS)
        return unravel(jnp.where(better, step, 0.0)), Damping(level)

    return optax.GradientTransformationExtraArgs(init, update)  # type: ignore[arg-type]


def serial_lapack() -> AbstractContextManager:
    """Keep LAPACK to one thread. Its threads spin as they wait, and on a busy machine a step takes ages."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg")  # JAX calls SciPy's LAPACK, and only loaded libraries are found
    return ThreadpoolController()


def _damped_solver(jacobian: Array, damping: Array) -> Callable[[Array], Array]:
    """The function from b to the x that minimises |jacobian x - b|^2 + damping |x|^2."""
    rows, size = jacobian.shape
    if size <= FEW_WEIGHTS:
        Q, R = jnp.linalg.qr(jnp.concatenate([jacobian, jnp.sqrt(damping) * jnp.eye(size)]))
        return lambda b: solve_triangular(R, b @ Q[:rows])
    columns = jacobian.T
    factor = cho_factor(columns @ columns.T + damping * jnp.eye(size), lower=True)
    return lambda b: cho_solve(factor, columns @ b)
