"""The unknown of an inverse problem: the coordinate in which it moves, and its optimiser."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import optax

from bayes_freezein.physics.component import Parameter

PROBE = 0.25
"""The first step, when nothing is known of the slope."""


def coordinate(facts: Parameter, value: float) -> float:
    """The value itself, or its logarithm for a scale."""
    return math.log(value) if facts.positive else float(value)


def value_at(facts: Parameter, x: float) -> float:
    """The inverse of `coordinate`."""
    return math.exp(min(x, 700.0)) if facts.positive else x


class Trials(NamedTuple):
    """The coordinates visited so far, each with its miss, which is NaN where there was no solution."""

    visited: tuple[tuple[float, float], ...] = ()
    excursions: int = 0

    def solved(self) -> list[tuple[float, float]]:
        """Those with a solution, the nearest to the target first."""
        return sorted((trial for trial in self.visited if math.isfinite(trial[1])), key=lambda trial: abs(trial[1]))

    def slope(self) -> float:
        """d miss/dx near the best trial, from one far enough that the networks' errors do not matter."""
        (x, miss), *others = self.solved()
        return next(((m - miss) / (y - x) for y, m in others if abs(y - x) > 1e-4), math.nan)

    def bracket(self) -> tuple[float, float] | None:
        """The neighbouring trials, of opposite misses, that are nearest to the start."""
        pairs = [(a, b) for (a, m), (b, n) in pairwise(sorted(self.solved())) if m * n <= 0]
        return min(pairs, key=lambda pair: abs(sum(pair) / 2 - self.visited[0][0]), default=None)


def gauss_newton(power: float | None) -> optax.GradientTransformation:
    """Minimise miss^2 over one coordinate. `update` takes the miss, ln omega_h2 less its target.

    The slope comes from the last steps, because the derivative through fixed weights would leave out how they
    follow the unknown. A coupling's `power` is its first slope. Steps stay within a bracket once there is
    one. Where the miss is flat or undefined, they go ever further to either side of the start, or for a
    coupling to the feeble side. It runs on the host.
    """

    def descend(trials: Trials) -> float:
        (best, miss), *others = trials.solved()
        slope = trials.slope()
        if math.isnan(slope):
            return best - miss / power if power else best + PROBE
        if bracket := trials.bracket():
            x = best - miss / slope if slope else math.nan
            is_new = all(x != y for y, _ in trials.visited)
            productive = best in (trial[0] for trial in trials.visited[-2:])
            return x if bracket[0] < x < bracket[1] and is_new and productive else sum(bracket) / 2
        if abs(miss) > abs(others[0][1]) - 1e-3 * min(abs(miss), 1.0) and abs(miss) > 1e-3:
            return math.nan
        reach = max(1.0, 2 * abs(best - others[0][0]))
        x = best + float(np.clip(-miss / slope, -reach, reach))
        in_the_way = [y for y, _ in trials.visited if y != best and min(best, x) <= y <= max(best, x)]
        if not in_the_way:
            return x
        gap = min((y - best for y in in_the_way), key=abs)
        return best + gap / 2 if 30 * abs(slope * gap) > abs(miss) else math.nan

    def update(miss: Any, state: Any, params: Any = None) -> tuple[float, Trials]:
        trials = state._replace(visited=(*state.visited, (params, miss)))
        x = descend(trials) if trials.solved() else math.nan
        if math.isnan(x):
            count = trials.excursions + 1
            x = trials.visited[0][0] + (-8 * count / power if power else (-1) ** count * 2 ** (trials.excursions // 2))
            trials = trials._replace(excursions=count)
        return x - params, trials

    return optax.GradientTransformation(lambda params: Trials(), update)  # type: ignore[arg-type]
