"""A mixture of Gaussians: the proposal for importance sampling and jumps, and the variational guide."""

from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes.priors import LOG_ROOT_2_PI

COMPONENTS = 8


class Peak(NamedTuple):
    """Where some of the posterior is known to lie."""

    mean: NDArray
    covariance: NDArray


class Mixture(NamedTuple):
    """Arrays over components. They are NumPy's on the host and may be traced; methods serve both."""

    log_weights: Any
    means: Any
    factors: Any
    """Lower Cholesky factors of the covariances."""

    def log_components(self, u: Any) -> Any:
        """ln(weight x density) of each component, along a last axis."""
        xp = u.__array_namespace__()
        whitened = xp.einsum("kij,...kj->...ki", xp.linalg.inv(self.factors), u[..., None, :] - self.means)
        log_scale = xp.log(xp.linalg.diagonal(self.factors)).sum(axis=-1)
        return self.log_weights - log_scale - (whitened**2 / 2 + LOG_ROOT_2_PI).sum(axis=-1)

    def log_prob(self, u: Any) -> Any:
        """The log density."""
        return log_sum_exp(self.log_components(u))

    def draw(self, count: int, rng: np.random.Generator) -> NDArray:
        """Independent draws."""
        chosen = rng.choice(len(self.means), count, p=normalised(self.log_weights))
        return self.means[chosen] + np.einsum(
            "nij,nj->ni", self.factors[chosen], rng.normal(size=self.means[chosen].shape)
        )

    def local_covariance(self) -> NDArray:
        """The components' mean covariance, which leaves out the distances between separate peaks."""
        return np.einsum("k,kij->ij", normalised(self.log_weights), self.factors @ self.factors.mT)

    def moments(self) -> tuple[NDArray, NDArray]:
        """The overall mean and covariance."""
        weights = normalised(self.log_weights)
        offsets = self.means - weights @ self.means
        return weights @ self.means, self.local_covariance() + (weights * offsets.T) @ offsets

    def defensive(self) -> "Mixture":
        """With wider copies of each component and of the prior mixed in, which keeps importance weights bounded."""
        size = self.means.shape[1]
        return Mixture(
            np.concatenate([self.log_weights + np.log(0.85), self.log_weights + np.log(0.1), np.log([0.05])]),
            np.concatenate([self.means, self.means, np.zeros((1, size))]),
            np.concatenate([self.factors, 2.5 * self.factors, 1.3 * np.eye(size)[None]]),
        )


def log_sum_exp(logs: Any) -> Any:
    """Over the last axis."""
    xp = logs.__array_namespace__()
    peak = logs.max(axis=-1)
    return peak + xp.log(xp.exp(logs - peak[..., None]).sum(axis=-1))


def normalised(log_weights: NDArray) -> NDArray:
    """Weights that sum to one."""
    return np.exp(log_weights - log_sum_exp(log_weights))


def effective_size(log_weights: NDArray) -> float:
    """The number of independent draws that weighted ones are worth."""
    return float(1 / np.sum(normalised(log_weights) ** 2)) if np.isfinite(log_weights).any() else 0.0


def resample(log_weights: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Indices of equally weighted draws, by systematic resampling, in random order."""
    weights = np.cumsum(normalised(log_weights))
    return rng.permutation(np.searchsorted(weights / weights[-1], (np.arange(count) + rng.uniform(1e-9, 1)) / count))


def initial(size: int, peaks: list[Peak], rng: np.random.Generator) -> Mixture:
    """Components scattered over the given peaks. Beyond one dimension, some cover the prior instead."""
    homes = peaks + [Peak(np.zeros(size), np.eye(size))] * (size > 1 or not peaks)
    means, covariances = (np.stack(each) for each in zip(*islice(cycle(homes), COMPONENTS), strict=True))
    factors = np.linalg.cholesky(covariances)
    means += 0.5 * np.einsum("kij,kj->ki", factors, rng.normal(size=means.shape))
    return Mixture(np.full(COMPONENTS, -np.log(COMPONENTS)), means, factors)


def refit(mixture: Mixture, u: NDArray, log_weights: NDArray, steps: int = 12) -> Mixture:
    """Expectation-maximisation on weighted draws. A component with few of them stays near its old self."""
    counts = normalised(log_weights) * effective_size(log_weights)
    u, counts, inertia = u[counts > 1e-6], counts[counts > 1e-6], 0.3 * u.shape[1]
    for _ in range(steps):
        logs = mixture.log_components(u)
        shares = counts[:, None] * np.exp(logs - log_sum_exp(logs)[:, None])
        totals = shares.sum(axis=0)
        means = (shares.T @ u + 1e-3 * mixture.means) / (totals + 1e-3)[:, None]
        offsets = u[None] - means[:, None]
        scatter = (shares.T[:, :, None] * offsets).mT @ offsets
        old = mixture.factors @ mixture.factors.mT
        old = (old + old * np.eye(u.shape[1])) / 2  # keeps a component from flattening onto a few draws
        covariances = (scatter + 3 * inertia * old) / (totals + 3 * inertia)[:, None, None]
        mixture = Mixture(np.log((totals + 1) / (totals + 1).sum()), means, np.linalg.cholesky(covariances))
    return mixture
