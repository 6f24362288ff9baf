"""A quick estimate of the yield at any coupling, to steer searches through regions that need no accuracy."""

import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.history import History


def rough_log_yield(history: History) -> Array:
    """Today's ln Y from sudden decoupling, low by a factor of up to a few.

    Take what is made up to some moment, but no more than Y_eq, let only the losses act from then on, and choose
    the moment that leaves the most.
    """
    terms = history.terms
    if terms.log_single is None and terms.log_pair is None:
        return history.log_free_yield()

    def accumulate(log: Array | None, reverse: bool) -> Array | float:
        log_dz = jnp.log(jnp.maximum(history.dz, 1e-300))
        return LOG_ZERO if log is None else jax.lax.cumlogsumexp(log + log_dz, reverse=reverse)

    W = jnp.minimum(accumulate(terms.log_source, False), terms.log_equilibrium)
    depth = jnp.exp(jnp.minimum(accumulate(terms.log_single, True), 100.0))
    return jnp.max(W - depth - jax.nn.softplus(W + accumulate(terms.log_pair, True))) - history.log_dilution
