"""`infer` on each real kind, against direct integration along the ridge."""

import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from direct import across_ridge, assert_matches, midpoints
from examples import decay, log_uniform

import bayes_freezein as bf

HOT = {"kind": "standard", "T_reheat": 1e4}
EARLY_MATTER = {"kind": "early_matter", "T_reheat": 1e5, "T_end": 1.0, "density_ratio": 0.01}


def card(production, cosmology=HOT, mass=100.0):
    return {"dark_matter": {"mass": mass}, "production": production, "cosmology": cosmology}


def assert_matches_ridge(card, coupling, prior, others, methods=("nuts", "svi"), likelihood=None, **settings):
    """`others` holds at most one more prior. `likelihood` gives any further weight, from the draws of that one."""
    columns = {name: midpoints(other, 64) for name, other in others.items()} or {
        "T_reheat": np.array([card["cosmology"]["T_reheat"]])
    }
    unknown = {coupling: np.sqrt(prior["low"] * prior["high"])}
    roots = bf.scan(card, for_=coupling, set=columns | unknown).table()[coupling].to_numpy()
    below, above = (bf.relic_points(card, columns | {coupling: roots * np.exp(step)}) for step in (-1e-3, 1e-3))
    slopes = ((above.log_omega_h2 - below.log_omega_h2) / 2e-3)[:, None]
    log_omega_h2, weight = across_ridge()
    weights = weight / np.abs(slopes) / np.log(prior["high"] / prior["low"])
    columns = {name: columns[name][:, None] for name in others}
    if likelihood:
        weights = weights * likelihood(**columns)
    columns[coupling] = roots[:, None] * np.exp((log_omega_h2 - np.log(0.12)) / slopes)
    run = bf.infer(card, set={coupling: prior, "eos_pull": 0} | others | settings, methods=list(methods))
    assert_matches(run, columns, weights, np.log(weights.sum(-1).mean()), lambda name, values: np.log(values))


@pytest.mark.slow
def test_an_effective_operator():
    assert_matches_ridge(card({"kind": "uv", "scale": 1e14}), "scale", log_uniform(1e12, 1e17), {}, methods=["svi"])


@pytest.mark.slow
def test_an_effective_operator_and_its_reheating_temperature():
    others = {"T_reheat": log_uniform(1e3, 1e5)}
    assert_matches_ridge(card({"kind": "uv", "scale": 1e14}), "scale", log_uniform(1e12, 1e17), others)


@pytest.mark.slow
def test_the_higgs_portal():
    portal = card({"kind": "higgs_portal", "lambda_hs": 1e-11})
    assert_matches_ridge(portal, "lambda_hs", log_uniform(1e-13, 1e-9), {"mass": log_uniform(70.0, 1e3)})


@pytest.mark.slow
def test_a_cross_section():
    production = {"kind": "cross_section", "function": lambda sqrt_s: 1e-25 / sqrt_s**2}
    assert_matches_ridge(card(production), "norm", log_uniform(1e-3, 1e3), {})


@pytest.mark.slow
def test_a_rate():
    production = {"kind": "rate", "function": lambda T: 1e-24 * T**4 * jnp.exp(-200 / T)}
    others = {"T_reheat": log_uniform(30.0, 1e4)}
    assert_matches_ridge(card(production, mass=1.0), "norm", log_uniform(1e-3, 1e6), others)


@pytest.mark.slow
def test_early_matter_under_nucleosynthesis():
    def nucleosynthesis(T_end):
        return np.exp(-((1.96 * 3 * (5.96e-3 / T_end) ** 2) ** 2) / 2)

    others = {"T_end": log_uniform(5e-3, 0.1)}
    model = decay(EARLY_MATTER, mass=50.0)
    assert_matches_ridge(model, "width", log_uniform(1e-22, 1e-12), others, likelihood=nucleosynthesis, bbn=True)


@pytest.mark.slow
def test_a_wrongly_declared_power_changes_no_posterior():
    class Contact(bf.Production):
        g: float = bf.positive(power=2.0)

        def log_rate(self, T, model):
            return 4 * jnp.log(self.g / 1e7) + 8 * jnp.log(T) - 2 * model.mass / T

    run = bf.infer(card(Contact(g=log_uniform(1e-6, 1.0))), set={"eos_pull": 0})
    root = 1e-3 * (0.12 / bf.relic(card(Contact(g=1e-3))).omega_h2) ** 0.25
    assert np.log(run["nuts"]["g"]).mean() == approx(np.log(root), abs=2e-4)
    assert np.log(run["nuts"]["g"]).std() == approx(0.001 / 0.12 / 4, rel=0.05)
