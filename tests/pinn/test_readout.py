"""The piecewise polynomials that give a parametric network's values, on functions with known ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx

from bayes_freezein.pinn.readout import fit_readout

POINTS = np.random.default_rng(0).uniform(-1, 1, (3000, 2))


def peak(u, xp=np):
    """Two straight flanks that meet on a curved front, as ln Y does where a species thermalises."""
    s = 25 * (u[..., 0] - 0.2 - 0.3 * xp.sin(2 * u[..., 1]))
    return xp.stack([-xp.logaddexp(s, -s), u[..., 1] ** 2], axis=-1)


@pytest.fixture(scope="module")
def readout():
    return fit_readout(peak, dimensions=2, tolerance=1e-6, seed=0)


def test_it_follows_a_moving_front_with_few_cells(readout):
    assert 0 < np.abs(jax.jit(jax.vmap(readout))(POINTS) - peak(POINTS)).max() < 2e-6
    assert len(readout.coefficients) < 40


def test_its_first_and_second_derivatives(readout):
    for derivative, accuracy in ((jax.jacrev, 1e-3), (jax.hessian, 0.5)):
        found, exact = (jax.jit(jax.vmap(derivative(f)))(POINTS[:300]) for f in (readout, lambda u: peak(u, jnp)))
        np.testing.assert_allclose(found, exact, atol=accuracy)


def test_outside_the_cube_it_keeps_the_borders_value(readout):
    assert jax.jit(lambda u: readout(u))(np.array([3.0, 0.5])) == approx(peak(np.array([1.0, 0.5])), abs=1e-5)


def test_points_where_the_function_is_undefined_are_left_out():
    def partly(u):
        return np.where(u.sum(axis=1, keepdims=True) > 0.5, np.nan, np.exp(u[:, :1] * u[:, 1:]))

    misses = jax.vmap(fit_readout(partly, dimensions=2, tolerance=1e-6, seed=0))(POINTS) - partly(POINTS)
    assert 0 < np.nanmax(np.abs(misses)) < 1e-5
