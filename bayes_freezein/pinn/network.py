"""The parametric PINN: W over z and any of a model's parameters."""

import json
import math
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax.tree_util import Partial
from numpy.typing import ArrayLike, NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.files import PathLike, read_arrays, read_text, write_arrays, write_text
from bayes_freezein.physics.fingerprint import difference, digest, fingerprint
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import curve, storage
from bayes_freezein.pinn.ansatz import Piece
from bayes_freezein.pinn.box import Box, uniform
from bayes_freezein.pinn.fit import evaluate_W
from bayes_freezein.pinn.journal import Journal
from bayes_freezein.pinn.marching import Marcher
from bayes_freezein.pinn.problems import check_settings
from bayes_freezein.provenance import versions
from bayes_freezein.solvers.solution import Solution, solution

DESCRIPTION, WEIGHTS = "network.json", "weights.npz"
_REMEDY = "train the network again"
_ROUNDING = 1e-9  # so that a range's own ends count as inside, however they were converted


class Network(eqx.Module):
    """A trained parametric PINN. It is a pytree, so it can be an argument of a jitted function."""

    box: Box
    pieces: Piece
    error: Any
    """The bound on ln omega_h2: the largest among fresh points of the ranges, their corners included."""
    seconds: Any
    steps: Any
    identity: str = eqx.field(static=True)
    """The fingerprint of the model's fixed part, as JSON."""

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The parameters that it covers."""
        limits = np.asarray(self.box.limits).tolist()
        return {name: (low, high) for name, (low, high) in zip(self.box.names, limits, strict=True)}

    def to_dict(self) -> dict[str, Any]:
        """What `train --json` prints."""
        return {"error": float(self.error), "seconds": float(self.seconds), "ranges": self.ranges}

    def __str__(self) -> str:
        ranges = ", ".join(f"{name} in [{low:g}, {high:g}]" for name, (low, high) in self.ranges.items())
        return (
            f"A network for {ranges}: error at most {self.error:.1e} on ln omega_h2, trained in {self.seconds:.1f} s."
        )

    def solution(self, model: Model) -> Solution:
        """Today's yield, traceably. The error is infinite outside the ranges. `check` the model first."""
        inside = jnp.all(jnp.abs(self.box.locate(model)) <= 1 + _ROUNDING)
        log_yield = curve.Curve.of(model, self.box, self.pieces).log_yield()
        return solution(log_yield, jnp.where(inside, self.error, jnp.inf))

    def W(self, model: Model, z: ArrayLike) -> NDArray:
        """ln Y at z = ln(m/T), per unit of the initial entropy."""
        self.check(model)
        return evaluate_W(Partial(curve.unknowns, uniform(model), self.box, self.pieces), z)

    def check(self, model: Model, free: Collection[str] = ()) -> None:
        """Refuse another model, or a point outside the ranges. The parameters in `free` will vary."""
        stored, covered = json.loads(self.identity), _with_alternatives(model, self.box.names)
        if fixed := sorted(set(free) - covered):
            raise InputError(f"the network was trained with {fixed[0]} fixed; train one with a range for it.")
        values = model.derived() | model.values()
        # A fixed value given the other way, such as T_t for x_t, counts as given the network's way.
        converted = {name: float(values[name]) for name in stored.keys() & values.keys() - model.values().keys()}
        converted = {n: stored[n] if math.isclose(v, stored[n], rel_tol=1e-12) else v for n, v in converted.items()}
        if changes := difference(stored, fingerprint(model.replace(converted), without=covered)):
            raise InputError(f"the network was trained on another model: {changes}. Train one on this model.")
        varying = _with_alternatives(model, free)
        for name, (low, high) in self.ranges.items():
            if name not in values:
                raise InputError(f"the network was trained over {name}, which this model lacks; set it.")
            slack = _ROUNDING * max(abs(low), abs(high)) * 1e-3
            if name not in varying and not low - slack <= values[name] <= high + slack:
                raise InputError(
                    f"{name} = {values[name]:g} is outside the network's range [{low:g}, {high:g}]; "
                    "train one with a wider range."
                )

    def save(self, folder: PathLike) -> None:
        """Write the weights, then the description that vouches for them."""
        leaves = jax.tree.leaves_with_path(self.pieces)
        arrays = {jax.tree_util.keystr(path, simple=True, separator="/"): np.asarray(leaf) for path, leaf in leaves}
        facts = {
            "model": json.loads(self.identity),
            "ranges": self.ranges,
            "logarithmic": self.box.logarithmic,
            "inputs": self.box.inputs,
            "gentle": self.box.gentle,
            "error": float(self.error),
            "seconds": float(self.seconds),
            "steps": int(self.steps),
            "weights": digest(arrays),
            "versions": versions(),
        }
        write_arrays(Path(folder, WEIGHTS), arrays)
        write_text(Path(folder, DESCRIPTION), storage.describe(facts))

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """The network that `save` wrote."""
        path = Path(folder, DESCRIPTION)
        if not path.is_file():
            raise InputError(f"{folder} holds no network: {DESCRIPTION} is missing. Name a folder that `train` wrote.")
        facts = storage.description(read_text(path), path, _REMEDY)
        arrays = read_arrays(Path(folder, WEIGHTS), _REMEDY)
        try:
            if digest(arrays) != facts["weights"]:
                raise InputError(f"{Path(folder, WEIGHTS)} does not belong to {DESCRIPTION}; {_REMEDY}.")
            tree = unflatten_dict(arrays, sep="/")
            limits = np.array(list(facts["ranges"].values()), dtype=float).reshape(len(facts["logarithmic"]), 2)
            box = Box(
                tuple(facts["ranges"]),
                tuple(facts["logarithmic"]),
                tuple(facts["inputs"]),
                limits,
                bool(facts["gentle"]),
            )
            numbers = float(facts["error"]), float(facts["seconds"]), int(facts["steps"])
            return cls(box, Piece(**{"state_weights": None} | tree), *numbers, json.dumps(dict(facts["model"])))
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(f"{path} is damaged; {_REMEDY}.") from None


def train(
    model: Model,
    ranges: Mapping[str, tuple[float, float]],
    *,
    tolerance: float,
    seed: int = 0,
    checkpoint: PathLike | None = None,
) -> Network:
    """Learn W over the ranges from the residual alone, until the bound meets the tolerance throughout.

    `checkpoint` is a file that keeps the progress. A run that finds it goes on to the result it would have
    had.
    """
    check_settings(tolerance, seed)
    started, box = time.perf_counter(), Box.of(model, ranges)
    if not ranges:
        raise InputError("a parametric network needs a range; give a parameter a bounded prior or a grid.")
    if any(_with_alternatives(model, [name]) & ranges.keys() != {name} for name in ranges):
        raise InputError(f"two of {', '.join(ranges)} are the same parameter in other words; keep one.")
    model = model.replace(dict(zip(box.names, box.limits[:, 0], strict=True)))
    identity = fingerprint(model, without=box.names)
    run = identity | {f"the range of {name}": list(map(float, ranges[name])) for name in box.names}
    journal = Journal(None if checkpoint is None else Path(checkpoint), run | {"seed": seed, "tolerance": tolerance})
    marcher = Marcher(box, seed, journal)
    outcome = marcher.solve(model, tolerance)
    outcome.require(tolerance)
    seconds = time.perf_counter() - started
    return Network(box, curve.stack(marcher.pieces), outcome.error, seconds, marcher.steps, json.dumps(identity))


def _with_alternatives(model: Model, names: Collection[str]) -> set[str]:
    """The names, and those that say the same another way."""
    groups = ({prefix + name for name in part.alternatives} for prefix, part in model.parts())
    return set(names).union(*(group for group in groups if not group.isdisjoint(names)))
