"""Dirac and complex dark matter, against the textbook equation for particles alone."""

import jax
import numpy as np
import pytest
from comparing import approx
from examples import constant_sigma_v, decay, log_uniform

import bayes_freezein as bf

DIRAC = {"dof": 4, "self_conjugate": False}
MAJORANA = {"dof": 2, "self_conjugate": True}
CROSS_SECTION = {"kind": "cross_section", "function": lambda sqrt_s: 1e-30 / sqrt_s**2}


@pytest.mark.parametrize("sigma_v", [1e-30, pytest.param(2e-9, marks=pytest.mark.slow)])
def test_a_dirac_fermion_is_two_majorana_fermions(sigma_v):
    """Its particles alone obey dn/dt = sigma_v (n_eq^2 - n^2) with two states, and so do its antiparticles."""
    dirac, majorana = (bf.relic(constant_sigma_v(sigma_v), set=keys) for keys in (DIRAC, MAJORANA))
    assert dirac.omega_h2 == approx(2 * majorana.omega_h2, rel=1e-4)


def test_a_complex_scalar_doubles_the_reference_density():
    complex_scalar = bf.relic(constant_sigma_v(1e-30), set={"dof": 2, "self_conjugate": False})
    assert complex_scalar.omega_h2 == approx(2 * 0.043976, rel=1e-4)


def test_a_cross_section_counts_particles_on_antiparticles():
    class Contact(bf.CrossSection):
        def sigma(self, sqrt_s, model):
            return 1e-30

    # For massless particles the mean relative velocity is 1, and each of the two kinds has n = 2 T^3/pi^2.
    model = bf.Model(bf.DarkMatter(1e-3, **DIRAC), Contact())
    log_rate = jax.jit(lambda model: model.production.log_rate(100.0, model))(model)
    assert np.exp(log_rate) == approx(2 * 1e-30 * (2 * 100.0**3 / np.pi**2) ** 2, rel=1e-5)


@pytest.mark.parametrize("dof", [2, [1, 2], log_uniform(1, 4)])
@pytest.mark.parametrize("production", [constant_sigma_v(1e-30)["production"], CROSS_SECTION])
def test_several_states_need_it_stated(production, dof):
    with pytest.raises(bf.InputError, match=r"(?s)needs self_conjugate.*Dirac.*halves"):
        bf.load_card({"dark_matter": {"mass": 1.0, "dof": dof}, "production": production})


def test_no_route_guesses_it():
    card = constant_sigma_v(1e-30)
    model = bf.load_card(card).model
    for route in (
        lambda: bf.solve(card, "dof"),
        lambda: bf.relic_density(card)(dof=2.0),
        lambda: bf.relic_points(card, {"dof": [1.0, 2.0]}),
        lambda: bf.pinn.forward(model.replace({"dof": 2.0}), tolerance=1e-4),
        lambda: bf.pinn.train(model, {"dof": (1.0, 4.0)}, tolerance=1e-4),
    ):
        with pytest.raises(bf.InputError, match="self_conjugate"):
            route()


def test_a_decay_does_not_depend_on_it():
    assert bf.relic(decay(), set=DIRAC).omega_h2 == approx(bf.relic(decay(), set={"dof": 4}).omega_h2, rel=1e-12)


@pytest.mark.parametrize(
    ("keys", "cause"), [({"self_conjugate": False}, "antiparticles too"), ({"self_conjugate": "no"}, "true or false")]
)
def test_what_cannot_be_is_refused(keys, cause):
    with pytest.raises(bf.InputError, match=cause):
        bf.relic(constant_sigma_v(1e-30), set=keys)
