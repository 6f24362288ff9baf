"""A stable species' momentum distribution today, without back-reaction.

The momentum is q = p/T_ref, and f(q) is the occupation of each of the `dof` states:

    n = dof T_ref^3/(2 pi^2) int q^2 f dq

Each particle only redshifts after its birth, so f sums the distributions at birth over the history. Particles from the
plasma are born with a broad distribution, which the points that resolve the yield resolve too. A parent or a field that
decays at rest gives a narrow line instead. Each momentum today then comes from one moment, and gets points of its own
around that moment.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.errors import NoResultError
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.background import Moment
from bayes_freezein.physics.constants import ENTROPY_DENSITY_TODAY
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.base import Line, Production

TAIL = 1e-8
"""`momentum_grid` ends where number and kinetic energy per unit ln q fall to this share of their peaks."""
_SEARCH_POINTS = 41
"""The points in each pass of that search. More would find narrower lines, and make each pass slower."""
_SEARCH_REACH = 30.0
"""The first pass reaches this far in ln q to either side of the rms momentum."""
_SETTLED = 0.7
"""The search ends with the first pass that keeps more than this share of its range."""
_LINE_POINTS = 600
"""The points around a line. They are evenly spaced in asinh(distance over the line's width), up to 0.07 apart."""
_LAST_GROWTH = 1e-3
"""A mean square velocity has converged if, at the history's end, it grows by less than this share per tick."""


def log_redshift(moment: Moment, history: History) -> Array:
    """ln(a/a_today) at some moments of a history."""
    return (np.log(ENTROPY_DENSITY_TODAY) + moment.log_volume - history.last.log_entropy) / 3


class Velocity(NamedTuple):
    """The rms of a species' p/m today."""

    rms: Array
    converges: Array
    """False if the few particles that are made last dominate it, so that it depends on where the history ends."""


def rms_velocity(model: Model, history: History, species: int = 0) -> Velocity | None:
    """The rms of p/m today. None if one of the species' channels defines no spectrum."""
    moments = history.terms.moment
    shares = history.budget(species).shares()
    terms = jnp.zeros_like(history.weights)
    for index, share in shares.items():
        p2 = jax.vmap(partial(_mean_square_momentum, model, model.channels[index]))(moments)
        if p2 is None:
            return None
        terms += share * p2 * jnp.exp(2 * log_redshift(moments, history))
    mean_square = terms.sum() / sum(share.sum() for share in shares.values())
    last = jnp.argmax(jnp.where(history.weights > 0, history.clock, -jnp.inf))  # the last panels may have no width
    still_grows = terms[last] / history.weights[last] > _LAST_GROWTH * terms.sum()
    return Velocity(jnp.sqrt(mean_square) / model.particles[species].mass, ~still_grows)


@partial(jax.jit, static_argnames="species")
def reference_temperature(model: Model, history: History, species: int = 0) -> Array:
    """T_ref in GeV: the temperature at which a particle was made, redshifted to today, as a geometric mean.

    While g_s is constant and no entropy is injected, q is simply p/T at production.
    """
    share = jnp.array(list(history.budget(species).shares().values())).sum(axis=0)
    log_T_today = jnp.log(history.T) + log_redshift(history.terms.moment, history)
    return jnp.exp(jnp.sum(share * log_T_today) / share.sum())


@partial(jax.jit, static_argnames="species")
def distribution(model: Model, history: History, q: Array, species: int = 0) -> Array:
    """The share of a species' particles per unit ln q, at each q. It is valid even where the yield underflows."""
    budget = history.budget(species)
    shares = budget.shares()

    def from_channel(index: int, log_source: Array, p_today: Array) -> Array:
        channel = model.channels[index]
        moments = history.terms.moment
        share = shares[index]
        if channel.makes_line:
            line = spectral_lines(model, channel, moments)
            moments, share = _around_line(history, line, log_source - budget.log_total(), p_today)
        p = p_today * jnp.exp(-log_redshift(moments, history))
        return jnp.sum(share * jax.vmap(partial(_at_birth, model, channel))(p, moments))

    def at(p_today: Array) -> Array:
        sources = zip(budget.channels, budget.log_channel_sources, strict=True)
        return jnp.array([from_channel(index, log_source, p_today) for index, log_source in sources]).sum()

    p_today = q * reference_temperature(model, history, species)
    return jax.lax.map(at, p_today) / jnp.array(list(shares.values())).sum()


def spectrum(model: Model, history: History, q: Array | NDArray, log_yield: Scalar, species: int = 0) -> Array:
    """f(q), normalised to the species' ln(n/s) today."""
    states = model.particles[species].dof * reference_temperature(model, history, species) ** 3 / (2 * np.pi**2)
    return jnp.exp(log_yield) * ENTROPY_DENSITY_TODAY / states * distribution(model, history, q, species) / q**3


def momentum_grid(model: Model, history: History, points: int = 256, species: int = 0) -> NDArray:
    """Values of q, evenly spaced in ln q, that cover the spectrum however narrow it is.

    It zooms in on the range in which the spectrum is above `TAIL`, and so cannot be traced.
    """
    velocity = jax.jit(rms_velocity, static_argnames="species")(model, history, species=species)
    T_ref = reference_temperature(model, history, species)
    centre = 0.0 if velocity is None else np.log(velocity.rms * model.particles[species].mass / T_ref)
    low, high = centre - _SEARCH_REACH, centre + _SEARCH_REACH
    while True:
        log_q = np.linspace(low, high, _SEARCH_POINTS)
        number = np.asarray(distribution(model, history, np.exp(log_q), species))
        if not number.max() > 0:
            raise NoResultError("the spectrum's lines are too narrow to find; pass your own values of q.")
        energy = number * np.exp(2 * (log_q - centre))
        is_filled = (number >= TAIL * number.max()) | (energy >= TAIL * energy.max())
        filled = np.flatnonzero(is_filled).tolist()
        low = log_q[max(filled[0] - 1, 0)]
        high = log_q[min(filled[-1] + 1, _SEARCH_POINTS - 1)]
        if high - low > _SETTLED * (log_q[-1] - log_q[0]):
            return np.exp(np.linspace(low, high, points))


def spectral_lines(model: Model, channel: Production, moments: Moment) -> Line:
    """The momentum and the width of a channel's line, at each of the `moments`."""
    return jax.vmap(lambda now: channel.spectral_line(now.T, model.seen_by(channel, now)))(moments)


def _mean_square_momentum(model: Model, channel: Production, now: Moment) -> Array | None:
    return channel.mean_square_momentum(now.T, model.seen_by(channel, now))


def _at_birth(model: Model, channel: Production, p: Array, now: Moment) -> Array:
    """The share per unit ln p, at the momentum p, of the particles that a channel makes at the moment `now`."""
    born = channel.momentum_distribution(p, now.T, model.seen_by(channel, now))
    if born is None:
        raise NoResultError(
            f"{type(channel).__name__} gives a number of particles but not their momenta, "
            "so it has no spectrum; use a decay or a cross section."
        )
    return born


def _around_line(history: History, line: Line, log_share_rate: Array, p_today: Array) -> tuple[Moment, Array]:
    """Moments that crowd around the one whose line redshifts to `p_today`, and the share that is made at each.

    `log_share_rate` is ln of the share made per tick, at the history's points. The new moments interpolate those
    points.
    """
    moments = history.terms.moment
    log_a = log_redshift(moments, history)
    centre = jnp.interp(jnp.log(p_today), jnp.log(line.momentum) + log_a, log_a)
    width = jnp.minimum(jnp.interp(centre, log_a, line.width), 1.0)
    first, last = jnp.arcsinh((log_a[np.array([0, -1])] - centre) / width)
    step = (last - first) / _LINE_POINTS
    y = first + step * (np.arange(_LINE_POINTS) + 0.5)

    def interpolated(column: Array) -> Array:
        return jnp.interp(centre + width * jnp.sinh(y), log_a, column) if column.ndim == 1 else jnp.zeros(len(y))

    share = jnp.exp(interpolated(log_share_rate - moments.log_e_folds)) * width * jnp.cosh(y) * step
    between = jax.tree.map(interpolated, moments._replace(T=jnp.log(moments.T)))
    return between._replace(T=jnp.exp(between.T)), share
