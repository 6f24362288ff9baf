"""The modified Bessel functions K1 and K2, exponentially scaled, to float64 precision for any x > 0."""

from math import factorial

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from bayes_freezein.numerics.types import Scalar

_SPLIT = 2.0

# Below the split: the ascending series in x^2/4 (Abramowitz and Stegun 9.6.11).
_K = np.arange(12)
_DIGAMMA = np.concatenate([[0.0], np.cumsum(1 / (_K + 1.0))]) - np.euler_gamma
_I0 = np.array([1 / factorial(k) ** 2 for k in _K])
_I1 = _I0 / (_K + 1)


def _large_argument(order: int) -> NDArray:
    """sqrt(x) e^x K(x) above the split, as a polynomial in 2 split/x - 1, from K = int e^(-x cosh t) cosh nt."""

    def scaled(u: NDArray) -> NDArray:
        x, step = 2 * _SPLIT / (u[:, None] + 1), 0.125
        t = (np.arange(80) + 0.5) * step / np.sqrt(x)
        return step * np.sum(np.exp(-2 * x * np.sinh(t / 2) ** 2) * np.cosh(order * t), axis=1)

    return Chebyshev.interpolate(scaled, 20).convert(kind=Polynomial).coef


_LARGE = _large_argument(0), _large_argument(1)


def horner(coefficients: NDArray | Array, x: Array) -> Array:
    """A polynomial, constant term first, unrolled so that the compiler fuses it."""
    total = jnp.zeros_like(x) + coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _k0e_k1e(x: Scalar) -> tuple[Array, Array]:
    below = x < _SPLIT
    small, large = jnp.where(below, x, _SPLIT), jnp.where(below, _SPLIT, x)
    y, log, scale = small**2 / 4, jnp.log(small / 2), jnp.exp(small)
    k0 = horner(_I0 * _DIGAMMA[:-1], y) - log * horner(_I0, y)
    k1 = 1 / small + small / 2 * (log * horner(_I1, y) - horner(_I1 * (_DIGAMMA[:-1] + _DIGAMMA[1:]) / 2, y))
    far0, far1 = (horner(coefficients, 2 * _SPLIT / large - 1) / jnp.sqrt(large) for coefficients in _LARGE)
    return jnp.where(below, scale * k0, far0), jnp.where(below, scale * k1, far1)


def k1e(x: Scalar) -> Array:
    """e^x K1(x)."""
    return _k0e_k1e(x)[1]


def k2e(x: Scalar) -> Array:
    """e^x K2(x)."""
    k0, k1 = _k0e_k1e(x)
    return k0 + 2 * k1 / x
