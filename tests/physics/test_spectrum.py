"""Spectra against closed forms, SciPy, and the yield and velocity that their moments must give."""

import jax
import numpy as np
import pytest
from comparing import approx
from scipy.integrate import quad, solve_ivp

from bayes_freezein.errors import NoResultError
from bayes_freezein.physics import spectrum as spectra
from bayes_freezein.physics.constants import ENTROPY_DENSITY_TODAY, PLANCK_MASS
from bayes_freezein.physics.constraints.lyman_alpha import wdm_mass_keV
from bayes_freezein.physics.cosmology.base import Standard
from bayes_freezein.physics.cosmology.early_matter import EarlyMatter
from bayes_freezein.physics.cosmology.fast_expansion import FastExpansion
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.constant_sigma_v import ConstantSigmaV
from bayes_freezein.physics.production.decay import Decay
from bayes_freezein.physics.production.higgs_portal import HiggsPortal
from bayes_freezein.physics.production.paper import Paper
from bayes_freezein.physics.production.user_cross_section import CrossSection
from bayes_freezein.physics.production.uv import UV
from bayes_freezein.physics.species import DarkMatter
from bayes_freezein.physics.spectrum import distribution, momentum_grid, reference_temperature
from bayes_freezein.solvers.quadrature import Quadrature

sample, rms_velocity = jax.jit(Quadrature().sample), jax.jit(spectra.rms_velocity)
G, PARENT, WIDTH = 106.75, 1e3, 1e-19
Q = np.geomspace(0.02, 15, 41)


def spectrum(model, history, q, log_factor=0.0):
    return spectra.spectrum(model, history, q, history.log_free_yields()[0] + log_factor)


def hubble(T):
    return np.sqrt(4 * np.pi**3 * G / 45) * T**2 / PLANCK_MASS


def scale_factor(T):
    """a/a_today, if the entropy is conserved from T onwards."""
    return (ENTROPY_DENSITY_TODAY / (2 * np.pi**2 / 45 * G)) ** (1 / 3) / T


@jax.jit
def at_birth(model, p, T):
    born = jax.vmap(model.production.momentum_distribution, (0, None, None))(p, T, model)
    return born, model.production.mean_square_momentum(T, model)


def assert_moments(model, tolerance, points=41):
    history = sample(model)
    q, T_ref = momentum_grid(model, history, points), reference_temperature(model, history)
    density = model.dark_matter.dof * T_ref**3 / (2 * np.pi**2) * q**3 * spectrum(model, history, q)
    number, second = (np.trapezoid(density * q**n, np.log(q)) for n in (0, 2))
    assert np.log(number / ENTROPY_DENSITY_TODAY) == approx(float(history.log_free_yields()[0]), abs=tolerance)
    velocity = np.sqrt(second / number) * T_ref / model.mass
    assert velocity / rms_velocity(model, history).rms == approx(1, abs=tolerance)


def test_a_decay_at_constant_g():
    model = Model(DarkMatter(15.8e-6), Decay(PARENT, WIDTH, "boltzmann"), Standard(eos=G))
    history = sample(model)
    exact = 2 * np.sqrt(np.pi / Q) * np.exp(-Q) * WIDTH / hubble(PARENT)
    assert spectrum(model, history, Q) == approx(exact, rel=1e-6, abs=0)
    q = momentum_grid(model, history, len(Q))
    assert np.sqrt(np.trapezoid(q**2 * distribution(model, history, q), np.log(q))) == approx(2.958, abs=1e-4)
    assert wdm_mass_keV(rms_velocity(model, history).rms) == approx(5.3, rel=0.01)


def test_the_spectrum_is_rescaled_to_a_solved_yield():
    model = Model(DarkMatter(1e-5), Decay(PARENT, WIDTH, "boltzmann"), Standard(eos=G))
    history = sample(model)
    halved = spectrum(model, history, Q, -np.log(2))
    assert halved / spectrum(model, history, Q) == approx(0.5)


def decay_source(p, T, m, other, sign):
    """df/dt. The daughter's energy and momentum confine the parent's energy to a range."""
    E, E_rest = np.hypot(p, m), (PARENT**2 + m**2 - other**2) / (2 * PARENT)
    p_rest = np.sqrt(E_rest**2 - m**2)
    highest = PARENT * (E * E_rest + p * p_rest) / m**2
    lowest = PARENT * (E_rest**2 + p**2) / (E * E_rest + p * p_rest)
    occupied = (np.log1p(-sign * np.exp(-highest / T)) - np.log1p(-sign * np.exp(-lowest / T))) * T / sign
    return WIDTH * PARENT**2 * occupied / (2 * p_rest * p * E)


@pytest.mark.parametrize(("mass", "other", "n"), [(1e-5, 0.0, 2.0), (1e-5, 900.0, 4.0), (300.0, 600.0, 1.0)])
def test_fast_expansion_against_scipy(mass, other, n):
    decay, T_t = Decay(PARENT, WIDTH, "fermi", daughter_mass=other), 100.0
    model = Model(DarkMatter(mass), decay, FastExpansion(T_t, n, eos=G))
    history = sample(model)

    def f(p_today):
        def integrand(log_T):
            T = np.exp(log_T)
            return decay_source(p_today / scale_factor(T), T, mass, other, -1) / hubble(T) / np.sqrt(1 + (T / T_t) ** n)

        return quad(integrand, 0, 20, epsabs=0, epsrel=1e-8, points=[4, 6, 8])[0]

    q = momentum_grid(model, history, len(Q))
    exact = [f(p) for p in q * float(reference_temperature(model, history))]
    assert spectrum(model, history, q) == approx(exact, rel=1e-3, abs=0)


@pytest.mark.parametrize("T_end", [1.0, 200.0])
def test_early_matter_against_scipy(T_end):
    """The densities are evolved in ln a, with f at fixed comoving momenta beside them."""
    mass, T_reheat, ratio = 1e-5, 1e6, 0.1
    model = Model(DarkMatter(mass), Decay(PARENT, WIDTH, "bose"), EarlyMatter(T_end, ratio, T_reheat=T_reheat, eos=G))
    history = sample(model)

    def state(logs):
        T, field = T_reheat * np.exp(logs[0] / 4), np.exp(logs[1])
        return T, hubble(T_reheat) * np.sqrt(np.exp(logs[0]) + field)

    def friedmann(_, logs):
        decays = hubble(T_end) / state(logs)[1]
        return [-4 + decays * np.exp(logs[1] - logs[0]), -3 - decays]

    def settled(_, logs):
        return logs[1] - logs[0] + 40

    settled.terminal = True
    early = solve_ivp(
        friedmann, (0, 60), [0, np.log(ratio)], "DOP853", rtol=1e-10, atol=1e-10, events=settled, dense_output=True
    )
    end, T_settled = early.t[-1], state(early.y[:, -1])[0]
    log_a = np.linspace(0, end + 5, 20_001)
    later = np.maximum(log_a - end, 0)
    T, H = state(early.sol(np.minimum(log_a, end)) - 4 * later)
    a = scale_factor(T_settled) * np.exp(log_a - end)
    p = Q[:, None] * float(reference_temperature(model, history)) / a
    exact = np.trapezoid(decay_source(p, T, mass, 0.0, 1) / H, log_a)
    assert spectrum(model, history, Q) == approx(exact, rel=1e-3, abs=0)


def test_moments_of_several_channels():
    channels = {
        "single": Decay(PARENT, WIDTH, "fermi", daughter_mass=700.0),
        "pair": Decay(150.0, 1e-21, "bose", multiplicity=2),
        "contact": ConstantSigmaV(1e-29),
        "operator": UV(3e14),
    }
    model = Model(DarkMatter(50.0, 2.0), channels, Standard(T_reheat=1e4))
    assert min(share.sum() for share in sample(model).budget(0).shares().values()) > 1e-4
    assert_moments(model, 1e-6)


@pytest.mark.slow
def test_moments_of_the_higgs_portal():
    for mass, T_reheat in (1e-5, 1e6), (100.0, 1e6), (1e-5, 1.0):
        assert_moments(Model(DarkMatter(mass), HiggsPortal(1e-11), Standard(T_reheat=T_reheat)), 1e-4)


@pytest.mark.slow
def test_moments_of_a_cross_section_with_dilution():
    production = CrossSection.from_function(lambda E: 1e-24 * E**2 / ((E**2 - 1e6) ** 2 + 1e2))
    assert_moments(Model(DarkMatter(10.0), production, EarlyMatter(10.0, 0.1, T_reheat=1e5)), 1e-5, points=128)


def test_a_narrow_line_is_found_even_where_the_yield_underflows():
    model = Model(DarkMatter(1e-5), Decay(1e9, WIDTH, "boltzmann"), Standard(T_reheat=5e-3, eos=G))
    history = sample(model)
    q = momentum_grid(model, history, len(Q))
    assert q == approx(1e9 / 2 / 5e-3, rel=1e-4)
    assert np.trapezoid(distribution(model, history, q), np.log(q)) == approx(1, abs=1e-6)


def test_a_kind_without_a_spectrum_says_so():
    model = Model(DarkMatter(100.0), Paper(C=-11.5))
    with pytest.raises(NoResultError, match=r"Paper .* has no spectrum"):
        momentum_grid(model, sample(model))


@pytest.mark.parametrize(("mass", "T"), [(1e-5, 1.0), (1e-5, 40.0), (100.0, 100.0), (1e4, 1e3)])
def test_the_higgs_portals_particles_at_birth(mass, T):
    """Quantum statistics enter the distribution and its moments by separate formulas."""
    p = np.geomspace(1e-3, 40, 41) * np.sqrt(T * (T + mass))
    born, p2 = at_birth(Model(DarkMatter(mass), HiggsPortal(1e-11)), p, T)
    assert np.trapezoid(born, np.log(p)) == approx(1, abs=1e-4)
    assert np.trapezoid(born * p**2, np.log(p)) / p2 == approx(1, abs=1e-4)
