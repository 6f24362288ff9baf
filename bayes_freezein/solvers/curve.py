"""The yield through time, to plotting accuracy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from bayes_freezein.physics.model import Model
from bayes_freezein.solvers import quadrature
from bayes_freezein.solvers.mapping import Values, map_points
from bayes_freezein.solvers.points import quick_points


class Curve(NamedTuple):
    """ln(n/s) and its equilibrium value against z = ln(m/T)."""

    z: NDArray
    log_yield: NDArray
    log_equilibrium: NDArray


def _free_curve(model: Model) -> tuple[Array, Array, Array]:
    history = quadrature.sample(model, 1)
    terms = history.terms
    made = terms.log_source + jnp.log(jnp.maximum(history.dz, 1e-300))
    by_end = jnp.logaddexp(jax.lax.cumlogsumexp(made), history.start.W)
    W = jnp.logaddexp(by_end, jnp.append(history.start.W, by_end[:-1])) - np.log(2)  # half of each point's share
    return history.z, W - terms.expansion.log_entropy, terms.log_equilibrium - terms.expansion.log_entropy


def yield_curves(model: Model, values: Values) -> list[Curve]:
    """One curve per point: by quadrature where back-reaction is too small to see, else by BDF."""
    curves = [Curve(*arrays) for arrays in zip(*map_points(Partial(_free_curve), model, values), strict=True)]
    points = quick_points(model, values)
    for index in np.flatnonzero(~(np.abs(points.log_omega_h2 - points.log_free_omega_h2) + points.error < 0.02)):
        from bayes_freezein.solvers import bdf

        if (steps := bdf.curve(model.replace({k: float(v[index]) for k, v in values.items()}), 1e-2)) is not None:
            curves[index] = curves[index]._replace(log_yield=np.interp(curves[index].z, *steps))
    return curves
