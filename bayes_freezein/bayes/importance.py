"""Importance sampling in the ridge's coordinates, where the posterior is nearly the standard Normal proposal."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, softmax

from bayes_freezein.bayes.evaluation import Evaluation, evaluate
from bayes_freezein.bayes.mixture import effective_size, log_mean, log_normal, resample
from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.ridge import Ridge
from bayes_freezein.cards.schema import Inference
from bayes_freezein.errors import NoResultError

type Variant = Callable[[Evaluation], Evaluation]
"""Edits a trace into that of a related density, such as the posterior without the constraints."""

TOO_INTRICATE = "the posterior is too thin and winding to be mapped; narrow the priors, or free fewer parameters."
DEFENSIVE = 0.1
"""The share of draws with heavy tails, which keep the weights bounded (Hesterberg, Technometrics 37, 185)."""
_TAIL_FREEDOM = 4  # of their Student's t
_SMALLEST_BATCH = 256
_GROWTH = 0.15  # of a sample in one step, and so the most by which it overshoots
_LEAST_EFFICIENCY = 0.005


class Normals(NamedTuple):
    """Independent Normals over each chart's coordinates, with a row for each chart."""

    loc: NDArray
    scale: NDArray

    @classmethod
    def standard(cls, ridge: Ridge) -> "Normals":
        """Those that the charts were fitted for."""
        return cls(np.zeros_like(ridge.mixture.means), np.ones_like(ridge.mixture.means))

    def log_prob(self, charts: NDArray, z: NDArray, defensive: bool = False) -> NDArray:
        """The log density within each point's chart."""
        noise = (z - self.loc[charts]) / self.scale[charts]
        return (log_defensive if defensive else log_normal)(noise) - np.log(self.scale[charts]).sum(axis=1)


class Sample(NamedTuple):
    """Weighted draws, with a row for each."""

    charts: NDArray
    z: NDArray
    at: Evaluation
    log_proposal: NDArray
    """Within the chart."""
    log_ratios: NDArray
    """Of the target's density to the proposal's."""

    @property
    def log_weights(self) -> NDArray:
        """The ratios, cut at sqrt(draws) times their mean (Ionides, J. Comput. Graph. Stat. 17, 295).

        Otherwise one draw from a far corner that a chart fits badly could outweigh thousands.
        """
        return np.minimum(self.log_ratios, log_mean(self.log_ratios) + np.log(len(self.z)) / 2)

    @property
    def effective_size(self) -> float:
        """The number of independent draws from the target that these are worth."""
        return effective_size(self.log_weights)

    @property
    def efficiency(self) -> float:
        """The share of the draws that are effective."""
        return self.effective_size / len(self.z)

    @property
    def log_evidence(self) -> float:
        """ln of the mean weight, which is the target's integral."""
        return log_mean(self.log_weights)

    @property
    def evidence_error(self) -> float:
        """The standard error of `log_evidence`."""
        return float(np.sqrt(max(1 / max(self.effective_size, 1) - 1 / len(self.z), 0)))

    def reweighted(self, ridge: Ridge) -> Ridge:
        """The ridge that it was drawn from, with the charts' shares as it measures them."""
        return dataclasses.replace(ridge, shares=np.bincount(self.charts, softmax(self.log_weights), len(ridge.shares)))


def unchanged(at: Evaluation) -> Evaluation:
    """The variant that is the posterior itself."""
    return at


def draw(
    ridge: Ridge,
    count: int,
    rng: np.random.Generator,
    variant: Variant = unchanged,
    normals: Normals | None = None,
    defensive: bool = True,
) -> Sample:
    """A fresh sample from the `normals`, by default the standard ones."""
    normals = normals or Normals.standard(ridge)
    with np.errstate(divide="ignore"):
        charts = resample(np.log(ridge.shares), count, rng)
    is_heavy = defensive & (rng.uniform(size=count) < DEFENSIVE)
    widened = np.where(is_heavy, _TAIL_FREEDOM / rng.chisquare(_TAIL_FREEDOM, count), 1)
    noise = np.sqrt(widened)[:, None] * rng.normal(size=(count, len(ridge.axes)))
    z = normals.loc[charts] + normals.scale[charts] * noise
    at = variant(evaluate(ridge, charts, z))
    log_proposal = normals.log_prob(charts, z, defensive)
    return Sample(charts, z, at, log_proposal, at.log_density() - log_proposal - np.log(ridge.shares[charts]))


def extend(
    sample: Sample, more: Callable[[int], Sample], is_enough: Callable[[Sample], bool], efficiency: float
) -> Sample:
    """The sample with `more` draws until it is enough, or until rare, large weights bring it below an `efficiency`."""
    while sample.efficiency > efficiency and not is_enough(sample):
        further = more(max(int(_GROWTH * len(sample.z)), _SMALLEST_BATCH))
        sample = jax.tree.map(lambda old, new: np.concatenate([old, new]), sample, further)
    return sample


def complete(sample: Sample, more: Callable[[int], Sample], is_enough: Callable[[Sample], bool]) -> Sample:
    """The same, however long it takes. Raises NoResultError if hardly any draws count."""
    sample = extend(sample, more, is_enough, _LEAST_EFFICIENCY)
    if not is_enough(sample):
        raise NoResultError(TOO_INTRICATE)
    return sample


def posterior_draws(
    ridge: Ridge,
    settings: Inference,
    rng: np.random.Generator,
    normals: Normals | None = None,
    earlier: Sample | None = None,
) -> tuple[Sample, Outcome]:
    """A sample that meets the settings, which may go on from an `earlier` one, and equally weighted draws from it."""
    count = settings.chains * settings.draws
    more = partial(draw, ridge, rng=rng, normals=normals)
    wanted = max(settings.ess, count if ridge.joint.solver.compiled else _SMALLEST_BATCH)
    sample = complete(earlier or more(4 * _SMALLEST_BATCH), more, lambda sample: sample.effective_size >= wanted)
    index = resample(sample.log_weights, count, rng)[None]
    return sample, Outcome.of(sample.at, index, {"importance_ess": sample.effective_size})


def log_defensive(noise: Any) -> Any:
    """The log density of the standard Normal with its `DEFENSIVE` share of Student's t, over the last axis."""
    xp, size = noise.__array_namespace__(), noise.shape[-1]
    power = (_TAIL_FREEDOM + size) / 2
    log_norm = gammaln(power) - gammaln(_TAIL_FREEDOM / 2) - size / 2 * np.log(_TAIL_FREEDOM * np.pi)
    log_student = log_norm - power * xp.log1p((noise**2).sum(axis=-1) / _TAIL_FREEDOM)
    return xp.logaddexp(np.log1p(-DEFENSIVE) + log_normal(noise), np.log(DEFENSIVE) + log_student)
