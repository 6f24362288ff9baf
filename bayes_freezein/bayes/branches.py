"""Charts whose lines all run along one parameter, for a ridge that is too intricate for a single chart.

However the ridge winds through resonances and thresholds, omega_h2 usually rises with a coupling and then falls. A line
along it then has one crossing on the feeble branch, and one on the thermal. What is left to fit is each branch's shadow
on the other parameters. Its only thin feature is the fold at which two branches meet. The lines graze the ridge there,
so the shadow has a sharp edge with much weight, as a caustic does, and that gets charts of its own.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes import charts, importance, mixture
from bayes_freezein.bayes.charts import Gradients
from bayes_freezein.bayes.mixture import Mixture
from bayes_freezein.bayes.model import Joint
from bayes_freezein.bayes.priors import PRIOR_END
from bayes_freezein.bayes.ridge import Ridge
from bayes_freezein.bayes.shears import Ascent

_UNEVEN = 2.0  # the largest `_unevenness` of a parameter that serves
_SHALLOW = 0.1  # of the steepest parameter's slope: with less, the shadow would be a thin ridge itself
_THIN = 5.0  # in widths of the ridge: a prior must be wider than this for its lines to need a search
_STEEPEST = 0.95  # the quantile of the slopes that stands for their largest, which may be a solver's noise
_GRAZING = 0.5  # of the steepest slope: with less, a draw lies near a fold
_FOLD_SHARE = 0.04  # for each of the charts there, which is about the weight of a fold
_FOLD_DRAWS = 256  # that seek its edge
_EDGE_DRAWS = 16  # of those, for each of the other parameters: the ones that mark the edge
_BROAD_SHARE = 0.08  # of each branch, for a chart as wide as the priors, which reaches what the others leave out
_FEWEST_DRAWS = 4  # that give a branch a chart of its own
_DRAWS_A_CHART = 10  # for each parameter

type _Charts = tuple[NDArray, NDArray, NDArray, NDArray]
"""Their log weights, means, factors and limits of t."""


class Lines(NamedTuple):
    """The lines along one parameter."""

    joint: Joint
    column: int
    """The parameter's place."""
    steepest: float
    """Of |dln omega_h2/dt|, where t is the parameter's free coordinate in units of its prior's sd."""

    @classmethod
    def steady(cls, joint: Joint, gradients: Gradients) -> list["Lines"]:
        """Along each parameter whose slope is about the same all over a thin ridge."""
        if len(joint.names) == 1 or joint.upper_limit or joint.width > charts.THICK:
            return []
        slopes = _slopes(joint, gradients)
        typical = slopes.mean(axis=0)
        is_steep = typical > max(_SHALLOW * typical.max(), _THIN * joint.width)
        columns = np.flatnonzero(is_steep & (_unevenness(slopes) < _UNEVEN))
        return [cls(joint, int(column), float(np.quantile(slopes[:, column], _STEEPEST))) for column in columns]

    def unevenness(self, gradients: Gradients) -> float:
        """That of the slope along these lines at some points. It is 1 for a power law, as in a feeble coupling."""
        return float(_unevenness(_slopes(self.joint, gradients))[self.column])

    def shadows(self, u: NDArray, directions: NDArray) -> NDArray:
        """The rows of `u`, with +1 or -1 in place of this parameter: the way in which omega_h2 rises along it."""
        shadows = u.copy()
        shadows[:, self.column] = np.where(directions[:, self.column] < 0, -1, 1)
        return shadows

    def fold(self, gradients: list[Gradients], rng: np.random.Generator) -> list[Mixture]:
        """A Gaussian for the shadow of the points at which the lines graze the ridge, and one for the edge within it.

        There are none if too few of the points graze.
        """
        grazing = [each.u[_slopes(self.joint, each)[:, self.column] < _GRAZING * self.steepest] for each in gradients]
        near = np.unique(np.delete(np.concatenate(grazing), self.column, axis=1), axis=0)
        if len(near) < _FEWEST_DRAWS:
            return []
        around = mixture.fit(near, len(near), 1, rng)

        ridge = self._ridge([self._charts(sign, 0.5, around) for sign in (-1.0, 1.0)])
        draws = importance.draw(ridge, _FOLD_DRAWS, rng, defensive=False)
        log_shadow = draws.at.log_density() - mixture.log_normal(draws.z[:, :1])
        densest = np.argsort(log_shadow)[-min(_EDGE_DRAWS * near.shape[1], _FOLD_DRAWS // 4) :]
        edge = np.delete(ridge.standard(draws.at.values)[densest], self.column, axis=1)
        return [around, mixture.fit(edge, len(edge), 1, rng)]

    def fitted(
        self, shadows: NDArray, worth: float, count: int, fold: list[Mixture], rng: np.random.Generator
    ) -> Ridge:
        """Up to `count` charts for each branch, and those of the `fold`.

        The `shadows` are `worth` so many independent draws.
        """
        signs, others = shadows[:, self.column], np.delete(shadows, self.column, axis=1)
        parts = []
        for sign in np.unique(signs):
            share = np.mean(signs == sign)
            shadow = _shadow(others[signs == sign], share * worth, count, rng)
            parts.append(self._charts(sign, share, shadow))
            parts += [self._charts(sign, _FOLD_SHARE, gaussian) for gaussian in fold]
        return self._ridge(parts)

    def _ridge(self, parts: list[_Charts]) -> Ridge:
        log_weights, means, factors, limits = map(np.concatenate, zip(*parts, strict=True))
        name, size = self.joint.names[self.column], len(self.joint.names)
        ridge = dataclasses.replace(
            charts.plain(self.joint),
            axes=self.joint.axes | {name: self.joint.axes[name].without_bounds()},
            shear=Ascent(self.joint.solver.unchecked(), np.resize(limits, (charts.MAX_CHARTS, 2))),
        )
        log_slopes = charts.constant_slopes(self.steepest, len(means), size)
        return charts.with_charts(ridge, Mixture.of(log_weights, means, factors), factors, log_slopes)

    def _charts(self, sign: float, share: float, shadow: Mixture) -> _Charts:
        """A chart for each of the shadow's components, on the branch along which omega_h2 rises that way."""
        axis = self.joint.axes[self.joint.names[self.column]]
        first, last = np.sort(sign * (axis.free_bounds - axis.free[0]) / axis.free[1])
        start = max(first, -PRIOR_END)

        count, size = len(shadow.means), len(self.joint.names)
        means = np.insert(shadow.means, self.column, sign * start, axis=1)
        across = np.tile(sign * np.eye(size)[:, [self.column]], (count, 1, 1))
        factors = np.concatenate([across, np.insert(shadow.factors, self.column, 0, axis=1)], axis=2)
        return np.log(share) + shadow.log_weights, means, factors, np.tile([first - start, last - start], (count, 1))


def _slopes(joint: Joint, gradients: Gradients) -> NDArray:
    """|dln omega_h2/dt| along each parameter. Less than the ridge's width is as good as none."""
    stretches = [joint.axes[name].stretch(u) for name, u in zip(joint.names, gradients.u.T, strict=True)]
    return np.hypot(gradients.rows / np.stack(stretches, axis=1), joint.width)


def _unevenness(slopes: NDArray) -> NDArray:
    """The factor by which the variation in each column of slopes multiplies the draws that are needed."""
    return slopes.mean(axis=0) * np.mean(1 / slopes, axis=0)


def _shadow(u: NDArray, worth: float, count: int, rng: np.random.Generator) -> Mixture:
    """A mixture of up to `count` components for the rows of `u`. One of them is the prior."""
    size = u.shape[1]
    prior = Mixture.standard(size)
    if count == 1 or len(np.unique(u, axis=0)) < _FEWEST_DRAWS:
        return prior
    fitted = mixture.fit(u, worth, min(count - 1, math.ceil(worth / (_DRAWS_A_CHART * size))), rng)
    return Mixture.of(
        np.append(np.log(_BROAD_SHARE), np.log1p(-_BROAD_SHARE) + fitted.log_weights),
        np.concatenate([prior.means, fitted.means]),
        np.concatenate([prior.factors, fitted.factors]),
    )
