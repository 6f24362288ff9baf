"""The optimiser on its own, against SciPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import least_squares

from bayes_freezein.pinn.levenberg_marquardt import levenberg_marquardt


def test_it_never_climbs_and_finds_the_minimum_that_scipy_finds():
    x = np.linspace(0, 4, 40)
    y = 3 * np.exp(-1.3 * x) + np.random.default_rng(0).normal(0, 0.05, 40)
    optimiser, start = levenberg_marquardt(), {"height": 0.1, "rate": 6.0}

    def residual(params, point):
        return params["height"] * jnp.exp(-params["rate"] * point[0]) - point[1]

    def step(carry, _):
        params, state = carry
        updates, state = optimiser.update(None, state, params, residual_fn=residual, points=(x, y))
        return (optax.apply_updates(params, updates), state), jnp.sum(residual(params, (x, y)) ** 2)

    (params, _), losses = jax.lax.scan(step, (start, optimiser.init(start)), length=60)
    reference = least_squares(lambda p: p[0] * np.exp(-p[1] * x) - y, [1.0, 1.0], xtol=1e-15, ftol=1e-15).x
    np.testing.assert_allclose([params["height"], params["rate"]], reference, rtol=1e-7)
    assert np.all(np.diff(losses) <= 1e-15)
