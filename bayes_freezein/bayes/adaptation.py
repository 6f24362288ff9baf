"""Fitting the reparameterisation to a posterior.

Sequential Monte Carlo finds all of the posterior, roughly. Charts are fitted to its particles, and then improved by
rounds of importance sampling (population Monte Carlo: Cappé et al., arXiv:0710.4242). The rounds try a single chart,
then charts along one parameter, then charts with directions of their own, until they give a good importance sampler
and leave out none of the particles.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from bayes_freezein.bayes import charts, importance, mixture, smc
from bayes_freezein.bayes.branches import Lines
from bayes_freezein.bayes.charts import Gradients
from bayes_freezein.bayes.evaluation import Evaluation, evaluate
from bayes_freezein.bayes.importance import Sample, Variant, unchanged
from bayes_freezein.bayes.model import DATUM, Joint
from bayes_freezein.bayes.problem import EOS_PULL
from bayes_freezein.bayes.ridge import Ridge
from bayes_freezein.bayes.shears import Ascent, Scaling
from bayes_freezein.bayes.warp import Warp
from bayes_freezein.errors import NoResultError
from bayes_freezein.numerics.batching import take

_PARTICLES = 1024
_PARTICLES_A_PARAMETER = 64  # where that is more
_INDEPENDENT = 0.2  # the share of the particles that count as independent draws
_WIDE_RIDGE = 0.5  # in ln omega_h2: the width at which the particles still move freely
_MOSTLY_KEPT = 0.6  # where constraints keep this much, no mode that was too small to be found has grown large
_GRADIENTS = 384
_ROWS = 3  # for each particle, in the draws to which charts are fitted
_ONE_CHART = ((1, 0.96), (1, 0.6))
"""The number of charts in each round, and the share of effective draws that is then good enough."""
_BRANCH_CHARTS = ((4, 0.65), (6, 0.55), (6, 0.45), (6, 0.3), (6, 0.15))
"""The same, counting the charts of each branch."""
_LOCAL_CHARTS = ((3, 0.65), (6, 0.6), (6, 0.5), (12, 0.45), (12, 0.35), (12, 0.25), (12, 0.15))
_PARAMETERS_TRIED = 3  # for the lines of those charts
_PATIENCE = 0.75  # a sample that began well is given up only below this much of that share
_MISSED = 0.006  # the share of the particles that good charts may leave out
_MOST_MISSED = 0.03
_SIGMAS = 5.0
_EVIDENCE_ERROR = 0.01
_ENOUGH_DRAWS = 4000  # effective ones, which give ln Z to 0.016 however uneven their weights


class Fit(NamedTuple):
    """A ridge, with an importance sample of it."""

    ridge: Ridge
    sample: Sample
    solutions: int
    """2 if omega_h2 rises with some parameter in one part of the posterior, and falls in another."""


@dataclass
class _Trial:
    """One round's charts, with a sample of them and the share of the particles that they miss."""

    ridge: Ridge
    sample: Sample
    missed: float

    def rank(self) -> tuple[float, bool, float]:
        """The best charts miss least, and then are finished or sample best."""
        return -max(self.missed, _MISSED), _is_precise(self.sample), self.sample.efficiency

    def finish(self, draw: Callable[[Ridge, int], Sample], good_enough: float) -> bool:
        """If the charts are good enough, draw on while they stay so. Returns whether the evidence is then known."""
        if self.missed > _MISSED or self.sample.efficiency <= good_enough:
            return False
        self.sample = importance.extend(self.sample, partial(draw, self.ridge), _is_precise, _PATIENCE * good_enough)
        return _is_precise(self.sample)


def explore(start: Ridge, rng: np.random.Generator, variant: Variant = unchanged) -> smc.Tempered:
    """Particles from the posterior or its `variant`, by SMC in the coordinates of a chart that covers the priors."""
    size = len(start.axes)
    tempered = smc.temper(partial(_visit, start, variant), _batch(size), size, rng)
    if tempered is None:
        raise NoResultError(_unreachable(start.joint))
    _check_fit(start.joint, tempered.particles)
    return tempered


def constrain(start: Ridge, unconstrained: smc.Tempered, rng: np.random.Generator) -> smc.Tempered:
    """Particles from the posterior. If the constraints remove little, those from without them are only resampled."""
    particles = unconstrained.particles.restoring(start.joint.constraints)
    log_likelihood = particles.log_density() - unconstrained.particles.log_density()
    log_mean = mixture.log_mean(log_likelihood)
    if not log_mean - max(log_likelihood.max(), 0) > np.log(_MOSTLY_KEPT):
        return explore(start, rng)
    rows = mixture.resample(log_likelihood, len(log_likelihood), rng)
    return smc.Tempered(take(particles, rows), unconstrained.log_evidence + log_mean, unconstrained.scouts)


def fit_ridge(start: Ridge, explored: smc.Tempered, rng: np.random.Generator, variant: Variant = unchanged) -> Fit:
    """Charts of the same kind as `start`'s for the `explored` posterior, with a sample that gives the evidence."""
    pool = _Pool(start, explored, rng)
    draw = partial(importance.draw, rng=rng, variant=variant)
    trials: list[_Trial] = []
    for source, count, good_enough in pool.rounds():
        ridge, missed = source.fitted(count)
        if missed > _MOST_MISSED:
            continue
        trials.append(_Trial(ridge, draw(ridge, _batch(len(start.axes))), missed))
        source.trials.append(trials[-1])
        if max(trials, key=_Trial.rank).finish(draw, good_enough):
            break
    if not trials:
        raise NoResultError(importance.TOO_INTRICATE)

    best = max(trials, key=_Trial.rank)
    sample = importance.complete(best.sample, partial(draw, best.ridge), _is_precise)
    has_two = (pool.checks is not None and _turns_back(start.joint, pool.checks)) or _has_two_branches(
        best.ridge, sample
    )
    return Fit(best.ridge, sample, 2 if has_two else 1)


def _is_precise(sample: Sample) -> bool:
    return sample.evidence_error < _EVIDENCE_ERROR or sample.effective_size > _ENOUGH_DRAWS


class _Pool:
    """The particles in the standard coordinates. It fits charts to them and to later samples, and checks those."""

    def __init__(self, start: Ridge, explored: smc.Tempered, rng: np.random.Generator) -> None:
        self.start = start
        self.rng = rng
        self.particles = start.standard(explored.particles.values)
        self.near_limit = bool(start.joint.miss(explored.particles.log_omega_h2).max() > -1)
        self.checks: Any = None if isinstance(start.shear, Scaling) else self._gradients(self.particles)
        """Particles whose lines must cross the ridge where they lie. A scaling's cross only once, and need none."""
        self.outliers = self.particles[:0]
        """The particles that the last charts missed."""
        self.trials: list[_Trial] = []
        self.one_chart_misses = False
        self.lines = [] if self.checks is None else Lines.steady(start.joint, self.checks)
        self.scouts: Any = self.checks
        if self.lines and explored.scouts is not None:
            self.scouts = self._gradients(start.standard(explored.scouts.values))

    def rounds(self) -> Iterator[tuple["_Pool | _BranchPool", int, float]]:
        """What fits each round's charts, their number, and the efficiency that is then good enough."""
        # A single chart's lines may cross a ridge that turns back where no particle shows it.
        turns_back = self.lines and any(_turns_back(self.start.joint, at) for at in (self.checks, self.scouts))
        if not turns_back or self._branches is None:
            for settings in _ONE_CHART:
                if not self.one_chart_misses:  # more draws would not mend that
                    yield self, *settings
        if self._branches is not None:
            yield from ((self._branches, *settings) for settings in _BRANCH_CHARTS)
        yield from ((self, *settings) for settings in _LOCAL_CHARTS)

    @cached_property
    def _branches(self) -> "_BranchPool | None":
        """Along the parameter whose slope is most even at the scouts, among those whose lines reach the ridge."""
        ranked = sorted(self.lines, key=lambda lines: lines.unevenness(self.scouts))
        pools = (_BranchPool(lines, self.checks, self.scouts, self.rng) for lines in ranked[:_PARAMETERS_TRIED])
        return next((pool for pool in pools if pool.missed <= _MOST_MISSED), None)

    def fitted(self, count: int) -> tuple[Ridge, float]:
        """A ridge with up to `count` charts, and the share of the particles that it misses."""
        joint, particles = self.start.joint, self.particles
        samples = [(self.start.standard(trial.sample.at.values), trial.sample) for trial in self.trials]
        u, worth = _pooled(particles, _INDEPENDENT * len(particles), samples, self.rng)

        if self.checks is None:
            # A warp would distort separate branches, and a coupling's power law.
            is_warped = np.array([count == 1 and not self.start.axes[name].unbounded for name in joint.names])
            warp = Warp.fit(u, worth, is_warped)
            fitted = mixture.fit(warp.inverse(u), worth, count, self.rng, self.outliers)
            ridge, off_line = charts.rescaled(self.start, warp, fitted), particles[:0]
        else:
            # There is no warp: where one flattened, it would carry the ridge out of the chart.
            fitted = mixture.fit(u, worth, count, self.rng, self.outliers)
            gradients = self._gradients(u) if samples else self.checks
            ridge = charts.searching(joint, fitted, gradients, self.near_limit)
            off_line = self.checks.u[charts.missed(ridge, self.checks)]
        far_out = particles[charts.far_out(ridge, particles)]
        self.outliers = np.concatenate([off_line, far_out])
        missed = len(off_line) / _GRADIENTS + len(far_out) / len(particles)
        self.one_chart_misses |= count == 1 and missed > _MISSED
        return ridge, missed

    def _gradients(self, u: NDArray) -> Gradients:
        return Gradients.at(self.start.joint, u[:_GRADIENTS])


class _BranchPool:
    """The same for charts along one parameter. Whatever their number, they miss the same particles."""

    def __init__(self, lines: Lines, checks: Gradients, scouts: Gradients, rng: np.random.Generator) -> None:
        self.lines = lines
        self.rng = rng
        self.particles = np.concatenate([lines.shadows(each.u, each.rows) for each in (checks, scouts)])
        self.trials: list[_Trial] = []
        broad = lines.fitted(self.particles, len(self.particles), 1, rng)
        own_charts = np.argmax(checks.rows @ broad.mixture.factors[..., 0].T, axis=1)
        self.missed = float(charts.missed_by(broad, own_charts, checks).mean())

    def fitted(self, count: int) -> tuple[Ridge, float]:
        """A ridge with up to `count` charts for each branch, and the share of the particles that it misses."""
        samples = [(self._shadows(trial), trial.sample) for trial in self.trials]
        shadows, worth = _pooled(self.particles, _GRADIENTS, samples, self.rng)
        return self.lines.fitted(shadows, worth, count, self.rng), self.missed

    def _shadows(self, trial: _Trial) -> NDArray:
        directions = trial.ridge.mixture.factors[trial.sample.charts, :, 0]
        return self.lines.shadows(trial.ridge.standard(trial.sample.at.values), directions)


def _pooled(
    particles: NDArray, worth: float, samples: list[tuple[NDArray, Sample]], rng: np.random.Generator
) -> tuple[NDArray, float]:
    """Rows of the particles and of the samples, each by its worth in independent draws; and their total worth."""
    rows, log_worths = [particles], [np.full(len(particles), np.log(worth / len(particles)))]
    for coordinates, sample in samples:
        if sample.effective_size:
            rows.append(coordinates)
            log_worths.append(log_softmax(sample.log_weights) + np.log(sample.effective_size))
    log_worth = np.concatenate(log_worths)
    count = _ROWS * _batch(particles.shape[1])
    return np.concatenate(rows)[mixture.resample(log_worth, count, rng)], np.exp(log_worth).sum()


def _turns_back(joint: Joint, gradients: Gradients) -> bool:
    """Whether omega_h2 rises with some parameter at some of these points, and falls at others."""
    steep = gradients.rows[:, np.array(joint.names) != EOS_PULL] / joint.width
    rises_and_falls = np.minimum(np.mean(steep > _SIGMAS, axis=0), np.mean(steep < -_SIGMAS, axis=0)) > _MISSED
    return bool(rises_and_falls.any()) and not joint.upper_limit


def _has_two_branches(ridge: Ridge, sample: Sample) -> bool:
    """Whether the charts run up and down one parameter, and both ways have weight."""
    same_way = ridge.mixture.factors[..., 0] @ ridge.mixture.factors[0, :, 0] > 0
    return isinstance(ridge.shear, Ascent) and _MISSED < sample.reweighted(ridge).shares @ same_way < 1 - _MISSED


def _batch(size: int) -> int:
    return max(_PARTICLES, _PARTICLES_A_PARAMETER * size)


def _visit(start: Ridge, variant: Variant, z: NDArray) -> smc.Particles:
    """The densities between the prior and the posterior.

    The datum's Gaussian is flat wherever omega_h2 is small, so it cannot lead particles to the ridge. A Gaussian in
    the logarithm does: first a wide one, while the other data act, and then one of the datum's width.
    """
    joint, at = start.joint, variant(evaluate(start, 0, z))
    path = [mixture.log_normal(z)]
    if start.shear is None and joint.width < charts.THICK:
        miss = np.arcsinh(np.nan_to_num(joint.miss(at.log_omega_h2), nan=np.inf))
        miss = np.maximum(miss, 0) if joint.upper_limit else miss
        path += [at.log_density(without=[DATUM]) - (miss / width) ** 2 / 2 for width in (_WIDE_RIDGE, joint.width)]
    return smc.Particles(z, np.stack([*path, at.log_density()], axis=1), at)


def _check_fit(joint: Joint, at: Evaluation) -> None:
    """A posterior exists even if no model in the priors comes near the data, but it would mislead."""
    pull = float(np.mean(np.expm1(np.minimum(joint.miss(at.log_omega_h2), 100)))) / joint.width
    if joint.upper_limit:
        pull = max(pull, 0)
    if EOS_PULL in joint.names:  # it takes up what the other parameters cannot
        centre, sd = joint.axes[EOS_PULL].free
        pull = np.hypot(pull, np.mean(joint.axes[EOS_PULL].facts.free(at.values[EOS_PULL]) - centre) / sd)
    if abs(pull) > _SIGMAS:
        raise NoResultError(_unreachable(joint))
    for name in joint.constraints.keys() & at.logs.keys():
        if at.logs[name].mean() < -(_SIGMAS**2) / 2:
            raise NoResultError(f"{name} excludes every model in the priors by more than 5 sigma; widen the priors.")


def _unreachable(joint: Joint) -> str:
    own = ", or check your own likelihood" if joint.own_likelihood else ""
    return f"no values within the priors give omega_h2 = {float(joint.observed):g}; widen the priors{own}."
