"""NumPyro's NUTS kernel as compiled chunks of pure steps.

Each NUTS transition is preceded by a Metropolis jump to a draw from the survey's mixture. NUTS alone never
leaves a mode; the jumps give separate modes their right weights, and make successive draws nearly independent.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from bayes_freezein.bayes.mixture import Mixture
from bayes_freezein.bayes.target import Target, log_relaxed, log_relaxed_and_gradient

CHUNK = 125
"""Steps in one compiled call. The first chunk is the warm-up, which tunes the step size."""


class Jumps(NamedTuple):
    """A chunk's proposals. They do not depend on the chain, so the host draws them."""

    u: NDArray
    log_threshold: NDArray

    @classmethod
    def draw(cls, proposal: Mixture, rng: np.random.Generator) -> "Jumps":
        """One for each step."""
        return cls(proposal.draw(CHUNK, rng), -rng.exponential(size=CHUNK))


def _kernels(target: Target, start: Array, covariance: Array, acceptance: Array, seed: Array) -> tuple[Any, Any]:
    """The first state, and the transition, which takes its settings from the call that made that state."""
    initialise, transition = hmc(lambda u: -log_relaxed(target, u), algo="NUTS")
    state = initialise(
        ParamInfo(start, jnp.asarray(jnp.inf), jnp.zeros_like(start)),  # so the first jump is always taken
        num_warmup=CHUNK,
        step_size=0.5,
        inverse_mass_matrix=covariance,
        adapt_mass_matrix=False,
        dense_mass=True,
        target_accept_prob=acceptance,
        trajectory_length=None,
        rng_key=jnp.stack([jnp.uint32(0), seed.astype(jnp.uint32)]),
    )
    return state, transition


@jax.jit
def first_state(target: Target, start: Array, covariance: Array, seed: Array) -> list[Array]:
    """A chain's state before warm-up, as plain arrays."""
    state = _kernels(target, start, covariance, jnp.zeros(()), seed)[0]
    return [leaf.astype(leaf.dtype) for leaf in jax.tree.leaves(state)]


@jax.jit
def advance(
    target: Target, proposal: Mixture, acceptance: Array, leaves: list[Array], jumps: Jumps
) -> tuple[list[Array], dict[str, Array]]:
    """One chunk of one chain: the new state, and each step's position and statistics."""
    size = jumps.u.shape[1]
    template, transition = _kernels(target, jnp.zeros(size), jnp.eye(size), acceptance, jnp.zeros(()))

    def step(state: Any, jump: Jumps) -> tuple[Any, dict[str, Array]]:
        log_density, gradient = log_relaxed_and_gradient(target, jump.u)
        here, there = proposal.log_prob(jnp.stack([state.z, jump.u]))
        taken = log_density - there + state.potential_energy + here > jump.log_threshold
        moved = state._replace(z=jump.u, z_grad=-gradient, potential_energy=-log_density)
        state = transition(jax.tree.map(partial(jnp.where, taken), moved, state))
        statistics = {
            "u": state.z,
            "diverging": state.diverging,
            "energy": state.energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "jumped": taken,
        }
        return state, statistics

    state, statistics = jax.lax.scan(step, jax.tree.unflatten(jax.tree.structure(template), leaves), jumps)
    return jax.tree.leaves(state), statistics


advance_together = jax.jit(jax.vmap(advance, (None, None, None, 0, 0)))
"""All chains in lockstep."""
