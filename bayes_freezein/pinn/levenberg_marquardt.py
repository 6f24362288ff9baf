"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna, arXiv:1201.5885), as an Optax transformation.

The points come in groups. Each group has parameters of its own, and all may depend on a few shared ones. A step
eliminates each group's own parameters, and then solves a small system for the shared ones (a Schur complement).
"""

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
from jax.scipy.linalg import cho_solve, solve_triangular
from threadpoolctl import ThreadpoolController

DAMPING_LIMITS = (1e-12, 1e12)
RELAX, STIFFEN = 3.0, 4.0
DIFFERENCE_STEP = 0.1
"""The fraction of a step over which the residuals' second derivative is differenced."""


class Grouped(NamedTuple):
    """Parameters: a pytree whose leading axis runs over the groups, and a vector that they share."""

    own: Any
    shared: Any


class Damping(NamedTuple):
    """The damping, in units of the sum of squares, so that it vanishes as fast as that does."""

    level: Any


def levenberg_marquardt(damping: float = 1.0) -> optax.GradientTransformationExtraArgs:
    """Minimise a sum of squares over `Grouped` parameters.

    `update` needs no gradient, and ignores its first argument. A step that does not lower the sum is replaced by zero,
    and the damping rises. Its keyword arguments are:

        residual_fn: From one group's own parameters, the shared ones and one point to a vector.
        points: A pytree whose first two axes run over the groups and their points.
        shared_fn: From the shared parameters to a vector of further residuals.
        reach: The most that each shared parameter may move in a step.
    """

    def init(params: Any) -> Damping:
        return Damping(np.float64(damping))

    def update(
        updates: Any,
        state: Any,
        params: Any = None,
        *,
        residual_fn: Callable,
        points: Any,
        shared_fn: Callable,
        reach: Array,
        **_: Any,
    ) -> tuple[Grouped, Damping]:
        unravel = ravel_pytree(jax.tree.map(lambda leaf: leaf[0], params.own))[1]
        now = Grouped(jax.vmap(lambda own: ravel_pytree(own)[0])(params.own), params.shared)

        @jax.jit  # it is used three times, and this traces it once
        def at_point(own: Array, shared: Array, point: Any) -> tuple[Array, Array]:
            return (residual_fn(unravel(own), shared, point),) * 2

        def residuals(step: Grouped, fraction: float) -> Grouped:
            own, shared = jax.tree.map(lambda start, change: start + fraction * change, now, step)
            return Grouped(_at_points(at_point, own, shared, points)[0], shared_fn(shared))

        # One backward pass per point costs about as much as one for all; one per weight would cost far more.
        by_parameters, values = _at_points(jax.jacrev(at_point, (0, 1), has_aux=True), *now, points)
        first = Grouped(values, shared_fn(now.shared))
        linear = _Linearised(*by_parameters, jax.jacfwd(shared_fn)(now.shared), state.level * _squares(first))

        velocity = linear.step(first, reach)
        curvature = jax.tree.map(
            lambda there, here, change: ((there - here) / DIFFERENCE_STEP - change) / DIFFERENCE_STEP,
            residuals(velocity, DIFFERENCE_STEP),
            first,
            linear.change(velocity),
        )
        step = jax.tree.map(jnp.add, velocity, linear.step(curvature, reach))
        is_better = _squares(residuals(step, 1.0)) < _squares(first)
        step = jax.tree.map(lambda change: jnp.where(is_better, change, 0.0), step)
        level = jnp.clip(state.level * jnp.where(is_better, 1 / RELAX, STIFFEN), *DAMPING_LIMITS)
        return Grouped(jax.vmap(unravel)(step.own), step.shared), Damping(level)

    return optax.GradientTransformationExtraArgs(init, update)  # type: ignore[arg-type]


def serial_lapack() -> AbstractContextManager:
    """Keep LAPACK to one thread. Its threads spin as they wait, and on a busy machine a step takes ages."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg")  # JAX calls SciPy's LAPACK, and only loaded libraries are found
    return ThreadpoolController()


def _at_points(function: Callable, own: Array, shared: Array, points: Any) -> Any:
    """The function's results, with the axes (group, row). Each component of each point's residual is a row."""
    results = jax.vmap(jax.vmap(function, (None, None, 0)), (0, None, 0))(own, shared, points)
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 1, 3), results)


def _squares(residuals: Grouped) -> Array:
    return jnp.sum(residuals.own**2) + jnp.sum(residuals.shared**2)


class _Linearised:
    """The damped linear problem, factorised once for any number of right-hand sides."""

    def __init__(self, by_own: Array, by_shared: Array, of_shared: Array, damping: Array) -> None:
        self.by_own = by_own
        self.by_shared = by_shared
        self.of_shared = of_shared
        self.root_damping = jnp.sqrt(damping)
        self.factors = jax.vmap(_factorise, (0, None))(by_own, damping)

    def change(self, step: Grouped) -> Grouped:
        """That of the residuals, to first order."""
        return Grouped(jnp.matvec(self.by_own, step.own) + self.by_shared @ step.shared, self.of_shared @ step.shared)

    def step(self, residuals: Grouped, reach: Array) -> Grouped:
        """The step that cancels these residuals best."""
        columns = jnp.concatenate([self.by_shared, residuals.own[..., None]], axis=-1)
        absorbed = jax.vmap(_solve)(self.by_own, self.factors, columns)
        size = len(reach)
        if not size:
            return Grouped(-absorbed[..., 0], reach)
        # The least squares of what the groups' own parameters leave, and of the damping that they pay for the rest.
        rows = [
            jax.lax.collapse(columns - self.by_own @ absorbed, 0, 2),
            jax.lax.collapse(self.root_damping * absorbed, 0, 2),
            jnp.column_stack([self.of_shared, residuals.shared]),
            self.root_damping * jnp.eye(size, size + 1),
        ]
        R = jnp.linalg.qr(jnp.concatenate(rows), mode="r")
        shared = -solve_triangular(R[:size, :size], R[:size, size])
        shared /= jnp.maximum(jnp.max(jnp.abs(shared) / reach), 1)
        return Grouped(-absorbed @ jnp.append(shared, 1.0), shared)


def _factorise(jacobian: Array, damping: Array) -> Any:
    """With fewer rows than parameters, by QR. The normal equations are faster, but stall at residuals near 1e-8."""
    rows, size = jacobian.shape
    if rows < size:
        return jnp.linalg.qr(jnp.concatenate([jacobian.T, jnp.sqrt(damping) * jnp.eye(rows)]))
    columns = jacobian.T
    return jnp.linalg.cholesky(columns @ columns.T + damping * jnp.eye(size))


def _solve(jacobian: Array, factors: Any, b: Array) -> Array:
    """The x that minimises |jacobian x - b|^2 + damping |x|^2, for each column of b."""
    rows, size = jacobian.shape
    if rows < size:
        Q, R = factors
        return Q[:size] @ solve_triangular(R, b, trans="T")
    return cho_solve((factors, True), jacobian.T @ b)
