"""What every solver returns."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar

ROUNDING = 1e-13
"""The relative precision of a logarithm: it matters only for yields below exp(-1e7)."""


class Solution(NamedTuple):
    """Today's ln Y, and an estimate of its absolute error, which is infinite if the solver failed."""

    log_yield: Array
    error: Array

    def meets(self, tolerance: Scalar) -> Array:
        """Whether the error is within the tolerance, or within what float64 can hold of such a logarithm."""
        return (self.error <= tolerance) | (self.error < 2 * ROUNDING * abs(self.log_yield))


def solution(log_yield: Scalar, error: Scalar) -> Solution:
    """A solution whose error includes rounding, and is infinite if anything is not finite."""
    error = error + ROUNDING * jnp.abs(log_yield)
    return Solution(jnp.asarray(log_yield), jnp.where(jnp.isfinite(error), error, jnp.inf))
