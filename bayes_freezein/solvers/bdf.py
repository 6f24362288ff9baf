"""SciPy's BDF, the paper's "FEM": slow, and independent of the other solvers' numerics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy.integrate import solve_ivp

from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers import system
from bayes_freezein.solvers.mapping import Values, count, take
from bayes_freezein.solvers.solution import Solution, solution

STEP_TOLERANCE = 1e-3
"""The error allowed in one step, as a share of the tolerance on the result."""
MAX_EVALUATIONS = 100_000


def bdf(model: Model, tolerance: float) -> Solution:
    """Today's yield. The error is the change from a solve that is ten times looser."""
    loose, tight = (log_yield(model, factor * tolerance) for factor in (1.0, 0.1))
    return solution(tight, abs(tight - loose) + 10 * STEP_TOLERANCE * tolerance)


def log_yield(model: Model, tolerance: float) -> float:
    """Today's ln Y, or NaN on failure."""
    return float(log_yields(model, {}, tolerance)[0, 0])


def log_yields(model: Model, values: Values, tolerance: float, names: tuple[str, ...] = ()) -> NDArray:
    """For each point: today's ln Y, then its derivatives by the named parameters from the sensitivity equations.

    The points are solved as one system, since SciPy's cost is per step. A row is NaN on failure.
    """
    if (result := _integrate(model, values, tolerance, names)) is not None:
        return np.asarray(_today(model, values, names, result.y[:, -1].reshape(count(values), -1)))
    if count(values) == 1:
        return np.full((1, 1 + len(names)), np.nan)
    return np.concatenate([log_yields(model, take(values, [i]), tolerance, names) for i in range(count(values))])


def curve(model: Model, tolerance: float) -> tuple[NDArray, NDArray] | None:
    """z and ln(n/s) at each step, or None on failure."""
    if (result := _integrate(model, {}, tolerance, ())) is None:
        return None
    start, end = boltzmann.span(model)
    z = start + result.t * (end - start)
    log_entropy = jax.vmap(boltzmann.terms, (None, 0, 1))(model, z, result.y[1:]).expansion.log_entropy
    return np.asarray(z), np.asarray(result.y[0] - log_entropy)


def _integrate(model: Model, values: Values, tolerance: float, names: tuple[str, ...]) -> Any:
    # SciPy makes thousands of calls, so the model is flattened and sent to the device once.
    leaves, structure = jax.tree.flatten(jax.device_put((model, dict(values))))
    points, budget = count(values), iter(range(MAX_EVALUATIONS))
    unknowns, (first_step, longest) = jax.device_get(_start(model, values, names, np.zeros((points, 1 + len(names)))))

    def slope(time: float, unknowns: NDArray) -> NDArray:
        next(budget)
        return np.asarray(_slope(structure, names, points, leaves, np.append(unknowns, time)))

    def jacobian(time: float, unknowns: NDArray) -> NDArray:
        return np.asarray(_jacobian(structure, names, points, leaves, np.append(unknowns, time)))[:, :-1]

    each = max(STEP_TOLERANCE * tolerance / np.sqrt(points), 1e-13)  # SciPy limits the root mean square
    atol = np.full_like(unknowns, each).reshape(points, 1 + len(names), -1)
    atol[:, 1:] = 1e-5  # the sensitivities only steer a sampler
    try:
        with np.errstate(all="ignore"):
            result = solve_ivp(
                slope,
                (0.0, 1.0),
                unknowns.ravel(),
                method="BDF",
                jac=jacobian,
                rtol=system.RELATIVE_TOLERANCE,
                atol=atol.ravel(),
                first_step=first_step.min(),
                max_step=longest.min(),
            )
    except (StopIteration, ValueError):  # out of budget, or a rate that is not finite
        return None
    return result if result.success else None


def _with_sensitivities(
    function: Callable[[Array, Model], Array], model: Model, names: tuple[str, ...], stacked: Array
) -> Array:
    """A function of the unknowns, then its derivative by each parameter, given the unknowns' derivatives.

    Positive parameters are varied in their logarithm, which keeps all rows of order one.
    """
    rows, values, facts = stacked.reshape(1 + len(names), -1), model.values(), model.parameters()

    def shifted(unknowns: Array, shifts: Array) -> Array:
        moved = {
            name: values[name] * jnp.exp(shift) if facts[name].positive else values[name] + shift
            for name, shift in zip(names, shifts, strict=True)
        }
        return function(unknowns, model.replace(moved))

    value, linear = jax.linearize(shifted, rows[0], jnp.zeros(len(names)))
    return jnp.append(value, jax.vmap(linear)(rows[1:], jnp.eye(len(names))))


def _each(function: Callable[[Model, Array], Any], model: Model, values: Values, rows: Array) -> Any:
    return jax.vmap(lambda values, row: function(model.replace(values), row))(values, rows)


@partial(jax.jit, static_argnames="names")
def _start(model: Model, values: Values, names: tuple[str, ...], nothing: Array) -> tuple[Array, tuple[Array, Array]]:
    def point(model: Model, row: Array) -> tuple[Array, tuple[Array, Array]]:
        return _with_sensitivities(lambda _, model: system.first(model), model, names, row), system.steps(model)

    return _each(point, model, values, nothing)


@partial(jax.jit, static_argnames=("structure", "names", "points"))
def _slope(structure: Any, names: tuple[str, ...], points: int, leaves: list[Array], unknowns_and_time: Array) -> Array:
    (model, values), slope = jax.tree.unflatten(structure, leaves), partial(system.slope, unknowns_and_time[-1])
    rows = unknowns_and_time[:-1].reshape(points, -1)
    return _each(lambda model, row: _with_sensitivities(slope, model, names, row), model, values, rows).ravel()


_jacobian = jax.jit(jax.jacfwd(_slope, argnums=4), static_argnums=(0, 1, 2))


@partial(jax.jit, static_argnames="names")
def _today(model: Model, values: Values, names: tuple[str, ...], rows: Array) -> Array:
    def point(model: Model, row: Array) -> Array:
        given, facts = model.values(), model.parameters()
        units = jnp.array([1.0, *(given[name] if facts[name].positive else 1.0 for name in names)])
        return _with_sensitivities(system.today, model, names, row) / units

    return _each(point, model, values, rows)
