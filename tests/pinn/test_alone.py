"""No classical solution is a target, a feature, a start or a bracket: every route works when those solvers raise."""

import dataclasses

import numpy as np
import pytest
from comparing import approx
from examples import log_uniform, two_species
from pinn_examples import TARGET

import bayes_freezein as bf
from bayes_freezein import pinn
from bayes_freezein.numerics import radau, runge_kutta
from bayes_freezein.solvers import bdf, inverse, ode, quadrature


class Unseen(bf.Standard):
    """No other test has this kind, so no program with a classical solver inside has been compiled for it."""


class UnseenMatter(bf.EarlyMatter):
    """The same with a decaying field."""


def wimp(sigma_v, cosmology=Unseen):
    return bf.Model(bf.DarkMatter(100.0), bf.ConstantSigmaV(sigma_v), cosmology(T_reheat=1e4))


@pytest.fixture(scope="module")
def roots():
    classical = bf.solve(wimp(1e-26, bf.Standard), "sigma_v")
    return classical.value, classical.second_value


@pytest.fixture
def no_classical_solver(monkeypatch):
    def refuse(*arguments, **keywords):
        raise AssertionError("a classical solver was called")

    for owner, name in [
        (quadrature.Quadrature, "solve"),
        (quadrature.Gauss, "solve"),
        (ode.Ode, "solve"),
        (ode.Ode, "sample"),
        (bdf, "log_yields"),
        (radau, "march"),
        (runge_kutta, "integrate"),
        (inverse.RootProblem, "miss"),
    ]:
        monkeypatch.setattr(owner, name, refuse)


def test_the_classical_solvers_do_raise(no_classical_solver):
    with pytest.raises(AssertionError, match="a classical solver"):
        bf.relic(wimp(1e-26))


def test_relic_and_solve_find_both_branches(roots, no_classical_solver):
    assert bf.relic(wimp(roots[1]), solver="pinn").log_omega_h2 == approx(TARGET, abs=1e-4)
    found = bf.solve(wimp(1e-24), "sigma_v", solver="pinn")
    assert (found.value, found.second_value) == approx(roots, rel=1.5e-4)
    assert "second_solution" in found.flags


@pytest.mark.slow
def test_a_scan_trains_its_roots(roots, no_classical_solver):
    table = bf.scan(wimp(1e-24), set={"mass": [100.0, 300.0]}, for_="sigma_v", solver="pinn", branches="both").table()
    assert (table["sigma_v"][0], table["second_sigma_v"][0]) == approx(roots, rel=1.5e-4)
    assert list(table["omega_h2"]) == approx([0.12, 0.12], rel=1e-4)


def test_a_stored_network_is_trained_and_searched(roots, no_classical_solver):
    network = bf.train(wimp(1e-26), set={"sigma_v": log_uniform(1e-32, 1e-7)}, tolerance=1e-3)
    found = bf.solve(wimp(1e-20), "sigma_v", network=network)
    assert (found.value, found.second_value) == approx(roots, rel=1.1e-3)
    assert bf.relic_density(wimp(1e-20), network=network)(sigma_v=roots[1]) == approx(TARGET, abs=1e-3)
    table = bf.scan(wimp(1e-20), set={"sigma_v": list(roots)}, network=network).table()
    assert list(table["log_omega_h2"]) == approx([TARGET, TARGET], abs=1e-3)


@pytest.mark.slow
def test_the_friedmann_system_and_a_parent(no_classical_solver):
    decay = bf.Decay(parent_mass=125.0, width=1.25e-20, statistics="boltzmann")
    diluted = bf.Model(bf.DarkMatter(1.0), decay, UnseenMatter(T_end=1.0, density_ratio=0.01, T_reheat=1e5))
    assert np.exp(pinn.forward(diluted, tolerance=1e-4).log_yield) == approx(7.81982e-13, rel=1e-3)  # SciPy's

    coupled = dataclasses.replace(bf.load_card(two_species()).model, cosmology=Unseen(T_reheat=1e6))
    assert pinn.inverse(coupled, "mass", TARGET, start=10.0, tolerance=1e-4).error <= 1e-4
