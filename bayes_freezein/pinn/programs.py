"""The compiled programs of the fast path."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.physics.constants import ROUNDING
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import equation
from bayes_freezein.pinn.background_problem import BackgroundProblem
from bayes_freezein.pinn.box import Box
from bayes_freezein.pinn.collocation import Boundary
from bayes_freezein.pinn.perceptron import Weights
from bayes_freezein.pinn.residual import MARGIN, log_bound
from bayes_freezein.pinn.training import advance
from bayes_freezein.pinn.yield_problem import YieldProblem


class Programs(NamedTuple):
    """`advance` and `inspect` on a `YieldProblem` see numbers only, so most models share them."""

    survey: Callable
    background_problem: Callable
    yield_problem: Callable
    advance: Callable
    inspect: Callable
    today: Callable


@cache
def programs(small: bool) -> Programs:
    """A single problem runs for milliseconds, so optimising its machine code costs more than it saves."""
    jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0} if small else None)
    stepper = jit(advance, static_argnames=("optimiser", "steps"))
    return Programs(jit(_survey), jit(BackgroundProblem.of), jit(YieldProblem.of), stepper, jit(_inspect), jit(_today))


def _inspect(problem: YieldProblem | BackgroundProblem, weights: Weights) -> tuple[Array, Any]:
    return problem.inspect(weights)


def _survey(model: Model, box: Box, u: Array) -> tuple[Array, Boundary, dict[str, Array]]:
    """Each case's edges and initial condition, and whether each requirement holds there."""

    def case(u: Array) -> tuple[Array, Boundary, dict[str, Array]]:
        placed = box.place(model, u)
        start = equation.initial(placed)
        W = jnp.asarray(start.W, float)
        left = Boundary(W, start.state, jnp.zeros(()), jnp.zeros_like(start.state))
        requirements = {message: holds for holds, message in placed.requirements()}
        requirements["the yield diverges as the history starts ever hotter; set T_reheat."] = start.converges
        return box.edges(placed), left, requirements

    return jax.vmap(case)(u)


def _today(model: Model, box: Box, u: Array, last: Boundary) -> Array:
    """Each case's ln Y, ln omega_h2 and bound."""

    def case(u: Array, last: Boundary) -> Array:
        placed = box.place(model, u)
        log_yield, pull = jax.value_and_grad(equation.log_yield_today, 2)(placed, last.W, last.state)
        error = log_bound(last.error) + MARGIN * jnp.abs(pull) @ last.state_error + ROUNDING * jnp.abs(log_yield)
        return jnp.stack([log_yield, placed.log_omega_h2(log_yield), jnp.where(jnp.isnan(error), jnp.inf, error)])

    return jax.vmap(case)(u, last)
