"""`nuts`: sample until the chains have converged, or say why they have not."""

import dataclasses
import math

import jax
import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes import arviz_boundary
from bayes_freezein.bayes.chains import CHUNK, Chains
from bayes_freezein.bayes.evaluation import Evaluation, trace
from bayes_freezein.bayes.importance import Sample
from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.ridge import Ridge
from bayes_freezein.cards.schema import Inference
from bayes_freezein.errors import NoResultError
from bayes_freezein.io.job import Job
from bayes_freezein.numerics.batching import distinct, take

R_HAT = 1.01
_EVEN_SHARE = 1 / 3  # of the proposals, which goes to all charts alike


def sample(
    ridge: Ridge, starts: Sample, settings: Inference, rng: np.random.Generator, checkpoint: Job | None
) -> Outcome:
    """Draws that meet the settings. `starts` is an importance sample of the same ridge."""
    return _converge(Chains(with_visits(ridge, starts), starts, settings.chains, rng, checkpoint), settings)


def with_visits(ridge: Ridge, starts: Sample) -> Ridge:
    """The ridge, with the shares in which chains are to try its charts. The posterior does not depend on those.

    A chart with little of the posterior is often a broad one, with a few spots that no other covers. A chain that
    finds one stays there for a time in inverse proportion to the chart's share, so no share may be tiny.
    """
    even = (ridge.shares > 0) / ridge.charts
    return dataclasses.replace(ridge, shares=(1 - _EVEN_SHARE) * starts.reweighted(ridge).shares + _EVEN_SHARE * even)


def _converge(chains: Chains, settings: Inference) -> Outcome:
    """Extend the chains until they have converged."""
    limit = max(settings.max_draws, settings.draws)
    length = settings.draws
    traced: list[Evaluation] = []
    while True:
        steps = chains.first(math.ceil(length / CHUNK))

        # Draw by draw, so that those of a longer run only add rows.
        charts, z = (np.concatenate(steps[name].swapaxes(0, 1)) for name in ("chart", "z"))
        known = sum(len(part.error) for part in traced)
        if known < len(z):
            traced.append(_trace_draws(chains.ridge, charts[known:], z[known:]))
        outcome = _gather(chains, steps, jax.tree.map(lambda *parts: np.concatenate(parts), *traced), length)

        ess, r_hat = min(outcome.diagnostics["ess_bulk"], outcome.diagnostics["ess_tail"]), outcome.diagnostics["r_hat"]
        if r_hat < R_HAT and ess > settings.ess:
            return outcome
        if length >= limit:
            raise NoResultError(
                f"NUTS has not converged after {limit:,} draws a chain: R-hat is {r_hat:.3f} (below {R_HAT} is "
                f"needed) and the least ESS {ess:.0f} (above {settings.ess}). Raise max_draws."
            )
        growth = np.clip(1.05 * settings.ess / max(ess, 1), 1.1, 2)
        length = min(limit, CHUNK * math.ceil(length * growth / CHUNK))


def _trace_draws(ridge: Ridge, charts: NDArray, z: NDArray) -> Evaluation:
    """The model at each draw. Those at which a chain has stayed are solved once."""
    firsts, each = distinct(z)
    return take(trace(ridge, charts[firsts], z[firsts]), each)


def _gather(chains: Chains, steps: dict[str, NDArray], at: Evaluation, length: int) -> Outcome:
    """The first `length` draws of each chain."""
    index = np.arange(len(steps["z"]) * length).reshape(length, -1).T
    statistics = {name: column[:, :length] for name, column in steps.items() if name != "z"}
    free = {name: chains.ridge.axes[name].facts.free(column[index]) for name, column in at.values.items()}
    diagnostics = arviz_boundary.convergence(free | {"omega_h2": at.log_omega_h2[index]}) | {
        "divergences": int(statistics["diverging"].sum()),
        "gradient": "surrogate",
        "steps_per_draw": float(statistics["n_steps"].mean()),
    }
    return Outcome.of(at, index, diagnostics, sample_stats=statistics)
