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
from bayes_freezein.solvers.solution import Solution, solution

STEP_TOLERANCE = 1e-3
"""The error allowed in one step, as a share of the tolerance on the result."""
MAX_EVALUATIONS = 100_000


def bdf(model: Model, tolerance: float) -> Solution:
    """Today's yield. The error is the change from a solve that is ten times looser."""
    loose, tight = (log_yield(model, factor * tolerance)[0] for factor in (1.0, 0.1))
    return solution(tight, abs(tight - loose) + 10 * STEP_TOLERANCE * tolerance)


def log_yield(model: Model, tolerance: float, names: tuple[str, ...] = ()) -> NDArray:
    """Today's ln Y, then its derivatives by the named parameters from the sensitivity equations. NaN on failure."""
    result = _integrate(model, tolerance, names)
    if result is None:
        return np.full(1 + len(names), np.nan)
    return np.asarray(_today(model, names, result.y[:, -1]))


def curve(model: Model, tolerance: float) -> tuple[NDArray, NDArray] | None:
    """z and ln(n/s) at each step, or None on failure."""
    if (result := _integrate(model, tolerance, ())) is None:
        return None
    start, end = boltzmann.span(model)
    z = start + result.t * (end - start)
    log_entropy = jax.vmap(boltzmann.terms, (None, 0, 1))(model, z, result.y[1:]).expansion.log_entropy
    return np.asarray(z), np.asarray(result.y[0] - log_entropy)


def _integrate(model: Model, tolerance: float, names: tuple[str, ...]) -> Any:
    # SciPy makes thousands of calls, so the model is flattened and sent to the device once.
    leaves, structure = jax.tree.flatten(jax.device_put(model))
    unknowns, (first_step, longest) = _start(model, names)
    budget = iter(range(MAX_EVALUATIONS))

    def slope(time: float, unknowns: NDArray) -> NDArray:
        next(budget)
        return np.asarray(_slope(structure, names, leaves, np.append(unknowns, time)))

    def jacobian(time: float, unknowns: NDArray) -> NDArray:
        return np.asarray(_jacobian(structure, names, leaves, np.append(unknowns, time)))[:, :-1]

    atol = np.full((1 + len(names), unknowns.size // (1 + len(names))), max(STEP_TOLERANCE * tolerance, 1e-13))
    atol[1:] = 1e-5  # the sensitivities only steer a sampler
    try:
        with np.errstate(all="ignore"):
            result = solve_ivp(
                slope,
                (0.0, 1.0),
                np.asarray(unknowns),
                method="BDF",
                jac=jacobian,
                rtol=system.RELATIVE_TOLERANCE,
                atol=atol.ravel(),
                first_step=float(first_step),
                max_step=float(longest),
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


@partial(jax.jit, static_argnames="names")
def _start(model: Model, names: tuple[str, ...]) -> tuple[Array, tuple[Array, Array]]:
    nothing = jnp.zeros(1 + len(names))
    return _with_sensitivities(lambda _, model: system.first(model), model, names, nothing), system.steps(model)


@partial(jax.jit, static_argnames=("structure", "names"))
def _slope(structure: Any, names: tuple[str, ...], leaves: list[Array], unknowns_and_time: Array) -> Array:
    model, time = jax.tree.unflatten(structure, leaves), unknowns_and_time[-1]
    return _with_sensitivities(partial(system.slope, time), model, names, unknowns_and_time[:-1])


_jacobian = jax.jit(jax.jacfwd(_slope, argnums=3), static_argnums=(0, 1))


@partial(jax.jit, static_argnames="names")
def _today(model: Model, names: tuple[str, ...], stacked: Array) -> Array:
    values, facts = model.values(), model.parameters()
    units = jnp.array([1.0, *(values[name] if facts[name].positive else 1.0 for name in names)])
    return _with_sensitivities(system.today, model, names, stacked) / units
