"""The Boltzmann system as the networks see it: one species, against the paper's z = ln(m/T).

That takes a plasma that only cools, whose clock is z less ln m. Every function takes one z.
"""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from bayes_freezein.errors import InputError
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import boltzmann, logarithmic
from bayes_freezein.physics.background import Moment
from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.wiring import DARK_MATTER, Reaction, Wiring


class Terms(NamedTuple):
    """The coefficients at one z, summed over the channels of each order, so that most models share their shape."""

    log_source: Array
    log_single: Array | None
    log_pair: Array | None


class Start(NamedTuple):
    """The initial condition."""

    W: Array
    state: Array
    converges: Array


def require_supported(model: Model) -> None:
    """Refuse a model that is not of this kind."""
    if model.species or not boltzmann.background_of(model).only_cools:
        raise InputError(
            "a PINN takes one species in a plasma that only cools, so no [[species]] and no reheating; "
            "use the default solver, and nuts or svi."
        )


def temperature(model: Model, z: Scalar) -> Array:
    """T at z."""
    return jnp.exp(jnp.log(model.mass) - z)


def moment(model: Model, z: Scalar, state: Array) -> Moment:
    """The universe at z, given the background's state."""
    return boltzmann.background_of(model).at(z - jnp.log(model.mass), state)


def terms(model: Model, z: Scalar, state: Array) -> Terms:
    """The equation's coefficients, given the background's state."""
    each = boltzmann.terms(model, moment(model, z, state))
    single, pair = (each.log_loss(model.wiring, species=0, order=order) for order in (1, 2))
    return Terms(reduce(jnp.logaddexp, each.log_forward), single, pair)


def growth(terms: Terms, W: Scalar) -> Array:
    """dW/dz. The sums are taken as one channel that makes particles, and one for each order that destroys them."""
    losses = {order: log for order, log in ((1, terms.log_single), (2, terms.log_pair)) if log is not None}
    wiring = Wiring((DARK_MATTER,), tuple(Reaction(0, None, order) for order in (None, *losses)), (0,))
    log_forward = (terms.log_source, *(jnp.asarray(LOG_ZERO) for _ in losses))
    return logarithmic.net_growth(log_forward, (None, *losses.values()), wiring, jnp.asarray(W)[None])[0]


def span(model: Model) -> tuple[Array, Array]:
    """The first and the last z."""
    first, last = boltzmann.span(model, boltzmann.background_of(model))
    return first + jnp.log(model.mass), last + jnp.log(model.mass)


def edges(model: Model) -> Array:
    """The panels' edges in z."""
    return boltzmann.edges(model, boltzmann.background_of(model)) + jnp.log(model.mass)


def initial_state(model: Model) -> Array:
    """The background's state at the first z. It is empty while entropy is conserved."""
    return boltzmann.background_of(model).initial_state()


def initial(model: Model) -> Start:
    """The unknowns at the first z."""
    start = boltzmann.initial(model, boltzmann.background_of(model))
    return Start(start.W[0], initial_state(model), start.converges)


def has_initial_yield(model: Model) -> bool:
    """Whether Y starts from a given value, as the paper's does, and not from nothing."""
    return boltzmann.background_of(model).gives_initial_yield


def log_yield_today(model: Model, W: Scalar, state: Array) -> Array:
    """ln(n/s) today, from the unknowns at the last z."""
    return jnp.asarray(W - moment(model, span(model)[1], state).log_entropy)
