"""The paper's equation, against mpmath, its closed forms and its tables."""

import jax
import mpmath as mp
import numpy as np
import pytest
from comparing import approx
from examples import paper, paper_log_omega_h2
from hypothesis import given
from hypothesis import strategies as st

import bayes_freezein as bf


def mpmath_log_yield(C, gamma, x_t, beta):
    z_t = mp.log(x_t)

    def source(z):
        ramp = max(z_t - z, 0) if beta is None else mp.log1p(mp.exp(beta * (z_t - z))) / beta
        W_eq = mp.log(45 / mp.sqrt(32 * mp.pi**7) / 100) + 1.5 * z - mp.exp(z)
        return mp.exp(C - gamma * ramp - z + 2 * W_eq + 30)

    ends = mp.log(1e-14), mp.log(100)
    points = sorted({*ends, -16, -8, -4, -2, 0, 1, 2, 3, min(z_t, ends[1])})
    return float(mp.log(1e-25 + mp.quad(source, points) * mp.exp(-30)))


@pytest.mark.parametrize("beta", [None, 2.0, 30.0])
@pytest.mark.parametrize(
    ("gamma", "x_t"), [(-1.5, 0.01), (-1.5, 1000), (-2 / 3, 1), (2, 10), (4, 0.01), (4, 3), (4, 1000)]
)
def test_every_classical_solver_matches_mpmath_within_its_stated_error(gamma, x_t, beta):
    card = paper(-7.5, gamma=gamma, x_t=x_t, **({"beta": beta} if beta else {}))
    exact = mpmath_log_yield(-7.5, gamma, x_t, beta)
    for solver, limit in {"quadrature": 1e-9, "ode": 1e-7, "bdf": 1e-6}.items():
        result = bf.relic(card, solver=solver)
        assert result.solver == solver
        assert abs(result.log_yield - exact) <= min(limit, result.error)


@given(st.floats(-13, -7), st.floats(-1.2, 3), st.floats(-4, 5), st.floats(0, 9))
def test_the_switch_matches_incomplete_gamma_functions(C, gamma, z_t, log_mass):
    result = bf.relic(paper(C, np.exp(log_mass), gamma, np.exp(z_t)))
    expected = paper_log_omega_h2(C, gamma, np.exp(z_t), np.exp(log_mass))
    made = np.log(result.yield_ - 1e-25) + result.log_omega_h2 - result.log_yield
    assert made == approx(expected, abs=1e-8)


@pytest.mark.parametrize("gamma", [-2 / 3, 0, 2])
def test_the_closed_forms_hold_for_a_late_transition(gamma):
    result = bf.relic(paper(gamma=gamma, x_t=50.0))
    closed = bf.paper_omega_h2(100.0, result.parameters["sigma_v"], gamma, 50.0)
    assert result.omega_h2 == approx(float(closed), rel=1e-9)


def test_the_standard_yield_has_the_corrected_bracket():
    ratio = bf.paper_yield(0.7, 100.0, 1e-27) / bf.paper_yield(np.inf, 100.0, 1e-27)
    assert float(ratio) == approx(1 - np.exp(-1.4) * 2.4, rel=1e-12)


@pytest.mark.parametrize("solver", ["auto", "ode", "bdf"])
@pytest.mark.parametrize(
    ("card", "name", "exact"),
    [
        (paper(gamma=-2 / 3), "C", -13.5803891543),
        (paper(gamma=2), "C", -7.4967205508),
        (paper(C=-14), "gamma", -0.7976737803),
        (paper(gamma=2.2922, x_t=1, beta=2), "C", -10.7428948082),
        (paper(C=-7.4967205508, gamma=2, x_t=1), "x_t", 10.0),
        (paper(C=-11.6964259468, mass=3), "mass", 100.0),
        (paper(), "sigma_v", 2.58213083e-27),
    ],
)
def test_solve_finds_the_tables_exact_values(card, name, exact, solver):
    result = bf.solve(card, name, solver=solver)
    assert result.value == approx(exact, rel=1e-7)
    assert result.omega_h2 == approx(0.12, rel=1e-7)
    assert result.flags == ()


def test_a_new_value_never_recompiles(caplog):
    bf.relic(paper())
    with jax.log_compiles():
        bf.relic(paper(-9, mass=7, gamma=1, x_t=2))
    assert "Compiling" not in caplog.text


def test_a_results_curve_follows_the_closed_form():
    result = bf.relic(paper())
    z, log_yield = result.curve()
    closed = bf.paper_yield(np.exp(z), 100.0, result.parameters["sigma_v"])
    np.testing.assert_allclose(log_yield, np.log(1e-25 + np.asarray(closed)), atol=1e-5)
