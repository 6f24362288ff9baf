"""The paper's models, priors and tables. tables.csv holds each published value beside the exact one."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_freezein as bf
from bayes_freezein import pinn

TARGET = math.log(0.12)
TOLERANCE = 1e-6
PRIORS = {"C": (-11.5, 1.25), "gamma": (2 / 3, 2 / 3)}
"""The mean and the standard deviation of Eqs. 24 and 25."""
COSMOLOGIES = {"Standard": 0.0, "Randall-Sundrum": 2.0, "Gauss-Bonnet": -2 / 3}


def model(C: float = -11.0, gamma: float = 0.0, x_t: float = 10.0, beta: float | None = None) -> bf.Model:
    """The paper's model, with its mass of 100 GeV."""
    return bf.Model(bf.DarkMatter(100.0), bf.Paper(C=C), bf.PowerLaw(gamma=gamma, x_t=x_t, beta=beta))


def inverse(model: bf.Model, name: str, seed: int = 0, **settings: object) -> pinn.Fit:
    """An inverse PINN whose unknown starts from a draw of its prior."""
    start = np.random.default_rng(seed).normal(*PRIORS[name])
    return pinn.inverse(model, name, TARGET, start=start, seed=seed, **{"tolerance": TOLERANCE} | settings)


def solve_tables() -> tuple[pd.DataFrame, list[pinn.Fit]]:
    """Tables 1 to 4, each row by its own inverse PINN."""
    rows, fits = pd.read_csv(Path(__file__).with_name("tables.csv")), []
    for row in rows.itertuples():
        given = {"gamma" if row.unknown == "C" else "C": row.given}
        beta = None if math.isnan(row.beta) else row.beta
        fits.append(inverse(model(**given, x_t=row.x_t, beta=beta), row.unknown, seed=row.Index))
    rows.insert(len(rows.columns) - 1, "ours", [fit.value for fit in fits])
    errors = {f"{column}_error": rows[column] - rows.exact for column in ("published", "ours")}
    return rows.assign(**errors, bound=[fit.error for fit in fits]), fits
