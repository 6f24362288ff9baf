"""How a posterior's quantities are drawn: on which scale, and over which range."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_freezein.bayes.posterior import Posterior, may_be_scale
from bayes_freezein.report.contours import RANGE_QUANTILES, smoothed
from bayes_freezein.report.style import axis_label

_LOGARITHMIC_RATIO = 3
"""A positive quantity is drawn as its logarithm if the ends of its range differ by more than this factor."""
_LOWEST_SHARE = 1e-30
"""A logarithmic axis starts at no less than this share of its upper end, even if some draws are zero."""
_TINY = 1e-300  # stands in for zero, so that its logarithm is finite
_BINS = 80  # of a histogram: more show finer detail, but hold fewer draws each
_LEAST_VISIBLE = 0.05
"""If a smaller share of the draws lies on the axis, they are too few for a histogram, and are drawn as a level line."""


@dataclass(frozen=True)
class Quantity:
    """A quantity as an axis. A scale whose draws span a wide range is drawn as its logarithm."""

    name: str
    label: str
    log10: bool
    limits: tuple[float, float]
    """The ends of the axis. With `log10` they are logarithms, as all places on the axis are."""

    @classmethod
    def of(cls, name: str, posteriors: Sequence[Posterior], groups: Sequence[str] = ("posterior",)) -> "Quantity":
        """The axis for `name` that holds nearly all of its draws in these ArviZ groups of the posteriors."""
        holders = [posterior for posterior in posteriors if name in posterior.draws]
        samples = [posterior.group(group)[name].values for posterior in holders for group in groups]
        ends = np.array([np.quantile(sample, RANGE_QUANTILES) for sample in samples])
        low, high = ends[:, 0].min(), ends[:, 1].max()
        facts = holders[0].facts
        log10 = may_be_scale(name, facts) and low >= 0 and high > _LOGARITHMIC_RATIO * low
        if log10:
            low, high = np.log10(np.maximum([low, high], high * _LOWEST_SHARE))
        high = max(high, np.nextafter(low, np.inf))  # the ends must differ, even if all the draws are equal
        symbol, unit = facts["labels"][name]
        return cls(name, axis_label(name, symbol, unit, log10), log10, (low, high))

    def values(self, group: xr.Dataset) -> NDArray:
        """A group's draws on this axis, with shape (chain, draw)."""
        return self.place(group[self.name].values)

    def place(self, values: NDArray) -> NDArray:
        """Where some values of the quantity lie on this axis."""
        return np.log10(np.maximum(values, _TINY)) if self.log10 else values

    def value_at(self, places: NDArray) -> NDArray:
        """The inverse of `place`."""
        return 10**places if self.log10 else places

    def frame(self, margin: float) -> NDArray:
        """The quantity's values at the ends of the axis, once each end is moved out by `margin` times its length."""
        return self.value_at(self.limits + margin * np.ptp(self.limits) * np.array([-1, 1]))

    def density(self, group: xr.Dataset, weights: NDArray | None = None) -> tuple[NDArray, NDArray]:
        """Places on the axis, and the density of a group's draws there, as a smoothed histogram.

        The density is normalised to the number of all the draws, on the axis or not. So with `weights`, one for each
        draw, it is a part of the unweighted density.
        """
        draws = self.values(group).ravel()
        low, high = np.clip(np.quantile(draws, [0, 1]), *self.limits)
        visible = np.mean((draws >= low) & (draws <= high))
        if visible < _LEAST_VISIBLE or low == high:
            # A prior may be far wider than the axis. Its density is then that of the draws nearest to the centre.
            distances = np.abs(draws - np.mean(self.limits))
            radius = np.quantile(distances, _LEAST_VISIBLE)
            level = np.mean(distances <= radius) / (2 * radius)
            return np.array(self.limits), np.full(2, level)
        counts, edges = np.histogram(draws, _BINS, (low, high), weights=weights)
        centres = (edges[1:] + edges[:-1]) / 2
        bin_width = edges[1] - edges[0]
        return centres, smoothed(counts, len(draws)) / len(draws) / bin_width
