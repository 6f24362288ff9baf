"""A user's table or function is refused where it does not cover the energies or the mass that matter."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from examples import decay
from scipy.integrate import quad
from scipy.special import k1

import bayes_freezein as bf

MASS = 10.0


@pytest.fixture
def card(tmp_path):
    def card(first, mass=MASS, T_reheat=1e3):
        """sigma = 1e-28/s, in a table that starts at `first`."""
        sqrt_s = np.geomspace(first, 1e5, 30)
        np.savetxt(tmp_path / "sigma.dat", np.c_[sqrt_s, 1e-28 / sqrt_s**2], header="sqrt_s sigma")
        return {
            "dark_matter": {"mass": mass},
            "production": {"kind": "cross_section", "file": str(tmp_path / "sigma.dat")},
            "cosmology": {"kind": "standard", "T_reheat": T_reheat, "eos": 100.0},
        }

    return card


def exact_omega_h2(first, mass=MASS, T_reheat=1e3):
    """Of that table, with sigma zero below it. The integral over T of T^-5 K1(E/T) is done first."""

    def integrand(E):
        over_T = quad(lambda z: z**3 * k1(z), E / T_reheat, 100, epsabs=0)[0] / E**4
        return 1e-28 / E**2 * (E**2 - 4 * mass**2) * 2 * E**2 * over_T

    over_E = quad(lambda log_E: np.exp(log_E) * integrand(np.exp(log_E)), np.log(first), np.log(60 * T_reheat))[0]
    s_times_H = 2 * np.pi**2 / 45 * 100 * np.sqrt(4 * np.pi**3 * 100 / 45) / 1.22091e19
    return 2.74385e8 * mass * over_E / (32 * np.pi**4) / s_times_H


def test_a_table_must_start_near_the_threshold_of_its_own_mass(card):
    assert bf.relic(card(20.2)).omega_h2 == approx(exact_omega_h2(20.0), rel=2e-3)
    with pytest.raises(bf.InputError, match="zero_below = true"):
        bf.relic(card(100.0))
    with pytest.raises(bf.InputError, match="zero_below = true"):  # the same gap, but now no pair gets far above it
        bf.relic(card(20.2, T_reheat=0.5))
    with pytest.raises(bf.InputError, match="any_mass = true"):
        bf.relic(card(20.2, mass=50.0))


@pytest.mark.slow
def test_a_card_may_say_that_sigma_is_zero_below_the_table(card):
    assert bf.relic(card(100.0), set={"zero_below": True}).omega_h2 == approx(exact_omega_h2(100.0), rel=1e-4)


@pytest.mark.slow
def test_a_table_serves_a_scan_over_the_mass_only_if_the_card_says_so(card):
    masses = {"mass": [10.0, 30.0, 100.0]}
    with pytest.raises(bf.InputError, match="any_mass = true"):
        bf.scan(card(20.0), set=masses, for_="norm")
    table = bf.scan(card(20.0), set=masses | {"any_mass": True}).table()
    assert table["omega_h2"].tolist() == approx([exact_omega_h2(2 * mass, mass) for mass in masses["mass"]], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "route",
    [
        lambda card: bf.solve(card, "mass"),
        lambda card: bf.infer(card, set={"mass": {"prior": "uniform", "low": 10, "high": 20}}),
    ],
)
def test_no_other_verb_varies_the_mass_of_a_table(card, route):
    with pytest.raises(bf.FreezeInError, match="any_mass = true"):
        route(card(20.0))


def test_a_rate_serves_the_masses_that_are_negligible_beside_its_energies():
    def rate(T):
        return 125.0**2 * 1.25e-26 * T * bf.k1e(125.0 / T) * jnp.exp(-125.0 / T) / (2 * np.pi**2)

    card, masses = decay() | {"production": {"kind": "rate", "function": rate}}, np.array([1e-3, 1.0, 40.0])
    expected = masses * bf.relic(decay()).omega_h2
    points = bf.relic_points(card, {"mass": masses})
    assert points.failed.tolist() == [False, False, True]
    assert np.exp(points.log_omega_h2[:2]) == approx(expected[:2], rel=1e-4)
    traced = jax.vmap(lambda mass: bf.relic_density(card, set={"any_mass": True})(mass=mass))(masses)
    assert np.exp(traced) == approx(expected, rel=1e-4)


def test_a_subclass_of_cross_section_is_a_whole_channel(card):
    class InverseSquare(bf.CrossSection):
        strength: float = bf.positive(power=1.0)

        def sigma(self, sqrt_s, model):
            return self.strength / sqrt_s**2

    by_class = bf.load_card(card(20.0) | {"production": {"kind": InverseSquare, "strength": 1e-28}})
    by_object = bf.load_card(card(20.0) | {"production": InverseSquare(1e-28)})
    assert by_class.fingerprint() == by_object.fingerprint()
    points = bf.relic_points(by_object, {"mass": [10.0, 100.0]})
    assert not points.failed.any()
    assert np.exp(points.log_omega_h2) == approx([exact_omega_h2(20.0), exact_omega_h2(200.0, 100.0)], rel=1e-4)
