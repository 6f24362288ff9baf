"""Thermal averages over the parents of a two-body decay. Every energy here is in units of T.

Parents of mass z and occupation n(E) decay at a rate proportional to the integral of p n dE, since time
dilation weights them by 1/E. Results carry a factor e^z, so that they stay finite however cold it is.
"""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import legendre, polynomial
from numpy.typing import NDArray

from bayes_freezein.physics.bessel import horner
from bayes_freezein.physics.component import Scalar
from bayes_freezein.physics.spline import Spline

STATISTICS = {"bose": 1.0, "fermi": -1.0, "boltzmann": 0.0}
"""The sign in the occupation 1/(e^E - sign)."""

_LOG_Z_LIMIT = 30.0
_PAIR_DEGREE = 13


class Equilibrium(NamedTuple):
    """Parents that are a species of the plasma: n = 1/(e^E - sign)."""

    statistics: str

    def moments(self, z: Array) -> tuple[Array, Array]:
        """e^z int p n dE, which is z e^z times the sum of sign^(k+1) K1(k z)/k, and the mean p^2."""
        log_z = jnp.log(z)
        logs = jnp.vectorize(_equilibrium_table(self.statistics), signature="()->(2)")(log_z)
        beyond = jnp.maximum(log_z - _LOG_Z_LIMIT, 0)
        return jnp.exp(logs[..., 0] + beyond / 2), jnp.exp(logs[..., 1] - logs[..., 0] + beyond)

    def between(self, z: Array, low: Array, width: Array) -> Array:
        """e^z int n dE over kinetic energies from `low` to `low + width`."""
        return jnp.exp(-low) * _scaled_integral(z + low, width, STATISTICS[self.statistics])


class Pairs(NamedTuple):
    """Parents that are pairs of plasma particles, each of mass x: n is the mean of f1 f2 over their angle.

    For bosons and fermions alike f1 f2 = (1 + sign f1 + sign f2)/(e^E - 1). `x` has one entry for each row
    of z.
    """

    statistics: str
    x: Array

    def moments(self, z: Array) -> tuple[Array, Array]:
        """e^z int p n dE and the mean p^2."""
        fits = jax.vmap(_pair_table(self.statistics))(jnp.log(self.x))
        u = 2 * _compact(z) / _compact(2 * self.x[:, None]) - 1
        density, second = (horner(fits[:, moment].T[..., None], u) for moment in range(2))
        return density * jnp.sqrt(z + 0.75), second / density * (z + 2)

    def between(self, z: Array, low: Array, width: Array) -> Array:
        """e^z int n dE over kinetic energies from `low` to `low + width`."""
        sign, (nodes, weights) = STATISTICS[self.statistics], legendre.leggauss(6)
        E, rungs = z + low, (nodes[:, None, None] + 1) / 2
        above = E * jnp.expm1(rungs * jnp.log1p(jnp.minimum(width, 10.0) / E))
        share = weights[:, None, None] * (E + above) * jnp.exp(-above) / _vacancy(E + above, sign**2)
        factor = _stimulation(z, low + above, self.x[:, None], sign)
        mean_factor = jnp.sum(share * factor, axis=0) / jnp.sum(share, axis=0)
        return jnp.exp(-low) * _scaled_integral(E, width, sign**2) * mean_factor


def _vacancy(E: Any, sign: float) -> Any:
    """1 - sign e^-E. This and the next two functions take NumPy's arrays or JAX's."""
    return 1 - sign - sign * E.__array_namespace__().expm1(-E)


def _scaled_integral(E: Any, width: Any, sign: float) -> Any:
    """e^E times the integral of 1/(e^E - sign) from E to E + width."""
    xp = E.__array_namespace__()
    leading = -xp.expm1(-width) / _vacancy(E, sign)
    if sign == 0:
        return leading
    u = sign * xp.maximum(xp.exp(-E) * leading, 1e-20)
    return leading * xp.log1p(u) / u


def _stimulation(z: Any, kinetic: Any, x: Any, sign: float) -> Any:
    """The mean of 1 + sign (f1 + f2) for a pair of invariant mass z, whose energies span (E +- b p)/2."""
    xp = kinetic.__array_namespace__()
    p2, slowness = kinetic * (kinetic + 2 * z), (2 * x / z) ** 2
    spread = xp.sqrt(xp.maximum(p2 * (1 - slowness), 1e-100))
    lowest = (z**2 + p2 * slowness) / (2 * (z + kinetic + spread))
    return 1 + 2 * sign * xp.exp(-lowest) * _scaled_integral(lowest, spread, sign) / spread


def _integrate(z: NDArray, kinetic: NDArray, scaled_occupation: NDArray) -> NDArray:
    """e^z int (p, p^3) n dE along the last axis, from e^E n on kinetic energies evenly spaced in their log."""
    p2 = kinetic * (kinetic + 2 * z)
    weight = np.log(kinetic[1] / kinetic[0]) * kinetic * np.exp(-kinetic) * np.sqrt(p2) * scaled_occupation
    return np.stack([weight.sum(axis=-1), (weight * p2).sum(axis=-1)], axis=1)


@cache
def _equilibrium_table(statistics: str) -> Spline:
    """The logarithms of the two integrals against ln z."""
    log_z = np.arange(-_LOG_Z_LIMIT, _LOG_Z_LIMIT + 0.01, 0.04)
    z, kinetic = np.exp(log_z)[:, None], np.exp(np.arange(-36, 4.5, 0.25))
    return Spline.sampled(
        log_z, np.log(_integrate(z, kinetic, 1 / _vacancy(z + kinetic, STATISTICS[statistics])))
    )


def _compact(z: Any) -> Any:
    return 1 / (2 + z.__array_namespace__().sqrt(z))


@cache
def _pair_table(statistics: str) -> Spline:
    """Against ln x, the two integrals as polynomials in a compact function of z: one look-up serves a row of z.

    Massless bosons diverge as ln^2 z at small z. No rate has weight there, so neither has the fit.
    """
    sign, log_x = STATISTICS[statistics], np.arange(-10, 7.01, 0.125)
    u = np.cos(np.pi * (np.arange(32) + 0.5) / 32)
    x, kinetic = np.exp(log_x)[:, None, None], np.exp(np.arange(-13, 4, 0.5))
    z = (2 / (_compact(2 * x) * (u[:, None] + 1)) - 2) ** 2
    integrals = _integrate(z, kinetic, _stimulation(z, kinetic, x, sign) / _vacancy(z + kinetic, sign**2))
    z = z.transpose(0, 2, 1)
    scaled = integrals / np.sqrt(z + 0.75) / np.concatenate([np.ones_like(z), z + 2], axis=1)
    weight = (z / (z + 1)) ** 1.5
    fit = np.linalg.pinv(weight.transpose(0, 2, 1) * polynomial.polyvander(u, _PAIR_DEGREE))
    return Spline.sampled(log_x, (weight * scaled) @ fit.transpose(0, 2, 1))
