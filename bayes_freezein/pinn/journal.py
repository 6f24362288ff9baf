"""Checkpoints. Training is deterministic, so a resumed run replays the finished fits and goes on."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.formatting import difference
from bayes_freezein.io.files import read_arrays, write_arrays
from bayes_freezein.pinn import storage
from bayes_freezein.pinn.perceptron import Weights
from bayes_freezein.provenance import versions

_REMEDY = "delete it to start afresh"


class Journal:
    """The outcome of each fit so far, in one file. Without a path it keeps nothing."""

    def __init__(self, path: Path | None = None, run: Mapping[str, Any] | None = None) -> None:
        self.path = path
        self.count = 0
        run = {"bayes-freezein": versions()["bayes-freezein"], **(run or {})}
        self.arrays: dict[str, NDArray] = {"run": np.array(storage.describe(run))}
        if path is not None and path.exists():
            self.arrays = read_arrays(path, _REMEDY)
            stored = storage.description(str(self.arrays.get("run")), path, _REMEDY)
            if changes := difference(stored, run):
                raise InputError(f"{path} belongs to another run: {changes}. Restore that, or {_REMEDY}.")

    def recall(self, fit: Callable[[], tuple[Weights, int]], like: Weights) -> tuple[Weights, int]:
        """The next fit's weights and steps: from the file, or else computed and added to it."""
        if self.path is None:
            return fit()
        self.count += 1
        leaves, structure = jax.tree.flatten(like)
        weights_key, steps_key = f"weights_{self.count}", f"steps_{self.count}"
        if weights_key not in self.arrays:
            weights, steps = fit()
            flat = np.concatenate([np.ravel(leaf) for leaf in jax.device_get(jax.tree.leaves(weights))])
            self.arrays |= {weights_key: flat, steps_key: np.array(steps)}
            if steps:
                write_arrays(self.path, self.arrays)
        parts = np.split(self.arrays[weights_key], np.cumsum([leaf.size for leaf in leaves])[:-1])
        shaped = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
        return jax.tree.unflatten(structure, shaped), int(self.arrays[steps_key])
