"""The Boltzmann equation's residual, and the error bound that follows from it.

A network with residual r solves the equation exactly with an extra source Y r. Back-reaction only damps a
difference between two solutions, so |Y_net - Y| at the end is at most that at the start plus the integral of
Y |r|.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.numerics import kronrod
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import equation

MARGIN = 1.25
"""A residual of one sign makes the bound exact, so it needs room for the error of its own integration."""


def residual(terms: equation.Terms, W: Scalar, slope: Scalar, dz: Scalar = 1.0) -> Array:
    """The paper's Eq. 18, for the slope of W along a coordinate whose unit is `dz`."""
    return slope - dz * equation.growth(terms, W)


def fresh_nodes(parts: int) -> tuple[NDArray, NDArray]:
    """Gauss-Kronrod nodes and weights on equal parts of [0, 1]. No network is trained on them."""
    return ((np.arange(parts)[:, None] + kronrod.NODES) / parts).ravel(), np.tile(kronrod.WEIGHTS / parts, parts)


def log_bound(relative: Array) -> Array:
    """The bound on ln Y, given that on |Y_net - Y|/Y_net."""
    return jnp.where(MARGIN * relative < 1, -jnp.log1p(-MARGIN * relative), jnp.inf)


def bound(model: Model, unknowns: Callable[[Array], tuple[Array, Array]]) -> Array:
    """The bound on the last W of any function from z to (W, state), taking its state as exact."""
    edges, (x, dx) = equation.edges(model), fresh_nodes(16)
    widths = jnp.diff(edges)[:, None]
    z, dz = (edges[:-1, None] + widths * x).ravel(), (widths * dx).ravel()
    z, dz = jnp.concatenate([edges[:1], z, edges[-1:]]), jnp.pad(dz, 1)
    (W, state), (slope, _) = jax.jvp(jax.vmap(unknowns), (z,), (jnp.ones_like(z),))
    terms = jax.vmap(equation.terms, (None, 0, 0))(model, z, state)
    at_start = jnp.abs(jnp.exp(W[0] - W[-1]) - jnp.exp(equation.initial(model).W - W[-1]))
    return log_bound(at_start + jnp.sum(dz * jnp.exp(W - W[-1]) * jnp.abs(residual(terms, W, slope))))
