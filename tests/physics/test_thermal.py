"""Thermal averages against their series in Bessel functions."""

import jax
import numpy as np
import pytest
from comparing import approx
from scipy.special import kve, roots_genlaguerre

from bayes_freezein.physics.thermal import STATISTICS, Equilibrium, Pairs

moment = jax.jit(lambda gas, z, order: gas.moment(z, order), static_argnums=(0, 2))
pair_density = jax.jit(lambda kind, x, z: Pairs((kind,) * len(x), x).moment(z, 1), static_argnums=0)


@pytest.mark.parametrize("statistics", STATISTICS)
def test_a_species_follows_its_series(statistics):
    z, k = np.geomspace(0.1, 1e8, 37), np.arange(1, 400)[:, None]
    terms = STATISTICS[statistics] ** (k - 1) * np.exp((1 - k) * z)
    scaled = np.minimum(k * z, 1e9)  # SciPy gives up beyond; those terms are zero
    first, third = z * kve(1, scaled) / k, 3 * z**2 * kve(2, scaled) / k**2
    assert moment(Equilibrium(statistics), z, 1) == approx((terms * first).sum(axis=0), rel=1e-7)
    assert moment(Equilibrium(statistics), z, 3) == approx((terms * third).sum(axis=0), rel=1e-7)


@pytest.mark.parametrize("statistics", STATISTICS)
def test_pairs_follow_their_double_series(statistics):
    """f1 f2 = sum of sign^(a+b) exp(-a E1 - b E2), and each term gives z^2 K1(k)/k with k = |a p1 + b p2|."""
    x, (t, weights) = np.array([1e-8, 0.05, 0.5, 3.0, 40.0, 1e5]), roots_genlaguerre(8, 1.0)
    a, b = np.array([(a, b) for a in range(1, 301) for b in range(1, 300 // a + 1)]).T[..., None, None]
    for gap in (0.7, 3.0, 20.0):  # between the pair's threshold and the dark matter's
        z = 2 * x[:, None] + gap + t
        k = np.sqrt(a * b * z**2 + ((a - b) * x[:, None]) ** 2)
        terms = STATISTICS[statistics] ** (a + b - 2) * z**2 * kve(1, k) * np.exp(z - k) / k
        assert pair_density(statistics, x, z) @ weights == approx(terms.sum(axis=0) @ weights, rel=3e-4)
