"""Every solver on every real kind of production in every cosmology, and their gradients."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from examples import constant_sigma_v, decay, paper, paper_log_omega_h2

import bayes_freezein as bf

PRODUCTIONS = {
    "constant_sigma_v": {"sigma_v": 1e-30},
    "decay": {"parent_mass": 400.0, "width": 1e-22, "statistics": "bose", "multiplicity": 2},
    "uv": {"scale": 1e12, "power": 1},
    "higgs_portal": {"lambda_hs": 2e-11},
    "cross_section": {"function": lambda sqrt_s: 1e-26 / ((sqrt_s**2 - 500.0**2) ** 2 + 500.0**2) * sqrt_s**2},
    "rate": {"function": lambda T: 1e-24 * T**4 * jnp.exp(-200 / T)},
}
COSMOLOGIES = {
    "standard": {},
    "power_law": {"gamma": 1.3, "T_t": 30.0},
    "randall_sundrum": {"T_t": 40.0},
    "gauss_bonnet": {"T_t": 10.0, "b": 0.05},
    "fast_expansion": {"T_t": 1.0, "n": 2},
    "early_matter": {"T_end": 8.0, "density_ratio": 0.3},
    "custom": {"function": lambda T: 1 + 5 * jnp.exp(-(jnp.log(T / 60) ** 2))},
}
QUICK = {("constant_sigma_v", "gauss_bonnet"), ("rate", "custom")}
GRID = [
    pytest.param(*pair, marks=() if pair in QUICK else pytest.mark.slow)
    for pair in itertools.product(PRODUCTIONS, COSMOLOGIES)
]


def card(production, cosmology):
    return {
        "dark_matter": {"mass": 90.0},
        "production": {"kind": production} | PRODUCTIONS[production],
        "cosmology": {"kind": cosmology, "T_reheat": 2e4} | COSMOLOGIES[cosmology],
    }


@pytest.mark.parametrize(("production", "cosmology"), GRID)
def test_the_solvers_agree(production, cosmology):
    results = [bf.relic(card(production, cosmology), solver=solver) for solver in ("quadrature", "ode", "bdf")]
    assert np.ptp([result.log_omega_h2 for result in results]) < 1e-5
    assert "thermalised" not in results[0].flags
    trained = bf.relic(card(production, cosmology), solver="pinn")
    assert abs(trained.log_omega_h2 - results[0].log_omega_h2) <= trained.error + results[0].error
    assert trained.error <= 1e-4


@pytest.mark.parametrize(
    ("model", "values", "solver"),
    [
        (paper(gamma=1.0), {"C": -9.0, "gamma": 1.2, "x_t": 2.0, "mass": 50.0}, "quadrature"),
        (paper(gamma=1.0), {"C": -9.0, "gamma": 1.2, "x_t": 2.0, "mass": 50.0}, "ode"),
        (paper(gamma=1.0), {"C": -9.0, "gamma": 1.2, "x_t": 2.0, "mass": 50.0}, "bdf"),
        pytest.param(
            card("decay", "early_matter"),
            {"parent_mass": 300.0, "T_end": 9.0, "T_reheat": 1e3, "density_ratio": 0.2},
            "quadrature",
            marks=pytest.mark.slow,
        ),
        (
            card("constant_sigma_v", "gauss_bonnet"),
            {"sigma_v": 1e-23, "b": 0.1, "T_t": 20.0, "mass": 80.0},
            "quadrature",
        ),
        pytest.param(constant_sigma_v(2e-9), {"sigma_v": 2e-9, "mass": 80.0}, "ode", marks=pytest.mark.slow),
    ],
)
def test_gradients_match_finite_differences(model, values, solver):
    density = bf.relic_density(model, solver=solver)
    gradient = jax.grad(lambda values: density(**values))(values)
    for name, value in values.items():
        low, high = (bf.relic(model, set=values | {name: value * (1 + step)}, tolerance=1e-6) for step in (-1e-3, 1e-3))
        expected = (high.log_omega_h2 - low.log_omega_h2) / 2e-3
        assert float(gradient[name]) * value == approx(expected, rel=2e-4, abs=2e-4), name


def test_the_traced_density_is_nan_where_it_cannot_be_trusted():
    density = jax.vmap(lambda width, mass: bf.relic_density(decay())(width=width, mass=mass))
    found = density(np.array([1.25e-26, 1e-8, 1e-26, -1.0]), np.array([1.0, 1.0, 200.0, 1.0]))
    assert found[0] == approx(bf.relic(decay()).log_omega_h2, abs=1e-9)
    assert np.isnan(found[1:]).all()


def test_bdf_solves_points_together_and_a_bad_one_spoils_no_other():
    density = jax.vmap(lambda gamma, x_t: bf.relic_density(paper(), solver="bdf")(gamma=gamma, x_t=x_t))
    gamma, x_t = np.array([2.0, -1.0, 0.5]), np.array([10.0, 0.3, 2.0])
    np.testing.assert_allclose(density(gamma, x_t), paper_log_omega_h2(-11.0, gamma, x_t), atol=1e-6, rtol=0)
    assert np.isnan(density(gamma, x_t * [1, -1, 1])).tolist() == [False, True, False]


def test_quadrature_refuses_freeze_out_and_bdf_solves_it():
    with pytest.raises(bf.NoResultError, match="--solver auto"):
        bf.relic(constant_sigma_v(2e-9), solver="quadrature")
    assert bf.relic(constant_sigma_v(2e-9)).solver == "ode"
    assert bf.relic(constant_sigma_v(2e-9), solver="bdf").omega_h2 == approx(0.105159, rel=1e-4)


@pytest.mark.parametrize("start", [1e-30, 1e-9])
def test_solve_returns_the_feeble_coupling_and_names_the_thermal_one(start):
    result = bf.solve(constant_sigma_v(start), "sigma_v")
    assert result.value == approx(1e-30 * 0.12 / 0.043976, rel=1e-4)
    assert "second_solution" in result.flags and "thermalised" not in result.flags
    assert bf.relic(constant_sigma_v(result.second_value)).omega_h2 == approx(0.12, rel=1e-3)


def test_solve_finds_a_root_next_to_where_the_model_ends():
    card = decay(mass=1.0)
    width = card["production"]["width"] * 0.12 / bf.relic(card).omega_h2 / 124.5
    assert bf.solve(card, "mass", set={"width": width}).value == approx(124.5, rel=1e-4)


@pytest.mark.parametrize(
    ("card", "name"), [(paper(C=-20, gamma=1), "x_t"), (paper(), "x_t"), (decay(mass=1e-8), "width")]
)
def test_a_target_that_no_value_reaches_is_no_result(card, name):
    with pytest.raises(bf.NoResultError, match=f"no value of {name}"):
        bf.solve(card, name)


@pytest.mark.parametrize("start", [0.0, 1e-80])
def test_solve_finds_a_root_from_the_end_of_a_domain(start):
    model = card("constant_sigma_v", "gauss_bonnet")
    sigma_v = 1e-30 * 0.12 / bf.relic(model).omega_h2
    assert bf.solve(model, "b", set={"sigma_v": sigma_v, "b": start}).value == approx(0.05, rel=1e-4)


@pytest.mark.parametrize(("mass", "width"), [(62.0, 1e-3), (112.0, 1e-10), (119.0, 1.0)])
def test_the_ode_solver_follows_a_yield_that_falls_by_hundreds_of_e_folds(mass, width):
    by_ode, by_bdf = (bf.relic(decay(mass=mass, width=width), solver=solver) for solver in ("ode", "bdf"))
    assert by_ode.log_yield == approx(by_bdf.log_yield, abs=1e-4)
    assert by_ode.log_yield < -30
