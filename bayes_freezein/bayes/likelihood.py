"""The data's log likelihood, and a gentler version of it for samplers to explore.

A wall that is a hundred times steeper than the posterior is wide makes NUTS diverge. So each term also has a
*relaxed* form that is never below the exact one. Samplers explore the relaxed density, and keeping each draw
with probability exact/relaxed then leaves exactly the posterior.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bayes_freezein.bayes.priors import LOG_ROOT_2_PI
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.constraints.base import Constraint
from bayes_freezein.physics.prediction import Prediction

ExtraTerm = Callable[[Mapping[str, Scalar]], Scalar]


class Relaxation(NamedTuple):
    """How gentle the walls are."""

    softness: Scalar
    """1 at first; halved until enough draws are kept."""
    spreads: Array
    """The posterior's sd in each pivot's free coordinate, and last in ln omega_h2."""
    log_floor: Scalar
    """The level of the relaxed density where the model is invalid."""


def shoulder(excess: Scalar, width: Scalar) -> Array:
    """A log density that falls off beyond a wall like a Gaussian of this width, and then only linearly."""
    return -2 * (jnp.sqrt(1 + (excess / width) ** 2 / 2) - 1)


class Likelihood(eqx.Module):
    """The relic density, and any constraints and user's own term."""

    observed: Scalar
    error: Scalar
    """With any theory error."""
    constraints: dict[str, Constraint]
    constraint_weight: Scalar
    """1, or 0 to see the posterior without the constraints."""
    upper_limit: bool = eqx.field(static=True)
    extra: ExtraTerm | None = eqx.field(static=True)

    @property
    def width(self) -> float:
        """The datum's relative error."""
        return float(self.error / self.observed)

    def relic(self, log_omega_h2: Scalar) -> Array:
        """A normalised Gaussian in omega_h2; as an upper limit, 1 below the observed value."""
        pull = (jnp.exp(jnp.minimum(log_omega_h2, 100.0)) - self.observed) / self.error
        if self.upper_limit:
            return -(jnp.maximum(pull, 0) ** 2) / 2
        return -(pull**2) / 2 - jnp.log(self.error) - LOG_ROOT_2_PI

    def relaxed_relic(self, log_omega_h2: Scalar, relaxation: Relaxation) -> Array:
        """The same, with a shoulder above the observed value."""
        excess = log_omega_h2 - jnp.log(self.observed)
        gentle = self.relic(jnp.log(self.observed)) + shoulder(excess, relaxation.softness * relaxation.spreads[-1] / 2)
        return jnp.where(excess > 0, jnp.maximum(self.relic(log_omega_h2), gentle), self.relic(log_omega_h2))

    def constraint_terms(self, prediction: Prediction, softness: Scalar) -> dict[str, Array]:
        """Each constraint's exact and relaxed log likelihood."""
        exact = {name: constraint.log_likelihood(prediction) for name, constraint in self.constraints.items()}
        return {name: jnp.stack([log, _relaxed(log, knee=1 / softness)]) for name, log in exact.items()}


def _relaxed(log_likelihood: Array, knee: Scalar) -> Array:
    """The same down to that of `knee` standard deviations, and from there on only the logarithm of a power."""
    at_knee = -(knee**2) / 2
    return jnp.maximum(log_likelihood, at_knee) + at_knee * jnp.log(jnp.maximum(log_likelihood / at_knee, 1))
