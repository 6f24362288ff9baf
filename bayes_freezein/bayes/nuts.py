"""`nuts`: sample until the chains have converged, or say why they have not."""

import dataclasses
import math
import time
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes import arviz_boundary, chains
from bayes_freezein.bayes.chains import CHUNK, Jumps
from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.survey import Survey
from bayes_freezein.bayes.target import Evaluation, Target
from bayes_freezein.cards.schema import Inference
from bayes_freezein.errors import NoResultError
from bayes_freezein.io.job import Job
from bayes_freezein.numerics.batching import in_threads
from bayes_freezein.progress import progress

R_HAT = 1.01
ACCEPTANCE_RATES = (0.8, 0.95, 0.99)
"""After a divergence, sampling starts again with the next, and so with shorter steps."""
SAVE_SECONDS = 2.0


def sample(target: Target, survey: Survey, settings: Inference, seed: int, checkpoint: Job | None) -> Outcome:
    """Draws that meet the settings. `target` is the survey's with the solver that was asked for."""
    discarded = 0
    for attempt, acceptance in enumerate(ACCEPTANCE_RATES):
        run = _Chains(target, survey, settings.chains, acceptance, (seed, attempt), checkpoint)
        if outcome := _converge(run, settings):
            restarts = {"restarts": attempt, "divergences_before_restarts": discarded}
            return dataclasses.replace(outcome, diagnostics=outcome.diagnostics | restarts)
        discarded += run.divergences_at_first_sight()
    raise NoResultError(
        f"NUTS still diverges with a target acceptance rate of {acceptance}; the posterior has a sharp edge or "
        "a funnel. Narrow the priors, or use --method svi."
    )


def _converge(run: "_Chains", settings: Inference) -> Outcome | None:
    """Extend the chains until they have converged. None after a divergence."""
    limit, chunks = max(settings.max_draws, settings.draws), math.ceil(settings.draws / CHUNK)
    while True:
        if (steps := run.first(chunks)) is None:
            return None
        at, kept = run.thin(steps)
        draws, wanted = int(kept.sum(axis=1).min()), settings.draws
        if draws >= wanted:
            for length in dict.fromkeys([wanted, min(draws, limit)]):  # exactly `draws`, if that is enough
                outcome = _gather(run, steps, at, kept, length)
                ess = min(outcome.diagnostics["ess_bulk"], outcome.diagnostics["ess_tail"])
                if (r_hat := outcome.diagnostics["r_hat"]) < R_HAT and ess > settings.ess:
                    return outcome
            if draws >= limit:
                raise NoResultError(
                    f"NUTS has not converged after {limit:,} draws a chain: R-hat is {r_hat:.3f} (below {R_HAT} is "
                    f"needed) and the least ESS {ess:.0f} (above {settings.ess}). Raise max_draws."
                )
            wanted = min(limit, int(draws * np.clip(1.1 * settings.ess / max(ess, 1), 1.15, 4)))
        elif chunks * CHUNK > 20 * limit:
            raise NoResultError("NUTS keeps too few of its draws: the priors barely reach the data. Widen them.")
        chunks = math.ceil(chunks * min(1.02 * wanted / max(draws, 1), 4) + 1e-9)


def _gather(run: "_Chains", steps: dict[str, NDArray], at: Evaluation, kept: NDArray, length: int) -> Outcome:
    """The first `length` kept draws of each chain."""
    index = np.stack([chain * kept.shape[1] + np.flatnonzero(row)[:length] for chain, row in enumerate(kept)])
    values = {name: column[index] for name, column in at.values.items()}
    free = {name: run.target.axes[name].facts.free(column) for name, column in values.items()}
    diagnostics = arviz_boundary.convergence(free | {"omega_h2": at.log_omega_h2[index]}) | {
        "divergences": int(steps["diverging"].sum()),
        "target_acceptance": run.acceptance,
        "kept_fraction": float(kept.mean()),
        "steps_per_draw": float(steps["n_steps"].mean()),
        "jump_rate": float(steps["jumped"].mean()),
    }
    statistics = {name: column.ravel()[index] for name, column in steps.items() if name != "u"}
    return Outcome(values, diagnostics, at.log_omega_h2[index], statistics)


class _Chains:
    """Chains that grow on demand. Their steps depend on the seed alone, however often they were interrupted."""

    def __init__(
        self,
        target: Target,
        survey: Survey,
        count: int,
        acceptance: float,
        seed: tuple[int, int],
        checkpoint: Job | None,
    ) -> None:
        self.target, self.acceptance, self.seed = target, acceptance, seed
        self.proposal, self.checkpoint = survey.mixture.defensive(), checkpoint
        self.evaluated: list[Evaluation] = []
        mean, covariance = survey.mixture.means[0], survey.mixture.local_covariance()
        seeds = np.random.default_rng(seed).integers(2**32, size=count)
        self.states = [chains.first_state(target, mean, covariance, each) for each in seeds]
        self.states = jax.tree.map(np.asarray, self.states)
        self.blocks: list[dict[str, NDArray]] = []
        """Runs of chunks, warm-up included, with arrays of shape (chain, step)."""
        while checkpoint and checkpoint.has(self._name()):
            arrays = checkpoint.load(self._name())
            leaves = [arrays.pop(f"state{index}") for index in range(len(self.states[0]))]
            self.states = [list(state) for state in zip(*leaves, strict=True)]
            self.blocks.append(arrays)

    def _name(self) -> str:
        return f"nuts-{self.seed[1]}-{len(self.blocks)}"

    @property
    def done(self) -> int:
        """The number of chunks so far."""
        return sum(block["diverging"].shape[1] for block in self.blocks) // CHUNK

    def divergences_at_first_sight(self) -> int:
        """The divergent steps of the first chunk that has any, since how far chains ran on depends on timing."""
        diverging = np.concatenate([block["diverging"] for block in self.blocks], axis=1)[:, CHUNK:]
        per_chunk = diverging.sum(axis=0).reshape(-1, CHUNK).sum(axis=1)
        return int(per_chunk[np.argmax(per_chunk > 0)])

    def first(self, chunks: int) -> dict[str, NDArray] | None:
        """The steps of that many chunks after warm-up, or None if one of them diverged."""

        def column(name: str) -> NDArray:
            return np.concatenate([block[name] for block in self.blocks], axis=1)[:, CHUNK : (1 + chunks) * CHUNK]

        with progress("nuts", 1 + chunks) as advance:
            advance(self.done)
            size = 1
            while not (self.blocks and column("diverging").any()):
                if (missing := 1 + chunks - self.done) <= 0:
                    return {name: column(name) for name in self.blocks[0]}
                start, size = time.perf_counter(), min(size, missing)
                self._extend(size)
                advance(size)
                size = int(np.clip(size * SAVE_SECONDS / (time.perf_counter() - start), 1, 8 * size))
        return None

    def _extend(self, chunks: int) -> None:
        shared, numbers = (
            (self.target, self.proposal, np.asarray(self.acceptance)),
            range(self.done, self.done + chunks),
        )

        def jumps(chain: int, chunk: int) -> Jumps:
            return Jumps.draw(self.proposal, np.random.default_rng([*self.seed, chain, chunk, 1]))

        def run(kernel: Any, state: Any, draw: Any) -> tuple[Any, dict[str, NDArray]]:
            parts = []
            for chunk in numbers:
                state, part = jax.tree.map(np.asarray, kernel(*shared, state, draw(chunk)))
                parts.append(part)
            return state, {
                name: np.concatenate([p[name] for p in parts], axis=parts[0]["energy"].ndim - 1) for name in parts[0]
            }

        def stack(trees: list[Any]) -> Any:
            return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)

        every = range(len(self.states))
        if lockstep(self.target):
            leaves, block = run(
                chains.advance_together, stack(self.states), lambda k: stack([jumps(c, k) for c in every])
            )
        else:
            leaves, block = stack(in_threads(lambda c: run(chains.advance, self.states[c], partial(jumps, c)), every))
        if self.checkpoint:
            self.checkpoint.save(self._name(), block | {f"state{index}": leaf for index, leaf in enumerate(leaves)})
        self.states = [list(state) for state in zip(*leaves, strict=True)]
        self.blocks.append(block)

    def thin(self, steps: dict[str, NDArray]) -> tuple[Evaluation, NDArray]:
        """The target at every step, flattened, and which steps to keep so that the exact posterior remains."""
        count, length, size = steps["u"].shape
        known = sum(len(part.valid) for part in self.evaluated)
        self.evaluated.append(self.target.at(steps["u"].swapaxes(0, 1).reshape(-1, size)[known:]))
        by_chain = np.arange(count * length).reshape(length, count).T.ravel()
        at = jax.tree.map(lambda *parts: np.concatenate(parts)[by_chain], *self.evaluated)
        thresholds = np.random.default_rng([*self.seed, 2]).exponential(size=count * length)[by_chain]
        return at, (at.log_relaxed - at.log_exact < thresholds).reshape(count, length)


def lockstep(target: Target) -> bool:
    """Whether chains run as one vectorised program rather than in threads: on a GPU, or to share SciPy's steps."""
    return jax.default_backend() != "cpu" or not target.solver.compiled
