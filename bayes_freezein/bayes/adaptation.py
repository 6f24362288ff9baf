"""Fitting the reparameterisation to a posterior.

Sequential Monte Carlo finds all of the posterior, roughly. Charts are fitted to its particles, and then improved by
rounds of importance sampling (population Monte Carlo: Cappé et al., arXiv:0710.4242). There are as few charts as give
a good importance sampler and leave out none of the particles.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes import charts, importance, mixture, smc
from bayes_freezein.bayes.evaluation import Evaluation, evaluate
from bayes_freezein.bayes.importance import Sample, Variant, unchanged
from bayes_freezein.bayes.model import DATUM, Joint
from bayes_freezein.bayes.problem import EOS_PULL
from bayes_freezein.bayes.ridge import Ridge, Scaling
from bayes_freezein.bayes.warp import Warp
from bayes_freezein.errors import NoResultError

_PARTICLES = 1024
_PARTICLES_A_PARAMETER = 64  # where that is more
_INDEPENDENT = 0.2  # the share of the particles that count as independent draws
_WIDE_RIDGE = 0.5  # in ln omega_h2: the width at which the particles still move freely
_GRADIENTS = 384
_ROUNDS = ((1, 0.96), (1, 0.6), (3, 0.6), (3, 0.5), (6, 0.5), (6, 0.4), (12, 0.4), (12, 0.3))
"""The number of charts in each round, and the share of effective draws that is then good enough."""
_MISSED = 0.006  # the share of the particles that good charts may leave out
_MOST_MISSED = 0.03
_SIGMAS = 5.0
_ENOUGH = 2.5  # with 1/(this x error^2) effective draws, ln Z is within 1.6 times the error aimed at


class Fit(NamedTuple):
    """A ridge, and how well it did."""

    ridge: Ridge
    sample: Sample
    missed: float
    """The share of the particles that its charts leave out."""
    solutions: int = 1
    """2 if omega_h2 rises with some parameter in one part of the posterior, and falls in another."""

    @property
    def efficiency(self) -> float:
        """The share of the draws that are effective."""
        return self.sample.effective_size / len(self.sample.z)


def explore(start: Ridge, rng: np.random.Generator, variant: Variant = unchanged) -> smc.Tempered:
    """Particles from the posterior or its `variant`, by SMC in the coordinates of a chart that covers the priors."""
    size = len(start.axes)
    tempered = smc.temper(partial(_visit, start, variant), _batch(size), size, rng)
    if tempered is None and start.joint.own_likelihood is not None:
        raise NoResultError("the likelihood is zero or not a number throughout the priors; check your own term.")
    if tempered is None:
        raise NoResultError(_unreachable(start.joint))
    _check_fit(start.joint, tempered.particles.at)
    return tempered


def fit_ridge(
    start: Ridge, particles: Evaluation, error: float, rng: np.random.Generator, variant: Variant = unchanged
) -> Fit:
    """Charts of the same kind as `start`'s for the `particles`, with a sample that gives ln Z to this `error`."""
    fit = _best_charts(start, particles, rng, variant)
    # The sample that chose the charts flatters them, so the evidence comes from a fresh one.
    more = partial(importance.draw, fit.ridge, rng=rng, variant=variant)
    sample = more(len(fit.sample.z))
    while sample.evidence_error > error and sample.effective_size < 1 / error**2 / _ENOUGH:
        sample = importance.extend(sample, more, sample.effective_size * min((sample.evidence_error / error) ** 2, 2))
    return fit._replace(sample=sample)


def _best_charts(start: Ridge, particles: Evaluation, rng: np.random.Generator, variant: Variant) -> Fit:
    seeds = start.standard(particles.values)
    near_limit = bool(start.joint.miss(particles.log_omega_h2).max() > -1)
    checks = None if isinstance(start.shear, Scaling) else charts.Gradients.at(start.joint, seeds[:_GRADIENTS])
    pool, worths, outliers = [seeds], [_INDEPENDENT * len(seeds)], seeds[:0]
    fits: list[Fit] = []
    for components, good_enough in _ROUNDS:
        if components == 1 and fits and fits[0].missed > _MISSED:
            continue  # more draws would not mend that
        u = _merged(pool, worths, rng)
        # A warp would distort separate branches, a coupling's power law, and the prior below an upper limit.
        warped = [
            components == 1 and not (start.axes[name].unbounded or start.joint.upper_limit)
            for name in start.joint.names
        ]
        warp = Warp.fit(u, sum(worths), np.array(warped))
        fitted = mixture.fit(warp.inverse(u), sum(worths), components, rng, outliers)
        if checks is None:
            ridge = charts.rescaled(start, warp, fitted)
        else:
            gradients = charts.Gradients.at(start.joint, u[:_GRADIENTS]) if len(pool) > 1 else checks
            ridge = charts.searching(start.joint, warp, fitted, gradients, near_limit)
            outliers = checks.u[charts.missed(ridge, checks, rng)]
        missed = len(outliers) / _GRADIENTS
        sample = importance.draw(ridge, len(seeds) if missed < _MOST_MISSED else 1, rng, variant)
        fits.append(Fit(ridge, sample, missed))
        if any(fit.missed < _MISSED and fit.efficiency > good_enough for fit in fits):
            break
        if missed < _MOST_MISSED and sample.effective_size:
            pool.append(ridge.standard(sample.at.values)[mixture.resample(sample.log_weights, len(seeds), rng)])
            worths.append(sample.effective_size)

    best = max(fits, key=lambda fit: (-max(fit.missed, _MISSED), fit.efficiency))
    if best.missed >= _MOST_MISSED:
        raise NoResultError(importance.TOO_INTRICATE)
    one_chart_misses = fits[0].missed > _MISSED
    return best._replace(solutions=_solutions(start.joint, checks)) if checks and one_chart_misses else best


def _solutions(joint: Joint, gradients: charts.Gradients) -> int:
    steep = gradients.rows[:, np.array(joint.names) != EOS_PULL] / joint.width
    rises_and_falls = np.minimum(np.mean(steep > _SIGMAS, axis=0), np.mean(steep < -_SIGMAS, axis=0)) > _MISSED
    return 2 if rises_and_falls.any() and not joint.upper_limit else 1


def _batch(size: int) -> int:
    return max(_PARTICLES, _PARTICLES_A_PARAMETER * size)


def _merged(pool: list[NDArray], worths: list[float], rng: np.random.Generator) -> NDArray:
    """Rows from each set of draws in proportion to its worth, in random order."""
    log_weights = np.concatenate([np.full(len(u), np.log(worth)) for u, worth in zip(pool, worths, strict=True)])
    return np.concatenate(pool)[mixture.resample(log_weights, min(len(log_weights), 3 * len(pool[0])), rng)]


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
    pull = np.mean(np.expm1(np.minimum(joint.miss(at.log_omega_h2), 100))) / joint.width
    if pull > _SIGMAS or (pull < -_SIGMAS and not joint.upper_limit):
        raise NoResultError(_unreachable(joint))
    for name in joint.constraints.keys() & at.logs.keys():
        if at.logs[name].mean() < -(_SIGMAS**2) / 2:
            raise NoResultError(f"{name} excludes every model in the priors by more than 5 sigma; widen the priors.")


def _unreachable(joint: Joint) -> str:
    return f"no values within the priors give omega_h2 = {float(joint.observed):g}; widen the priors."
