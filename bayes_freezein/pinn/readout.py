"""A function on the cube [-1, 1]^D, copied into small networks that each serve one cell of it.

Today's yields come at the end of a chain of dozens of networks, each of which needs the rates at its ends. A readout
gives the same numbers from one small network, so that a sampler can afford millions of them. It learns from that chain
alone. A cell whose network stalls is halved, and both halves train on from its weights (a k-d tree of local experts).
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.numerics.batching import in_threads, take
from bayes_freezein.pinn.box import crowded
from bayes_freezein.pinn.levenberg_marquardt import Grouped, Jacobian, LeastSquares, minimise, on_the_host
from bayes_freezein.pinn.perceptron import Weights, apply, flatten, glorot, unflatten

type Function = Callable[[NDArray], NDArray]
"""From rows of points to rows of values, which are NaN where it is undefined."""

_HIDDEN = ((8, 8), (10, 10), (14, 14), (16, 16))  # by the number of dimensions
_ROWS = 5  # points for each weight
_STEPS = 15  # on one set of points
_PROGRESS = 0.7  # a cell has stalled when a set of points does not lower its rms error by this factor
_HARD_SHARE = 0.1  # of the points, for the worst of the last set
_MOST_CELLS = 256


class Readout(NamedTuple):
    """The first axis of every array runs over the cells."""

    low: NDArray
    high: NDArray
    weights: Weights

    def __call__(self, u: Array) -> Array:
        """The values at one point. Outside the cube, the nearest cell's network goes on."""
        within = jnp.clip(u, -1, 1)
        cell = jnp.argmax(jnp.all((self.low <= within) & (within <= self.high), axis=1))
        return apply(jax.tree.map(lambda leaf: jnp.asarray(leaf)[cell], self.weights), u)


class _Cell(NamedTuple):
    low: NDArray
    high: NDArray
    weights: Weights


def fit_readout(
    function: Function, dimensions: int, tolerance: float, seed: int, start: Readout | None = None
) -> Readout:
    """Networks that miss the function by at most the tolerance on fresh points, or as many as there may be.

    Training may go on from an earlier readout.
    """
    if start is None:
        sizes = (dimensions, *_HIDDEN[min(dimensions, len(_HIDDEN)) - 1], function(np.zeros((1, dimensions))).shape[1])
        waiting = [_Cell(-np.ones(dimensions), np.ones(dimensions), glorot(sizes, np.random.default_rng(seed)))]
    else:
        waiting = [_Cell(*take(start, index)) for index in range(len(start.low))]
    finished: list[_Cell] = []
    while waiting and len(finished) + len(waiting) <= _MOST_CELLS:
        seeds = np.random.SeedSequence([seed, len(finished), len(waiting)]).spawn(len(waiting))
        with on_the_host():
            outcomes = in_threads(lambda job: _train(function, tolerance, *job), zip(waiting, seeds, strict=True))
        finished += [cells[0] for cells in outcomes if len(cells) == 1]
        waiting = [cell for cells in outcomes if len(cells) > 1 for cell in cells]
    return Readout(*jax.tree.map(lambda *leaves: np.stack(leaves), *finished, *waiting))


def _train(function: Function, tolerance: float, cell: _Cell, seed: np.random.SeedSequence) -> list[_Cell]:
    """The cell once it meets the tolerance, or its two halves."""
    rng, count = np.random.default_rng(seed), _ROWS * len(flatten(cell.weights))
    hard, damping, spreads = np.zeros((0, len(cell.low))), 1.0, [np.inf]
    while True:
        fresh = (crowded((count - len(hard), len(cell.low)), rng) + 1) / 2
        u = np.concatenate([hard, cell.low + fresh * (cell.high - cell.low)])
        loss = _Misses(cell.weights, u, function(u))
        params = Grouped(flatten(cell.weights)[None])
        misses = loss.residuals(params).own.reshape(count, -1)
        if np.abs(misses).max() <= tolerance:
            return [cell]
        spreads.append(float(np.sqrt(np.mean(misses[len(hard) :] ** 2))))
        if len(spreads) > 3 and not spreads[-1] < _PROGRESS * spreads[-2]:
            return _halves(cell, u, loss.values)
        params, damping = minimise(loss, params, damping, _STEPS)
        cell = cell._replace(weights=unflatten(params.own[0], like=cell.weights))
        hard = u[np.argsort(-np.abs(misses).max(axis=1))[: int(_HARD_SHARE * count)]]


def _halves(cell: _Cell, u: NDArray, values: NDArray) -> list[_Cell]:
    """The cut is across the axis that leaves the simplest halves, as judged by how well cubics fit them."""
    middle, is_defined = (cell.low + cell.high) / 2, np.isfinite(values).all(axis=1)
    x = np.column_stack([np.ones(len(u)), (u - middle) / (cell.high - cell.low)])
    cubics = np.column_stack([x[:, each].prod(axis=1) for each in combinations_with_replacement(range(x.shape[1]), 3)])

    def misfit(rows: NDArray) -> float:
        terms, wanted = cubics[rows & is_defined], values[rows & is_defined]
        return float(np.sum((terms @ np.linalg.lstsq(terms, wanted)[0] - wanted) ** 2))

    axis = np.argmin([misfit(is_low) + misfit(~is_low) for is_low in (u < middle).T])
    is_cut = np.arange(len(middle)) == axis
    return [
        cell._replace(high=np.where(is_cut, middle, cell.high)),
        cell._replace(low=np.where(is_cut, middle, cell.low)),
    ]


class _Misses(LeastSquares):
    """A network's outputs less the function's values, where it has any."""

    def __init__(self, weights: Weights, u: NDArray, values: NDArray) -> None:
        self.like = weights
        self.u = u
        self.values = values
        self.is_defined = np.isfinite(values).ravel()

    def residuals(self, params: Grouped) -> Grouped:
        misses = np.asarray(_outputs(unflatten(params.own[0], self.like), self.u)) - self.values
        return Grouped(np.where(self.is_defined, misses.ravel(), 0.0)[None])

    def linearised(self, params: Grouped) -> tuple[Grouped, Jacobian]:
        by_weights = np.asarray(_by_weights(unflatten(params.own[0], self.like), self.u))
        return self.residuals(params), Jacobian.of_one_group(by_weights * self.is_defined[:, None])


_outputs = jax.jit(apply)


@jax.jit
def _by_weights(weights: Weights, u: Array) -> Array:
    """With a row for each output at each point."""
    leaves = jax.tree.leaves(jax.vmap(jax.jacrev(apply), (None, 0))(weights, u))
    return jnp.concatenate([leaf.reshape(leaf.shape[0] * leaf.shape[1], -1) for leaf in leaves], axis=1)
