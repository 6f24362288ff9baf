"""Every call to ArviZ. Its 0.x and 1.x releases differ in their defaults and in what they return."""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

INTERVAL = 0.95


@cache
def _arviz() -> Any:
    with warnings.catch_warnings():  # 0.x announces its successor on import
        warnings.simplefilter("ignore")
        import arviz

    return arviz


def dataset(draws: Mapping[str, NDArray]) -> xr.Dataset:
    """Arrays of shape (chain, draw) as ArviZ holds them."""
    chains, length = next(iter(draws.values())).shape
    coordinates = {"chain": np.arange(chains), "draw": np.arange(length)}
    return xr.Dataset({name: (("chain", "draw"), array) for name, array in draws.items()}, coordinates)


def diagnose(draws: xr.Dataset) -> dict[str, dict[str, float]]:
    """Rank-normalised R-hat, and bulk and tail ESS, of each variable."""
    az = _arviz()
    unit = (draws - draws.mean()) / draws.std()  # ArviZ takes a cross section's tiny range for a constant
    results = {
        "ess_bulk": az.ess(unit, method="bulk"),
        "ess_tail": az.ess(unit, method="tail", prob=(0.05, 0.95)),
        "r_hat": az.rhat(unit),
    }
    return {str(name): {key: float(result[name]) for key, result in results.items()} for name in draws}


def convergence(draws: Mapping[str, NDArray]) -> dict[str, float]:
    """The worst R-hat and ESS among the variables that vary."""
    each = diagnose(dataset({name: array for name, array in draws.items() if np.ptp(array) > 0})).values()
    worst = {"ess_bulk": min, "ess_tail": min, "r_hat": max}
    return {key: pick(row[key] for row in each) for key, pick in worst.items()}


def summary(draws: xr.Dataset, markov: bool) -> "pd.DataFrame":
    """ArviZ's summary, unrounded: mean, sd and the 95% highest-density interval, and for chains ESS and R-hat."""
    import pandas as pd

    az = _arviz()
    scale = abs(draws).max()
    unit = draws / scale
    if az.__version__.startswith("0."):
        table = az.summary(unit, kind="stats", hdi_prob=INTERVAL, round_to="none")
    else:
        table = az.summary(unit, kind="stats", ci_prob=INTERVAL, ci_kind="hdi", round_to="none")
    columns = ["mean", "sd", "hdi_2.5%", "hdi_97.5%"]
    table = pd.DataFrame(np.asarray(table, dtype=float), index=list(table.index), columns=columns)
    table = table.mul([float(scale[name]) for name in table.index], axis=0)
    return table.join(pd.DataFrame(diagnose(draws)).T) if markov else table
