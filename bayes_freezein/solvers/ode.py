"""The full equation by an adaptive Runge-Kutta method: differentiable, and right through to freeze-out."""

from functools import partial
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers import system
from bayes_freezein.solvers.solution import Solution, solution

STEP_TOLERANCE = 1e-4
"""The error allowed in one step, as a share of the tolerance on the result."""


class _Chord(diffrax.VeryChord):
    """Stops once its step is small. The stock rule takes rounding noise, in equilibrium, for divergence."""

    def terminate(self, fn: Any, y: Any, args: Any, options: Any, state: Any, tags: Any) -> tuple[Any, Any]:
        return state.diffsize < 1, state.result


@partial(jax.jit, static_argnames="stiff")
def ode(model: Model, tolerance: Scalar, stiff: bool = False) -> Solution:
    """Today's yield. The error is the change from a solve that is ten times looser."""
    loose, tight = jax.lax.map(lambda factor: log_yield(model, factor * tolerance, stiff), jnp.array([10.0, 1.0]))
    return solution(tight, jnp.abs(tight - loose) + 100 * STEP_TOLERANCE * tolerance)


def log_yield(model: Model, tolerance: Scalar, stiff: bool) -> Array:
    """Today's ln Y, or NaN on failure. It differentiates in forward mode. Near equilibrium it needs `stiff`."""
    first_step, longest = jax.lax.stop_gradient(system.steps(model))
    atol = jnp.maximum(STEP_TOLERANCE * tolerance, 1e-14)
    result = diffrax.diffeqsolve(
        diffrax.ODETerm(system.slope),  # type: ignore[arg-type]
        diffrax.Kvaerno5(root_finder=_Chord(rtol=1e-8, atol=1e-6)) if stiff else diffrax.Tsit5(),
        t0=0.0,
        t1=1.0,
        dt0=first_step,
        y0=system.first(model),
        args=model,
        stepsize_controller=diffrax.PIDController(system.RELATIVE_TOLERANCE, atol, dtmax=longest),
        adjoint=diffrax.ForwardMode(),
        max_steps=20_000,
        throw=False,
    )
    return jnp.where(result.result == diffrax.RESULTS.successful, system.today(result.ys[-1], model), jnp.nan)
