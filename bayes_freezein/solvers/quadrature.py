"""The yield as integrals over Gauss-Kronrod panels: fast, and differentiable in both modes."""

from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.numerics import kronrod
from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.history import BBN_TEMPERATURE, History, peak
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers.background import background
from bayes_freezein.solvers.solution import Solution, solution

LEVELS = (0, 1, 3, 5)
"""How often the panels are halved. Each level compiles anew, so past the one that smooth rates need, they leap."""


@partial(jax.jit, static_argnames="level")
def quadrature(model: Model, level: int = 0) -> Solution:
    """Today's yield. The error is large where back-reaction is too strong for this method."""
    return integrate(sample(model, level), level)


def sample(model: Model, level: int = 0, rule: tuple[NDArray, NDArray] = kronrod.KRONROD) -> History:
    """The model's history on the quadrature's points, which ascend in z."""
    edges, parts, (nodes, weights) = boltzmann.edges(model), 1 << level, rule
    widths = jnp.diff(edges)[:, None]
    z = (edges[:-1, None] + widths * ((np.arange(parts)[:, None] + nodes) / parts).ravel()).ravel()
    dz = (widths * np.tile(weights / parts, parts)).ravel()
    # A few more points ride along, since every separate call would compile the rate again.
    everywhere = jnp.append(z, jnp.stack([edges[0], edges[0] + 1, edges[-1], boltzmann.clock(model, BBN_TEMPERATURE)]))
    states, background_error = background(model, everywhere, level)
    evaluated = jax.vmap(boltzmann.terms, (None, 0, 0))(model, everywhere, states)
    terms, first, last, at_bbn = (
        jax.tree.map(itemgetter(part), evaluated) for part in (slice(-4), slice(-4, -2), -2, -1)
    )
    start = boltzmann.initial(model, first)
    return History(
        z=z,
        T=boltzmann.temperature(model, z),
        dz=dz,
        terms=terms,
        start=start,
        log_peak=peak(terms, start),
        log_dilution=last.expansion.log_entropy,
        log_hubble_ratio_at_bbn=at_bbn.expansion.log_hubble_ratio,
        background_error=background_error,
    )


def thinned(history: History) -> History:
    """Only the Gauss points of a Kronrod history. The reported error is theirs, so they suffice for diagnostics."""
    size = len(kronrod.NODES)

    def gauss(column: Array) -> Array:
        panels = len(column) // size
        return column.reshape(panels, size, *column.shape[1:])[:, 1::2].reshape(panels * (size // 2), *column.shape[1:])

    z, T, terms = jax.tree.map(gauss, (history.z, history.T, history.terms))
    dz = history.dz[::size, None] / kronrod.WEIGHTS[0] * kronrod.GAUSS[1]
    return history._replace(z=z, T=T, dz=dz.ravel(), terms=terms)


def integrate(history: History, level: int = 0) -> Solution:
    """The yield of a sampled history, with back-reaction.

    Y = p/q turns dY/dz = source - single Y - pair Y^2 into the linear system p' = source q and
    q' = single q + pair p. Iterating its integrals sums a series of positive terms, which converges like
    that of exp(optical depth): at once for freeze-in, and too slowly to use deep in equilibrium.
    """
    terms, shape = history.terms, (-1, len(kronrod.NODES))
    widths = history.dz.reshape(shape)[:, :1] / kronrod.WEIGHTS[0]
    source = widths * history.source().reshape(shape)
    if terms.log_single is None and terms.log_pair is None:
        return solution(history.log_free_yield(), _error(source) / history.total() + history.background_error)

    def coefficient(log: Array | None, log_unit: Array | float) -> Array | float:
        return 0.0 if log is None else widths * jnp.exp(jnp.minimum(log + log_unit, 50.0)).reshape(shape)

    single, pair = coefficient(terms.log_single, 0.0), coefficient(terms.log_pair, history.log_peak)
    p_start = jnp.exp(history.start.W - history.log_peak)

    def iterate(q: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        p, p_end = _running(source * q, p_start)
        loss = single * q + pair * p
        q_new, q_end = _running(loss, 1.0)
        return q_new, (jnp.stack([p_end, q_end]), _error(source * q) / p_end + _error(loss) / q_end)

    _, (ends, errors) = jax.lax.scan(iterate, jnp.ones_like(source), length=3 << level)
    log_p, log_q = jnp.log(ends[-1])
    error = errors[-1] + jnp.abs(jnp.log(ends[-1] / ends[-2])).sum() + history.background_error
    return solution(history.log_peak + log_p - log_q - history.log_dilution, error)


def _running(integrand: Array, start: Array | float) -> tuple[Array, Array]:
    """The integral up to each point, and to the end, of values that carry their panel's width."""
    panels = integrand @ kronrod.WEIGHTS
    index = jnp.arange(len(panels))
    before = jnp.sum(jnp.where(index < index[:, None], panels, 0.0), axis=1)
    return start + before[:, None] + integrand @ kronrod.RUNNING, start + panels.sum()


def _error(integrand: Array) -> Array:
    return jnp.abs(jnp.sum(integrand * kronrod.NULL, axis=1)).sum()
