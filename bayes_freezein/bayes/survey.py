"""Adaptive importance sampling of the target: the evidence, and a map of the posterior for the other methods."""

from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes import mixture as mixtures
from bayes_freezein.bayes.likelihood import Relaxation
from bayes_freezein.bayes.mixture import Mixture, effective_size, log_sum_exp, normalised
from bayes_freezein.bayes.target import Evaluation, Target
from bayes_freezein.errors import NoResultError

BATCH = 2048
MAX_ROUNDS = 40
EVIDENCE_ERROR = 0.01
MAX_BATCHES = 32


@dataclass(frozen=True)
class Sample:
    """Draws from a proposal, with the target at each."""

    u: NDArray
    log_proposal: NDArray
    at: Evaluation

    @classmethod
    def draw(cls, target: Target, proposal: Mixture, count: int, rng: np.random.Generator) -> "Sample":
        """A fresh sample."""
        u = proposal.draw(count, rng)
        return cls(u, proposal.log_prob(u), target.at(u))

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(
            *jax.tree.map(lambda *pair: np.concatenate(pair), *(tuple(vars(s).values()) for s in (self, other)))
        )

    @property
    def log_weights(self) -> NDArray:
        """For the exact posterior."""
        return self.at.log_exact - self.log_proposal

    @property
    def log_relaxed_weights(self) -> NDArray:
        """For the relaxed density."""
        return self.at.log_relaxed - self.log_proposal

    @property
    def log_evidence(self) -> float:
        """ln of the mean weight."""
        return float(log_sum_exp(self.log_weights) - np.log(len(self.u)))

    @property
    def evidence_error(self) -> float:
        """The standard error of `log_evidence`."""
        return float(np.sqrt(max(1 / max(effective_size(self.log_weights), 1) - 1 / len(self.u), 0)))

    def mean_and_sd(self, column: NDArray) -> tuple[NDArray, NDArray]:
        """Of a quantity under the posterior."""
        weights = normalised(self.log_weights)
        weights, column = weights[weights > 0], column[weights > 0]
        mean = weights @ column
        return mean, np.sqrt(weights @ (column - mean) ** 2)


@dataclass(frozen=True)
class Survey:
    """What importance sampling found."""

    target: Target
    """With its relaxation tuned."""
    mixture: Mixture
    """Fitted to the relaxed density."""
    sample: Sample


def survey(target: Target, start: Mixture, rng: np.random.Generator, tune: bool = True) -> Survey:
    """Map the posterior and measure the evidence. `tune` also prepares the relaxed density for a sampler."""
    fitted = _converge(target, start, rng)
    sample = Sample.draw(target, fitted.defensive(), BATCH, rng)
    while sample.evidence_error > EVIDENCE_ERROR and len(sample.u) < MAX_BATCHES * BATCH:
        sample += Sample.draw(target, fitted.defensive(), len(sample.u), rng)
    if effective_size(sample.log_weights) < 200:
        raise NoResultError(_TOO_INTRICATE)
    _check_fit(target, sample)
    return Survey(*(_relax(target, fitted, sample, rng) if tune else (target, fitted)), sample)


_TOO_INTRICATE = (
    "the posterior is too thin and winding to be mapped; give the coupling a broad prior, "
    "or narrow the priors so that omega_h2 is monotonic in one parameter."
)


def _converge(target: Target, fitted: Mixture, rng: np.random.Generator) -> Mixture:
    """Move the proposal to the posterior, by steps no longer than keep a fair share of the draws effective."""
    best = 0.0
    for round_ in range(MAX_ROUNDS):
        sample = Sample.draw(target, fitted.defensive(), BATCH, rng)
        log_weights = sample.log_weights
        if (inside := np.isfinite(log_weights).sum()) < BATCH / 50:  # follow the shoulders towards the bounds
            if round_ > 12 or not sample.at.valid.any():
                raise NoResultError(_unreachable(target))
            log_weights = np.where(sample.at.valid, sample.log_relaxed_weights, -np.inf)
            target = target.with_(relaxation=target.relaxation._replace(softness=target.relaxation.softness / 2))
        size, usable = effective_size(log_weights), np.isfinite(log_weights).sum()
        power = next((p for p in 0.5 ** np.arange(200) if effective_size(p * log_weights) > usable / 6), 1.0)
        fitted = mixtures.refit(fitted, sample.u, power * log_weights)
        if power == 1 and inside >= BATCH / 50:
            if size > 0.6 * BATCH or size < 1.1 * best:
                break
            best = size
    return fitted


def _check_fit(target: Target, sample: Sample) -> None:
    """A posterior exists even if no model in the priors comes near the data, but it would mislead."""
    likelihood = target.likelihood
    mean, _ = sample.mean_and_sd(np.exp(np.minimum(sample.at.log_omega_h2, 100)))
    pull = (mean - likelihood.observed) / likelihood.error
    if pull > 5 or (pull < -5 and not likelihood.upper_limit):
        raise NoResultError(_unreachable(target))
    for name, log_likelihood in sample.at.constraints.items():
        if likelihood.constraint_weight and sample.mean_and_sd(log_likelihood)[0] < -12.5:
            raise NoResultError(f"{name} excludes every model in the priors by more than 5 sigma; widen the priors.")


def _unreachable(target: Target) -> str:
    return f"no values within the priors give omega_h2 = {float(target.likelihood.observed):g}; widen the priors."


def _relax(target: Target, fitted: Mixture, sample: Sample, rng: np.random.Generator) -> tuple[Target, Mixture]:
    """The gentlest walls that still let most draws be kept, and the mixture refitted to them."""
    spreads = np.maximum(sample.mean_and_sd(sample.at.spread_coordinates)[1], 1e-12)
    spreads[-1] = min(spreads[-1], 10.0)
    for softness in 0.5 ** np.arange(8):
        target = target.with_(relaxation=Relaxation(softness, spreads, sample.log_evidence - 1))
        trial = Sample.draw(target, fitted.defensive(), BATCH, rng)
        if (kept := np.exp(trial.log_evidence + np.log(BATCH) - log_sum_exp(trial.log_relaxed_weights))) > 0.5:
            break
    return target, fitted if kept > 0.99 else mixtures.refit(fitted, trial.u, trial.log_relaxed_weights)
