"""The parametric PINN: W over z and any of a model's parameters."""

import dataclasses
import json
import logging
import time
import warnings
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import ArrayLike, NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.io.files import PathLike
from bayes_freezein.io.job import Job
from bayes_freezein.io.lock import check_replaceable, hold_folder
from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.fingerprint import corrections, equation_fingerprint
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.wiring import DARK_MATTER
from bayes_freezein.pinn import curve, storage
from bayes_freezein.pinn.box import Box, uniform
from bayes_freezein.pinn.fit import evaluate_W
from bayes_freezein.pinn.identity import Identity, in_other_words, with_alternatives
from bayes_freezein.pinn.journal import open_journal
from bayes_freezein.pinn.parametric import Parametric
from bayes_freezein.pinn.problems import check_settings
from bayes_freezein.pinn.pull import pull_slopes
from bayes_freezein.pinn.storage import DESCRIPTION, WEIGHTS, Outdated, Parts
from bayes_freezein.pinn.system import System
from bayes_freezein.pinn.trainer import Settings
from bayes_freezein.solvers.interface import Solution, solution

_MANY_INPUTS, _LOOSE_TOLERANCE = 3, 1e-3

_RENEWED: dict[tuple[str, str, float], "Network"] = {}
_log = logging.getLogger(__name__)


class Network(eqx.Module):
    """A trained parametric PINN. It is a pytree, so it can be an argument of a jitted function."""

    parts: Parts | Outdated
    error: Any
    """The bound on ln omega_h2: the largest among fresh points of the ranges, their corners included."""
    seconds: Any
    steps: Any
    identity: str = eqx.field(static=True)
    """The fingerprint of the model's fixed part, as JSON."""

    @property
    def box(self) -> Box:
        """Its ranges, as a cube."""
        return self.parts.box

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The parameters that it covers."""
        return self.box.ranges

    @property
    def _identity(self) -> Identity:
        return Identity(json.loads(self.identity), self.box)

    def to_dict(self) -> dict[str, Any]:
        """What `train --json` prints."""
        return {"error": float(self.error), "seconds": float(self.seconds), "ranges": self.ranges}

    def coverage(self) -> str:
        """Its ranges, in words."""
        return ", ".join(f"{name} in [{low:g}, {high:g}]" for name, (low, high) in self.ranges.items())

    def __str__(self) -> str:
        error, seconds = f"{self.error:.1e}", f"{self.seconds:.1f}"
        return f"A network for {self.coverage()}: error at most {error} on ln omega_h2, trained in {seconds} s."

    def solution(self, model: Model) -> Solution:
        """Today's yield, traceably.

        The error is infinite outside the ranges, and where a number that was fixed in training differs. Only `check`
        tells other kinds or tables apart.
        """
        log_yields = _of_all_species(model, self._parts(model).readout(self.box.locate(model)), LOG_ZERO)
        return solution(log_yields, jnp.where(self._identity.holds_for(model), self.error, jnp.inf))

    @property
    def knows_pull(self) -> bool:
        """Whether it was trained without `eos_pull`, and has the yields' slopes in that."""
        return isinstance(self.parts, Parts) and self.parts.pull_slopes is not None

    def pull_slopes(self, model: Model) -> Array:
        """Roughly, each species' d ln Y/d eos_pull."""
        slopes = self._parts(model).pull_slopes
        assert slopes is not None
        return _of_all_species(model, slopes(self.box.locate(model)), 0.0)

    def name_for(self, model: Model, name: str) -> str | None:
        """The parameter of its ranges that is this one, or this one in other words."""
        return next((own for own in self.box.names if name in in_other_words(model, [own])), None)

    def W(self, model: Model, z: ArrayLike, species: str = DARK_MATTER) -> NDArray:
        """A species' ln Y at z = ln(m/T), per unit of the initial entropy. m is the dark matter's mass."""
        self.check(model)
        bound = (uniform(model), self._parts(model).chain)
        return evaluate_W(model, Partial(curve.unknowns, *bound), Partial(curve.clock, *bound), z, species)

    def _parts(self, model: Model) -> Parts:
        """Those of an earlier format are trained again, once. The model lends only its shape, so it may be traced."""
        if isinstance(self.parts, Parts):
            return self.parts
        if (fixed := self._identity.trained_model(model)) is None:
            raise InputError("this network is of an earlier format; call network.renewed(model) outside jit first.")
        network = Network(self.parts, self.parts.error, 0.0, 0, self.identity)
        with ThreadPoolExecutor(1) as outside_any_trace:
            return outside_any_trace.submit(network.renewed, fixed).result()._parts(model)

    def check(self, model: Model, free: Collection[str] = ()) -> None:
        """Refuse another model, or a point outside the ranges. The parameters in `free` will vary."""
        self._identity.check(model, free)

    def renewed(self, model: Model) -> "Network":
        """Itself, unless it is of an earlier format or its rate has since been corrected: then it is trained again.

        The new one has the same ranges and meets the same bound. The stored files stay as they are.
        """
        stored, current = json.loads(self.identity), equation_fingerprint(model, self.box.names)
        corrected = corrections(stored, current)
        if not corrected and isinstance(self.parts, Parts):
            return self
        Identity(stored | corrected, self.box).check(model, free=self.ranges)
        remedy = "so it is trained again before each use; run `train --overwrite` once to store the new one."
        if corrected:
            warnings.warn(f"this network solves a rate that has since been corrected, {remedy}", stacklevel=2)
        if (key := (self.identity, str(self.ranges), float(self.error))) not in _RENEWED:
            if not corrected:
                _log.warning("this network is of an earlier format, %s", remedy)
            _RENEWED[key] = train(model, self.ranges, tolerance=float(self.error))
        return dataclasses.replace(_RENEWED[key], seconds=self.seconds)  # a resumed job must meet the same network

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Store it in a folder. One that holds a network already is refused with an InputError, unless `overwrite`."""
        with hold_folder(folder) as held:
            for name in (DESCRIPTION, WEIGHTS):
                check_replaceable(held / name, overwrite)
            self.write(held)

    def write(self, folder: Path) -> None:
        """Write the weights and the description that vouches for them, in a folder that the caller holds."""
        if isinstance(self.parts, Outdated):
            raise InputError("this network is of an earlier format; save network.renewed(model) in its place.")
        facts = {"model": json.loads(self.identity), "error": float(self.error), "seconds": float(self.seconds)}
        storage.write(folder, self.parts, facts | {"steps": int(self.steps)})

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """The network that `save` wrote."""
        return cls(*storage.read(Path(folder)))


def train(
    model: Model,
    ranges: Mapping[str, tuple[float, float]],
    *,
    tolerance: float,
    seed: int = 0,
    checkpoint: PathLike | Job | None = None,
    exacting: bool = True,
) -> Network:
    """Learn W over the ranges from the residual alone, until the bound meets the tolerance throughout.

    `checkpoint` is a folder, or an open job, for the progress. A run that finds it goes on to the same result.
    Unless it is `exacting`, training skips invalid points of the ranges, and returns whatever bound it has reached.
    """
    check_settings(tolerance, seed)
    started, box = time.perf_counter(), Box.of(model, ranges)
    if not ranges:
        raise InputError("a parametric network needs a range; give a parameter a bounded prior or a grid.")
    if any(with_alternatives(model, [name]) & ranges.keys() != {name} for name in ranges):
        raise InputError(f"two of {', '.join(ranges)} are the same parameter in other words; keep one.")
    model = model.varying(box.names).replace(dict(zip(box.names, box.limits[:, 0], strict=True)))
    identity = equation_fingerprint(model, without=box.names)
    run = identity | {f"the range of {name}": list(map(float, ranges[name])) for name in box.names}
    with open_journal(checkpoint, run | {"seed": seed, "tolerance": tolerance}) as journal:
        training = Parametric(model, System(box, Settings(seed, journal, exacting)))
        chain, readout, error = training.train(tolerance)
        parts = Parts(chain, readout, pull_slopes(model, training.system))
    return Network(parts, error, time.perf_counter() - started, training.system.steps, json.dumps(identity))


def default_tolerance(model: Model, ranges: Mapping[str, tuple[float, float]]) -> float:
    """The model's own, unless a stiff system over three or more parameters would take hours to meet it."""
    is_hard = not model.is_linear and len(ranges) >= _MANY_INPUTS
    return _LOOSE_TOLERANCE if is_hard else model.conventions.network_tolerance


def _of_all_species(model: Model, of_stable: Array, of_decayed: float) -> Array:
    return jnp.full(len(model.particles), of_decayed).at[np.array(model.wiring.stable)].set(of_stable)
