"""Panels of energy that resolve a cross section, and the search that finds them for a fixed one."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import legendre
from numpy.typing import NDArray

_X, _W = legendre.leggauss(6)
NODES, WEIGHTS = (_X + 1) / 2, _W / 2
"""The Gauss-Legendre rule on [0, 1] that integrates each panel."""
PROBES = np.array([*NODES, 0.0, 1.0])
_TO_ENDS = np.linalg.solve(legendre.legvander(_X, 5).T, legendre.legvander([-1, 1], 5).T)

NARROWEST = 1e-13
"""The relative width below which float64 no longer resolves a panel."""
_BANDS = np.exp(np.arange(-16.3, 52.0))
_TOLERANCES = (1e-6, 1e-5, 1e-4, 1e-3)
_MOST_PANELS, _MOST_PIECES, _MOST_SCALES, _CHUNK = 300, 2000, 4, 4096


def roughness(values: Any) -> Any:
    """From values at `PROBES`, by how much the polynomial through the nodes misses the panel's ends."""
    return abs(values[..., :-2] @ _TO_ENDS - values[..., -2:]).sum(axis=-1)


class Survey(NamedTuple):
    """What the search finds."""

    edges: NDArray
    """They resolve whatever changes within less than an e-fold."""
    scales: NDArray
    """The energies at which sigma bends most."""
    jagged: NDArray
    """The bands of energy that no affordable number of panels resolves."""


def survey(sigma: Callable[[Array], Array], rows: NDArray | None = None) -> Survey:
    """Search from 1e-7 to 1e22 GeV, between a table's `rows` or in steps of 0.1%.

    A resonance between two steps still shows: its tails spoil the ten digits that smoothness gives.
    """
    compiled = jax.jit(jax.vmap(sigma))

    def probe(low: NDArray, high: NDArray) -> NDArray:
        points = (low[:, None] + (high - low)[:, None] * PROBES).ravel()
        chunks = np.pad(points, (0, -len(points) % _CHUNK), mode="edge").reshape(-1, _CHUNK)
        values = np.concatenate([compiled(jnp.asarray(chunk)) for chunk in chunks])[: len(points)]
        return np.where((values > 0) & (values < 1e250), values, 0.0).reshape(len(low), -1)

    edges, scales, totals, jagged = [np.zeros(0)], [], [], []
    for low, high in pairwise(_BANDS):
        inner = np.linspace(low, high, 1025) if rows is None else rows[(rows > low) & (rows < high)]
        pieces, integrals = _refine(probe, np.union1d(inner, [low, high]))
        found = next(filter(len, (_coarsen(probe, pieces, integrals, error) for error in _TOLERANCES)), None)
        if found is None:
            jagged.append(low)
            found = np.array([low, high])
        edges += [found] * (len(found) > 2)
        narrowest = np.diff(found).argmin()
        scales.append(np.sqrt(found[narrowest] * found[narrowest + 1]))
        totals.append(integrals.sum())
    return Survey(np.unique(np.concatenate(edges)), np.array(scales)[_bends(np.array(totals))], np.array(jagged))


def _refine(probe: Callable[[NDArray, NDArray], NDArray], edges: NDArray) -> tuple[NDArray, NDArray]:
    """Halve the pieces until sigma is smooth on each. Returns their edges and their integrals."""
    low, high, starts, integrals = edges[:-1], edges[1:], list[NDArray](), list[NDArray]()
    while len(low):
        values, width = probe(low, high), high - low
        excess = roughness(values) / (values.max(axis=1) + 1e-300) / (1e-10 + NARROWEST / 10 * low / width)
        split = (excess > 1) & (width > NARROWEST * low)
        if split.sum() > _MOST_PIECES or (len(starts) > 3 and split.sum() > _MOST_PANELS):  # noise never ends
            split &= excess > 10 * np.quantile(excess[split], 0.9)
        starts.append(low[~split])
        integrals.append((width * (values[:, :-2] @ WEIGHTS))[~split])
        middle = (low + high)[split] / 2
        low, high = np.concatenate([low[split], middle]), np.concatenate([middle, high[split]])
    order = np.concatenate(starts).argsort()
    return np.append(np.concatenate(starts)[order], edges[-1]), np.concatenate(integrals)[order]


def _coarsen(
    probe: Callable[[NDArray, NDArray], NDArray], pieces: NDArray, integrals: NDArray, tolerance: float
) -> NDArray:
    """Few of the pieces' edges, between which the rule alone gets their integrals; none if too many."""
    kept = np.array([0, len(integrals)])
    while len(kept) <= _MOST_PANELS:
        low, high, exact = pieces[kept[:-1]], pieces[kept[1:]], np.add.reduceat(integrals, kept[:-1])
        error = np.abs((high - low) * (probe(low, high)[:, :-2] @ WEIGHTS) - exact)
        split = (error > (tolerance + NARROWEST / 100 * low / (high - low)) * exact) & (np.diff(kept) > 1)
        if not split.any():
            return pieces[kept]
        middle = np.searchsorted(pieces, low + 0.499 * (high - low)).clip(kept[:-1] + 1, kept[1:] - 1)
        kept = np.union1d(kept, middle[split])
    return np.zeros(0)


def _bends(totals: NDArray) -> list[int]:
    """The bands at which the integral of sigma departs most from a power law."""
    bend, found = np.pad(np.abs(np.diff(np.log(totals + 1e-300), 2)), 1), list[int]()
    while len(found) < _MOST_SCALES and bend.max() > 0.2:
        peak = int(bend.argmax())
        found.append(peak + int(totals[peak] == 0 and totals[peak + 1] > 0))
        bend[max(peak - 2, 0) : peak + 3] = 0
    return sorted(found)
