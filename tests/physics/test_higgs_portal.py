"""The Higgs portal against micrOMEGAs, SciPy and the decay that its resonance contains."""

from itertools import pairwise
from pathlib import Path

import jax
import numpy as np
import pytest
from comparing import approx
from scipy.integrate import quad
from scipy.special import k1e, zeta

from bayes_freezein.physics.cosmology.base import Standard
from bayes_freezein.physics.model import DarkMatter, Model
from bayes_freezein.physics.production.decay import Decay
from bayes_freezein.physics.production.higgs_portal import LIGHT_FERMIONS, HiggsPortal
from bayes_freezein.solvers.quadrature import quadrature

DREES_EOS = Path(__file__).parents[3] / "shared" / "eos" / "Hazma_smdof.dat"
INPUTS = {"m_h": 125.0, "Gamma_h": 0.0030739, "m_Z": 91.187, "m_W": 79.945, "v": 246.3, "m_t": 173.5}
DEFAULT = HiggsPortal(1.0)

log_rate = jax.jit(lambda model, T: model.production.log_rate(T, model))


@pytest.mark.skipif(not DREES_EOS.exists(), reason="needs the equation of state that micrOMEGAs used")
@pytest.mark.parametrize(
    ("statistics", "mass", "T_reheat", "omega_h2"),
    [
        # micrOMEGAs 6.0 (Alguero et al.), darkOmegaFi for SingletDM with laSH = lambda_hs/2
        ("quantum", 10.0, 1e6, 3.11116),
        ("quantum", 100.0, 1e6, 0.139623),
        ("quantum", 1e3, 1e6, 0.141595),
        ("quantum", 1e4, 1e6, 0.13938),
        ("quantum", 100.0, 20.0, 1.96233e-05),
        # a separate integration with SciPy
        ("boltzmann", 100.0, 1e6, 0.086407),
        ("boltzmann", 1e3, 1e6, 0.079187),
        ("boltzmann", 1e4, 1e6, 0.077885),
    ],
)
def test_other_codes_densities(statistics, mass, T_reheat, omega_h2):
    portal = HiggsPortal(2e-11, statistics, **INPUTS)
    model = Model(DarkMatter(mass), portal, Standard(T_reheat=T_reheat, eos=DREES_EOS))
    assert np.exp(model.log_omega_h2(quadrature(model).log_yield)) == approx(omega_h2, rel=2e-3)


def two_b_sigma(s, h=DEFAULT):
    """2 b_S sigma for lambda_hs = 1, channel by channel."""

    def b(mass):
        return np.sqrt(max(1 - 4 * mass**2 / s, 0))

    D = 1 / ((s - h.m_h**2) ** 2 + (h.m_h * h.Gamma_h) ** 2)
    w = (2 * s * h.m_h**2 / (s**2 + h.m_h**4)) ** 2
    vectors = sum(d * b(m) * (s - 4 * m**2 + 12 * m**4 / s) for d, m in ((1, h.m_W), (0.5, h.m_Z))) / (8 * np.pi)
    light = sum(colours * m**2 * b(threshold) ** 3 for colours, m, threshold in LIGHT_FERMIONS.values())
    fermions = (3 * h.m_t**2 * b(h.m_t) ** 3 + (1 - w) * light) / (4 * np.pi)
    higgs = b(h.m_h) * (s + 2 * h.m_h**2) ** 2 / (16 * np.pi * s)
    return D * (vectors + fermions + higgs + w * 2 * h.v**2 * h.Gamma_h / h.m_h)


@pytest.mark.parametrize("mass", [1e-6, 1.0, 50.0, 62.59, 62.6, 62.61, 63.0, 80.0, 200.0, 1e4])
@pytest.mark.parametrize("x", [1.0, 4.0, 30.0, 1e3])
def test_the_boltzmann_rate(mass, x):
    T = max(2 * mass, 125.0) / x

    def integrand(E):
        return two_b_sigma(E**2) * E**3 * np.sqrt(E**2 - 4 * mass**2) * k1e(E / T) * np.exp((2 * mass - E) / T)

    thresholds = [2 * m for m in (DEFAULT.m_W, DEFAULT.m_Z, DEFAULT.m_h, DEFAULT.m_t)]
    thresholds += [2 * row[2] for row in LIGHT_FERMIONS.values()]
    pole = [DEFAULT.m_h + side * 10.0**k for side in (-1, 1) for k in range(-3, 2)]
    edges = np.unique(np.clip([0, *thresholds, *pole, np.inf], 2 * mass, 2 * mass + 60 * T))
    integral = sum(quad(integrand, *panel, epsabs=0, epsrel=1e-7)[0] for panel in pairwise(edges))
    exact = np.log(T / (32 * np.pi**4) * integral) - 2 * mass / T
    model = Model(DarkMatter(mass), HiggsPortal(1.0, "boltzmann"))
    assert log_rate(model, T) == approx(exact, abs=1e-4)


def test_the_resonance_is_the_decay_counted_once():
    m, T, h = 40.0, 15.0, HiggsPortal(1.0, Gamma_h=1e-3)
    width = h.v**2 * np.sqrt(1 - 4 * m**2 / h.m_h**2) / (32 * np.pi * h.m_h)
    decay = Decay(h.m_h, width, "bose", multiplicity=2)
    excess = log_rate(Model(DarkMatter(m), h), T) - log_rate(Model(DarkMatter(m), decay), T)
    assert 0 < excess < 5e-3


def test_quantum_statistics_in_the_massless_limits():
    """The double series sums to (sum of sign^(k+1)/k^n)^2, with R proportional to T^(2n)."""

    def gain(mass, T):
        quantum, classical = (Model(DarkMatter(mass), HiggsPortal(1.0, kind)) for kind in ("quantum", "boltzmann"))
        return np.exp(log_rate(quantum, T) - log_rate(classical, T))

    assert gain(1e-6, 1e6) == approx(zeta(2) ** 2, rel=1e-3)  # contact terms with bosons
    assert gain(1e-6, 7e-3) == approx((3 / 4 * zeta(3)) ** 2, rel=1e-3)  # electrons alone


def test_the_density_falls_steadily_through_half_the_higgs_mass():
    masses = DEFAULT.m_h / 2 + DEFAULT.Gamma_h / 4 * np.sinh(np.linspace(-10, 10, 81))
    solutions = [quadrature(Model(DarkMatter(m), HiggsPortal(2e-11), Standard(T_reheat=1e6))) for m in masses.tolist()]
    steps = np.diff([solution.log_yield for solution in solutions])
    assert np.all((steps < 0) & (steps > -0.13))  # at most as the square root of the distance
    assert max(solution.error for solution in solutions) < 1e-4


@pytest.mark.parametrize("mass", [1e-6, 0.1, 10.0, 62.0, 1e3, 1e12])
def test_the_first_level_of_quadrature_is_enough(mass):
    for T_reheat in (5e-3, 0.1, 1.0, 5.0, 30.0, 1e4, 1e16):
        model = Model(DarkMatter(mass), HiggsPortal(1e-12), Standard(T_reheat=T_reheat))
        assert quadrature(model).meets(1e-4), T_reheat


def test_a_complex_scalar_is_two_real_ones():
    real, complex_ = (log_rate(Model(DarkMatter(100.0, dof), DEFAULT), 50.0) for dof in (1.0, 2.0))
    assert complex_ - real == approx(np.log(2))


@pytest.mark.parametrize("keys", [{"m_h": 170.0}, {"Gamma_h": 4.1}])
def test_inputs_beyond_the_formulas_are_refused(keys):
    assert all(rule.holds for rule in Model(DarkMatter(1.0), DEFAULT).requirements())
    assert not all(rule.holds for rule in Model(DarkMatter(1.0), HiggsPortal(1.0, **keys)).requirements())
