"""Observables against their formulas, and the limits on them."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from examples import decay, paper, two_species, write
from numpyro import handlers
from scipy import stats

import bayes_freezein as bf
from bayes_freezein.cards import load_cards
from bayes_freezein.physics.constraints.built_in import CONSTRAINTS

HBAR_C = 1.973269804e-14
LZ_AT_9_GEV, LZ_AT_11_GEV = 9.797484e-47, 2.640455e-47


def higgs(mass, lambda_hs, **keys):
    production = {"kind": "higgs_portal", "lambda_hs": lambda_hs} | keys
    return {"dark_matter": {"mass": mass}, "production": production}


def observables(card):
    return {name: float(value) for name, value in bf.load_card(card).model.observables().items()}


def invisible_width(mass, lambda_hs):
    return (lambda_hs * 246.22) ** 2 * np.sqrt(1 - 4 * mass**2 / 125.2**2) / (32 * np.pi * 125.2)


class Detectable(bf.Paper):
    """A cheap rate with a cross section that can be set at will."""

    sigma: float = bf.positive(1e-50)

    @bf.observable()
    def sigma_SI(self, model):
        return self.sigma

    @bf.observable(unit="s")
    def lifetime(self, model):
        return 1 / model.mass


def detectable(share=1.0, **data):
    C = bf.solve(paper(mass=10.0), "C").value + np.log(share)
    return paper(mass=10.0) | {"production": Detectable(C=C), "data": data}


def log_likelihood(card, name, sigma):
    model = bf.numpyro_model(card, set={"sigma": {"prior": "log_uniform", "low": 1e-60, "high": 1e-30}})
    site = handlers.trace(handlers.substitute(model, {"sigma": jnp.asarray(sigma)})).get_trace()[name]
    return float(site["fn"].log_prob(site["value"]))


def test_the_higgs_portals_observables():
    found, width = observables(higgs(40.0, 0.01, f_N=0.25)), invisible_width(40.0, 0.01)
    mu = 40 * 0.939 / 40.939
    sigma = 0.01**2 * 0.25**2 * mu**2 * 0.939**2 / (4 * np.pi * 125.2**4 * 40**2) * HBAR_C**2
    assert found == approx({"sigma_SI": sigma, "BR_invisible": width / (width + 4.1e-3)}, rel=1e-9)
    assert observables(higgs(70.0, 0.01))["BR_invisible"] == 0


def test_two_portals_share_one_invisible_width():
    card = {
        "dark_matter": {"mass": 10.0},
        "species": [{"name": "other", "mass": 30.0}],
        "production": [
            {"name": "a", "kind": "higgs_portal", "lambda_hs": 0.01},
            {"name": "b", "kind": "higgs_portal", "lambda_hs": 0.02, "makes": "other"},
        ],
    }
    found, width = observables(card), invisible_width(10.0, 0.01) + invisible_width(30.0, 0.02)
    assert found["BR_invisible"] == approx(width / (width + 4.1e-3))
    assert found["b.sigma_SI"] == approx(observables(higgs(30.0, 0.02))["sigma_SI"])
    bounds = CONSTRAINTS["direct_detection"].bounds(bf.load_card(card).model)
    assert [(bound.mass, bound.species) for bound in bounds] == [("mass", "dark_matter"), ("other.mass", "other")]


def test_a_parents_decay_length_counts_all_its_decays():
    card = two_species(width=1e-19)
    card["production"].append({"name": "second", "kind": "decay", "parent": "parent", "width": 3e-19})
    assert observables(card) == approx({"c_tau": HBAR_C / 100 / 4e-19})


def test_an_observable_is_in_every_output(command):
    c_tau = HBAR_C / 100 / 1.25e-26
    result = command.json("relic", write(decay()))
    assert result["c_tau"] == approx(c_tau) and result["observables"] == approx({"c_tau": c_tau})
    assert result["sigma_SI"] is result["sigma_e"] is result["BR_invisible"] is None
    assert f"{c_tau:.9g} m" in command("relic", "card.toml")[1]
    assert bf.scan(decay(width=[1.25e-26, 2.5e-26])).table()["c_tau"].tolist() == approx([c_tau, c_tau / 2])


@pytest.mark.parametrize("share", [1.0, 0.01, 5.0])
def test_a_species_counts_by_its_share(share):
    limit = np.exp(np.interp(np.log(10), np.log([9, 11]), np.log([LZ_AT_9_GEV, LZ_AT_11_GEV]))) / min(share, 1)
    points = bf.relic_points(detectable(share), {"sigma": limit * np.array([0.999, 1.001])})
    assert points.flags["direct_detection"].tolist() == [False, True]
    at_limit = log_likelihood(detectable(share, direct_detection=True), "direct_detection", limit)
    assert at_limit == approx(-(stats.norm.isf(0.05) ** 2) / 2, rel=1e-4)


def test_a_curve_says_nothing_outside_its_masses():
    masses = np.array([2.99, 3.0, 8.99, 1e4, 1.001e4])
    points = bf.relic_points(detectable(), {"mass": masses, "sigma": np.full(5, 1e-30)})
    assert points.flags["direct_detection"].tolist() == [False, True, True, True, False]


@pytest.fixture
def curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("curve.csv").write_text("mass,limit\n1,1e-40\n100,1e-44\n")
    return {"name": "My limit-1", "quantity": "sigma_SI", "file": "curve.csv"}


def test_a_users_curve_is_a_flag_and_a_term(curve):
    card = detectable(0.1, limits=[curve | {"confidence": 0.99}])
    assert "My limit-1: sigma_SI is above" in str(bf.relic(card, set={"sigma": 1.01e-41}))
    assert "My limit-1" not in bf.relic(card, set={"sigma": 0.99e-41}).flags
    assert log_likelihood(card, "My limit-1", 1e-41) == approx(-(stats.norm.isf(0.005) ** 2) / 2, rel=1e-4)


def test_a_lower_limit_against_a_parents_mass_is_found_beside_its_card(curve, tmp_path):
    (tmp_path / "cards").mkdir()
    Path("cards/tracks.csv").write_text("mass,c_tau [cm]\n100,100\n1000,10\n")
    limit = {"name": "tracks", "quantity": "c_tau", "file": "tracks.csv", "side": "lower", "against": "parent_mass"}
    path = write(decay(parent_mass=200.0) | {"data": {"limits": [limit]}}, "cards/card.toml")
    points = bf.relic_points(path, {"width": HBAR_C / np.array([49.0, 51.0])})
    assert points.flags["tracks"].tolist() == [True, False]
    forgotten = limit | {"file": "cards/tracks.csv", "against": None}
    with pytest.raises(bf.InputError, match='against = "parent_mass" or "mass"'):
        bf.load_card(decay(mass=1e-5), {"limits": [forgotten]})


def test_an_observable_that_would_mislead_is_refused():
    def sigma_SI(self, model): ...

    def omega_h2(self, model): ...

    with pytest.raises(bf.InputError, match="must be in cm"):
        bf.observable(unit="pb")(sigma_SI)
    with pytest.raises(bf.InputError, match="may not be called omega_h2"):
        bf.observable()(omega_h2)
    with pytest.raises(bf.InputError, match="with its brackets"):
        bf.observable(sigma_SI)


def test_an_observable_that_is_no_number_neither_passes_a_limit_nor_cuts_a_posterior():
    class Closed(bf.Paper):
        @bf.observable()
        def sigma_SI(self, model):
            return 1e-55 * jnp.sqrt(20 - model.mass)

    card = detectable(direct_detection=True) | {"production": Closed(C=-10.0)}
    assert bf.relic_points(card, {"mass": np.array([10.0, 30.0])}).failed.tolist() == [False, True]
    priors = {"mass": {"prior": "uniform", "low": 10, "high": 30}, "C": {"prior": "uniform", "low": -30, "high": 0}}
    with pytest.raises(bf.InputError, match="direct_detection limits a quantity that is not a number at"):
        bf.infer(card, set=priors, methods="importance")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"quantity": "sigma_e"}, "which this model lacks; choose from .*sigma_SI"),
        ({"name": "bbn"}, "cannot name a limit"),
        ({"name": "a;b"}, "cannot name a limit"),
        ({"confidence": 90}, "confidence should be less than 1"),
        ({"against": "gamma"}, "unknown mass"),
        ({"file": "absent.csv"}, "cannot read"),
        ({"colums": []}, "did you mean 'columns'"),
    ],
)
def test_a_bad_limit_is_refused(curve, keys, message):
    with pytest.raises(bf.InputError, match=message):
        bf.load_card(detectable(limits=[curve | keys]))


@pytest.mark.parametrize("name", ["direct_detection", "invisible_higgs"])
def test_a_built_in_limit_needs_its_observable(name):
    with pytest.raises(bf.InputError, match=f"{name} needs .* which this model does not define"):
        bf.load_card(decay(), {name: True})


def test_the_nucleon_coupling_does_not_outdate_a_network():
    from bayes_freezein.physics.fingerprint import equation_fingerprint

    assert "f_N" not in equation_fingerprint(bf.load_card(higgs(70.0, 1e-11)).model, [])


def test_names_are_the_same_however_their_accents_and_spaces_were_saved(curve):
    saved, name = "Le\u0301man\u00a02", "L\u00e9man 2"
    card = detectable(limits=[curve | {"name": saved}]) | {"cosmology": [{"name": saved, "kind": "standard"}]}
    assert name in load_cards(card, None, None)[name].data.constraints
