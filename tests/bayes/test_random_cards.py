"""Seeded random cards over all kinds, against brute force: the likelihood summed along lines through the priors."""

import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from direct import along_lines, assert_distributions_match
from examples import log_uniform, uniform

import bayes_freezein as bf

HOT = {"T_reheat": 1e4}
DECAY = {"kind": "decay", "parent_mass": 1000.0, "statistics": "bose", "width": 1e-20}
COSMOLOGIES = {
    "standard": (HOT, "T_reheat", log_uniform(150.0, 1e4)),
    "power_law": (HOT | {"gamma": 1.0, "T_t": 30.0}, "gamma", uniform(-0.6, 2.0)),
    "piecewise": (HOT | {"T_low": 10.0, "T_high": 1e4, "segments": 3, "gamma": 0.5}, "gamma_1", uniform(-1.0, 2.0)),
    "randall_sundrum": (HOT | {"T_t": 100.0}, "T_t", log_uniform(10.0, 1e3)),
    "gauss_bonnet": (HOT | {"T_t": 100.0, "b": 0.1}, "T_t", log_uniform(10.0, 1e3)),
    "fast_expansion": (HOT | {"T_t": 30.0, "n": 2.0}, "n", uniform(0.5, 4.0)),
    "custom": (HOT | {"function": lambda T: jnp.sqrt(1 + T / 50)}, "T_reheat", log_uniform(150.0, 1e4)),
    "early_matter": (HOT | {"T_end": 3.0, "density_ratio": 0.1}, "T_end", log_uniform(0.5, 30.0)),
    "reheating": ({"T_end": 300.0, "H_start": 1e-6}, "T_end", log_uniform(100.0, 1e3)),
}
"""Each kind's keys, and a parameter to free."""
PRODUCTIONS = {
    "decay": (DECAY, "width"),
    "constant_sigma_v": ({"kind": "constant_sigma_v", "sigma_v": 1e-26}, "sigma_v"),
    "uv": ({"kind": "uv", "scale": 1e13}, "scale"),
    "rate": ({"kind": "rate", "function": lambda T: 1e-24 * T**4 * jnp.exp(-600 / T), "any_mass": True}, "norm"),
    "higgs_portal": ({"kind": "higgs_portal", "lambda_hs": 1e-11}, "lambda_hs"),
    "cross_section": ({"kind": "cross_section", "function": lambda E: 1e-25 / E**2, "any_mass": True}, "norm"),
    "field_decay": ({"kind": "field_decay", "field_mass": 1e7, "branching": 1e-6}, "branching"),
    "paper": ({"kind": "paper", "sigma_v": 1e-26}, "sigma_v"),
    "parent": (None, "bath.sigma_v"),
}
CASES = [
    ("paper", "power_law", "cut", "nuts"),
    ("paper", "randall_sundrum", "fixed", "nuts"),
    ("decay", "standard", "limit", "nuts"),
    ("decay", "piecewise", "fixed", "nuts"),
    ("decay", "gauss_bonnet", "cut", "nuts"),
    ("decay", "fast_expansion", "broad", "nuts"),
    ("decay", "custom", "cut", "svi"),
    ("decay", "early_matter", "cut", "importance"),
    ("decay", "reheating", "broad", "nuts"),
    ("constant_sigma_v", "standard", "thermal", "nuts"),
    ("constant_sigma_v", "fast_expansion", "thermal", "importance"),
    ("constant_sigma_v", "randall_sundrum", "fixed", "svi"),
    ("uv", "power_law", "broad", "svi"),
    ("uv", "reheating", "cut", "importance"),
    ("rate", "fast_expansion", "cut", "nuts"),
    ("higgs_portal", "standard", "limit", "importance"),
    ("higgs_portal", "piecewise", "broad", "nuts"),
    ("cross_section", "power_law", "broad", "importance"),
    ("field_decay", "early_matter", "fixed", "importance"),
    ("parent", "standard", "cut", "importance"),
]
"""The production, the cosmology, how the coupling's prior meets the ridge, and the method."""


def random_card(production, cosmology, meeting, rng):
    """A card, and its priors with the one that the brute force follows first."""
    (channel, coupling), (keys, other, other_prior) = PRODUCTIONS[production], COSMOLOGIES[cosmology]
    mass = float(np.exp(rng.uniform(np.log(70), np.log(200))))
    card = {"dark_matter": {"mass": mass}, "production": channel, "cosmology": {"kind": cosmology} | keys}
    if production == "paper":
        del card["cosmology"]["T_reheat"]
    if production == "parent":
        card["species"] = [{"name": "parent", "mass": 1000.0}]
        card["production"] = [
            {"name": "bath", "kind": "constant_sigma_v", "makes": "parent", "sigma_v": 1e-26},
            {"name": "late", "kind": "decay", "parent": "parent", "width": 1e-17},
        ]
    root = bf.solve(card, coupling).value
    below, above = rng.uniform(*{"broad": (9, 14), "thermal": (3, 6)}.get(meeting, (0.3, 1.5)), size=2)
    if meeting == "fixed":
        return bf.load_card(card, {coupling: root}), {"mass": log_uniform(mass / 4, 2 * mass), other: other_prior}
    highest = 1e-6 if meeting == "thermal" else root * np.exp(above)
    priors = {coupling: log_uniform(root * np.exp(-below), highest), other: other_prior}
    return bf.load_card(card, {"upper_limit": meeting == "limit"}), priors


@pytest.mark.slow
@pytest.mark.parametrize(("production", "cosmology", "meeting", "method"), CASES)
def test_a_random_card_against_brute_force(production, cosmology, meeting, method, record_property):
    rng = np.random.default_rng(CASES.index((production, cosmology, meeting, method)))
    card, priors = random_card(production, cosmology, meeting, rng)
    run = bf.infer(card, set=priors, methods=method, solver="auto")
    if production != "paper":
        priors["eos_pull"] = {"prior": "normal", "loc": 0.0, "scale": 1.0}
    points = {"thermal": 96, "broad": 6}.get(meeting, 24)
    columns, weights = along_lines(card, priors, lines=256 if production == "cross_section" else 1024, points=points)
    record_property("ln Z", float(run.log_evidence - np.log(weights.sum())))
    assert run.log_evidence == approx(np.log(weights.sum()), abs=0.1)
    record_property("distance", assert_distributions_match(run.best, columns, weights))
