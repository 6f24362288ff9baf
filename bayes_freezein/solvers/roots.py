"""The value of one parameter that gives a target relic density, at many points at once."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.physics.component import Parameter
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers.mapping import Values, count, take
from bayes_freezein.solvers.points import AUTO, HOPELESS, Solver, quick_points, rough_log_omega_h2

STRONGEST = 70.0
"""A thermal solution is sought up to a rate this many e-folds above the feeble one."""
_STEPS = 0.25 * (1.15 ** np.arange(1, 29) - 1) / 0.15
_SEARCH = np.concatenate([-_STEPS[::-1], [0.0], _STEPS])  # around the start, in the free coordinate: +-82
_REMOTE = 40.0
"""From a start this far from the typical value, a search may not reach it. An end such as b = 0 lies 700 away."""


class Roots(NamedTuple):
    """One entry per point. `value` is NaN where no value reaches the target."""

    value: NDArray
    has_second: NDArray
    nearest_miss: NDArray
    """Where there is no root: the ln omega_h2 closest to the target, or NaN if the model is valid nowhere."""


@dataclass(frozen=True)
class RootProblem:
    """Find `name`, which the model already has a starting value for, at each of the points in `values`."""

    model: Model
    name: str
    log_omega_h2: float
    values: Values
    tolerance: float

    @property
    def facts(self) -> Parameter:
        """The unknown's domain and role."""
        return self.model.parameters()[self.name]

    def at(self, free: NDArray, index: NDArray) -> Values:
        """Some points, with the unknown set from its free coordinate."""
        return {**take(self.values, index), self.name: self.facts.value(free)}

    def miss(self, free: NDArray, index: NDArray) -> NDArray:
        """ln(omega_h2/target): accurate where it is small, of the right sign elsewhere, NaN where invalid."""
        values = self.at(free, index)
        points = quick_points(self.model, values)
        miss, error = np.where(points.failed, np.nan, points.log_omega_h2 - self.log_omega_h2), points.error
        if (strong := ~points.failed & (error > HOPELESS)).any():
            miss[strong] = rough_log_omega_h2(self.model, take(values, strong)) - self.log_omega_h2
            error = np.where(strong, 0.7, error)
        if (unsure := (np.abs(miss) < 3 * error) & (error > self.tolerance)).any():
            miss[unsure] = self.exact_miss(AUTO, free[unsure], index[unsure])
        return miss

    def exact_miss(self, solver: Solver, free: NDArray, index: NDArray) -> NDArray:
        """ln(omega_h2/target) by a given solver, NaN where it fails."""
        points = solver(self.model, self.at(free, index), self.tolerance)
        return np.where(points.failed, np.nan, points.log_omega_h2 - self.log_omega_h2)

    def roots(self) -> Roots:
        """For a coupling the feeblest root; otherwise the one nearest to the start."""
        points = count(self.values)
        index, start = np.arange(points), self.facts.free(float(self.model.values()[self.name]))
        free, second, nearest = np.full(points, np.nan), np.zeros(points, bool), np.full(points, np.nan)
        if self.facts.power:
            exponents = ChainMap(*self.model.replace(self.values).couplings())
            power = np.broadcast_to(exponents[self.name], points)
            free = self._follow_power_law(np.full(points, start), power)
        typical = self.facts.free(self.facts.typical)
        for centre in [start, typical] if abs(start - typical) > _REMOTE else [start]:
            if len(left := index[np.isnan(free)]):
                free[left], other, miss = self._search(centre, start, left)
                second[left] = ~np.isnan(other)
                nearest[left] = np.where(np.isnan(miss) | (abs(nearest[left]) < abs(miss)), nearest[left], miss)
        if self.facts.power and self.model.reversible and len(found := index[~np.isnan(free) & ~second]):
            second[found] = self._has_thermal_root(free[found], power[found], found)
        return Roots(self.facts.value(free), second, nearest + self.log_omega_h2)

    def second_root(self, first: float) -> float:
        """For a single point: the root next to `first`, or NaN."""
        start = self.facts.free(first)
        _, second, _ = self._search(start, start, np.zeros(1, int))
        return float(self.facts.value(second[0]))

    def polish(self, solver: Solver, value: NDArray) -> NDArray:
        """Move roots to those of another solver, by Newton steps with the quadrature's slope."""
        free, index = np.array(self.facts.free(value)), np.flatnonzero(~np.isnan(value))
        if solver.method is None or solver.only_as_fallback or not len(index):
            return value
        slope = (self.miss(free[index] + 1e-3, index) - self.miss(free[index] - 1e-3, index)) / 2e-3
        for _ in range(2):
            free[index] -= np.nan_to_num(self.exact_miss(solver, free[index], index) / slope)
        return self.facts.value(free)

    def _follow_power_law(self, free: NDArray, power: NDArray) -> NDArray:
        """In freeze-in the density is a power of the coupling, so a step or two lands on the root."""
        index, found = np.arange(len(free)), np.full(len(free), np.nan)
        free = free - (quick_points(self.model, self.at(free, index)).log_free_omega_h2 - self.log_omega_h2) / power
        for _ in range(8):
            if not len(index := index[np.abs(free[index]) < 600]):
                break
            miss = self.miss(free[index], index)
            free[index] -= miss / power[index]
            done = np.abs(miss) < 1e-2 * self.tolerance
            found[index[done]] = free[index[done]]
            index = index[~done & (np.abs(miss) < 0.3)]
        return found

    def _has_thermal_root(self, feeble: NDArray, power: NDArray, index: NDArray) -> NDArray:
        """Whether a much stronger coupling leaves too little dark matter, so that another root lies between."""
        strong = feeble + STRONGEST / power
        if self.facts.strongest is not None:
            strong = np.minimum(strong, np.maximum(self.facts.free(self.facts.strongest), feeble))
        return rough_log_omega_h2(self.model, self.at(strong, index)) < self.log_omega_h2 - 2

    def _search(self, centre: float, start: float, index: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The first and second roots, and the nearest miss, from a grid that zooms in where it finds none.

        The grid lies around `centre`. Roots rank by their distance from `start`, or a coupling's by their strength.
        """
        first, second, nearest = np.full((3, len(index)), np.nan)
        trials = centre + _SEARCH
        if self.facts.strongest is not None:  # the density rises again beyond it, so long steps could miss the dip
            trials = np.union1d(trials, self.facts.free(self.facts.strongest))
        rows, grid = np.arange(len(index)), np.tile(trials, (len(index), 1))
        for _ in range(4):
            miss = self.miss(grid.ravel(), np.repeat(index[rows], grid.shape[1])).reshape(grid.shape)
            crossing = (miss[:, :-1] * miss[:, 1:] <= 0) & (np.abs(np.diff(miss)) > 1e-11)
            crossing[:, 1:] &= miss[:, 1:-1] != 0
            middle = (grid[:, :-1] + grid[:, 1:]) / 2
            rank = middle * self.facts.power if self.facts.power else np.abs(middle - start)
            order = np.argsort(np.where(crossing, rank, np.inf), axis=1)
            for k, result in enumerate((first, second)):
                if len(has := np.flatnonzero(crossing.sum(axis=1) > k)):
                    cell = order[has, k]
                    result[rows[has]] = refine(self.miss, grid[has, cell], grid[has, cell + 1], index[rows[has]])
            best = np.argmin(np.nan_to_num(np.abs(miss), nan=np.inf), axis=1)
            nearest[rows] = miss[np.arange(len(rows)), best]
            if not len(again := np.flatnonzero(~crossing.any(axis=1) & ~np.isnan(nearest[rows]))):
                break
            low, high = (grid[again, np.clip(best[again] + side, 0, grid.shape[1] - 1)] for side in (-1, 1))
            rows, grid = rows[again], np.linspace(low, high, 17, axis=1)
        return first, second, nearest


def refine(miss: Callable[[NDArray, NDArray], NDArray], low: NDArray, high: NDArray, index: NDArray) -> NDArray:
    """The roots within brackets."""
    from scipy.optimize.elementwise import find_root

    def flat(free: NDArray, index: NDArray) -> NDArray:
        return miss(free.ravel(), index.ravel().astype(int)).reshape(free.shape)

    return find_root(flat, (low, high), args=(index,), tolerances={"xatol": 1e-11, "fatol": 1e-12}, maxiter=60).x
