"""The background of a cosmology that injects entropy, integrated once for the quadrature to sample."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics.spline import Spline
from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.model import Model

STEPS = 768


def background(model: Model, z: Array, level: int) -> tuple[Array, Array]:
    """The cosmology's state at each z, and its error. Once settled, the state is held."""
    state, T_settled = model.cosmology.initial_state(model), model.cosmology.T_settled(model)
    if T_settled is None:
        return jnp.zeros((len(z), 0)), jnp.zeros(())

    def flow(conditions: Array, state: Array) -> Array:
        return model.cosmology.evolve(conditions, state).flow

    start, steps = boltzmann.span(model)[0], STEPS << level
    h = (boltzmann.clock(model, T_settled) - start) / steps
    halves = start + h / 2 * np.arange(2 * steps + 1)
    conditions = jax.vmap(model.cosmology.conditions, (0, None))(boltzmann.temperature(model, halves), model)
    at_knots, at_middles = conditions[::2], conditions[1::2]

    def runge_kutta(state: Array, conditions: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        before, middle, after = conditions
        k1 = flow(before, state)
        k2 = flow(middle, state + h / 2 * k1)
        k3 = flow(middle, state + h / 2 * k2)
        k4 = flow(after, state + h * k3)
        return (state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4),) * 2

    later = jax.lax.scan(runge_kutta, state, (at_knots[:-1], at_middles, at_knots[1:]))[1]
    states = jnp.concatenate([state[None], later])
    slopes = jax.vmap(flow)(at_knots, states)
    spline = Spline.hermite(halves[::2], states, slopes, uniform=True)
    # Simpson's rule over each step, against the step taken, measures the local error.
    middles = (states[:-1] + states[1:]) / 2 + h / 8 * (slopes[:-1] - slopes[1:])
    simpson = h / 6 * (slopes[:-1] + 4 * jax.vmap(flow)(at_middles, middles) + slopes[1:])
    return jax.vmap(spline)(z), jnp.abs(jnp.diff(states, axis=0) - simpson).sum()
