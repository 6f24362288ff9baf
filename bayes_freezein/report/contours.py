"""Credible regions of two quantities, from their draws.

The density is a smoothed histogram. Smoothing would widen the thin, curved ridge that one datum leaves many times over,
so a ridge is first straightened: one quantity is replaced by its distance from a curve through the draws. That is a
shear, which keeps areas and so densities.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, zoom

MASSES = (0.95, 0.68)
_BINS = 64
_ALONG_RIDGE = 400
"""Points on which a region is drawn along a ridge, enough to follow its bends."""
_ACROSS_RIDGE = 256  # so that an edge of the draws is drawn straight
_HULL_SIDES = 180  # the exact hull of draws that lie on a curve would have a side for each
_SPIKE = 5.0  # in Poisson's sd, above twice the smoothed count
_SPIKE_ROUNDS = 3  # each takes the spikes that were found out of their surroundings
_KNOTS = 24
_THIN = 0.25
"""The draws form a ridge if their scatter about the curve is less than this share of their whole spread."""


class Regions(NamedTuple):
    """A density on a mesh, and the levels above which it holds each of `MASSES`, as `contour` takes them."""

    x: NDArray
    y: NDArray
    density: NDArray
    levels: NDArray


def smoothed(counts: NDArray, draws: int) -> NDArray:
    """A histogram of that many draws, in any number of dimensions, smoothed by Scott's rule.

    In place of the sd stands half the length of the fullest bins that hold 68%, which separate peaks do not inflate.
    A spike that stands far above that, such as a resonance, is kept where it is.
    """
    widths = []
    for axis in range(counts.ndim):
        marginal = np.moveaxis(counts, axis, 0).reshape(counts.shape[axis], -1).sum(axis=1)
        held = np.cumsum(np.sort(marginal)[::-1])
        spread = (np.searchsorted(held, 0.68 * held[-1]) + 1) / 2
        widths.append(spread * draws ** (-1 / (counts.ndim + 4)))
    # Reflection keeps the density up where the draws end at a prior's bound.
    smooth = partial(gaussian_filter, mode="reflect")
    spikes = np.zeros(counts.shape)
    for _ in range(_SPIKE_ROUNDS):
        around = smooth(counts - spikes, widths)
        spikes = np.where(counts > 2 * around + _SPIKE * (np.sqrt(around) + 1), counts - around, 0)
    return smooth(counts - spikes, widths) + spikes


def regions(x: NDArray, y: NDArray) -> Regions:
    """The regions of highest density of the draws (x, y)."""
    y_on_x, x_on_y = _Curve.through(x, y), _Curve.through(y, x)
    if x_on_y.scatter < y_on_x.scatter:
        mesh = _sheared_regions(y, x, x_on_y)
        return _within_hull(mesh._replace(x=mesh.y, y=mesh.x), x, y)
    return _within_hull(_sheared_regions(x, y, y_on_x), x, y)


def draw_contours(axes: Axes, mesh: Regions, colour: str) -> None:
    """Fill and outline the regions."""
    for level, opacity in zip(mesh.levels, (0.2, 0.35), strict=True):
        axes.contourf(mesh.x, mesh.y, mesh.density, [level, np.inf], colors=[to_rgba(colour, opacity)])
        axes.contour(mesh.x, mesh.y, mesh.density, [level], colors=colour, linewidths=0.8)


class _Curve(NamedTuple):
    """A polygon that gives y from x."""

    x: NDArray
    y: NDArray
    scatter: float
    """The sd of the draws about it, over their whole sd."""

    @classmethod
    def through(cls, x: NDArray, y: NDArray) -> "_Curve":
        """By least squares, or a level line if the draws form no ridge."""
        knots = np.unique(np.quantile(x, np.linspace(0, 1, _KNOTS)))
        hats = np.stack([np.interp(x, knots, row) for row in np.eye(len(knots))], axis=1)
        heights = np.linalg.lstsq(hats, y)[0]
        scatter = float(np.std(y - hats @ heights) / np.std(y))
        return cls(knots, heights, scatter) if scatter < _THIN else cls(knots, np.zeros_like(knots), 1.0)

    def __call__(self, x: NDArray) -> NDArray:
        return np.interp(x, self.x, self.y)


def _sheared_regions(x: NDArray, y: NDArray, curve: _Curve) -> Regions:
    offset = y - curve(x)
    ranges = [np.quantile(each, [0.0005, 0.9995]) for each in (x, offset)]
    counts, x_edges, offset_edges = np.histogram2d(x, offset, _BINS, ranges)
    density = smoothed(counts, len(x))

    # The levels count the draws themselves, so that smoothing does not enlarge the regions.
    densest_first = np.argsort(density, axis=None)[::-1]
    enclosed = np.cumsum(counts.ravel()[densest_first]) / len(x)
    levels = density.ravel()[densest_first[np.searchsorted(enclosed, MASSES)]]

    along = np.linspace(x_edges[0], x_edges[-1], _ALONG_RIDGE)
    across = np.linspace(offset_edges[0], offset_edges[-1], _ACROSS_RIDGE)
    fine = zoom(density, (_ALONG_RIDGE / _BINS, _ACROSS_RIDGE / _BINS), order=1, mode="nearest", grid_mode=True)
    return Regions(np.broadcast_to(along[:, None], fine.shape), curve(along)[:, None] + across, fine, levels)


def _within_hull(mesh: Regions, x: NDArray, y: NDArray) -> Regions:
    """With no density beyond the draws' convex hull. Smoothing would carry it over an edge at which they pile up."""

    draws = np.stack([x / np.ptp(x), y / np.ptp(y)], axis=-1)
    places = np.stack([mesh.x / np.ptp(x), mesh.y / np.ptp(y)], axis=-1)
    beyond = np.zeros_like(mesh.density)
    for angle in np.linspace(0, 2 * np.pi, _HULL_SIDES, endpoint=False):
        normal = np.array([np.cos(angle), np.sin(angle)])
        beyond = np.maximum(beyond, places @ normal - np.max(draws @ normal))
    return mesh._replace(density=mesh.density * np.clip(1 - 2 * beyond * _BINS, 0, 1))
