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

R_HAT = 1.01
ACCEPTANCE = 0.85
CAREFUL_ACCEPTANCE = 0.95
"""After a divergence, sampling starts again with this target, and so with shorter steps."""
EDGE_ACCEPTANCE = 0.65
"""The target where steps meet an edge of the model or of a chart. Shorter ones would only cost time."""
_EDGE_SHARE = 0.05  # more divergences than this, in a chunk, come from an edge


def sample(ridge: Ridge, starts: Sample, settings: Inference, seed: tuple[int, ...], checkpoint: Job | None) -> Outcome:
    """Draws that meet the settings. `starts` is an importance sample of the same ridge."""
    is_smooth = ridge.charts == 1 and bool(starts.at.valid.all())
    chains = Chains(
        ridge, starts, settings.chains, ACCEPTANCE if is_smooth else EDGE_ACCEPTANCE, (*seed, 0), checkpoint
    )
    outcome = _converge(chains, settings, until_divergence=is_smooth)
    restarts = {"restarts": 0, "divergences_before_restarts": 0}
    if is_smooth and (divergences := outcome.diagnostics["divergences"]):
        restarts = {"restarts": 1, "divergences_before_restarts": divergences}
        acceptance = EDGE_ACCEPTANCE if divergences > _EDGE_SHARE * settings.chains * CHUNK else CAREFUL_ACCEPTANCE
        chains = Chains(ridge, starts, settings.chains, acceptance, (*seed, 1), checkpoint)
        outcome = _converge(chains, settings, until_divergence=False)
    return dataclasses.replace(outcome, diagnostics=outcome.diagnostics | restarts)


def _converge(chains: Chains, settings: Inference, until_divergence: bool) -> Outcome:
    """Extend the chains until they have converged, or if so asked until one diverges."""
    limit = max(settings.max_draws, settings.draws)
    length = settings.draws
    traced: list[Evaluation] = []
    while True:
        steps = chains.first(math.ceil(length / CHUNK), until_divergence)
        if until_divergence and steps["diverging"].any():
            return Outcome({}, {"divergences": int(steps["diverging"].sum())})

        # Draw by draw, so that those of a longer run only add rows.
        charts, z = (np.concatenate(steps[name].swapaxes(0, 1)) for name in ("chart", "z"))
        known = sum(len(part.error) for part in traced)
        if known < len(z):
            traced.append(trace(chains.ridge, charts[known:], z[known:]))
        outcome = _gather(chains, steps, jax.tree.map(lambda *parts: np.concatenate(parts), *traced), length)

        ess, r_hat = min(outcome.diagnostics["ess_bulk"], outcome.diagnostics["ess_tail"]), outcome.diagnostics["r_hat"]
        if r_hat < R_HAT and ess > settings.ess:
            return outcome
        if length >= limit:
            raise NoResultError(
                f"NUTS has not converged after {limit:,} draws a chain: R-hat is {r_hat:.3f} (below {R_HAT} is "
                f"needed) and the least ESS {ess:.0f} (above {settings.ess}). Raise max_draws."
            )
        growth = np.clip(1.05 * settings.ess / max(ess, 1), 1.1, 4)
        length = min(limit, CHUNK * math.ceil(length * growth / CHUNK))


def _gather(chains: Chains, steps: dict[str, NDArray], at: Evaluation, length: int) -> Outcome:
    """The first `length` draws of each chain."""
    index = np.arange(len(steps["z"]) * length).reshape(length, -1).T
    statistics = {name: column[:, :length] for name, column in steps.items() if name != "z"}
    free = {name: chains.ridge.axes[name].facts.free(column[index]) for name, column in at.values.items()}
    diagnostics = arviz_boundary.convergence(free | {"omega_h2": at.log_omega_h2[index]}) | {
        "divergences": int(statistics["diverging"].sum()),
        "target_acceptance": chains.acceptance,
        "steps_per_draw": float(statistics["n_steps"].mean()),
    }
    return Outcome.of(at, index, diagnostics, sample_stats=statistics)
