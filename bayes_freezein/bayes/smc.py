"""Adaptive tempered sequential Monte Carlo, which finds every mode without a gradient.

Particles pass through a sequence of densities (Del Moral, Doucet and Jasra, J. R. Stat. Soc. B 68, 411). BlackJAX
chooses each step's length, reweights and resamples. The Metropolis moves between steps run on the host, where a
particle can go to a stronger solver.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from blackjax.smc import base, ess, resampling, solver
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.bayes import mixture
from bayes_freezein.bayes.evaluation import Evaluation
from bayes_freezein.cache.traced import cached_jit
from bayes_freezein.numerics.batching import take
from bayes_freezein.numerics.fusion import UNOPTIMISED

_KEPT = 0.4  # the share of the particles that stay effective in a step
_MAX_STEPS = 80
_RANDOM_WALKS = 3
_ACCEPTANCE = 0.3  # near the best for a random walk
_COMPONENTS = 6
_PARTICLES_A_PARAMETER = 20  # that each component of the proposal needs


class Particles(NamedTuple):
    """Points, with a row for each."""

    z: NDArray
    path: NDArray
    """ln of each density that they pass through, in columns. The first is the standard Normal's."""
    at: Evaluation


type Visit = Callable[[NDArray], Particles]
"""Evaluates the model at the rows of z."""


class Tempered(NamedTuple):
    """Equally weighted particles from the last density of the path, and ln of its integral."""

    particles: Evaluation
    log_evidence: float
    scouts: Evaluation | None
    """The particles at the second density, if more follow it. They still moved freely there, so they show narrow
    features from which the later steps may have lost every particle."""


def temper(visit: Visit, count: int, size: int, rng: np.random.Generator) -> Tempered | None:
    """Carry `count` particles of `size` coordinates along the path. None if they cannot get to its end."""
    annealing = _Annealing(visit, rng)
    particles = visit(rng.normal(size=(count, size)))
    if not np.isfinite(particles.path[:, 1]).any():
        return None
    state = base.SMCState(particles, np.full(count, 1 / count), {})
    log_evidence = 0.0
    for _ in range(_MAX_STEPS):
        key = jax.random.key(rng.integers(2**31))
        state, info = base.step(key, state, annealing.move, annealing.advance, _resample)
        log_evidence += float(info.log_likelihood_increment)
        if annealing.place == particles.path.shape[1] - 1:
            kept = np.asarray(_resample(key, state.weights, count))
            return Tempered(take(state.particles.at, kept), log_evidence, annealing.scouts)
    return None


class _Annealing:
    """The place on the path, and the moves that leave the density there unchanged."""

    def __init__(self, visit: Visit, rng: np.random.Generator) -> None:
        self.visit = visit
        self.rng = rng
        self.place = 0.0
        """Between two whole numbers, the density is a geometric mean of theirs."""
        self.started = False
        self.stride = 0.5
        """Of the random walk, as a share of the distance between two particles."""
        self.scouts: Evaluation | None = None

    def advance(self, particles: Particles) -> NDArray:
        """Go on as far as keeps enough particles effective, and return their log weights."""
        leg = int(self.place)
        change = particles.path[:, leg + 1] - particles.path[:, leg]
        possible = np.isfinite(change)
        remaining = leg + 1 - self.place
        length = float(_step_length(np.resize(change[possible], len(change)), remaining))
        self.place = leg + 1.0 if length >= remaining else self.place + length
        self.started = True
        return np.where(possible, length * np.where(possible, change, 0), -np.inf)

    def move(self, keys: Array, particles: Particles, parameters: Any) -> tuple[Particles, None]:
        """An independence proposal from a fitted mixture, then random walks by differential evolution."""
        if not self.started:  # they are still exact draws
            return particles, None
        count, size = particles.z.shape
        worth = _KEPT * count
        components = int(np.clip(worth / (_PARTICLES_A_PARAMETER * size), 1, _COMPONENTS))
        proposal = mixture.fit(particles.z, worth, components, self.rng)
        z = proposal.draw(count, self.rng)
        particles, _ = self._metropolis(particles, z, proposal.log_prob(particles.z) - proposal.log_prob(z))
        for _ in range(_RANDOM_WALKS):
            one, other = (self.rng.permutation(particles.z) for _ in range(2))
            strides = self.stride * self.rng.lognormal(size=(count, 1))  # the ridge is not equally thick everywhere
            particles, accepted = self._metropolis(particles, particles.z + strides * (one - other), 0.0)
            self.stride = min(self.stride * np.clip(accepted / _ACCEPTANCE, 0.2, 2), 1)
        if self.place == 1:
            self.scouts = particles.at
        return particles, None

    def _metropolis(self, old: Particles, z: NDArray, log_ratio: NDArray | float) -> tuple[Particles, float]:
        new = self.visit(z)
        accepted = self._log_density(new) - self._log_density(old) + log_ratio > -self.rng.exponential(size=len(z))
        return jax.tree.map(lambda after, before: np.where(accepted, after.T, before.T).T, new, old), accepted.mean()

    def _log_density(self, particles: Particles) -> NDArray:
        leg, fraction = divmod(self.place, 1)
        before, after = particles.path[:, int(leg) : int(leg) + 2].T
        return (1 - fraction) * before + fraction * after if fraction else before


_resample = jax.jit(resampling.systematic, static_argnums=2, compiler_options=UNOPTIMISED)


@partial(cached_jit, compiler_options=UNOPTIMISED)
def _step_length(change: Array, remaining: Array) -> Array:
    return ess.ess_solver(lambda change: change, change, _KEPT, remaining, solver.dichotomy)
