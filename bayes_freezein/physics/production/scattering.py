"""What the 2 -> 2 kinds share: a colliding pair is a parent of mass sqrt(s) that decays to dark matter."""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.numerics.fusion import stored
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.parents import FromParents, Parents
from bayes_freezein.physics.thermal import Equilibrium, Pairs

REACH = 20.0
"""Beyond this many T above its start, the Boltzmann factor leaves nothing of a panel that spans an e-fold or so."""


class Energies(NamedTuple):
    """Points that integrate over sqrt(s) = start + excess. Kept apart, they hold at any start/T."""

    start: Scalar
    excess: Array
    weight: Array

    @property
    def sqrt_s(self) -> Array:
        """The energy in the centre of mass."""
        return self.start + self.excess

    def velocity(self, mass: Scalar | NDArray) -> Array:
        """sqrt(1 - 4 mass^2/s), for a pair whose threshold is not above `start`."""
        return jnp.sqrt((self.start - 2 * mass + self.excess) * (self.sqrt_s + 2 * mass)) / self.sqrt_s

    def momentum(self, mass: Scalar) -> Array:
        """That of each particle of such a pair."""
        return self.sqrt_s * self.velocity(mass) / 2


def velocity(sqrt_s: Scalar, mass: Scalar) -> Array:
    """sqrt(1 - 4 mass^2/s), and zero below the threshold, with a finite gradient on both sides."""
    above = sqrt_s > 2 * mass
    return above * jnp.sqrt(jnp.where(above, (sqrt_s - 2 * mass) * (sqrt_s + 2 * mass), 1.0)) / sqrt_s


def vector_phase_space(b: Array) -> Array:
    """The factor by which their velocity b slows a vector's decay to two fermions."""
    return b * (3 - b**2) / 2


class Scattering(FromParents):
    """R = T/(32 pi^4) int G sqrt(s) K1(sqrt(s)/T) ds, with G = dof^2 sigma (s - 4m^2) for annihilation."""

    @property
    def inverse_order(self) -> int:
        return 2


def colliding(gas: Equilibrium | Pairs, at: Energies, G: Scalar, log_scale: Array, model: Model) -> Parents:
    """The parents that sum to `Scattering`'s integral, with G exp(log_scale) for G exp(-sqrt(s)/T)."""
    return Parents(gas, at.sqrt_s, at.momentum(model.mass), strength(at, G), log_scale)


def strength(at: Energies, G: Scalar) -> Array:
    """The `strength` of those parents."""
    return G * at.sqrt_s * at.weight / (16 * np.pi**4)


def thermal_energies(start: Scalar, T: Array, points: int) -> Energies:
    """From a threshold upwards, for a smooth G. The weights include exp(-excess/T)."""
    t, weight = _maxwell_rule(points)
    return Energies(start, T * t, T * weight)


def panel_rule(points: int) -> tuple[NDArray, NDArray]:
    """Gauss's nodes and weights for t in [0, 1], in the variable sqrt(t), in which a threshold at 0 is smooth."""
    x, w = np.polynomial.legendre.leggauss(points)
    root = (x + 1) / 2
    return root**2, root * w


def panel_energies(low: Scalar, high: Scalar | NDArray, T: Array, points: int) -> Energies:
    """From `low` to `high`, or as far as the plasma reaches. The weights include exp(-excess/T).

    A panel whose `high` lies below its `low` has no weight.
    """
    t, weight = panel_rule(points)
    width = panel_width(low, high, T)
    return Energies(low, width * t, width * weight * jnp.exp(-width * t / T))


def resonance_energies(
    low: Array, high: Array | NDArray, mass: Scalar, full_width: Scalar, T: Array, points: int
) -> Energies:
    """The same in y, with sqrt(s) = mass + (full_width/2) sinh y, in which a resonance is smooth."""
    half_width, width = full_width / 2, panel_width(low, high, T)
    first = jnp.arcsinh((low - mass) / half_width)
    last = jnp.arcsinh((low - mass + width) / half_width)
    # These forms of last - first and of sinh y - sinh first keep their digits however narrow the panel is.
    span = 2 * jnp.arcsinh(width / (2 * half_width * jnp.cosh((first + last) / 2)))
    t, weight = panel_rule(points)
    growth = jnp.expm1(span * t)
    rising = half_width / 2 * jnp.exp(first)
    falling = half_width / 2 * jnp.exp(-first) / (1 + growth)
    excess = stored(growth * (rising + falling))
    slope = rising * (1 + growth) + falling
    return Energies(low, excess, span * weight * slope * jnp.exp(-excess / T))


def panel_width(low: Scalar, high: Scalar | NDArray, T: Array) -> Array:
    """The part of a panel that matters. It is never quite zero, where velocities would have infinite slopes."""
    return jnp.clip(high - low, 1e-30 * T, REACH * T)


@cache
def _maxwell_rule(points: int) -> tuple[NDArray, NDArray]:
    """Gauss's rule for int e^-t dt in the variable sqrt(t), in which a threshold's square root is smooth."""
    x, w = np.polynomial.legendre.leggauss(200)
    root = 7.5 * (x + 1)
    measure = 15 * w * root * np.exp(-(root**2))
    basis = [np.sqrt(measure)]
    for _ in range(points - 1):  # the orthonormal polynomials, times the measure's square root
        known, new = np.array(basis), root * basis[-1]
        new -= known.T @ (known @ new)
        basis.append(new / np.linalg.norm(new))
    nodes, vectors = np.linalg.eigh(np.array(basis) * root @ np.array(basis).T)
    return nodes**2, vectors[0] ** 2
