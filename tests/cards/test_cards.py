import copy
import tomllib
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pytest
from comparing import approx
from examples import C_PRIOR, decay, log_uniform, paper, uniform, write
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_freezein as bf
from bayes_freezein.verbs.init import STARTERS

EARLY_MATTER = {"kind": "early_matter", "T_end": 1.0, "T_reheat": 1e5, "density_ratio": 0.01}


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        (paper(mass=-1.0), "mass must be positive"),
        (paper(mass=float("nan")), "mass must be positive and finite, not nan"),
        (paper(C=float("inf")), "C must be finite"),
        (paper(mass="100 GeV"), "mass must be a number"),
        (paper(mass=True), "mass must be a number"),
        (paper(gama=1.0), "did you mean 'gamma'"),
        (paper(T_t=1.0), "exactly one of x_t and T_t"),
        (paper(C=uniform(-9, -9)), "range from low = -9 to high = -9 is empty"),
        (paper(C={"prior": "normal", "loc": 0}), "takes exactly loc and scale"),
        (paper(C=C_PRIOR | {"scale": 0}), "scale should be greater than 0"),
        (paper(C=C_PRIOR | {"prior": "gaussian"}), "'normal'"),
        (paper(C=C_PRIOR | {"scal": 1}), "did you mean 'scale'"),
        (paper(mass=log_uniform(0, 1)), "low > 0"),
        (paper(mass=uniform(-1, 10)), "its prior reaches -1"),
        (paper(mass=[]), "empty"),
        (paper(mass=[1, -2]), "not -2"),
        (paper(mass={"grid": "log", "low": 1, "high": 2, "n": 10**12}), "n should be less than"),
        (paper(eos=100), "takes no eos"),
        (paper(T_reheat=1e3), "takes no eos"),
        (paper() | {"cosmology": EARLY_MATTER}, "takes no eos"),
        (paper() | {"cosmology": {"kind": "powerlaw"}}, "did you mean 'power_law'"),
        (paper() | {"cosmolgy": {}}, "did you mean 'cosmology'"),
        (paper() | {"mass": 1.0}, "outside any table"),
        (paper() | {"data": {"omega_h2": {"value": 0.12, "eror": 1}}}, "did you mean 'error'"),
        (paper() | {"data": {"omega_h2": {"value": -1}}}, "greater than 0"),
        (paper() | {"inference": {"methods": ["mcmc"]}}, "'nuts'"),
        ({"dark_matter": {"mass": 1}}, r"no \[production\]"),
        (decay() | {"production": {"kind": "decay", "parent_mass": 9, "width": 1}}, "needs statistics"),
        (decay(multiplicity=3), "multiplicity must be one of 1, 2"),
        (decay({"eos": "borsany"}), "did you mean 'borsanyi'"),
        (decay({"eos": "missing.dat"}), "cannot read"),
        (decay({"eos_columns": ["T"]}), "not a file"),
        (decay() | {"production": {"kind": "rate"}}, "needs a file"),
        (decay() | {"production": [decay()["production"]] * 2}, "needs a name"),
        (decay() | {"production": [decay(name="a")["production"]] * 2}, "a name of its own"),
    ],
)
def test_a_bad_card_is_refused_with_its_cause(card, cause):
    with pytest.raises(bf.InputError, match=cause):
        bf.load_card(card)


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        (decay(mass=200.0), "decay is closed"),
        (decay(EARLY_MATTER | {"T_end": 1e6}), "T_end must lie below T_reheat"),
        (decay(EARLY_MATTER | {"T_reheat": 2.0, "density_ratio": 1e4}), "heat the plasma"),
        (paper(C=C_PRIOR), "C has a prior"),
        (paper(C=[-11, -10]), "C has a grid"),
    ],
)
def test_relic_refuses_a_model_without_one_yield(card, cause):
    with pytest.raises(bf.InputError, match=cause):
        bf.relic(card)


def test_set_reaches_every_table_and_switches_between_alternatives():
    settings = {
        "sigma_v": 1e-27,
        "T_t": 5,
        "cosmology.gamma": 2,
        "omega_h2": 0.1,
        "theory_error": 0.1,
        "bbn": True,
        "chains": 8,
    }
    original = paper()
    card = bf.load_card(original, settings)
    assert card.model.values() == {"mass": 100, "dof": 1, "sigma_v": 1e-27, "gamma": 2, "T_t": 5}
    assert (card.data.omega_h2.value, card.data.omega_h2.error, card.data.omega_h2.theory_error) == (0.1, 0.001, 0.1)
    assert (card.data.constraints["bbn"].T_min, card.inference.chains) == (5.96e-3, 8)
    assert original == paper()
    assert bf.load_card(paper(), {"kind": "randall_sundrum", "T_t": 3}).model.cosmology == bf.RandallSundrum(3.0)


def test_paths_are_relative_to_the_card(tmp_path):
    (tmp_path / "g.csv").write_text("T,g_rho,g_s\n1e-3,90,90\n1e4,90,90\n")
    card = write(decay({"eos": "g.csv"}), tmp_path / "card.toml")
    assert bf.relic(card).log_yield == approx(bf.relic(decay({"eos": 90})).log_yield, abs=1e-9)


def test_a_card_saved_on_windows_reads_the_same(tmp_path):
    clean = Path(write(paper(), tmp_path / "clean.toml"))
    (tmp_path / "windows.toml").write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"\r\n"))
    assert bf.load_card(tmp_path / "windows.toml").fingerprint() == bf.load_card(clean).fingerprint()


def test_a_model_from_python_objects_is_the_same_card():
    model = bf.Model(bf.DarkMatter(100), bf.Paper(C=C_PRIOR), bf.PowerLaw(gamma=np.linspace(0, 1, 3), x_t=10))
    assert bf.load_card(model).fingerprint() == bf.load_card(paper(C_PRIOR, gamma=[0, 0.5, 1])).fingerprint()


def test_distributions_that_differ_have_different_fingerprints():
    cards = [
        paper(dist.TransformedDistribution(dist.Beta(a, 2.0), dist.transforms.AffineTransform(-13.0, 3.0)))
        for a in (2.0, 3.0)
    ]
    assert bf.load_card(cards[0]).fingerprint() != bf.load_card(cards[1]).fingerprint()


@pytest.mark.parametrize("name", STARTERS)
def test_a_starter_card_survives_being_resolved_and_read_again(name, tmp_path):
    card = bf.load_card(bf.init(tmp_path / name))
    assert bf.load_card(tomllib.loads(card.toml())).fingerprint() == card.fingerprint()


KEYS = st.sampled_from(
    [
        "mass",
        "dof",
        "kind",
        "C",
        "sigma_v",
        "gamma",
        "x_t",
        "beta",
        "eos",
        "eos_columns",
        "file",
        "columns",
        "name",
        "width",
        "statistics",
        "prior",
        "grid",
        "low",
        "high",
        "loc",
        "scale",
        "n",
        "value",
        "omega_h2",
        "bbn",
        "lyman_alpha",
        "methods",
        "chains",
        "function",
        "table",
        "T_reheat",
        "multiplicity",
    ]
)
WORDS = st.sampled_from(
    ["", "paper", "rate", "custom", "normal", "log_uniform", "log", "bose", "nuts", "a\0b", "~nobody/x", "."]
)
JUNK = st.recursive(
    st.one_of(st.floats(), st.integers(-3, 3), st.just(10**400), st.booleans(), WORDS, st.dates()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=5,
)


@settings(max_examples=1500)
@given(
    st.sampled_from([paper(C_PRIOR), decay(EARLY_MATTER), decay() | {"production": [decay(name="a")["production"]]}]),
    st.sampled_from(["dark_matter", "production", "cosmology", "data", "inference", "set", "whole"]),
    KEYS,
    JUNK,
)
def test_generated_bad_input_gives_a_valid_card_or_a_short_message(card, section, key, junk):
    card = copy.deepcopy(card)
    if section == "whole":
        card[list(card)[len(key) % 3]] = junk
    elif section != "set":
        table = card.setdefault(section, {})
        (table[0] if isinstance(table, list) else table)[key] = junk
    try:
        loaded = bf.load_card(card, {key: junk} if section == "set" else None)
    except bf.InputError as error:
        assert "\n" not in str(error)
    else:
        facts = loaded.model.parameters()
        assert all(facts[name].allows(value) for name, value in loaded.model.values().items())
        assert tomllib.loads(loaded.toml()).keys() >= {"dark_matter", "production"}


class Threshold(bf.Production):
    """Its parameters share their names with keys of [data] and [inference]."""

    T_min: float = 1.0
    error: float = 2.0
    draws: float = 3.0

    def log_rate(self, T, model):
        return -self.T_min / T


def test_a_bare_name_is_the_models_own_parameter_first():
    own = decay() | {"production": Threshold()}
    card = bf.load_card(own, {"T_min": 5.0, "production.error": 6.0, "draws": 70})
    assert card.model.production == Threshold(5.0, 6.0, 70.0)
    assert (card.data, card.inference) == (bf.load_card(own).data, bf.load_card(own).inference)

    card = bf.load_card(own, {"bbn.T_min": 4e-3, "data.error": 0.01, "inference.draws": 70})
    assert card.model.production == Threshold()
    assert (card.data.constraints["bbn"].T_min, card.data.omega_h2.error, card.inference.draws) == (4e-3, 0.01, 70)
    assert bf.load_card(decay(), {"T_min": 4e-3}).data.constraints["bbn"].T_min == 4e-3


def test_a_name_under_the_wrong_table_is_refused():
    with pytest.raises(bf.InputError, match=r"T_min is not a key of \[cosmology\]"):
        bf.load_card(decay(), {"cosmology.T_min": 1.0})
