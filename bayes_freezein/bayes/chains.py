"""NumPyro's NUTS on the reparameterised model, in compiled chunks between which a run can be saved.

NUTS cannot pass from one branch of a ridge to another. So a chain keeps a position in every chart, and each draw
advances one of them, chosen by the charts' shares of the posterior (stratified sampling).
"""

import time
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from numpyro.infer import NUTS
from numpyro.infer.util import ParamInfo, potential_energy

from bayes_freezein.bayes.importance import Sample
from bayes_freezein.bayes.mixture import resample
from bayes_freezein.bayes.ridge import LATENT, Ridge
from bayes_freezein.io.job import Job
from bayes_freezein.numerics.batching import in_threads, take
from bayes_freezein.progress import progress

CHUNK = 125
"""Draws in one compiled call. The first chunk is the warm-up, which tunes the step size."""
SAVE_SECONDS = 2.0
_TREE_DEPTH = 6  # the coordinates are whitened, so a longer trajectory only means that something is wrong


class State(NamedTuple):
    """One chain."""

    kernel: Any
    """NumPyro's own state."""
    positions: ParamInfo
    """With a row for each chart."""


def _start_kernel(ridge: Ridge, chart: Array, acceptance: Array, position: ParamInfo, key: Array) -> tuple[NUTS, Any]:
    def potential(z: Array) -> Array:
        return potential_energy(ridge, (chart,), {}, {LATENT: z})

    kernel = NUTS(
        potential_fn=potential,
        adapt_mass_matrix=False,
        target_accept_prob=acceptance,
        max_tree_depth=_TREE_DEPTH,
    )
    return kernel, kernel.init(key, CHUNK, position)


@jax.jit
def _first_state(ridge: Ridge, positions: ParamInfo, key: Array) -> State:
    state = State(_start_kernel(ridge, jnp.zeros((), int), jnp.zeros(()), take(positions, 0), key)[1], positions)
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)  # without weak types, as it is after a chunk


@jax.jit
def advance(ridge: Ridge, acceptance: Array, state: State, charts: Array) -> tuple[State, dict[str, Array]]:
    """One draw of one chain in each of the `charts`: the new state, and the draws' positions and statistics."""

    def transition(state: State, chart: Array) -> tuple[State, dict[str, Array]]:
        position = take(state.positions, chart)
        kernel, _ = _start_kernel(ridge, chart, acceptance, position, state.kernel.rng_key)
        new = kernel.sample(state.kernel._replace(**position._asdict()), (), {})
        moved = ParamInfo(new.z, new.potential_energy, new.z_grad)
        positions = jax.tree.map(lambda rows, row: rows.at[chart].set(row), state.positions, moved)
        statistics = {
            "z": new.z,
            "chart": chart,
            "diverging": new.diverging,
            "energy": new.energy,
            "n_steps": new.num_steps,
            "acceptance_rate": new.accept_prob,
            "step_size": new.adapt_state.step_size,
        }
        return State(new, positions), statistics

    return jax.lax.scan(transition, state, charts)


_advance_together = jax.jit(jax.vmap(advance, (None, None, 0, 0)))


def lockstep(ridge: Ridge) -> bool:
    """Whether chains run as one vectorised program rather than in threads: on a GPU, or to share SciPy's steps."""
    return jax.default_backend() != "cpu" or not ridge.joint.solver.compiled


class Chains:
    """Chains that grow on demand. Their draws depend on the seed alone, however often they were interrupted."""

    def __init__(
        self, ridge: Ridge, starts: Sample, count: int, acceptance: float, seed: tuple[int, ...], checkpoint: Job | None
    ) -> None:
        self.ridge = ridge
        self.acceptance = acceptance
        self.seed = seed
        self.checkpoint = checkpoint
        rng = np.random.default_rng(seed)
        self.states = _stack([_first(ridge, starts, rng) for _ in range(count)])
        self.blocks: list[dict[str, NDArray]] = []
        """Runs of chunks, warm-up included, with arrays whose first axes are (chain, draw)."""
        while checkpoint and checkpoint.has(self._block_name()):
            arrays = checkpoint.load(self._block_name())
            structure: Any = jax.tree.structure(self.states)
            self.states = structure.unflatten(arrays.pop(f"state{index}") for index in range(structure.num_leaves))
            self.blocks.append(arrays)

    def first(self, chunks: int, until_divergence: bool) -> dict[str, NDArray]:
        """The draws of that many chunks after warm-up. `until_divergence`, they end with the first that has one."""
        with progress("nuts", 1 + chunks) as show:
            show(self._done)
            size = 1
            while self._done <= chunks and not (until_divergence and self.blocks and self._column("diverging").any()):
                size = min(size, 1 + chunks - self._done)
                start = time.perf_counter()
                self._extend(size)
                show(size)
                size = int(np.clip(size * SAVE_SECONDS / (time.perf_counter() - start), 1, 8 * size))
        diverged = np.flatnonzero(self._column("diverging").any(axis=0))
        if until_divergence and len(diverged):
            chunks = min(chunks, int(diverged[0]) // CHUNK + 1)
        return {name: self._column(name)[:, : chunks * CHUNK] for name in self.blocks[0]}

    @property
    def _done(self) -> int:
        return sum(block["chart"].shape[1] for block in self.blocks) // CHUNK

    def _column(self, name: str) -> NDArray:
        return np.concatenate([block[name] for block in self.blocks], axis=1)[:, CHUNK:]

    def _block_name(self) -> str:
        return f"chains-{'-'.join(map(str, self.seed[1:]))}-{len(self.blocks)}"

    def _charts(self, chunk: int) -> NDArray:
        """For each chain and draw."""
        rng = np.random.default_rng([*self.seed, 1, chunk])
        return self.ridge.choose_charts(len(self.states.positions.z) * CHUNK, rng).reshape(-1, CHUNK)

    def _extend(self, chunks: int) -> None:
        charts = np.stack([self._charts(self._done + chunk) for chunk in range(chunks)])

        def run(kernel: Any, chain: int | slice) -> tuple[State, dict[str, NDArray]]:
            state, parts = take(self.states, chain), []
            for chunk in charts[:, chain]:
                state, part = jax.device_get(kernel(self.ridge, np.asarray(self.acceptance), state, chunk))
                parts.append(part)
            return state, jax.tree.map(lambda *columns: np.concatenate(columns, axis=chunk.ndim - 1), *parts)

        if lockstep(self.ridge):
            states, block = run(_advance_together, slice(None))
        else:
            states, block = _stack(in_threads(partial(run, advance), range(charts.shape[1])))
        if self.checkpoint:
            leaves = {f"state{index}": leaf for index, leaf in enumerate(jax.tree.leaves(states))}
            self.checkpoint.save(self._block_name(), block | leaves)
        self.states = states
        self.blocks.append(block)


def _first(ridge: Ridge, starts: Sample, rng: np.random.Generator) -> State:
    """A chain that starts at a posterior draw in each chart.

    The first gradient is a standard Normal's. It steers one step, and saves compiling the model's a second time.
    """
    in_use = np.where(ridge.shares > 0, np.arange(len(ridge.shares)), np.argmax(ridge.shares))
    rows = [resample(np.where(starts.charts == chart, starts.log_weights, -np.inf), 1, rng)[0] for chart in in_use]
    positions = ParamInfo(starts.z[rows], -starts.at.log_density()[rows], starts.z[rows])
    return _first_state(ridge, positions, rng.integers(2**32, size=2, dtype=np.uint32))


def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
