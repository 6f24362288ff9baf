"""Array operations in the forms for which XLA makes fast code on a CPU."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array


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
