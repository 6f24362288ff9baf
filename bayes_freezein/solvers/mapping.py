"""Evaluate a traced function of a model at many points, on every core, with one compiled program."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.physics.model import Model

Values: TypeAlias = Mapping[str, NDArray]
"""Parameter values by name, one entry per point. With no names there is one point: the model itself."""

_In = TypeVar("_In")
_Out = TypeVar("_Out")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_FEW = 16_000


def count(values: Values) -> int:
    """The number of points."""
    return len(next(iter(values.values()), [None]))


def take(values: Values, index: Any) -> Values:
    """Some of the points."""
    return {name: column[index] for name, column in values.items()}


def in_threads(function: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """`map` over the cores. Compiled JAX code releases the interpreter lock, so threads suffice."""
    items = list(items)
    if len(items) == 1:
        return [function(items[0])]
    pool = ThreadPoolExecutor(CORES)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def map_points(function: Any, model: Model, values: Values, *columns: NDArray, lanes: int | None = None) -> Any:
    """`function(model_at_point, *column_entries)` at each point, as a pytree of NumPy arrays.

    `function` is a `jax.tree_util.Partial`, so that what it binds is traced. The number of points is traced
    too: they pass through a buffer of fixed size, in lanes that are evaluated together. By default
    there are several only where many points repay the longer compilation.
    """
    points = len(columns[0]) if columns else count(values)
    if lanes or points <= _FEW:
        size, lanes = 256, lanes or 1
    else:
        size, lanes = (4096, 32) if jax.default_backend() == "cpu" else (4096, 4096)
    filled = min(size, lanes * -(-points // (CORES * lanes)))
    # Every parameter goes in as a column, so that one program serves whichever of them vary.
    template = model.replace(dict.fromkeys(values, 1.0))
    values = {
        name: np.broadcast_to(np.asarray(value, float), points)
        for name, value in (template.values() | dict(values)).items()
    }
    model = jax.tree.map(lambda leaf: np.asarray(leaf, dtype=float) if np.isscalar(leaf) else leaf, template)

    def block(start: int) -> Any:
        index = np.minimum(start + np.arange(size), points - 1)
        used = min(filled, points - start)
        result = _map_block(function, model, take(values, index), [c[index] for c in columns], used, size, lanes)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[:used], result)

    blocks = [block(0)] if points == 1 else in_threads(block, range(0, points, filled))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *blocks)


@partial(jax.jit, static_argnames=("size", "lanes"))
def _map_block(function: Any, model: Model, values: Values, columns: Any, used: int, size: int, lanes: int) -> Any:
    # Jitted so that it is traced once for both its shapes and its use.
    @jax.jit
    def evaluate(values: Values, columns: Any) -> Any:
        return jax.vmap(lambda v, c: function(model.replace(v), *c), axis_size=lanes)(values, columns)

    def inputs(start: Array | int) -> Any:
        return jax.tree.map(lambda column: jax.lax.dynamic_slice_in_dim(column, start, lanes), (values, columns))

    def fill(step: Array, buffers: Any) -> Any:
        update = partial(jax.lax.dynamic_update_slice_in_dim, start_index=step * lanes, axis=0)
        return jax.tree.map(update, buffers, evaluate(*inputs(step * lanes)))

    shapes = jax.eval_shape(evaluate, *inputs(0))
    buffers = jax.tree.map(lambda shape: jnp.zeros((size, *shape.shape[1:]), shape.dtype), shapes)
    return jax.lax.fori_loop(0, -(-used // lanes), fill, buffers)


def derived_at(model: Model, values: Values) -> dict[str, NDArray]:
    """The model's derived quantities at each point."""
    return map_points(jax.tree_util.Partial(Model.derived), model, values)
