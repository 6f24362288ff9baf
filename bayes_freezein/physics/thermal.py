"""Thermal averages over a relativistic gas."""

from functools import cache

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.physics.component import Scalar
from bayes_freezein.physics.spline import Spline

STATISTICS = {"bose": 1.0, "fermi": -1.0, "boltzmann": 0.0}
"""The sign in the occupation 1/(e^(E/T) - sign)."""

_LOG_X_LIMIT = 30.0


@cache
def _moments(statistics: str) -> Spline:
    """ln of e^x int p^n dE/(e^E - sign) for n = 1, 3 against ln x, less the power law at large x."""
    log_x = np.arange(-_LOG_X_LIMIT, _LOG_X_LIMIT + 0.01, 0.04)
    step = 0.25
    x, kinetic = np.exp(log_x)[:, None], np.exp(np.arange(-36, 4.5, step))
    p2 = kinetic * (kinetic + 2 * x)
    sign = STATISTICS[statistics]
    weight = step * kinetic * np.exp(-kinetic) * np.sqrt(p2) / (1 - sign - sign * np.expm1(-x - kinetic))
    moments = np.stack([weight.sum(axis=1), (weight * p2).sum(axis=1)], axis=1)
    return Spline.sampled(log_x, np.log(moments))


def log_parent_density(x: Scalar, statistics: str) -> Array:
    """ln of int p dE/(e^E - sign), in units of T, for x = mass/T: x times the sum of sign^(n+1) K1(n x)/n."""
    log_x = jnp.log(x)
    return _moments(statistics)(log_x)[0] + jnp.maximum(log_x - _LOG_X_LIMIT, 0) / 2 - x


def parent_mean_square_momentum(x: Scalar, statistics: str) -> Array:
    """The mean (p/T)^2 of the particles that decay, which time dilation weights by 1/E."""
    log_x = jnp.log(x)
    density, second = _moments(statistics)(log_x)
    return jnp.exp(second - density + jnp.maximum(log_x - _LOG_X_LIMIT, 0))
