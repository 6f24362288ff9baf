"""Array operations in the forms for which XLA makes fast code on a CPU."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

UNOPTIMISED = {"xla_backend_optimization_level": 0}
"""The compiler's options for a program that runs for milliseconds, and would not repay the work on its machine code."""


def stored(values: Array) -> Array:
    """The same values, computed in one loop of their own. Where several loops read them, XLA would use dozens."""
    return jax.lax.optimization_barrier(values)


def joined(rows: Sequence[Array]) -> Array:
    """`jnp.vstack`, kept out of the loop that reads it. That loop would otherwise lose its vector instructions."""
    return stored(jnp.vstack(rows))


def summed(values: Array) -> Array:
    """`jnp.sum`, as a product with ones. That compiles in half the time, and runs faster."""
    rows = jnp.atleast_2d(values)
    return jnp.sum(rows @ jnp.ones(rows.shape[-1]))


def running(combine: Callable[[Array, Array], Array], values: Array, reverse: bool = False) -> Array:
    """The running maximum or `logaddexp` along the first axis. JAX's own repeat most of the work for each entry."""

    def step(total: Array, value: Array) -> tuple[Array, Array]:
        total = combine(total, value)
        return total, total

    return jax.lax.scan(step, jnp.full_like(values[0], -jnp.inf), values, reverse=reverse)[1]
