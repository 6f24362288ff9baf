"""The profile likelihood: at each point of a grid, the best fit of the parameters that have priors.

The priors give only the ranges. The likelihood is the NumPyro model's, and is maximised as a least-squares problem from
several starts. The datum's error shrinks in stages, since a fit can hardly move along the ridge once that is thin.
"""

import dataclasses
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes.evaluation import evaluate_at
from bayes_freezein.bayes.priors import Axis
from bayes_freezein.bayes.problem import EOS_PULL, Problem
from bayes_freezein.cards import Card
from bayes_freezein.cards.schema import Prior
from bayes_freezein.numerics.least_squares import minimise, sum_of_squares

_TRIALS = 48
_STARTS = 4  # the best trials, which may lie on separate branches
_WIDE_RIDGES = (1.0, 0.1)  # in ln omega_h2
_STEPS = 25
_TOLERANCE = 1e-4  # on chi^2
_UNBOUNDED = 8.0  # in sd: the range of a prior that has no bounds


class Profile(NamedTuple):
    """With an entry for each point of the grid."""

    values: dict[str, NDArray]
    chi2: NDArray
    """-2 ln of the likelihood over that of a perfect fit. It is infinite where the model is valid nowhere."""


def best_fits(card: Card, points: dict[str, NDArray], tolerance: float, seed: int) -> Profile:
    """The best fit of the card's free parameters at each of these `points` of its grids."""
    fitter = _Fitter(card, points, tolerance, seed)
    count, size = len(next(iter(points.values()))), len(card.priors)
    owners = np.arange(count)

    # The same trials serve every point, so that a result does not depend on how the scan is cut into chunks.
    trials = np.random.default_rng(seed).uniform(size=(_TRIALS, size))
    scores = sum_of_squares(fitter.residuals(1.0, owners.repeat(_TRIALS), np.tile(trials, (count, 1)), slice(None)))
    x = trials[np.argsort(scores.reshape(count, _TRIALS), axis=1)[:, :_STARTS]].reshape(-1, size)
    owners = owners.repeat(_STARTS)
    for width in [*(wide for wide in _WIDE_RIDGES if wide > fitter.joint.width), fitter.joint.width]:
        residuals = partial(fitter.residuals, width, owners)
        x = minimise(residuals, x, _STEPS, _TOLERANCE)

    scores = sum_of_squares(residuals(x, slice(None))).reshape(count, _STARTS)
    best = x.reshape(count, _STARTS, size)[np.arange(count), np.argmin(scores, axis=1)]
    chi2 = sum_of_squares(fitter.residuals(None, np.arange(count), best, slice(None)))
    return Profile(fitter.values(best), chi2)


class _Fitter:
    """The likelihood as residuals, against coordinates that run from 0 to 1 over the priors' ranges."""

    def __init__(self, card: Card, points: dict[str, NDArray], tolerance: float, seed: int) -> None:
        self.card = card
        self.names = list(card.priors)
        self.points = {name: column for name, column in points.items() if np.ptp(card.grids[name]) > 0}
        # The model takes a grid's parameter as one more with a prior, which the likelihood never sees.
        ranges = {name: (float(card.grids[name].min()), float(card.grids[name].max())) for name in self.points}
        priors = card.priors | {
            name: Prior(prior="uniform", low=low, high=high) for name, (low, high) in ranges.items()
        }
        without_nuisance = dataclasses.replace(card.nuisance, priors={})
        self.joint = Problem(
            dataclasses.replace(card, priors=priors, nuisance=without_nuisance), None, tolerance, seed
        ).joint

    def values(self, x: NDArray) -> dict[str, NDArray]:
        """The free parameters at the rows of `x`."""
        return {
            name: _within_range(self.joint.axes[name], column) for name, column in zip(self.names, x.T, strict=True)
        }

    def residuals(self, width: float | None, owners: NDArray, x: NDArray, rows: NDArray | slice) -> NDArray:
        """At the grid's points `owners[rows]`. With a `width` in place of the datum's, they lead to it from afar."""
        values = self.values(x) | {name: column[owners[rows]] for name, column in self.points.items()}
        at = evaluate_at(self.joint, values)
        miss = self.joint.miss(at.log_omega_h2)
        near = np.clip(miss, -np.inf, 100) if width is None else np.clip(miss, -1, 1)
        datum = (np.expm1(near) + np.exp(near) * np.arcsinh(miss - near)) / (width or self.joint.width)
        residuals = [np.maximum(datum, 0) if self.joint.upper_limit else datum]
        residuals += [np.sqrt(np.maximum(-2 * at.logs[name], 0)) for name in self.joint.constraints]
        if EOS_PULL in self.names:  # it counts the published errors by which g(T) is shifted
            prior = self.card.priors[EOS_PULL]
            residuals.append(
                (values[EOS_PULL] - (getattr(prior, "loc", None) or 0)) / (getattr(prior, "scale", None) or 1)
            )
        return np.where(at.valid, residuals, np.nan).T


def _within_range(axis: Axis, fraction: NDArray) -> NDArray:
    """The value that lies this fraction of the way through a prior's range, in the logarithm for a scale."""
    far_ends = axis.facts.value(axis.free[0] + _UNBOUNDED * axis.free[1] * np.array([-1, 1]))
    low, high = np.where(axis.facts.allows(axis.bounds), axis.bounds, np.clip(far_ends, *axis.bounds))
    if low > 0 and (axis.facts.positive or axis.logarithmic):
        return np.clip(low * (high / low) ** fraction, low, high)
    return np.clip(low + (high - low) * fraction, low, high)
