"""Reheating, the field's own decays, a piecewise expansion rate, and the pulled equation of state."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from examples import decay, log_uniform, reheating, standard_model_g, uniform
from hypothesis import given, settings
from hypothesis import strategies as st
from independent import solve as scipy_solution

import bayes_freezein as bf
from bayes_freezein.physics.constants import ENTROPY_DENSITY_TODAY, PLANCK_MASS

FIELD = {"kind": "field_decay", "field_mass": 1e9, "branching": 1e-9}
UV = {"kind": "uv", "scale": 1e13}
PIECEWISE = {"kind": "piecewise", "T_low": 2.0, "T_high": 200.0, "segments": 3, "T_reheat": 1e4}
G = 106.75
SOLVERS = ["auto", *(pytest.param(solver, marks=pytest.mark.slow) for solver in ("ode", "bdf"))]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("H_start", "T_end", "w", "width_power", "scale", "power", "uv_yield", "field_yield", "T_max"),
    [
        (1e8, 1e6, 0, 0, 1e13, 0, 2.396043e-08, 704479.4, 1.776057e9),
        (1e8, 1e6, 0, 0, 1e12, 3, 3.570483e-37, 704479.4, 1.776057e9),
        (1e6, 1e5, 1 / 3, 0.25, 1e13, 1, 2.157998e-17, 1144246, 8.946838e9),
        (1e4, 1e3, 0.6, 0, 1e13, 0, 3.404624e-11, 1394.409, 5373333),
    ],
)
def test_reheating_against_lsoda(H_start, T_end, w, width_power, scale, power, uv_yield, field_yield, T_max, solver):
    cosmology = {"H_start": H_start, "T_end": T_end, "w": w, "width_power": width_power}
    by_operator = bf.relic(reheating({"kind": "uv", "scale": scale, "power": power}, **cosmology), solver=solver)
    assert by_operator.yield_ == approx(uv_yield, rel=3e-5)
    assert by_operator.to_dict()["T_max"] == approx(T_max, rel=1e-5)
    assert bf.relic(reheating(FIELD, **cosmology), solver=solver).yield_ == approx(field_yield * 1e-18, rel=1e-5)


@settings(max_examples=12)
@given(st.floats(-4, 12), st.floats(-2, 4), st.floats(0, 1), st.floats(-0.25, 0.3))
def test_any_inflaton_matches_scipy(log_H_start, log_T_end, w, width_power):
    card = reheating(FIELD, H_start=10**log_H_start, T_end=10**log_T_end, w=w, width_power=width_power)
    result, expected = bf.relic(card), scipy_solution(card, standard_model_g, rtol=1e-7)
    assert abs(np.log(result.yield_ / expected.yields["dark_matter"])) < result.error + 1e-6
    assert result.T_max == approx(expected.T_max, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("width_power", [-0.4, -0.48, -0.7, -0.78, -0.95])
def test_a_field_that_vanishes_abruptly_meets_the_tolerance(width_power):
    for H_start in 0.01, 0.07, 1.0:
        card = reheating(FIELD, H_start=H_start, T_end=17.0, width_power=width_power)
        expected = scipy_solution(card, standard_model_g, rtol=1e-9).yields["dark_matter"]
        assert bf.relic(card).yield_ == approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("parent_mass", [1e3, 1e8, 2e9, 1e11])
def test_a_parent_heavier_than_the_plasma_ever_gets(parent_mass):
    card = reheating({"kind": "decay", "parent_mass": parent_mass, "width": 1e-20, "statistics": "boltzmann"})
    expected = scipy_solution(card, standard_model_g, rtol=1e-8).yields["dark_matter"]
    assert bf.relic(card).yield_ == approx(expected, rel=1e-4)


@pytest.mark.slow
def test_the_closed_forms_at_constant_g():
    result = bf.relic(reheating(FIELD, eos=G))
    assert result.yield_ == approx(0.93920 * 0.75 * 1e6 * 1e-18, rel=1e-5)
    T_max = (3 / 8) ** 0.4 * (5 / np.pi**3 / G) ** 0.125 * (PLANCK_MASS * 1e8) ** 0.25 * 1e3
    assert result.T_max == approx(T_max, rel=1e-5)
    instant = bf.relic(reheating(UV) | {"cosmology": {"kind": "standard", "T_reheat": 1e6, "eos": G}})
    assert bf.relic(reheating(UV, eos=G)).yield_ / instant.yield_ == approx(0.746175, rel=1e-5)


@pytest.mark.parametrize(
    "cosmology",
    [
        {"kind": "reheating", "H_start": 1e8, "T_end": 1e6},
        {"kind": "early_matter", "T_reheat": 1e6, "T_end": 0.1, "density_ratio": 0.1},
    ],
)
@pytest.mark.slow
def test_the_spectrum_of_the_fields_decays(cosmology):
    card = reheating(FIELD, mass=1.0) | {"cosmology": cosmology}
    result, expected = bf.relic(card), scipy_solution(card, standard_model_g, rtol=1e-7)
    assert result.yield_ == approx(expected.yields["dark_matter"], rel=1e-4)
    assert result.rms_velocity == approx(expected.rms_velocity["dark_matter"], rel=1e-4)
    spectrum = result.spectrum()
    density = spectrum.T_ref**3 / (2 * np.pi**2) * spectrum.q**3 * spectrum.f
    number, second = (np.trapezoid(density * spectrum.q**n, np.log(spectrum.q)) for n in (0, 2))
    assert number == approx(result.yield_ * ENTROPY_DENSITY_TODAY, rel=1e-4)
    assert np.sqrt(second / number) * spectrum.T_ref == approx(result.rms_velocity, rel=1e-4)


def test_an_rms_velocity_that_the_last_decays_dominate_is_not_reported():
    """While the decays drain the field, the mean square velocity grows as t^(5/2 - 1/k) per e-fold of time."""
    converging = reheating(FIELD, width_power=0.3)
    expected = scipy_solution(converging, standard_model_g, rtol=1e-7).rms_velocity["dark_matter"]
    assert bf.relic(converging).rms_velocity == approx(expected, rel=1e-3)
    assert bf.relic(reheating(FIELD, width_power=0.42, w=0.9)).wdm_mass_keV > 1  # redshift drains it first
    for width_power in (0.39, 0.4, 0.45):
        result = bf.relic(reheating(FIELD | {"branching": 1e-2}, width_power=width_power))
        assert (result.rms_velocity, result.wdm_mass_keV) == (None, None)
        assert "lyman_alpha" not in result.flags


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "ode", "bdf"])
def test_gradients_through_reheating_match_finite_differences(solver):
    card = reheating({"kind": "uv", "scale": 1e13, "power": 1})
    values = {"H_start": 1e4, "T_end": 1e5, "w": 0.4, "width_power": 0.1, "mass": 1e5}
    gradient = jax.grad(lambda values: bf.relic_density(card, solver=solver)(**values))(values)
    for name, value in values.items():
        moved = [values | {name: value * (1 + step)} for step in (-1e-3, 1e-3)]
        low, high = (bf.relic(card, set=each, tolerance=1e-6).log_omega_h2 for each in moved)
        assert float(gradient[name]) * value == approx((high - low) / 2e-3, rel=5e-4, abs=2e-4), name


@pytest.mark.slow
def test_a_users_rate_reads_the_background():
    class OwnFieldDecay(bf.Production):
        neglects_inverse = False

        def log_rate(self, T, model):
            now = model.background
            plasma = np.pi**2 / 30 * now.g_rho * now.T**4
            friedmann = 8 * np.pi / 3 * (plasma + now.rho_field) / (PLANCK_MASS * now.H) ** 2
            entropy = 2 * np.pi**2 / 45 * now.g_s * T**3 / jnp.exp(model.eos(T).log_s)
            return jnp.log(1e-18 * now.field_width * now.rho_field * friedmann * entropy)

    model = bf.Model(bf.DarkMatter(1e-6), OwnFieldDecay(), bf.Reheating(T_end=1e6, H_start=1e8))
    assert bf.relic(model).yield_ == approx(704479.4e-18, rel=1e-5)


@pytest.mark.slow
def test_the_flags_of_reheating():
    late = bf.relic_points(reheating(FIELD), {"T_end": [10.2e-3, 10.4e-3]})
    assert late.flags["bbn"].tolist() == [True, False]
    operator = bf.relic_points(reheating(UV), {"power": [0, 5, 0], "scale": [1e13, 1e13, 1e9]})
    assert operator.flags["uv_sensitive"][:2].tolist() == [False, True]
    assert operator.flags["eft_cutoff"].tolist() == [False, False, True]


@pytest.mark.slow
def test_a_scan_and_a_plot_show_the_highest_temperature():
    table = bf.scan(reheating(FIELD, H_start=[1e8, 16e8])).table()
    assert table["T_max"].to_numpy() == approx([1.776057e9, 2 * 1.776057e9], rel=1e-3)
    _, temperature, densities = bf.relic(reheating(FIELD)).plot().axes
    assert temperature.lines[0].get_ydata().max() == approx(np.log10(1.776057e9), abs=1e-3)
    assert [line.get_label() for line in densities.lines] == ["plasma", "field"]


@pytest.mark.slow
def test_the_posterior_of_an_inflatons_branching_has_T_max(tmp_path):
    card = reheating(FIELD | {"branching": log_uniform(1e-12, 1e-3)}, mass=1.0, T_end=log_uniform(1e5, 1e7))
    posterior = bf.infer(card, tmp_path, set={"eos_pull": 0}).best
    assert posterior["T_max"] == approx(1.776057e9 * np.sqrt(posterior["T_end"] / 1e6), rel=2e-3)
    made = 2.74385e8 * 0.7044794 * posterior["T_end"] * posterior["branching"] / 1e9
    assert (made.mean(), made.std()) == (approx(0.12, rel=2e-3), approx(0.001, rel=0.1))
    assert bf.report(tmp_path).exists()
    band = posterior.group("yield_band")
    standard_H = 1.66 * np.sqrt(104) * np.exp(-2 * band["z"]) / 1.22091e19
    assert 1e6 < (standard_H * np.exp(band["log_hubble_ratio"])).max() < 1e8  # H only ever falls from H_start


def test_piecewise_slopes_against_scipy_and_against_the_power_law():
    card = decay(PIECEWISE | {"gamma": -0.5, "gamma_1": 2.0, "gamma_3": 1.0})
    assert bf.relic(card).yield_ == approx(scipy_solution(card, standard_model_g).yields["dark_matter"], rel=1e-5)
    power_law = decay({"kind": "power_law", "gamma": 2.0, "T_t": 2.0, "T_reheat": 1e4})
    alike = bf.relic(card, set={"gamma": 2.0, "gamma_3": 2.0})
    assert alike.yield_ == approx(bf.relic(power_law).yield_, rel=1e-5)


def test_a_prior_on_gamma_is_drawn_anew_for_each_segment_that_is_not_set():
    card = bf.load_card(decay(PIECEWISE | {"gamma": uniform(-1, 1)}), {"gamma_4": 0.5, "segments": 4})
    assert list(card.priors) == ["gamma_1", "gamma_2", "gamma_3"]
    assert card.model.values()["gamma_4"] == 0.5
    own = bf.Piecewise(2.0, 200.0, 4, 0.0, gamma_4=0.5, T_reheat=1e4)
    assert bf.load_card(decay() | {"cosmology": own}).model.cosmology.slopes == {"gamma_4": 0.5}


@pytest.mark.parametrize(("parent_mass", "loss"), [(0.6, 0.135), (125.0, 0.090), (1e3, 0.039), (1e5, 0.011)])
def test_one_unit_of_eos_pull_lowers_the_yield_from_decays(parent_mass, loss):
    card = decay(mass=1e-3, parent_mass=parent_mass, width=1e-30)
    assert bf.relic(card).log_yield - bf.relic(card, set={"eos_pull": 1}).log_yield == approx(loss, abs=1e-3)


def test_the_pulled_plasma_has_the_published_errors_and_a_rising_entropy():
    plain, T = bf.load_card(decay()).model, np.geomspace(1e-5, 1e16, 20_000)
    pulled = plain.replace({"eos_pull": 1.0})
    assert pulled.eos(0.1413).log_rho - plain.eos(0.1413).log_rho == approx(0.1272, abs=1e-4)
    assert pulled.eos(10.0).log_s - plain.eos(10.0).log_s == approx(0.0859, abs=1e-4)
    for pull in -8.0, 8.0:
        assert jax.vmap(plain.replace({"eos_pull": pull}).eos)(T).cooling.min() > 0


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        (reheating(FIELD, T_end=1e14), "T_end is above what the field can reach"),
        (reheating(FIELD, width_power=0.5), "never gives way to the radiation"),
        (reheating(FIELD, T_reheat=1e9), "no T_reheat: the field decays at T_end"),
        (reheating(FIELD, mass=6e8), "closed: field_mass must exceed"),
        (reheating(FIELD | {"branching": 2.5}), "branching must be at most 2"),
        (reheating({"kind": "paper", "C": -11.0}), "takes no eos, T_reheat, decaying field"),
        (decay() | {"production": FIELD}, "field_decay needs a cosmology with a field"),
        (decay({"kind": "early_matter"}), "needs T_end and density_ratio and T_reheat"),
        (decay(PIECEWISE), "needs gamma_1, or gamma"),
        (decay(PIECEWISE | {"gamma": 0.0, "gamma_4": 1.0}), "gamma_1 to gamma_3; raise segments"),
        (decay(PIECEWISE | {"gamma": 0.0, "segments": 2.5}), "segments must be a whole number from 1 to 64"),
        (decay({"kind": "piecewise", "T_low": 1.0, "T_high": 9.0, "gamma": uniform(0, 1)}), "segments"),
        (decay({"eos": "borsanyi", "eos_pull": 1.0}), "goes with no other eos"),
        (decay({"eos_pull": 20.0}), "must lie within"),
    ],
)
def test_a_bad_card_names_its_fault(card, cause):
    with pytest.raises(bf.InputError, match=cause):
        bf.relic(card)


def test_set_names_what_to_use_instead():
    with pytest.raises(bf.InputError, match="decays at T_end"):
        bf.load_card(reheating(FIELD), {"T_reheat": 1e9})


def test_a_branching_that_starves_the_plasma_is_flagged():
    raised = bf.relic_points(reheating(FIELD), {"branching": [0.019, 0.021]}).flags["field_energy"]
    assert list(raised) == [False, True]
