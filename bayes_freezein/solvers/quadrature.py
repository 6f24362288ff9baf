"""Yields as integrals over Gauss-Kronrod panels: the fastest solver, for species that do not decay to each other."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.numerics import kronrod
from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.history import Budget, History
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers.interface import HOPELESS, Solution, Solver, solution

_DEEP_IN_EQUILIBRIUM = 5.0
"""An error this large is no coarse rule's. The series for back-reaction is then nowhere near converging."""


class Quadrature(Solver):
    """The error is the difference from the 7-point rule. It is large where back-reaction is too strong."""

    level: int = eqx.field(static=True, default=0)

    name = "quadrature"
    follows_parents = False

    def sample(self, model: Model) -> History:
        return sample(model, self.level, kronrod.KRONROD)

    def solve(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        solved = [_integrate(history.budget(species), self.level) for species in history.wiring.species]
        W, errors = jnp.array(solved).T
        return solution(history.today(W), errors.max() + history.background_error)

    def worth_trying(self, error: Any) -> Any:
        if self.level > 1:
            return error < HOPELESS
        return (error < _DEEP_IN_EQUILIBRIUM) | np.isinf(error)

    def for_flags(self, history: History) -> History:
        """Only the Gauss points. The reported error is theirs, so they suffice."""
        size = len(kronrod.NODES)

        def gauss(column: Array) -> Array:
            panels, rest = len(column) // size, column.shape[1:]
            return column.reshape(panels, size, *rest)[:, 1::2].reshape(panels * (size // 2), *rest)

        clock, terms = jax.tree.map(gauss, (history.clock, history.terms))
        weights = history.weights[::size, None] / kronrod.WEIGHTS[0] * kronrod.GAUSS[1]
        return dataclasses.replace(history, clock=clock, weights=weights.ravel(), terms=terms)


class Gauss(Quadrature):
    """Only the Gauss rule within the quadrature, with no back-reaction and no error estimate.

    The full quadrature's error estimate is this rule's error, so it tells where this, at a third of the cost, will do.
    """

    def sample(self, model: Model) -> History:
        return sample(model, self.level, kronrod.GAUSS)

    def solve(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        return solution(history.log_free_yields(), 0.0)

    def for_flags(self, history: History) -> History:
        return history


def sample(model: Model, level: int, rule: tuple[NDArray, NDArray]) -> History:
    """The model's history on a rule's nodes in each panel. Each level halves the panels."""
    background = boltzmann.background_of(model).solved(level)
    edges = boltzmann.edges(model, background)
    return History.of(model, background, edges, *spread(edges, level, rule))


def spread(edges: Array, level: int, rule: tuple[NDArray, NDArray]) -> tuple[Array, Array]:
    """The nodes and weights of a rule for [0, 1] on 2^level equal parts of each panel."""
    nodes, weights = rule
    parts, widths = 1 << level, jnp.diff(edges)[:, None]
    fractions = ((np.arange(parts)[:, None] + nodes) / parts).ravel()
    return (edges[:-1, None] + widths * fractions).ravel(), (widths * np.tile(weights / parts, parts)).ravel()


def _integrate(budget: Budget, level: int) -> tuple[Array, Array]:
    """A species' last ln Y, with back-reaction, and its error.

    Y = p/q turns dY/d clock = source - single Y - pair Y^2 into the linear system p' = source q and
    q' = single q + pair p. Iterating its integrals sums a series of positive terms, which converges like
    that of exp(optical depth): at once for freeze-in, and too slowly to use deep in equilibrium.
    """
    shape = (-1, len(kronrod.NODES))
    widths = budget.weights.reshape(shape)[:, :1] / kronrod.WEIGHTS[0]
    source = widths * budget.source().reshape(shape)
    if budget.log_single is None and budget.log_pair is None:
        return budget.log_total(), _error(source) / budget.total()

    def coefficient(log: Array | None, log_unit: Array | float) -> Array | float:
        return 0.0 if log is None else widths * jnp.exp(jnp.minimum(log + log_unit, 50.0)).reshape(shape)

    single = coefficient(budget.log_single, 0.0)
    pair = coefficient(budget.log_pair, budget.log_peak)
    p_start = jnp.exp(budget.W_start - budget.log_peak)

    def iterate(q: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        p, p_end = _running(source * q, p_start)
        loss = single * q + pair * p
        q_new, q_end = _running(loss, 1.0)
        return q_new, (jnp.stack([p_end, q_end]), _error(source * q) / p_end + _error(loss) / q_end)

    _, (ends, errors) = jax.lax.scan(iterate, jnp.ones_like(source), length=3 << level)
    log_p, log_q = jnp.log(ends[-1])
    return budget.log_peak + log_p - log_q, errors[-1] + jnp.abs(jnp.log(ends[-1] / ends[-2])).sum()


def _running(integrand: Array, start: Array | float) -> tuple[Array, Array]:
    """The integral up to each point, and to the end, of values that carry their panel's width."""
    panels = integrand @ kronrod.WEIGHTS
    index = jnp.arange(len(panels))
    before = jnp.sum(jnp.where(index < index[:, None], panels, 0.0), axis=1)
    return start + before[:, None] + integrand @ kronrod.RUNNING, start + panels.sum()


def _error(integrand: Array) -> Array:
    return jnp.abs(jnp.sum(integrand * kronrod.NULL, axis=1)).sum()
