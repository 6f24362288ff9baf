"""Evaluate a traced function of a model at many values of its parameters."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import NDArray

from bayes_freezein.numerics.batching import count, map_in_blocks
from bayes_freezein.physics.model import Model

type Values = Mapping[str, NDArray]
"""Parameter values by name, one entry per point. With no names there is one point: the model itself."""


def map_points(function: Any, model: Model, values: Values, *columns: Any, lanes: int | None = None) -> Any:
    """`function(model_at_point, *column_entries)` at each point, as a pytree of NumPy arrays.

    `function` is a `jax.tree_util.Partial`, so that what it binds is traced. `values` replace the model's own,
    and each of `columns` has an entry per point. `lanes` is as for `map_in_blocks`.
    """
    points = count(columns or values)
    # Every parameter goes in as a column, so that one program serves whichever of them vary.
    template = model.replace(dict.fromkeys(values, 1.0))
    values = {
        name: np.broadcast_to(np.asarray(value, float), points)
        for name, value in (template.values() | dict(values)).items()
    }
    model = jax.tree.map(lambda leaf: np.asarray(leaf, dtype=float) if np.isscalar(leaf) else leaf, template)
    return map_in_blocks(Partial(_at_point, function, model), (values, columns), lanes)


def _at_point(function: Any, model: Model, point: Any) -> Any:
    values, entries = point
    return function(model.replace(values), *entries)


def each_model(model: Model, values: Values) -> Iterator[Model]:
    """The model at each point, for work on the host."""
    for index in range(count(values)):
        yield model.replace({name: float(column[index]) for name, column in values.items()})


def derived_at(model: Model, values: Values) -> dict[str, NDArray]:
    """The model's derived quantities at each point."""
    return map_points(Partial(Model.derived), model, values)
