"""The classical Runge-Kutta rule of fourth order, on equal steps.

Equal steps make the result a smooth function of the problem's parameters.
The error is measured afterwards, by comparing each step with Simpson's rule on the cubic through its ends.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.recurrence import differentiable
from bayes_freezein.numerics.types import Scalar


class Path(NamedTuple):
    """A solution, with a row for each end of a step."""

    y: Array
    slope: Array
    errors: Array
    """The size of each step's own error."""


def integrate(slope: Callable[[Array, Array], Array], y: Array, start: Scalar, end: Scalar, steps: int) -> Path:
    """Solve dy/dx = slope(x, y), for a vector y that is given at x = start."""
    h = (end - start) / steps
    x = start + h * jnp.arange(steps + 1.0)

    def step(y: Array, x: Array) -> Array:
        k1 = slope(x, y)
        k2 = slope(x + h / 2, y + h / 2 * k1)
        k3 = slope(x + h / 2, y + h / 2 * k2)
        k4 = slope(x + h, y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def residuals(later: Array) -> Array:
        return later - jax.vmap(step)(jnp.concatenate([y[None], later[:-1]]), x[:-1])

    held = jax.lax.stop_gradient
    _, later = jax.lax.scan(lambda y, x: (held(step(y, x)),) * 2, held(y), held(x[:-1]))
    later = differentiable(residuals, later)
    path = jnp.concatenate([y[None], later])
    slopes = jax.vmap(slope)(x, path)
    middles = (path[:-1] + path[1:]) / 2 + h / 8 * (slopes[:-1] - slopes[1:])
    simpson = h / 6 * (slopes[:-1] + 4 * jax.vmap(slope)(x[:-1] + h / 2, middles) + slopes[1:])
    return Path(path, slopes, jnp.abs(jnp.diff(path, axis=0) - simpson))
