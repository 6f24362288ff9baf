"""The two rules that take steps, against closed forms, with their derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx

from bayes_freezein.numerics import radau, runge_kutta


def by_radau(rate, steps, points=3):
    """y(2) for y' = -rate y^2 and y(0) = 1, which is 1/(1 + 2 rate)."""
    rates, widths = jnp.full((steps, points), rate), np.full(steps, 2 / steps)
    return radau.march(radau.rule(points), lambda rate, y: -rate * y**2, jnp.ones(1), widths, rates)[-1, -1, 0]


def by_runge_kutta(rate, steps):
    return runge_kutta.integrate(lambda _, y: -rate * y**2, jnp.ones(1), jnp.linspace(0, 2, steps + 1))[-1, 0]


@pytest.mark.parametrize(("method", "order"), [(lambda *inputs: by_radau(*inputs, points=2), 3), (by_runge_kutta, 4)])
def test_the_order_of_convergence(method, order):
    coarse, fine = (abs(method(1.0, steps) - 1 / 3) for steps in (40, 80))
    assert np.log2(coarse / fine) == approx(order, abs=0.15)


@pytest.mark.parametrize("method", [by_radau, by_runge_kutta])
def test_first_and_second_derivatives(method):
    slope = jax.grad(lambda rate: method(rate, 100))
    assert jax.jit(lambda rate: jax.jvp(slope, (rate,), (1.0,)))(1.0) == (
        approx(-2 / 9, rel=1e-6),
        approx(8 / 27, rel=1e-6),
    )


def test_radau_damps_what_is_far_faster_than_a_step_and_conserves_the_sum():
    def decay(rate, y):
        return jnp.stack([-rate * y[0], rate * y[0]])

    y = radau.march(radau.rule(8), decay, jnp.array([1.0, 0.5]), np.array([1.0, 0.0, 1.0]), jnp.full((3, 8), 1e12))
    assert abs(y[-1, -1, 0]) < 1e-20 and y[-1, -1, 1] == approx(1.5, rel=1e-13)
