"""NumPyro's NUTS on the reparameterised model, in compiled chunks between which a run can be saved.

The leapfrog steps follow the model's exact gradient, or a surrogate: that of the importance sampler's proposal, which
the charts bring close to the posterior. Either way the draws are chosen by the model's exact density, so both sample
the same posterior (Neal, arXiv:1206.1901). The surrogate costs nothing, and carries a chain from chart to chart.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState
from numpyro.infer.util import ParamInfo, potential_energy

from bayes_freezein.bayes.evaluation import rung_of
from bayes_freezein.bayes.importance import Sample, log_defensive
from bayes_freezein.bayes.mixture import resample
from bayes_freezein.bayes.ridge import BRANCH, LATENT, Ridge
from bayes_freezein.cache.traced import cached_jit
from bayes_freezein.io.job import Job
from bayes_freezein.numerics.batching import in_threads, take
from bayes_freezein.progress import progress

type Gradient = Literal["exact", "surrogate"]
type Position = dict[str, Array]

CHUNK = 125
"""Draws in one compiled call. The first chunk is the warm-up."""
SAVE_SECONDS = 2.0
_ACCEPTANCE = 0.85
_TREE_DEPTH = 6  # the coordinates are whitened, so a longer trajectory only means that something is wrong
_LONGEST_STEP = 1.1  # three of these cross a standard Normal
_FINE_DIMENSIONS = 6  # with more, the steps shorten so that their error in the energy stays the same


class DivergenceError(Exception):
    """The exact gradient has led chains astray."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count


def _kernel(ridge: Ridge, gradient: Gradient) -> NUTS:
    def potential(position: Position) -> Array:
        return potential_energy(ridge.whole, (BRANCH in position,), {}, position)

    nuts = partial(NUTS, adapt_mass_matrix=False, max_tree_depth=_TREE_DEPTH)
    if gradient == "exact":
        return nuts(potential_fn=potential, target_accept_prob=_ACCEPTANCE)
    # The step is not tuned: a shorter one would not lower the surrogate's own error.
    step = _LONGEST_STEP * min(1, _FINE_DIMENSIONS / len(ridge.axes)) ** 0.25
    return nuts(potential_fn=_with_surrogate_gradient(potential), step_size=step, adapt_step_size=False)


def _with_surrogate_gradient(potential: Callable[[Position], Array]) -> Callable[[Position], Array]:
    steered = jax.custom_jvp(potential)
    steered.defjvp(lambda primals, tangents: (potential(*primals), jax.jvp(_surrogate, primals, tangents)[1]))
    return steered


def _surrogate(position: Position) -> Array:
    """Without its heavy tails, a chain would stick wherever the posterior reaches beyond the charts."""
    return position[BRANCH] ** 2 / 2 - log_defensive(position[LATENT])


@partial(cached_jit, static_argnums=1)
def _first_state(ridge: Ridge, gradient: Gradient, start: ParamInfo, key: Array) -> HMCState:
    state = _kernel(ridge, gradient).init(key, CHUNK, start)
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)  # without weak types, as it is after a chunk


def _chunk(ridge: Ridge, gradient: Gradient, state: HMCState) -> tuple[HMCState, dict[str, Array]]:
    """A chunk of one chain: the new state, and the draws' positions and statistics."""
    kernel = _kernel(ridge, gradient)
    # NumPyro's kernel sets itself up in `init`. Given the potential and its gradient, that does not run the model.
    kernel.init(state.rng_key, CHUNK, ParamInfo(state.z, state.potential_energy, state.z_grad))

    def transition(state: HMCState, _: None) -> tuple[HMCState, dict[str, Array]]:
        new = kernel.sample(state, (), {})
        return new, {
            "z": new.z[LATENT],
            "chart": ridge.chart_at(new.z.get(BRANCH, 0.0)),
            "diverging": new.diverging,
            "energy": new.energy,
            "n_steps": new.num_steps,
            "acceptance_rate": new.accept_prob,
            "step_size": new.adapt_state.step_size,
        }

    return jax.lax.scan(transition, state, length=CHUNK)


@partial(cached_jit, static_argnums=1)
def advance(ridge: Ridge, gradient: Gradient, state: HMCState) -> tuple[HMCState, dict[str, Array]]:
    """A chunk of one chain, or of several in lockstep if the state has a first axis for them."""
    chunk = partial(_chunk, ridge, gradient)
    return jax.vmap(chunk)(state) if state.i.ndim else chunk(state)


def lockstep(ridge: Ridge) -> bool:
    """Whether chains run as one vectorised program rather than in threads: on a GPU, or to share SciPy's steps."""
    return jax.default_backend() != "cpu" or not ridge.joint.solver.compiled


class Chains:
    """Chains that grow on demand. Their draws depend on the seed alone, however often they were interrupted."""

    def __init__(
        self,
        ridge: Ridge,
        starts: Sample,
        count: int,
        gradient: Gradient,
        rng: np.random.Generator,
        checkpoint: Job | None,
    ) -> None:
        self.ridge = ridge
        self.gradient = gradient
        self.name = f"chains-{rung_of(ridge.joint.solver)}-{gradient}"
        self.checkpoint = checkpoint
        self.states = _stack([_first(ridge, gradient, starts, rng) for _ in range(count)])
        self.blocks: list[dict[str, NDArray]] = []
        """Runs of chunks, warm-up included, with arrays whose first axes are (chain, draw)."""
        while checkpoint and checkpoint.has(self._block_name()):
            arrays = checkpoint.load(self._block_name())
            structure: Any = jax.tree.structure(self.states)
            self.states = structure.unflatten(arrays.pop(f"state{index}") for index in range(structure.num_leaves))
            self.blocks.append(arrays)

    def first(self, chunks: int) -> dict[str, NDArray]:
        """The draws of that many chunks after warm-up. Raises DivergenceError if the exact gradient fails in them."""
        with progress("nuts", 1 + chunks) as show:
            show(self._done)
            size = 1
            while self._done <= chunks and not self._failures(chunks):
                size = min(size, 1 + chunks - self._done)
                start = time.perf_counter()
                self._extend(size)
                show(size)
                size = int(np.clip(size * SAVE_SECONDS / (time.perf_counter() - start), 1, 8 * size))
        if count := self._failures(chunks):
            raise DivergenceError(count)
        return {name: self._column(name)[:, : chunks * CHUNK] for name in self.blocks[0]}

    def _failures(self, chunks: int) -> int:
        """The exact gradient's divergences in the first of that many chunks that has any.

        Later ones do not count, since how many chunks ran together depends on the clock.
        """
        if self.gradient != "exact" or not self.blocks:
            return 0
        by_chunk = self._column("diverging").sum(axis=0).reshape(-1, CHUNK).sum(axis=1)
        return next((int(count) for count in by_chunk[:chunks] if count), 0)

    @property
    def _done(self) -> int:
        return sum(block["chart"].shape[1] for block in self.blocks) // CHUNK

    def _column(self, name: str) -> NDArray:
        return np.concatenate([block[name] for block in self.blocks], axis=1)[:, CHUNK:]

    def _block_name(self) -> str:
        return f"{self.name}-{len(self.blocks)}"

    def _extend(self, chunks: int) -> None:
        def run(chain: int | slice) -> tuple[HMCState, dict[str, NDArray]]:
            state, parts = take(self.states, chain), []
            for _ in range(chunks):
                state, part = jax.device_get(advance(self.ridge, self.gradient, state))
                parts.append(part)
            return state, jax.tree.map(lambda *columns: np.concatenate(columns, axis=state.i.ndim), *parts)

        if lockstep(self.ridge):
            states, block = run(slice(None))
        else:
            states, block = _stack(in_threads(run, range(len(self.states.i))))
        if self.checkpoint:
            leaves = {f"state{index}": leaf for index, leaf in enumerate(jax.tree.leaves(states))}
            self.checkpoint.save(self._block_name(), block | leaves)
        self.states = states
        self.blocks.append(block)


def _first(ridge: Ridge, gradient: Gradient, starts: Sample, rng: np.random.Generator) -> HMCState:
    """A chain that starts at a posterior draw.

    The first gradient is a standard Normal's. It steers one step, and saves compiling the model's a second time.
    """
    row = resample(starts.log_weights, 1, rng)[0]
    position, log_density = {LATENT: starts.z[row]}, starts.at.log_density()[row]
    if gradient == "surrogate":
        position[BRANCH], log_branch = ridge.branch_for(starts.charts[row], rng)
        log_density += log_branch
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    return _first_state(ridge, gradient, ParamInfo(position, -log_density, position), key)


def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
