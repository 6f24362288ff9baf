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
from bayes_freezein.physics import constraints
from bayes_freezein.physics.constraints import Limits
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model

ExtraTerm = Callable[[Mapping[str, Scalar]], Scalar]
SIGMAS_AT_95 = 1.959964


class Relaxation(NamedTuple):
    """How gentle the walls are."""

    softness: Scalar
    """1 at first; halved until enough draws are kept."""
    spreads: Array
    """The posterior's sd in each pivot's free coordinate, and last in ln omega_h2."""
    log_floor: Scalar
    """The level of the relaxed density where the model is invalid."""


def everything(model: Model, log_omega_h2: Scalar) -> dict[str, Scalar]:
    """What a user's own term is given."""
    return model.values() | model.derived() | {"omega_h2": jnp.exp(log_omega_h2)}


def shoulder(excess: Scalar, width: Scalar) -> Array:
    """A log density that falls off beyond a wall like a Gaussian of this width, and then only linearly."""
    return -2 * (jnp.sqrt(1 + (excess / width) ** 2 / 2) - 1)


class Likelihood(eqx.Module):
    """The relic density, and optionally the Lyman-alpha forest, nucleosynthesis and a user's own term."""

    observed: Scalar
    error: Scalar
    """With any theory error."""
    limits: Limits
    constraint_weight: Scalar
    """1, or 0 to see the posterior without the constraints."""
    upper_limit: bool = eqx.field(static=True)
    constraints: tuple[str, ...] = eqx.field(static=True)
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

    def constraint_terms(
        self, model: Model, history: History, log_omega_h2: Scalar, softness: Scalar
    ) -> dict[str, Array]:
        """Each constraint's exact and relaxed log likelihood.

        A published 95% limit is taken as that of a half-Gaussian in a quantity that vanishes for cold dark
        matter in a standard history: the warm share over m_wdm, Delta N_eff, and the lifetime 1/T^2 of what reheats
        the plasma.
        """
        ratios = {}
        if "lyman_alpha" in self.constraints:
            velocity = constraints.rms_velocity(model, history)
            assert velocity is not None
            ratios["lyman_alpha"] = constraints.warmth(velocity, log_omega_h2, self.limits)[None]
        if "bbn" in self.constraints:
            ratios["bbn"] = constraints.bbn_ratios(model, history, self.limits)
        return {name: _half_gaussian(SIGMAS_AT_95 * each, 1 / softness) for name, each in ratios.items()}


def _half_gaussian(sigmas: Array, knee: Scalar) -> Array:
    """The log likelihood, and a relaxed one that beyond `knee` falls only as a power."""
    sigmas = jnp.minimum(sigmas, 1e100)
    gentle = -(jnp.minimum(sigmas, knee) ** 2) / 2 - knee**2 * jnp.log(jnp.maximum(sigmas / knee, 1))
    return jnp.stack([-(sigmas**2) / 2, gentle]).sum(axis=1)
