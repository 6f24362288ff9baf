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


def yield_band(model: Model, values: Values) -> tuple[NDArray, NDArray]:
    """Over some points: z, and the 2.5%, 50% and 97.5% quantiles of the ln omega_h2 that the yield then would give."""
    curves, points = yield_curves(model, values), quick_points(model, values)
    first, last = np.array([interesting(curve) for curve in curves]).T
    z = np.linspace(np.quantile(first, 0.1), np.quantile(last, 0.9), 200)
    logs = np.array([np.interp(z, curve.z, curve.log_yield, left=-1e3) for curve in curves])
    logs += (points.log_omega_h2 - points.log_yield)[:, None]
    return z, np.quantile(logs[~points.failed], [0.025, 0.5, 0.975], axis=0)


def interesting(curve: Curve) -> tuple[float, float]:
    """The range of z from a yield a millionth of the final one until well after it has settled."""
    change = curve.log_yield - curve.log_yield[-1]
    first, settled = (
        curve.z[np.argmax(change > -14)],
        curve.z[len(change) - 1 - np.argmax(np.abs(change[::-1]) > 0.02)],
    )
    return first, settled + 0.25 * (settled - first)
