"""What every solver needs of every 2 -> 2 kind."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from examples import quadrature

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import positive
from bayes_freezein.physics.cosmology.base import Standard
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.higgs_portal import HiggsPortal
from bayes_freezein.physics.production.scattering import velocity
from bayes_freezein.physics.production.user_cross_section import CrossSection
from bayes_freezein.physics.production.uv import UV
from bayes_freezein.physics.species import DarkMatter


class Mediator(CrossSection):
    m_med: Scalar = positive(1e3)

    def sigma(self, sqrt_s, model):
        s, M2 = sqrt_s**2, self.m_med**2
        propagator = 1 / (s * (1 - M2 / s) ** 2 + 1e-10 * M2**2 / s)
        return 1e-24 * (1 + velocity(sqrt_s, 400.0)) * propagator / velocity(sqrt_s, model.mass)

    def resonances(self, model):
        return [(self.m_med, 1e-5 * self.m_med)]

    def thresholds(self, model):
        return [800.0]


KINDS = {"uv": (UV(1e14, 1.0), "power"), "higgs": (HiggsPortal(2e-11), "m_h"), "subclass": (Mediator(), "m_med")}
T_GRID = np.geomspace(1e-14, 1e36, 51)


@pytest.fixture(scope="module", params=KINDS)
def rate(request):
    """ln R and its slopes with respect to the logarithms of T, the mass and one of the kind's parameters."""
    production, name = KINDS[request.param]

    def log_rate(logs):
        T, mass, factor = jnp.exp(logs)
        model = Model(DarkMatter(mass), production).replace({name: factor * getattr(production, name)})
        return model.production.log_rate(T, model)

    compiled = jax.jit(jax.vmap(jax.value_and_grad(log_rate)))

    def at(T, mass, shift=0.0):
        return jax.tree.map(np.asarray, compiled(np.log(np.stack(np.broadcast_arrays(T, mass, 1.0), 1)) + shift))

    return at


@pytest.mark.parametrize("mass", [1e-6, 1e-2, 62.6, 80.3692, 500.0, 1e12])
def test_the_logarithm_holds_at_any_temperature(rate, mass):
    value, slopes = rate(T_GRID, mass)
    assert np.isfinite(slopes).all()
    assert np.all(np.diff(value) > 0)
    cold = mass > 1e8 * T_GRID
    assert value[cold] == approx(-2 * mass / T_GRID[cold], rel=1e-5)


@pytest.mark.parametrize("mass", [1.0, 100.0, 1e12])
def test_detailed_balance(rate, mass):
    """These kinds annihilate in the s wave, so R/n_eq^2 tends to a constant."""
    T = mass / np.geomspace(1e5, 1e9, len(T_GRID))
    log_sigma_v = rate(T, mass)[0] - 2 * DarkMatter(mass).log_equilibrium_density(T)
    assert np.ptp(log_sigma_v) < 1e-3


@pytest.mark.parametrize("mass", [1e-3, 30.0, 62.7, 150.0, 1e4])
def test_slopes_match_finite_differences(rate, mass):
    T, step = np.geomspace(max(mass / 50, 0.01), 1e6, len(T_GRID)), 1e-6
    differences = [(rate(T, mass, step * e)[0] - rate(T, mass, -step * e)[0]) / (2 * step) for e in np.eye(3)]
    assert rate(T, mass)[1] == approx(np.stack(differences, axis=1), rel=1e-5, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_yields_gradient_matches_finite_differences(kind):
    model = Model(DarkMatter(100.0), KINDS[kind][0], Standard(T_reheat=1e4))
    values = model.values()

    def log_yield(logs):
        scaled = {name: values[name] * jnp.exp(log) for name, log in zip(values, logs, strict=True)}
        return quadrature(model.replace(scaled)).log_yield

    value, steps = jax.jit(log_yield), 1e-5 * np.eye(len(values))
    differences = [float(value(step) - value(-step)) / 2e-5 for step in steps]
    assert jax.jit(jax.grad(log_yield))(np.zeros(len(values))) == approx(differences, rel=1e-5, abs=1e-6)
