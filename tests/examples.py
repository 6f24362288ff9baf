"""Cards, and an independent solution of the paper's equation, for many tests to share."""

from pathlib import Path

import jax
import numpy as np
import pytest
import tomli_w
from scipy.special import gamma, gammainc, gammaincc

from bayes_freezein.physics.standard_model import SAIKAWA_SHIRAI
from bayes_freezein.solvers.quadrature import Quadrature

ROOT = Path(__file__).parent.parent
C_PRIOR = {"prior": "normal", "loc": -11.5, "scale": 1.25}
GAMMA_PRIOR = {"prior": "normal", "loc": 2 / 3, "scale": 2 / 3}
OMEGA_PER_MASS_YIELD = 2.74385e8


@jax.jit
def quadrature(model):
    return Quadrature()(model)


def uniform(low, high):
    return {"prior": "uniform", "low": low, "high": high}


def log_uniform(low, high):
    return {"prior": "log_uniform", "low": low, "high": high}


def paper(C=-11.0, mass=100.0, gamma=0.0, x_t=10.0, **cosmology):
    return {
        "dark_matter": {"mass": mass},
        "production": {"kind": "paper", "C": C},
        "cosmology": {"kind": "power_law", "gamma": gamma, "x_t": x_t, **cosmology},
    }


def decay(cosmology=None, mass=1.0, **keys):
    production = {"kind": "decay", "parent_mass": 125.0, "width": 1.25e-26, "statistics": "boltzmann"}
    return {
        "dark_matter": {"mass": mass},
        "production": production | keys,
        "cosmology": {"kind": "standard"} | (cosmology or {}),
    }


def constant_sigma_v(sigma_v, mass=100.0, T_reheat=1e4):
    return {
        "dark_matter": {"mass": mass},
        "production": {"kind": "constant_sigma_v", "sigma_v": sigma_v},
        "cosmology": {"kind": "standard", "T_reheat": T_reheat},
    }


def write(card, path="card.toml"):
    Path(path).write_text(tomli_w.dumps(card))
    return path


def paper_log_omega_h2(C, gamma_=0.0, x_t=10.0, mass=100.0):
    """The switch's Eq. 18 in incomplete gamma functions, for gamma > -1.5."""
    early = gamma(2 + gamma_) * gammainc(2 + gamma_, 2 * x_t) / (2 * x_t) ** gamma_
    shape = (early + gammaincc(2, 2 * x_t)) / 4
    return C + np.log(45**2 / (32 * np.pi**7) / 100**2 * shape * mass * 2.89e3 / 1.05e-5)


def shared_table(name):
    """Someone else's equation of state, which is not part of this repository."""
    path = ROOT.parent / "shared" / "eos" / name
    if not path.exists():
        pytest.skip(f"{name} is not at hand")
    return str(path)


def two_species(sigma_v=1e-6, width=1e-19, T_reheat=1e6, mass=1.0, parent_mass=1000.0, **late):
    """A parent that the plasma makes, and that decays to dark matter."""
    return {
        "dark_matter": {"mass": mass},
        "species": [{"name": "parent", "mass": parent_mass}],
        "production": [
            {"name": "bath", "kind": "constant_sigma_v", "makes": "parent", "sigma_v": sigma_v},
            {"name": "late", "kind": "decay", "parent": "parent", "width": width} | late,
        ],
        "cosmology": {"kind": "standard", "T_reheat": T_reheat},
    }


def reheating(production, mass=1e-6, **cosmology):
    return {
        "dark_matter": {"mass": mass},
        "production": production,
        "cosmology": {"kind": "reheating", "H_start": 1e8, "T_end": 1e6} | cosmology,
    }


def standard_model_g(T):
    """The default (g_rho, g_s), for the independent solver."""
    return SAIKAWA_SHIRAI.degrees_of_freedom(np.clip(T, *SAIKAWA_SHIRAI.T_varying))
