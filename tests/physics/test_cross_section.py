"""Cross sections from functions, subclasses and tables, against SciPy and the Higgs portal."""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from examples import quadrature
from scipy.integrate import quad
from scipy.special import k1e

from bayes_freezein.errors import InputError
from bayes_freezein.physics.cosmology.base import Standard
from bayes_freezein.physics.fingerprint import fingerprint
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.higgs_portal import HiggsPortal
from bayes_freezein.physics.production.scattering import velocity
from bayes_freezein.physics.production.sigma_table import SigmaTable
from bayes_freezein.physics.production.user_cross_section import CrossSection
from bayes_freezein.physics.species import DarkMatter

MASS, POLE, OPENING = 100.0, 1000.0, 800.0
TEMPERATURES = np.array([10.0, 50.0, 300.0, 1e4])


def continuum(E, xp):
    return (1 + 30 * xp.sqrt(xp.maximum(1 - (OPENING / E) ** 2, 0))) / E**2 / xp.sqrt(1 - (2 * MASS / E) ** 2)


def sigma(E, narrowness, area=1.0):
    return continuum(E, jnp) + area * narrowness * POLE**2 / ((E**2 - POLE**2) ** 2 + (narrowness * POLE**2) ** 2)


def exact(narrowness, area=1.0, temperatures=TEMPERATURES):
    """ln R. The resonance is integrated in y, with s - M^2 = M Gamma sinh y."""

    def log_rate(T):
        def kernel(E):
            return (E**2 - 4 * MASS**2) * 2 * E**2 * k1e(E / T) * np.exp((2 * MASS - E) / T)

        def resonance(y):
            E = POLE * np.sqrt(1 + narrowness * np.sinh(y))
            return area * kernel(E) / (2 * E * np.cosh(y))

        edges = np.array([2 * MASS, OPENING, POLE, POLE + 80 * T])
        integrate = partial(quad, epsabs=0, epsrel=1e-9, limit=200)
        total = sum(integrate(lambda E: continuum(E, np) * kernel(E), *panel)[0] for panel in pairwise(edges))
        total += sum(integrate(resonance, *y)[0] for y in pairwise(np.arcsinh(((edges / POLE) ** 2 - 1) / narrowness)))
        return np.log(T / (32 * np.pi**4) * total) - 2 * MASS / T

    return [log_rate(T) for T in temperatures]


def model_of(production, mass=MASS, dof=1.0):
    return Model(DarkMatter(mass, dof), production, Standard(T_reheat=1e5))


@jax.jit
def log_rates(model, T=TEMPERATURES):
    return jax.vmap(model.production.log_rate, (0, None))(T, model)


@jax.jit
def accepted(model):
    return jnp.array([rule.holds for rule in model.requirements()])


def table(folder, sqrt_s, values, digits=12):
    np.savetxt(folder / "sigma.dat", np.c_[sqrt_s, values], fmt=["%.16e", f"%.{digits}e"], header="sqrt_s sigma")
    return CrossSection.read(folder / "sigma.dat")


class Undeclared(CrossSection):
    narrowness: float
    area: float

    def sigma(self, sqrt_s, model):
        return sigma(sqrt_s, self.narrowness, self.area)

    def thresholds(self, model):
        return [OPENING]


class Declared(Undeclared):
    def resonances(self, model):
        return [(POLE, self.narrowness * POLE)]


@pytest.mark.parametrize(("narrowness", "area"), [(1e-5, 1.0), pytest.param(1e-9, 1e-3, marks=pytest.mark.slow)])
def test_a_function_has_its_resonance_and_threshold_found(narrowness, area):
    model = model_of(CrossSection.from_function(lambda E: sigma(E, narrowness, area)))
    assert log_rates(model) == approx(exact(narrowness, area), abs=1e-6)
    assert accepted(model).all()


@pytest.mark.parametrize("narrowness", [0.3, 1e-2, 1e-5, 1e-8, 1e-11])
def test_a_declared_resonance(narrowness):
    model = model_of(Declared(narrowness, 1.0))
    assert log_rates(model) == approx(exact(narrowness), abs=1e-6)
    assert accepted(model).all()


@pytest.mark.parametrize("area", [1.0, 1e15])
def test_a_resonance_counts_however_far_it_lies_from_the_temperature(area):
    """The larger one is most of the rate both at 30 T and at a thousandth of T."""
    T = np.array([2.0, 25.0, 9e5, 3e6])
    assert log_rates(model_of(Declared(1e-5, area)), T) == approx(exact(1e-5, area, T), abs=1e-6)


class LostAtThreshold(Declared):
    def sigma(self, sqrt_s, model):
        return jnp.where(sqrt_s > 2 * MASS * (1 + 2e-9), super().sigma(sqrt_s, model), 0.0)


def test_a_sigma_that_rounds_to_zero_at_its_threshold_counts_below_the_next_one():
    assert log_rates(model_of(LostAtThreshold(1e-2, 1.0))) == approx(exact(1e-2), abs=1e-6)


class OpensLate(CrossSection):
    def sigma(self, sqrt_s, model):
        return velocity(sqrt_s, OPENING / 2) / sqrt_s**2

    def thresholds(self, model):
        return [OPENING]


def test_a_cross_section_that_opens_far_above_the_mass_and_the_temperature():
    def log_rate(T):
        def integrand(root):
            E = OPENING + T * root**2
            sigma = np.sqrt(T * root**2 * (E + OPENING)) / E**3
            return sigma * (E**2 - 4 * MASS**2) * 2 * E**2 * k1e(E / T) * np.exp(-(root**2)) * 2 * T * root

        return np.log(T / (32 * np.pi**4) * quad(integrand, 0, 9, epsabs=0, epsrel=1e-10)[0]) - OPENING / T

    T = np.array([1e-3, 0.1, 10.0, 1e3])
    assert log_rates(model_of(OpensLate()), T) == approx([log_rate(each) for each in T], abs=1e-6)


@pytest.mark.parametrize(("narrowness", "area"), [(1e-2, 1.0), (1e-5, 1.0), (1e-8, 1e-3), (1e-11, 1.0)])
def test_an_undeclared_resonance_is_refused(narrowness, area):
    assert accepted(model_of(Undeclared(narrowness, area))).tolist() == [True, False]


def test_a_resonance_too_narrow_for_float64_is_refused():
    assert not accepted(model_of(Declared(1e-15, 1.0))).all()
    assert not accepted(model_of(CrossSection.from_function(lambda E: sigma(E, 1e-16)))).all()


def test_a_cross_section_that_is_undefined_above_threshold_is_refused():
    assert not accepted(model_of(Declared(1e-5, 1.0), mass=MASS - 1))[0]
    assert not accepted(model_of(Declared(1e-5, -1.0)))[0]


def test_the_higgs_portal_is_reproduced():
    """From the textbook channels, for a scalar so heavy that they are the whole of the Higgs boson's width."""
    h = HiggsPortal(1e-11, "boltzmann")

    def annihilation(E):
        s = E**2
        vectors = sum(d * velocity(E, M) * (s - 4 * M**2 + 12 * M**4 / s) for d, M in ((1, h.m_W), (0.5, h.m_Z)))
        quarks = sum(3 * m**2 * velocity(E, m) ** 3 for m in (h.m_t, 4.18))
        channels = 2 * vectors + 4 * quarks + velocity(E, h.m_h) * (s + 2 * h.m_h**2) ** 2 / s
        return h.lambda_hs**2 * channels / (s - h.m_h**2) ** 2 / (32 * np.pi * velocity(E, 110.0))

    general = model_of(CrossSection.from_function(annihilation), 110.0)
    assert log_rates(general) == approx(log_rates(model_of(h, 110.0)).tolist(), abs=3e-5)
    assert quadrature(general).meets(1e-4)


@pytest.mark.slow
def test_a_long_rounded_table_with_a_narrow_resonance(tmp_path):
    above = np.geomspace(1e-5, 1e7, 40_000)
    sqrt_s = np.unique([*2 * MASS + above, *OPENING + above[::8], *POLE + 5e-3 * np.sinh(np.linspace(-11, 11, 9000))])
    model = model_of(table(tmp_path, sqrt_s, sigma(sqrt_s, 1e-5), digits=5))
    assert log_rates(model) == approx(exact(1e-5), abs=1e-5)


def test_a_table_with_zeros_and_its_continuation(tmp_path):
    """Zero up to 300 GeV, a ramp to 400 GeV, and then 1/s, also beyond the last row."""
    sqrt_s = np.array([250.0, 300.0, 400.0, 1e3, 5e3])
    model = model_of(table(tmp_path, sqrt_s, (sqrt_s > 300) / sqrt_s**2), dof=2.0)

    def integral(T, low, high):
        def integrand(E):
            value = (E - 300) / 100 / 400**2 if E < 400 else E**-2
            return value * (E**2 - 4 * MASS**2) * 2 * E**2 * k1e(E / T) * np.exp((300 - E) / T)

        return quad(integrand, low, high, epsabs=0, points=[400.0] if low < 400 < high else None)[0]

    T = np.array([1e-4, 1.0, 100.0, 1e3])
    totals = np.array([integral(t, 300, 300 + 60 * t) for t in T])
    assert log_rates(model, T) == approx(np.log(4 * T / (32 * np.pi**4) * totals) - 300 / T, abs=1e-5)
    threshold, doubts = jax.jit(lambda m: (m.production.threshold(m), m.production.doubts(1e3, m)))(model)
    (share,) = (share for share in doubts.values() if share > 0)
    assert threshold == approx(300.0)
    assert share == approx(integral(1e3, 5e3, 7e4) / totals[-1], rel=1e-5)


@pytest.mark.parametrize(("lowest", "opening"), [(0.5, 2.0), (2.5, 2.5), (4.0, 5.0), (4.5, 5.0), (7.0, 7.0)])
def test_a_table_opens_at_the_row_before_its_next_positive_one(lowest, opening):
    table = SigmaTable.of(np.arange(1.0, 7.0), np.array([0.0, 0.0, 1.0, 0.0, 0.0, 1.0]))
    assert table.opening(lowest) == opening


@pytest.mark.slow
def test_the_slope_in_mass_at_a_fixed_cross_section():
    """The function's own slope is not a number below its second threshold."""
    production = CrossSection.from_function(lambda E: (1 + jnp.sqrt(jnp.maximum(E - OPENING, 0))) / E**3)
    function = jax.jit(jax.value_and_grad(lambda mass: log_rates(model_of(production, mass)).sum()))
    difference = float(function(MASS + 1e-3)[0] - function(MASS - 1e-3)[0]) / 2e-3
    assert function(MASS)[1] == approx(difference, rel=1e-6)


def test_closures_have_their_own_fingerprints():
    def with_coupling(coupling):
        return fingerprint(model_of(CrossSection.from_function(lambda E: coupling / E**2)))

    assert with_coupling(1e-20) == with_coupling(1e-20) != with_coupling(1.001e-20)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, -1.0, 1.0], "negative"),
        ([0.0, 0.0, 1.0], "two rows"),
        (np.random.default_rng(0).random(20_000), "jagged"),
    ],
)
def test_bad_tables(tmp_path, values, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, np.linspace(200, 300, len(values)), values)


@pytest.mark.parametrize("function", [lambda E: 1.0 if E > 200 else 0.0, lambda E: jnp.array([E, E])])
def test_bad_functions(function):
    with pytest.raises(InputError, match="cross section must"):
        CrossSection.from_function(function)
