"""A cross section between and beyond the rows of a table."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.numerics.spline import Spline, interval
from bayes_freezein.numerics.types import Scalar


class SigmaTable(eqx.Module):
    """sigma from rows: a monotone cubic in the logarithms, and a straight line next to a zero.

    It is zero below the first row, and a power law above the last.
    """

    sqrt_s: NDArray
    sigma: NDArray
    logs: Spline
    slope: NDArray

    @classmethod
    def of(cls, sqrt_s: NDArray, sigma: NDArray) -> Self:
        """The power law is that of the last 10% in energy, so that rounding in close rows does not set it."""
        x, y = np.log(sqrt_s[sigma > 0]), np.log(sigma[sigma > 0])
        distinct = np.append(True, np.diff(x) > 0)
        before = max(np.searchsorted(x, x[-1] - 0.1) - 1, 0)
        slope = np.asarray((y[-1] - y[before]) / (x[-1] - x[before]))
        return cls(sqrt_s, sigma, Spline.monotone(x[distinct], y[distinct]), slope)

    def opening(self, lowest: Scalar) -> Array:
        """The least energy from `lowest` on above which sigma is positive, or `lowest` if the rows have none."""
        is_open = ((self.sigma[:-1] > 0) | (self.sigma[1:] > 0)) & (self.sqrt_s[1:] > lowest)
        first = jnp.min(jnp.where(is_open, self.sqrt_s[:-1], jnp.inf))
        return jnp.where(is_open.any(), jnp.maximum(first, lowest), lowest)

    def log_growth_below(self, sqrt_s: Array) -> Array:
        """ln(sigma/first row's) if the table went on downwards: along its first slope, but never falling."""
        first = jnp.log(self.sqrt_s[0])
        slope = jnp.minimum(self.logs.with_slope(jnp.asarray(self.logs.knots)[0])[1], 0)
        return slope * jnp.minimum(jnp.log(sqrt_s) - first, 0)

    def __call__(self, sqrt_s: Array) -> Array:
        rows, values = jnp.asarray(self.sqrt_s), jnp.asarray(self.sigma)
        row = interval(rows, sqrt_s)
        low, high, first, last = rows[row], rows[row + 1], values[row], values[row + 1]
        line = first + (last - first) * jnp.clip((sqrt_s - low) / (high - low), 0, 1)
        beyond = self.slope * jnp.log(jnp.maximum(sqrt_s / rows[-1], 1))
        curve = jnp.exp(jnp.minimum(self.logs(jnp.log(sqrt_s)) + beyond, 300))
        curved = (last > 0) & ((first > 0) | (sqrt_s > rows[-1]))
        return jnp.where(sqrt_s < rows[0], 0.0, jnp.where(curved, curve, line))
