"""The dark matter's momentum distribution today, without back-reaction.

The momentum is q = p/T_ref, and f(q) is the occupation of each of the `dof` states:

    n = dof T_ref^3/(2 pi^2) int q^2 f dq

The `history` that resolves the yield resolves the spectrum too.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.errors import NoResultError
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.constants import ENTROPY_DENSITY_TODAY
from bayes_freezein.physics.constraints import log_redshift, rms_velocity
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model

TAIL = 1e-8
"""`momentum_grid` ends where number and kinetic energy per unit ln q fall to this share of their peaks."""
_SEARCH = 41


@jax.jit
def reference_temperature(model: Model, history: History) -> Array:
    """T_ref in GeV: the temperature at which a particle was made, redshifted to today, as a geometric mean.

    While g_s is constant and no entropy is injected, q is simply p/T at production.
    """
    share = jnp.array(history.channel_shares()).sum(axis=0)
    return jnp.exp(jnp.sum(share * (jnp.log(history.T) + log_redshift(model, history))) / share.sum())


@jax.jit
def distribution(model: Model, history: History, q: Array) -> Array:
    """The share of the particles per unit ln q. It holds even where the yield underflows."""
    p_per_q = reference_temperature(model, history) * jnp.exp(-log_redshift(model, history))
    shares = history.channel_shares()

    def at(q: Array) -> Array:
        total = jnp.zeros(())
        for channel, share in zip(model.channels, shares, strict=True):
            born = jax.vmap(channel.momentum_distribution, (0, 0, None))(q * p_per_q, history.T, model)
            if born is None:
                raise NoResultError(
                    f"{type(channel).__name__} gives a number of particles but not their momenta, "
                    "so it has no spectrum; use a decay or a cross section."
                )
            total += jnp.sum(share * born)
        return total

    return jax.lax.map(at, q) / jnp.array(shares).sum()


def spectrum(model: Model, history: History, q: Array | NDArray, log_yield: Scalar | None = None) -> Array:
    """f(q), normalised to today's ln Y: by default the one without back-reaction."""
    log_yield = history.log_free_yield() if log_yield is None else log_yield
    states = model.dark_matter.dof * reference_temperature(model, history) ** 3 / (2 * np.pi**2)
    return jnp.exp(log_yield) * ENTROPY_DENSITY_TODAY / states * distribution(model, history, q) / q**3


def momentum_grid(model: Model, history: History, points: int = 256) -> NDArray:
    """Values of q, evenly spaced in ln q, that cover the spectrum however narrow it is. Not traceable."""
    velocity = jax.jit(rms_velocity)(model, history)
    centre = 0.0 if velocity is None else np.log(velocity * model.mass / reference_temperature(model, history))
    low, high = centre - 30, centre + 30
    while True:
        log_q = np.linspace(low, high, _SEARCH)
        number = np.asarray(distribution(model, history, np.exp(log_q)))
        if not number.max() > 0:
            raise NoResultError("the spectrum's lines are too narrow to find; pass your own values of q.")
        energy = number * np.exp(2 * (log_q - centre))
        filled = np.flatnonzero((number >= TAIL * number.max()) | (energy >= TAIL * energy.max()))
        low, high = log_q[max(filled[0] - 1, 0)], log_q[min(filled[-1] + 1, _SEARCH - 1)]
        if high - low > 0.7 * (log_q[-1] - log_q[0]):
            return np.exp(np.linspace(low, high, points))
