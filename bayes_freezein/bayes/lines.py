"""The density along one parameter's prior, from several draws of the others: where and how it meets the data."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes.mixture import Peak
from bayes_freezein.bayes.priors import Axis
from bayes_freezein.cards import Card
from bayes_freezein.numerics.roots import crossings, on_grid, refine
from bayes_freezein.solvers.inverse import RootProblem
from bayes_freezein.solvers.mapping import Values

POINTS = 1024
LINES = 32


class Lines:
    """`miss` is ln(omega_h2/observed), with a row for each line and a column for each free coordinate in `grid`."""

    def __init__(
        self, card: Card, axes: Mapping[str, Axis], name: str, probes: Values, tolerance: float, width: float
    ) -> None:
        self.axes, self.name, self.width = axes, name, width
        count = LINES if len(axes) > 1 else 1
        others = {key: column[:count] for key, column in probes.items() if key != name}
        self.problem = RootProblem(card.model, name, card.log_observed, others, tolerance)
        self.grid = axes[name].search_grid(POINTS // count)
        self.miss = on_grid(self.problem.miss, np.tile(self.grid, (count, 1)), np.arange(count))
        self.crossing = crossings(self.miss)

    @property
    def slope(self) -> float:
        """The usual slope of `miss` near the ridge, or 0 if that is not always of one sign."""
        left, right, change = self.miss[:, :-1], self.miss[:, 1:], np.diff(self.miss)
        near = (np.minimum(left, right) < 10 * self.width) & (np.maximum(left, right) > -10 * self.width)
        slopes = (change / np.diff(self.grid))[near & (np.abs(change) > self.width / 10)]
        return float(np.median(slopes)) if len(set(np.sign(slopes))) == 1 else 0.0

    @property
    def merit(self) -> tuple[float, float]:
        """As a pivot, the best parameter crosses the ridge often and steeply."""
        steepness = min(abs(self.slope) * self.axes[self.name].free[1] / self.width, 100)
        return self.crossing.any(axis=1).sum() * steepness, steepness

    def peaks(self, names: Sequence[str], pivots: Sequence[str]) -> list[Peak]:
        """A Gaussian for each branch of the ridge, in the target's coordinates, which are in the order of `names`.

        With several parameters a lone branch is left out, since the survey finds that unaided.
        """
        line, cell = np.nonzero(self.crossing)
        rank = np.cumsum(self.crossing, axis=1)[line, cell] - 1
        branch = 2 * (rank // 2) + (self.miss[line, cell] > 0)
        if len(set(branch)) < min(len(names), 2):
            return []
        centres, widths = self._roots(line, cell)
        columns = {name: self.axes[name].to_standard(values[line]) for name, values in self.problem.values.items()}
        columns |= dict.fromkeys(pivots, np.zeros(len(line))) | {self.name: centres}
        u, peaks = np.stack([columns[name] for name in names], axis=1), []
        for each in np.unique(branch[usable := np.isfinite(centres + widths)]):
            rows = usable & (branch == each)
            offsets = u[rows] - u[rows].mean(axis=0)
            # Along a branch that few lines meet, the other parameters are about as free as their priors.
            known = dict.fromkeys(pivots, 1.0) | {self.name: np.mean(widths[rows] ** 2)}
            floor = [known.get(name, 1 / rows.sum()) for name in names]
            peaks.append(Peak(u[rows].mean(axis=0), offsets.T @ offsets / rows.sum() + np.diag(floor)))
        return peaks

    def _roots(self, line: NDArray, cell: NDArray) -> tuple[NDArray, NDArray]:
        """Each root, and the width that the datum gives it, in the parameter's standard coordinate."""
        axis, miss, low, high = self.axes[self.name], self.problem.miss, self.grid[cell], self.grid[cell + 1]
        roots, step = refine(miss, low, high, line), 1e-4 * (high - low)
        reach = self.width * 2 * step / np.abs(miss(roots + step, line) - miss(roots - step, line))
        around = np.clip(roots + np.array([[-1], [0], [1]]) * reach, self.grid[0], self.grid[-1])
        below, centres, above = axis.to_standard(axis.facts.value(around))
        return centres, np.clip((above - below) / 2, 1e-9, 1)
