"""SciPy's BDF, the paper's "FEM": slow, and independent of the other solvers' numerics."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.cache.traced import cached_jit
from bayes_freezein.numerics.batching import count, take
from bayes_freezein.numerics.fusion import UNOPTIMISED
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers import system
from bayes_freezein.solvers.interface import Solution, Solver, one_by_one, solution
from bayes_freezein.solvers.mapping import Values
from bayes_freezein.solvers.ode import default_solver
from bayes_freezein.solvers.system import Unknowns

STEP_TOLERANCE = 1e-3
"""The error allowed in one step, as a share of the tolerance on the result."""
LONE_SOLVE = 30.0
"""A solve that is compared with no second one needs no room for that, and may take this many times looser steps."""
MAX_EVALUATIONS = 100_000


class Bdf(Solver):
    """Compiled code reaches it through a callback, and gets gradients from the sensitivity equations."""

    tolerance: float = 1e-4
    """That of a solve in compiled code."""

    name = "bdf"
    lanes = 16
    compiled = False

    def sample(self, model: Model) -> History:
        return default_solver(model).sample(model)

    def solve(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        """One solve. Its error is the tolerance asked for, not a measurement."""

        def on_host(names: tuple[str, ...], bound: Any, vector: Any) -> NDArray:
            *batch, size = vector.shape
            model, tolerance = jax.tree.map(lambda leaf: np.asarray(leaf)[(0,) * len(batch)], bound)
            points = dict(zip(values, np.asarray(vector).reshape(math.prod(batch), size).T, strict=True))
            rows = log_yields(model, points, LONE_SOLVE * float(tolerance), names)
            return rows.reshape(*batch, *rows.shape[1:])

        def call(names: tuple[str, ...], bound: Any, vector: Array) -> Array:
            shape = jax.ShapeDtypeStruct((1 + len(names), len(model.particles)), jnp.float64)
            return jax.pure_callback(partial(on_host, names), shape, bound, vector, vmap_method="expand_dims")

        @jax.custom_jvp
        def solved(bound: Any, vector: Array) -> Array:
            return call((), bound, vector)[0]

        @solved.defjvp
        def derivative(primals: Any, tangents: Any) -> tuple[Array, Array]:
            """The gradient is computed on the way forward, so that reverse mode works too."""
            rows = call(tuple(values), *primals)
            return rows[0], tangents[1] @ rows[1:]

        vector = jnp.array(list(values.values()), dtype=float)
        return solution(solved((model, self.tolerance), vector), self.tolerance / 2)

    def at_points(self, model: Model, values: Values, tolerance: float) -> Solution:
        """The error is the change from a solve that is ten times looser."""

        def solve_twice(point: Model) -> Solution:
            loose, tight = (log_yields(point, {}, factor * tolerance)[0, 0] for factor in (1.0, 0.1))
            return solution(tight, np.abs(tight - loose).max() + 10 * STEP_TOLERANCE * tolerance)

        return one_by_one(solve_twice, model, values)


def log_yields(model: Model, values: Values, tolerance: float, names: tuple[str, ...] = ()) -> NDArray:
    """For each point: a row of the species' ln Y today, then a row of derivatives for each named parameter.

    The points are solved as one system, since SciPy's cost is per step. A point's rows are NaN on failure.
    """
    shape = (count(values), 1 + len(names), len(model.particles))
    if (result := _integrate(model, values, tolerance, names)) is not None:
        return np.asarray(_today(model, values, names, result.y[:, -1].reshape(*shape[:2], -1)))
    if count(values) == 1:
        return np.full(shape, np.nan)
    return np.concatenate([log_yields(model, take(values, [i]), tolerance, names) for i in range(count(values))])


def curve(model: Model, tolerance: float, species: int) -> tuple[NDArray, NDArray] | None:
    """z = ln(m/T) and a species' ln(n/s) at each step, or None on failure."""
    if (result := _integrate(model, {}, tolerance, ())) is None:
        return None

    def at_step(time: Array, vector: Array) -> tuple[Array, Array]:
        unknowns = Unknowns.of(vector, model)
        moment = unknowns.moment(time, model)
        return jnp.log(model.mass / moment.T), unknowns.W[species] - moment.log_entropy

    return jax.device_get(jax.vmap(at_step)(result.t, result.y.T))


def _integrate(model: Model, values: Values, tolerance: float, names: tuple[str, ...]) -> Any:
    from scipy.integrate import solve_ivp  # it takes a while to load

    # SciPy makes thousands of calls, so the model is flattened and sent to the device once.
    leaves, structure = jax.tree.flatten(jax.device_put((model, dict(values))))
    points, budget = count(values), iter(range(MAX_EVALUATIONS))
    unknowns = np.asarray(_start(model, values, names, points))

    def slope(time: float, unknowns: NDArray) -> NDArray:
        next(budget)
        return np.asarray(_slope(structure, names, points, leaves, np.append(unknowns, time)))

    def jacobian(time: float, unknowns: NDArray) -> NDArray:
        return np.asarray(_jacobian(model, values, names, points, np.float64(time), unknowns))

    first_slopes = slope(0.0, unknowns).reshape(unknowns.shape)
    first_step, longest = system.steps(Unknowns.of(unknowns[:, 0], model).ticks, first_slopes[:, 0])
    each = max(STEP_TOLERANCE * tolerance / np.sqrt(points), 1e-13)  # SciPy limits the root mean square
    atol = np.full_like(unknowns, each)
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
                first_step=first_step,
                max_step=longest,
            )
    except StopIteration, ValueError:  # out of budget, or a rate that is not finite
        return None
    return result if result.success else None


def _with_sensitivities(
    function: Callable[[Any, Model], Array], names: tuple[str, ...], model: Model, rows: Unknowns | None
) -> Array:
    """A function of the unknowns, then a row for its derivative by each parameter, given such rows of the unknowns.

    Positive parameters are varied in their logarithm, which keeps all rows of order one.
    """
    if not names:
        return function(take(rows, 0), model)[None]
    values, facts = model.values(), model.parameters()

    def shifted(unknowns: Unknowns | None, shifts: Array) -> Array:
        moved = {
            name: values[name] * jnp.exp(shift) if facts[name].positive else values[name] + shift
            for name, shift in zip(names, shifts, strict=True)
        }
        return function(unknowns, model.replace(moved))

    value, linear = jax.linearize(shifted, take(rows, 0), jnp.zeros(len(names)))
    return jnp.vstack([value, jax.vmap(linear)(take(rows, slice(1, None)), jnp.eye(len(names)))])


def _each(function: Callable[[Model, Any], Array], model: Model, values: Values, rows: Any, points: int) -> Array:
    return jax.vmap(lambda values, row: function(model.replace(values), row), axis_size=points)(values, rows)


def _slopes(model: Model, values: Values, names: tuple[str, ...], points: int, time: Array, vector: Array) -> Array:
    """The right-hand side of the whole system, whose axes (point, row, unknown) are flattened."""
    rows = Unknowns.of(vector.reshape(points, 1 + len(names), -1), model).with_span_held()
    return _each(partial(_with_sensitivities, partial(system.slope, time), names), model, values, rows, points).ravel()


@partial(cached_jit, static_argnums=(0, 1, 2))
def _slope(structure: Any, names: tuple[str, ...], points: int, leaves: list[Array], vector_and_time: Array) -> Array:
    """The time comes with the unknowns, since each argument adds to the cost of a call."""
    model, values = structure.unflatten(leaves)
    return _slopes(model, values, names, points, vector_and_time[-1], vector_and_time[:-1])


@partial(cached_jit, static_argnames=("names", "points"), compiler_options=UNOPTIMISED)
def _jacobian(model: Model, values: Values, names: tuple[str, ...], points: int, time: Array, vector: Array) -> Array:
    return jax.jacfwd(partial(_slopes, model, values, names, points, time))(vector)


@partial(cached_jit, static_argnames=("names", "points"), compiler_options=UNOPTIMISED)
def _start(model: Model, values: Values, names: tuple[str, ...], points: int) -> Array:
    return _each(partial(_with_sensitivities, lambda _, model: system.first(model), names), model, values, None, points)


@partial(cached_jit, static_argnames="names", compiler_options=UNOPTIMISED)
def _today(model: Model, values: Values, names: tuple[str, ...], vectors: Array) -> Array:
    def point(model: Model, rows: Unknowns) -> Array:
        given, facts = model.values(), model.parameters()
        units = jnp.array([1.0, *(given[name] if facts[name].positive else 1.0 for name in names)])
        return _with_sensitivities(system.today, names, model, rows) / units[:, None]

    return _each(point, model, values, Unknowns.of(vectors, model), len(vectors))
