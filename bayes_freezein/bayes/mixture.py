"""Weighted draws, and a mixture of Gaussians that is fitted to them by expectation-maximisation."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

_LOG_ROOT_2_PI = 0.5 * np.log(2 * np.pi)
_EM_STEPS = 25
_FEW_DRAWS = 20  # a component with no more than these clings to their clump, and is widened
_NARROWEST_NOISE = 0.1  # a smaller variance is never put down to sampling noise


class Mixture(NamedTuple):
    """Arrays over components. They are NumPy's on the host, and may be traced."""

    log_weights: Any
    means: Any
    factors: Any
    """Square roots of the covariances: a draw is mean + factor @ noise."""
    inverses: Any
    log_volumes: Any
    """ln of each factor's determinant."""

    @classmethod
    def of(cls, log_weights: NDArray, means: NDArray, factors: NDArray) -> "Mixture":
        """With the inverses and determinants worked out."""
        return cls(log_weights, means, factors, np.linalg.inv(factors), np.linalg.slogdet(factors)[1])

    @classmethod
    def standard(cls, size: int) -> "Mixture":
        """The standard Normal."""
        return cls.of(np.zeros(1), np.zeros((1, size)), np.eye(size)[None])

    def whitened(self, u: Any) -> Any:
        """The noise that gives `u`, for each component along the last axis but one."""
        return (self.inverses @ (u[..., None, :] - self.means)[..., None])[..., 0]

    def log_components(self, u: Any) -> Any:
        """ln(weight x density) of each component, along a last axis."""
        return self.log_weights - self.log_volumes + log_normal(self.whitened(u))

    def log_responsibilities(self, u: Array) -> Array:
        """ln of each component's share of the density at a point, in traced code."""
        return jax.nn.log_softmax(self.log_components(u))

    def log_prob(self, u: NDArray) -> NDArray:
        """The log density."""
        return logsumexp(self.log_components(u), axis=-1)

    def draw(self, count: int, rng: np.random.Generator) -> NDArray:
        """Independent draws."""
        chosen = rng.choice(len(self.means), count, p=softmax(self.log_weights))
        noise = rng.normal(size=self.means[chosen].shape)
        return self.means[chosen] + (self.factors[chosen] @ noise[..., None])[..., 0]


def log_normal(z: Any) -> Any:
    """The standard Normal's log density, over the last axis."""
    return -(z**2 / 2 + _LOG_ROOT_2_PI).sum(axis=-1)


def log_mean(log_weights: NDArray) -> float:
    """ln of the mean weight."""
    return float(logsumexp(log_weights) - np.log(len(log_weights)))


def effective_size(log_weights: NDArray) -> float:
    """The number of independent draws that weighted ones are worth (Kish's)."""
    return float(1 / np.sum(softmax(log_weights) ** 2)) if np.isfinite(log_weights).any() else 0.0


def resample(log_weights: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Indices of equally weighted draws, by systematic resampling, in random order."""
    cumulative = np.cumsum(softmax(log_weights))
    positions = (np.arange(count) + rng.uniform(1e-9, 1)) / count
    return rng.permutation(np.searchsorted(cumulative / cumulative[-1], positions))


def distance(draws: NDArray, others: NDArray, log_weights: NDArray | None = None) -> float:
    """Kolmogorov's: the largest difference between two samples' distribution functions. `others` may be weighted."""
    order = np.argsort(others)
    weights = softmax(np.zeros(len(others)) if log_weights is None else log_weights[order])
    ranks = np.searchsorted(np.sort(draws), others[order]) / len(draws)
    return float(np.abs(ranks - (np.cumsum(weights) - weights / 2))[weights > 0].max())


def fit(
    u: NDArray, worth: float, components: int, rng: np.random.Generator, outliers: NDArray | None = None
) -> Mixture:
    """A mixture for the rows of `u`, which together are `worth` that many independent draws.

    It has fewer `components` than asked for if some would be left with too few rows. One of them starts
    among the `outliers`, if there are any.
    """
    responsibilities = _clusters(
        u, components, rng.choice(u if outliers is None or not len(outliers) else outliers), rng
    )
    for _ in range(_EM_STEPS if components > 1 else 0):
        mixture = _moments(u, responsibilities, worth)
        responsibilities = softmax(mixture.log_components(u), axis=1)
    mixture = _moments(u, responsibilities, worth)
    counts = worth * np.exp(mixture.log_weights)
    factors = [_without_noise(factor, count) for factor, count in zip(mixture.factors, counts, strict=True)]
    widening = np.sqrt(1 + _FEW_DRAWS / counts * (len(counts) > 1))[:, None, None]
    return Mixture.of(mixture.log_weights, mixture.means, widening * np.array(factors))


def _clusters(u: NDArray, count: int, first: NDArray, rng: np.random.Generator) -> NDArray:
    """Each row's membership of clusters whose centres lie far apart, as in k-means++."""
    widths = u.std(axis=0) + 1e-300
    scaled = u / widths
    distances = [np.sum((scaled - first / widths) ** 2, axis=1)]
    while len(distances) < count and (nearest := np.min(distances, axis=0)).any():
        distances.append(np.sum((scaled - rng.choice(scaled, p=nearest / nearest.sum())) ** 2, axis=1))
    return np.eye(len(distances))[np.argmin(distances, axis=0)]


def _moments(u: NDArray, responsibilities: NDArray, worth: float) -> Mixture:
    """Each component's moments. Correlations shrink towards zero where few draws support them."""
    responsibilities = responsibilities[:, responsibilities.sum(axis=0) > 2]
    totals = responsibilities.sum(axis=0)
    means = responsibilities.T @ u / totals[:, None]
    offsets = u - means[:, None]
    covariances = (responsibilities.T[..., None] * offsets).mT @ offsets / totals[:, None, None]
    variances = covariances * np.eye(u.shape[1]) + np.diag(1e-8 * u.var(axis=0) + 1e-30)
    shrinkage = (1 / (1 + worth * totals / len(u)))[:, None, None]
    factors = np.linalg.cholesky((1 - shrinkage) * covariances + shrinkage * variances)
    return Mixture.of(np.log(totals / totals.sum()), means, factors)


def _without_noise(factor: NDArray, count: float) -> NDArray:
    """The factor with the prior's unit variance in each direction in which `count` draws cannot tell them apart.

    Draws from the prior itself scatter the variances over Marchenko and Pastur's range. With dozens of parameters
    that scatter would ruin the fit.
    """
    directions, widths, _ = np.linalg.svd(factor)
    scatter = np.sqrt(min(len(factor) / count, 1))
    is_noise = (np.abs(widths - 1) < scatter) & (widths**2 > _NARROWEST_NOISE)
    return directions * np.where(is_noise, 1.0, widths)
