"""The edges of what the limits exclude, in terms of every quantity that a figure might show.

A limit on a cross section also bounds the coupling behind it, and so every other observable. For each value of one
parameter, the coupling is moved until the limit is just met. No relic density is needed for that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from bayes_freezein.cards import Card
from bayes_freezein.numerics.batching import take
from bayes_freezein.numerics.roots import refine
from bayes_freezein.physics.constants import DARK_MATTER_OMEGA_H2
from bayes_freezein.physics.constraints.limit import Bound
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers.mapping import map_points

_POINTS = 500
_MOST_AXES = 8
_MARGIN = 0.1  # of the parameter's range, to each side, so that a region fills a figure's frame
_REACH = 80.0  # how far the coupling may move, in its free coordinate
_STEP = 0.01  # in that coordinate: enough to see which way each quantity moves
_SAME = 1e-6  # well above the error of a root


class Boundary(NamedTuple):
    """The edge of one region. It is plain data, so that a posterior can store it."""

    label: str
    flag: str | None
    """That which is raised within the region, or None if it excludes nothing."""
    values: dict[str, list[float]]
    """The quantities along the edge, without those that also depend on other varying parameters."""
    is_above: dict[str, bool]
    """For each of them that changes across the edge, whether the region lies at its greater values."""


def boundaries(card: Card, columns: Mapping[str, NDArray]) -> list[Boundary]:
    """Those of all the limits that apply, against each parameter that is no coupling.

    `columns` hold the values that the card's varying parameters take.
    """
    datum, model = card.data.omega_h2, card.model
    is_known = len(model.wiring.stable) == 1 and not datum.upper_limit
    share = min(datum.value / DARK_MATTER_OMEGA_H2, 1.0) if is_known else 1.0
    ranges = {name: (np.nanmin(values), np.nanmax(values)) for name, values in columns.items()}
    axes = [name for name, (low, high) in ranges.items() if low < high and not model.parameters()[name].power]
    found = []
    for (flag, bound), along in product(card.curves(), axes[:_MOST_AXES]):
        label = bound.label if is_known or not bound.species else f"{bound.label}, for all of the dark matter"
        for lever in _levers(model, bound.quantity, along):
            values, is_above = _Edge(model, bound, share, along, lever).traced(ranges)
            if is_above:
                found.append(Boundary(label, flag, values, is_above))
                break
    return found


def _levers(model: Model, quantity: str, along: str) -> list[str]:
    """The parameters that may move the quantity across its limit, the likeliest first."""
    facts, given = model.parameters(), [name for name in model.values() if name != along]
    if quantity in given:
        return [quantity]
    if quantity not in model.derived():  # it takes a solution
        return []
    return sorted((name for name in given if not name.endswith("mass")), key=lambda name: not facts[name].power)


@dataclass(frozen=True)
class _Edge:
    """Where a bound is just met as one parameter, the `lever`, moves, at each value of the parameter `along`."""

    model: Model
    bound: Bound
    share: float
    along: str
    lever: str

    def traced(self, ranges: Mapping[str, tuple[float, float]]) -> tuple[dict[str, list[float]], dict[str, bool]]:
        """A `Boundary`'s last two fields, from what stays the same between the ends of the other parameters' ranges."""
        points = self._abscissae(ranges[self.along])
        others = [name for name in ranges if name not in (self.along, self.lever)]
        ends = [
            {self.along: points} | {name: np.full(len(points), ranges[name][end]) for name in others} for end in (0, 1)
        ]
        roots = [self._roots(values) for values in ends]
        if (met := np.isfinite(np.array(roots)).all(axis=0)).sum() < 2:
            return {}, {}
        one, other = (self._at(root[met], take(values, met))[1] for root, values in zip(roots, ends, strict=True))
        ratio, moved = self._at(roots[0][met] + _STEP, take(ends[0], met))
        names = [self.along, self.lever, *self.model.derived()]
        same = [name for name in names if np.all(np.abs(one[name] - other[name]) <= _SAME * np.abs(one[name]))]
        rises = {name: np.median(np.sign(moved[name] - one[name])) for name in same}
        is_above = {name: bool((rise > 0) == (np.median(ratio) > 1)) for name, rise in rises.items() if rise}
        return {name: one[name].tolist() for name in same}, is_above

    def _abscissae(self, span: tuple[float, float]) -> NDArray:
        """Values across the span and a little beyond, with the curve's ends among them."""
        facts = self.model.parameters()[self.along]
        low, high = facts.free(np.array(span))
        values = facts.value(np.linspace(low - _MARGIN * (high - low), high + _MARGIN * (high - low), _POINTS))
        ends = self.bound.curve.mass[[0, -1] if self.along == self.bound.mass else []]
        return np.union1d(values, [end for end in ends if values[0] < end < values[-1]])

    def _roots(self, values: dict[str, NDArray]) -> NDArray:
        """The lever's free coordinate on the edge at each point, or NaN."""
        rows = np.arange(len(values[self.along]))
        start = np.full(len(rows), self.model.parameters()[self.lever].free(self.model.values()[self.lever]))

        def log_ratio(free: NDArray, rows: NDArray) -> NDArray:
            return np.log(np.clip(self._at(free, take(values, rows))[0], 1e-300, 1e300))

        return refine(log_ratio, start - _REACH, start + _REACH, rows)

    def _at(self, free: NDArray, values: dict[str, NDArray]) -> tuple[NDArray, dict[str, NDArray]]:
        """The bound's ratio and the model's numbers, with the lever at its free coordinates."""
        values = values | {self.lever: self.model.parameters()[self.lever].value(free)}
        return map_points(Partial(_ratio_and_numbers, self.bound, self.share), self.model, values)


def _ratio_and_numbers(bound: Bound, share: float, model: Model) -> tuple[Array, dict[str, Any]]:
    numbers = model.values() | model.derived()
    return bound.ratio(numbers, share), numbers
