"""The Boltzmann system as the paper's losses see it: one function of the clock across the whole history.

For the paper's model a tick is z = ln(m/T), less ln m. Every function takes one tick.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics import kronrod
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import boltzmann, logarithmic
from bayes_freezein.physics.background import Moment
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn.survey import MARGIN
from bayes_freezein.pinn.yields import TIGHT_COUPLING
from bayes_freezein.solvers.quadrature import spread

_HALVINGS = 4  # of each panel, for the bound's integral


def moment(model: Model, clock: Scalar, state: Array) -> Moment:
    """The universe at a tick, given the background's state."""
    return boltzmann.background_of(model).at(clock, state)


def growth(model: Model, clock: Scalar, W: Array, state: Array) -> Array:
    """dW/d clock for each species. The paper's Eq. 18 is a network's slope less this."""
    terms = boltzmann.slowed(boltzmann.terms(model, moment(model, clock, state)), model.wiring, TIGHT_COUPLING)
    return logarithmic.net_growth(terms.log_forward, terms.log_backward, model.wiring, W)


def span(model: Model) -> tuple[Array, Array]:
    """The first and the last tick."""
    return boltzmann.span(model, boltzmann.background_of(model))


def initial_W(model: Model) -> Array:
    """Each species' W at the first tick."""
    return boltzmann.initial(model, boltzmann.background_of(model)).W


def has_initial_yield(model: Model) -> bool:
    """Whether Y starts from a given value, as the paper's does, and not from nothing."""
    return boltzmann.background_of(model).gives_initial_yield


def log_yields_today(model: Model, W: Array, state: Array) -> Array:
    """Each species' ln(n/s) today, from the unknowns at the last tick."""
    return boltzmann.today(model.wiring, W, moment(model, span(model)[1], state))


def bound(model: Model, unknowns: Callable[[Array], tuple[Array, Array]]) -> Array:
    """For the paper's model, the bound on the last W of any function from a tick to (W, state).

    A function with residual r solves the equation exactly with an extra source Y r. So its last Y is off by at most
    its first Y's error plus the integral of Y |r|. That is taken on Gauss-Kronrod points, which no training has seen.
    """
    edges = boltzmann.edges(model, boltzmann.background_of(model))
    inner, weights = spread(edges, _HALVINGS, kronrod.KRONROD)
    clock, weights = jnp.concatenate([edges[:1], inner, edges[-1:]]), jnp.pad(weights, 1)
    (W, state), (slope, _) = jax.jvp(jax.vmap(unknowns), (clock,), (jnp.ones_like(clock),))
    residuals = slope - jax.vmap(growth, (None, 0, 0, 0))(model, clock, W, state)
    at_start = jnp.abs(jnp.exp(W[0] - W[-1]) - jnp.exp(initial_W(model) - W[-1]))
    relative = MARGIN * (at_start + weights @ (jnp.exp(W - W[-1]) * jnp.abs(residuals))).sum()
    return jnp.where(relative < 1, -jnp.log1p(-relative), jnp.inf)
