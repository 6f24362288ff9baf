"""Every call to ArviZ. Its 0.x and 1.x releases differ in their defaults and in what they return."""

import warnings
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray


def _mend_numpyro() -> None:
    """Undo a side effect of importing ArviZ 1.x before NumPyro, which a user's program may have done.

    ArviZ leaves a lazy `numpyro` in `sys.modules`. Python then runs `numpyro.distributions` twice, and the second
    copy lacks the submodule that `numpyro.factor` looks up.
    """
    package = import_module("numpyro.distributions")
    vars(package).setdefault("distribution", import_module("numpyro.distributions.distribution"))


_mend_numpyro()


@cache
def _arviz() -> Any:
    with warnings.catch_warnings():  # 0.x announces its successor on import
        warnings.simplefilter("ignore")
        import arviz

    return arviz


def _reads_trees() -> bool:
    """Whether ArviZ is 1.x, which reads xarray's DataTree. 0.x reads only its own InferenceData."""
    return not _arviz().__version__.startswith("0.")


class _Group(xr.Dataset):
    """A group for ArviZ 0.x, which needs a Dataset, with the ways in which a tree's node gives its Dataset."""

    __slots__ = ()

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset(self.data_vars, self.coords, self.attrs)

    dataset = ds = property(to_dataset)


@cache
def _inference_data_class() -> type:
    """Defined on first use, because its base class exists only in ArviZ 0.x."""

    class InferenceData(_arviz().InferenceData):  # type: ignore[misc]
        """ArviZ 0.x's container. It also answers as a DataTree, so that one program suits both ArviZ lines."""

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(name)
            return getattr(self.to_datatree(), name)

        def __getitem__(self, path: str) -> Any:
            return super().__getitem__(path) if path in self else self.to_datatree()[path]

        def to_netcdf(self, filepath: Any = None, *arguments: Any, **options: Any) -> Any:
            return self.to_datatree().to_netcdf(filepath, *arguments, **options) or filepath

        def __reduce__(self) -> tuple:
            # Pickle cannot name a class inside a function, and the receiver may have the other ArviZ line.
            return readable, (self.to_datatree(),)

    return InferenceData


def readable(tree: xr.DataTree) -> xr.DataTree:
    """The tree in the form that the installed ArviZ reads: for 0.x, an InferenceData that stands in for it."""
    if _reads_trees():
        return tree
    groups = {name: _Group(node.data_vars, node.coords, node.attrs) for name, node in tree.children.items()}
    return _inference_data_class()(attrs=tree.attrs, **groups)


def dataset(draws: Mapping[str, NDArray]) -> xr.Dataset:
    """Arrays of shape (chain, draw), or (chain, draw, datum), as ArviZ holds them."""
    chains, length = next(iter(draws.values())).shape[:2]
    coordinates = {"chain": np.arange(chains), "draw": np.arange(length)}
    return xr.Dataset(
        {name: (("chain", "draw", "datum")[: array.ndim], array) for name, array in draws.items()}, coordinates
    )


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


def hdi(draws: NDArray, mass: float) -> tuple[float, float]:
    """The shortest interval that holds this share of a flat array of draws."""
    low, high = _arviz().hdi(draws, mass)
    return float(low), float(high)
