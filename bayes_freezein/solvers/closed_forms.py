"""The paper's closed forms, with the misprints of Eqs. 8-10 corrected. They start from Y = 0 at x = 0."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammainc, gammaln

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.production.paper import G_STAR, PAPER


def paper_yield(
    x: Scalar, mass: Scalar, sigma_v: Scalar, gamma: Scalar = 0.0, x_t: Scalar = 1.0, dof: Scalar = 1.0
) -> Array:
    """Y(x) for a power law that never ends (Eqs. 10, 11). With gamma = 0 it is the standard yield (Eq. 8)."""
    final = 135 * jnp.sqrt(5) / (128 * jnp.pi**6.5) * dof**2 / G_STAR**1.5 * PAPER.planck_mass * mass * sigma_v
    return final * jnp.exp(gammaln(2.0 + gamma)) * gammainc(2.0 + gamma, 2.0 * x) / (2 * x_t) ** gamma


def paper_omega_h2(mass: Scalar, sigma_v: Scalar, gamma: Scalar = 0.0, x_t: Scalar = 1.0, dof: Scalar = 1.0) -> Array:
    """The relic density: exact for gamma = 0 (Eq. 9), and otherwise for x_t >> 1 (Eq. 12)."""
    return PAPER.omega_h2_per_mass_yield * mass * paper_yield(jnp.inf, mass, sigma_v, gamma, x_t, dof)
