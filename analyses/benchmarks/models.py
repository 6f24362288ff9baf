"""A card for every kind of model, which the benchmarks share."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np

CARDS = Path(__file__).absolute().parents[2] / "inference"


def log_uniform(low, high):
    return {"prior": "log_uniform", "low": low, "high": high}


def masses(n):
    return {"grid": "log", "low": 70.0, "high": 300.0, "n": n}


class Kind(NamedTuple):
    """A model with one species and one coupling."""

    production: dict
    cosmology: dict
    coupling: str
    prior: dict
    """The coupling's."""
    points: int
    """The usual size of a scan."""

    def card(self, mass=100.0, coupling=None):
        production = self.production | ({self.coupling: coupling} if coupling else {})
        return {"dark_matter": {"mass": mass}, "production": production, "cosmology": self.cosmology}

    def free(self):
        """The card with priors on the mass and the coupling."""
        return self.card(log_uniform(70.0, 300.0), self.prior)


class SuperWimp(Kind):
    """A parent that the `production` makes, and the dark matter to which it decays."""

    def card(self, mass=100.0, coupling=None):
        bath = self.production | ({"sigma_v": coupling} if coupling else {})
        late = {"name": "late", "kind": "decay", "parent": "parent", "width": 2e-23}
        return super().card(mass) | {"species": [{"name": "parent", "mass": 1e3}], "production": [bath, late]}


HOT = {"kind": "standard", "T_reheat": 1e5}
REHEATING = {"kind": "reheating", "H_start": 1e8, "T_end": 1e5}
ANY_MASS = {"norm": 1.0, "any_mass": True}
DECAY = {"kind": "decay", "parent_mass": 1e3, "width": 1e-22, "statistics": "bose"}
UV = {"kind": "uv", "scale": 1e14}
HIGGS_PORTAL = {"kind": "higgs_portal", "lambda_hs": 2e-11}
KINDS = {
    "paper": Kind(
        {"kind": "paper", "sigma_v": 1e-27},
        {"kind": "power_law", "gamma": 1.0, "x_t": 3.0},
        "sigma_v",
        log_uniform(1e-34, 1e-20),
        10**6,
    ),
    "constant_sigma_v": Kind(
        {"kind": "constant_sigma_v", "sigma_v": 1e-30}, HOT, "sigma_v", log_uniform(1e-34, 1e-26), 10**4
    ),
    "decay": Kind(DECAY, {"kind": "randall_sundrum", "T_t": 100.0}, "width", log_uniform(1e-28, 1e-16), 10**4),
    "decay, early_matter": Kind(
        DECAY,
        HOT | {"kind": "early_matter", "T_end": 1.0, "density_ratio": 0.01},
        "width",
        log_uniform(1e-26, 1e-14),
        10**3,
    ),
    "decay, piecewise": Kind(
        DECAY,
        HOT | {"kind": "piecewise", "T_low": 10.0, "T_high": 1e4, "segments": 6, "gamma": 0.5},
        "width",
        log_uniform(1e-28, 1e-16),
        10**4,
    ),
    "decay, custom": Kind(
        DECAY, HOT | {"kind": "custom", "file": "hubble.dat"}, "width", log_uniform(1e-28, 1e-16), 10**4
    ),
    "uv": Kind(UV, HOT | {"kind": "fast_expansion", "T_t": 1e4, "n": 2}, "scale", log_uniform(1e11, 1e17), 10**3),
    "uv, reheating": Kind(UV, REHEATING, "scale", log_uniform(1e11, 1e17), 10**3),
    "field_decay, reheating": Kind(
        {"kind": "field_decay", "field_mass": 1e10, "branching": 1e-7},
        REHEATING,
        "branching",
        log_uniform(1e-11, 1e-3),
        10**3,
    ),
    "higgs_portal": Kind(HIGGS_PORTAL, HOT, "lambda_hs", log_uniform(1e-13, 1e-9), 10**3),
    "dark_photon": Kind(
        {"kind": "dark_photon", "kappa": 2e-10}, {"kind": "standard"}, "kappa", log_uniform(1e-13, 1e-8), 10**3
    ),
    "cross_section": Kind(
        {"kind": "cross_section", "file": "sigma.dat"} | ANY_MASS, HOT, "norm", log_uniform(1e-6, 1e4), 200
    ),
    "rate": Kind(
        {"kind": "rate", "file": "rate.dat"} | ANY_MASS,
        HOT | {"kind": "gauss_bonnet", "T_t": 10.0, "b": 0.05},
        "norm",
        log_uniform(1.0, 1e8),
        10**4,
    ),
    "two species": SuperWimp(
        {"name": "bath", "kind": "constant_sigma_v", "makes": "parent", "sigma_v": 2e-10},
        HOT,
        "bath.sigma_v",
        log_uniform(1e-11, 1e-7),
        10**3,
    ),
}


def searched_posteriors():
    """Cards whose ridge must be searched for, by title."""
    fixed_couplings = {
        "decay": (DECAY | {"parent_mass": log_uniform(300.0, 1e4)}, HOT),
        "uv": (UV, HOT | {"T_reheat": log_uniform(1e2, 1e8)}),
        "higgs_portal": (HIGGS_PORTAL, HOT | {"T_reheat": log_uniform(20.0, 1e5)}),
    }
    for title, (production, cosmology) in fixed_couplings.items():
        free = {"dark_matter": {"mass": log_uniform(1.0, 100.0)}, "production": production, "cosmology": cosmology}
        yield f"{title}, coupling fixed", free
    yield "five_parameters", example("five_parameters")
    yield "cold_higgs_portal, without limits", example("cold_higgs_portal") | {"data": {}}


def example(name):
    """One of the project's cards, with the default method and settings."""
    tables = tomllib.loads((CARDS / f"{name}.toml").read_text(encoding="utf-8"))
    return {key: table for key, table in tables.items() if key != "inference"}


def write_tables():
    """The files that the cards name, in the working directory."""
    grid = np.geomspace(1.0, 1e7, 400)
    np.savetxt("sigma.dat", np.stack([grid, 1e-23 / (grid**2 + 1e5)], axis=1), header="sqrt_s sigma")
    np.savetxt("rate.dat", np.stack([grid, 1e-26 * grid**2 * np.exp(-200 / grid)], axis=1), header="T rate")
    hubble = np.geomspace(1e-6, 1e6, 400)
    np.savetxt("hubble.dat", np.stack([hubble, np.hypot(1, hubble / 100)], axis=1), header="T hubble_ratio")
