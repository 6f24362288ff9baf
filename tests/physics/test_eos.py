import jax
import numpy as np
import pytest
from comparing import approx
from examples import decay, shared_table

import bayes_freezein as bf
from bayes_freezein.physics.eos import built_in_eos


def degrees(eos, T):
    plasma = jax.vmap(eos)(np.array(T, dtype=float))
    g_rho = np.exp(plasma.log_rho) * 30 / np.pi**2 / np.array(T) ** 4
    return g_rho, np.exp(plasma.log_s) * 45 / (2 * np.pi**2) / np.array(T) ** 3, plasma.cooling


def test_saikawa_shirai_gives_the_published_fit():
    g_rho, g_s, _ = degrees(built_in_eos("saikawa_shirai"), [1e-6, 1e-3, 0.15, 1, 100, 1e6])
    np.testing.assert_allclose(g_rho, [3.383, 10.5454, 26.7343, 69.7438, 101.3199, 104.5149], atol=6e-5)
    np.testing.assert_allclose(g_s, [3.931, 10.5482, 25.3634, 68.7716, 100.6936, 104.5014], atol=6e-5)


def test_borsanyi_passes_through_its_table_and_holds_beyond_it():
    g_rho, g_s, _ = degrees(built_in_eos("borsanyi"), [1e-5, 0.1, 10**-0.8, 10.0, 1e9])
    np.testing.assert_allclose(g_rho, [10.71, 17.61, 29.84, 83.1, 104.98], rtol=1e-6)
    np.testing.assert_allclose(g_rho / g_s, [1.00228, 1.02324, 1.07578, 1.00123, 1.00023], rtol=1e-6)


def test_the_derivative_term_is_the_slope_of_g_s():
    T = np.geomspace(1e-4, 1e3, 20001)
    _, g_s, cooling = degrees(built_in_eos("saikawa_shirai"), T)
    np.testing.assert_allclose(cooling, 1 + np.gradient(np.log(g_s), np.log(T)) / 3, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "columns", "g_rho", "g_s"),
    [
        ("NSCpp_eos2020.dat", ["T", "g_s", "g_rho"], 3.38308, 3.93094),
        ("PTArcade_g_star.dat", None, 3.38308, 3.93094),
        ("PTArcade_g_star.dat", ["T", "skip", "g_s", "g_rho"], 3.38308, 3.93094),
        ("Hazma_smdof.dat", None, 3.38387, 3.93872),
    ],
)
def test_other_codes_tables_load(name, columns, g_rho, g_s):
    found = degrees(bf.read_eos(shared_table(name), columns), [1e-6])
    assert (found[0][0], found[1][0]) == approx((g_rho, g_s), rel=1e-9)


def test_relic_reports_the_shift_between_the_tables():
    default, other = (bf.relic(decay({"eos": name}, parent_mass=2.0)) for name in ("saikawa_shirai", "borsanyi"))
    assert default.eos_shift == approx(other.log_omega_h2 - default.log_omega_h2, abs=1e-9)
    assert 0.01 < abs(default.eos_shift) < 0.2


def test_eos_range_is_flagged_only_where_it_matters():
    assert "eos_range" in bf.relic(decay({"eos": "borsanyi"}, parent_mass=1e4)).flags
    assert "eos_range" not in bf.relic(decay({"eos": "borsanyi"}, parent_mass=30.0)).flags
    assert "eos_range" not in bf.relic(decay(parent_mass=1e4)).flags
