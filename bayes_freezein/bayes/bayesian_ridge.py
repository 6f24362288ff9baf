"""The point at which the Bayesian PINN's network is fitted: on the data, where the KL term is least.

For a narrow guide, the part of that term which depends on mu is minus the log prior in the guide's
coordinates.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpy.typing import NDArray

from bayes_freezein import pinn
from bayes_freezein.bayes.bayesian_loss import Priors, constrain, to_support
from bayes_freezein.bayes.priors import Family
from bayes_freezein.errors import FreezeInError, NoResultError
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn.problems import solutions

SEARCH_TOLERANCE = 1e-5
DIFFERENCE = 0.01
"""The step of the miss's differences, in prior widths. It is far above the networks' own errors."""
CONVERGED = 3e-4
ROUNDS = 60
_ONE_SIGMA = np.array([0.15865525393145707, 0.5, 0.8413447460685429])


@jax.jit
def prior_scales(priors: Priors) -> tuple[Array, Array]:
    """Each prior's median and width in unconstrained coordinates."""

    def quantiles(prior: dist.Distribution) -> Array:
        try:
            return to_support(prior).inv(prior.icdf(_ONE_SIGMA))
        except NotImplementedError, ImportError:
            return jnp.quantile(to_support(prior).inv(prior.sample(jax.random.key(0), (4096,))), _ONE_SIGMA)

    low, median, high = jnp.stack([quantiles(priors[name]()) for name in sorted(priors)], axis=1)
    return median, jnp.abs(high - low) / 2


@dataclass
class Ridge:
    """The parameters that give the target. Points y are in prior widths from the priors' medians."""

    model: Model
    priors: Priors
    target: float

    def __post_init__(self) -> None:
        self.names = sorted(self.priors)
        self.centre, self.width = jax.device_get(prior_scales(self.priors))
        self._miss = cache(self._solve)

    def fit(self, tolerance: float, seed: int) -> tuple[pinn.Fit, NDArray]:
        """The network at the point of least KL, and that point's unconstrained coordinates."""
        known, y = self.model.parameters(), np.zeros(len(self.names))
        lead = next((i for i, name in enumerate(self.names) if known[name].power), 0)
        if len(y) == 1:
            y = np.random.default_rng(seed).normal(size=1)
        else:  # the search ignores the seed, so that every seed finds the same point
            with suppress(NoResultError):
                y = self._inverse(y, lead, SEARCH_TOLERANCE, 0)[1]
            y = self._least_divergent(y)
            lead = int(np.argmax(np.abs(self._slopes(y))))
        fit, y = self._inverse(y, lead, tolerance, seed)
        return fit, self.centre + self.width * y

    def values(self, y: NDArray) -> dict[str, float]:
        """The parameters at a point."""
        return {name: float(value) for name, value in self._prior(y)[0][1].items()}

    def _prior(self, y: NDArray) -> tuple[tuple[Array, dict[str, Array]], Array]:
        return _divergence(self.centre + self.width * y, self.priors)

    def _inverse(self, y: NDArray, index: int, tolerance: float, seed: int) -> tuple[pinn.Fit, NDArray]:
        """Reach the ridge along one parameter."""
        name, values = self.names[index], self.values(y)
        for fit in solutions(self.model.replace(values), name, self.target, values[name], tolerance, seed):
            if np.isfinite(u := float(_unconstrain(self.priors[name], fit.value))):
                return fit, np.where(np.arange(len(y)) == index, (u - self.centre) / self.width, y)
        raise NoResultError(f"the data need {name} = {fit.value:.6g}, outside its prior; widen the prior.")

    def _solve(self, *y: float) -> float:
        model = self.model.replace(self.values(np.array(y)))
        return float(_log_omega_h2(model, pinn.forward(model, tolerance=SEARCH_TOLERANCE).log_yields)) - self.target

    def _slopes(self, y: NDArray) -> NDArray:
        steps = DIFFERENCE * np.eye(len(y))
        return np.array([self._miss(*y + step) - self._miss(*y - step) for step in steps]) / (2 * DIFFERENCE)

    def _least_divergent(self, y: NDArray) -> NDArray:
        """Newton's steps on the linearised ridge, taking the divergence's Hessian in y as the identity.

        Each is shortened until it lowers the divergence plus a multiple of the miss.
        """

        def merit(y: NDArray, weight: float) -> float:
            try:
                return float(self._prior(y)[0][0]) + weight * abs(self._miss(*y))
            except FreezeInError:
                return np.inf

        for _ in range(ROUNDS):
            normal, gradient = self._slopes(y), self.width * np.asarray(self._prior(y)[1])
            multiplier = (self._miss(*y) - normal @ gradient) / (normal @ normal + 1e-12)
            step, weight = -gradient - multiplier * normal, 1.5 * abs(multiplier)
            step /= max(1.0, np.abs(step).max() / 2)
            while np.abs(step).max() > CONVERGED and not merit(y + step, weight) < merit(y, weight):
                step /= 2
            if np.abs(step).max() <= CONVERGED:
                return y
            y = y + step
        raise NoResultError("no values within the priors were found to give the observed density; widen the priors.")


@jax.jit
@partial(jax.value_and_grad, has_aux=True)
def _divergence(u: Array, priors: Priors) -> tuple[Array, dict[str, Array]]:
    values = constrain(priors, u)
    log_densities = [
        priors[name]().log_prob(value) + to_support(priors[name]()).log_abs_det_jacobian(u[i], value)
        for i, (name, value) in enumerate(values.items())
    ]
    return -jnp.array(log_densities).sum(), values


@jax.jit
def _unconstrain(prior: Family, value: Array) -> Array:
    return jnp.where(prior().support(value), to_support(prior()).inv(value), jnp.nan)


_log_omega_h2 = jax.jit(Model.total_log_omega_h2)
