"""The background of a cosmology that injects entropy, integrated once for the quadrature to sample."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.component import Scalar
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.spline import Spline

STEPS = 768


def background(model: Model, z: Array, level: int) -> tuple[Array, Array]:
    """The cosmology's state at each z, and its error. Once settled, the state is held."""
    state, T_settled = model.cosmology.initial_state(model), model.cosmology.T_settled(model)
    if T_settled is None:
        return jnp.zeros((len(z), 0)), jnp.zeros(())

    def flow(z: Scalar, state: Array) -> Array:
        return model.cosmology.expansion(boltzmann.temperature(model, z), state, model).flow

    start, steps = boltzmann.span(model)[0], STEPS << level
    h = (boltzmann.clock(model, T_settled) - start) / steps

    def runge_kutta(state: Array, z: Array) -> tuple[Array, Array]:
        k1 = flow(z, state)
        k2 = flow(z + h / 2, state + h / 2 * k1)
        k3 = flow(z + h / 2, state + h / 2 * k2)
        k4 = flow(z + h, state + h * k3)
        return state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), state

    knots = start + h * np.arange(steps + 1)
    states = jax.lax.scan(runge_kutta, state, knots)[1]
    slopes = jax.vmap(flow)(knots, states)
    spline = Spline.hermite(knots, states, slopes, uniform=True)
    # Simpson's rule over each step, against the step taken, measures the local error.
    middles = knots[:-1] + h / 2
    simpson = h / 6 * (slopes[:-1] + 4 * jax.vmap(flow)(middles, jax.vmap(spline)(middles)) + slopes[1:])
    return jax.vmap(spline)(z), jnp.abs(jnp.diff(states, axis=0) - simpson).sum()
