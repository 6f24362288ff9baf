"""A checked run card."""

import hashlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from bayes_freezein.cards.schema import Inference, Observation, Prior
from bayes_freezein.errors import InputError
from bayes_freezein.physics.constraints.base import Constraint, Flag
from bayes_freezein.physics.constraints.built_in import CONSTRAINTS, FLAGS
from bayes_freezein.physics.constraints.limit import Bound, Limit
from bayes_freezein.physics.eos import BUILT_IN, is_built_in
from bayes_freezein.physics.fingerprint import fingerprint, part_fingerprint
from bayes_freezein.physics.model import Model


@dataclass(frozen=True)
class Observations:
    """A card's [data]."""

    omega_h2: Observation
    constraints: dict[str, Constraint]
    """Those that are turned on, by the names of their flags."""

    @property
    def flags(self) -> dict[str, Flag]:
        """All that a result is checked against. A built-in constraint that is off has its default limits."""
        return FLAGS | self.constraints

    def to_dict(self) -> dict[str, Any]:
        """As plain data, which is equal for two cards if they fit the same observations."""
        described: dict[str, Any] = {"omega_h2": self.omega_h2.model_dump()} | dict.fromkeys(CONSTRAINTS)
        for name, constraint in self.constraints.items():
            is_built_in = type(constraint) is type(CONSTRAINTS.get(name))
            described[name] = dict(vars(constraint)) if is_built_in else part_fingerprint(name, constraint)
        return described


@dataclass(frozen=True)
class Nuisance:
    """A card's [nuisance]: the parameters that only the user's own likelihood reads."""

    priors: dict[str, Any]
    constants: dict[str, float]


@dataclass(frozen=True)
class Card:
    """A model, what is to be varied in it, and the data. Make one with `load_card`."""

    model: Model
    """With a typical value in place of each prior and grid."""
    priors: dict[str, Any]
    """A `Prior` or a NumPyro distribution for each free parameter."""
    grids: dict[str, NDArray]
    data: Observations
    nuisance: Nuisance
    inference: Inference
    document: dict[str, Any]
    """The tables as given, after `set`, with absolute paths."""
    label: str

    @property
    def log_observed(self) -> float:
        """ln of the observed omega_h2."""
        return math.log(self.data.omega_h2.value)

    def require_fixed(self, verb: str, *, priors: bool = True, grids: bool = True, but: str | None = None) -> None:
        """Refuse priors or grids, for a verb that would otherwise ignore them."""
        for varied, refused, what, instead in (
            (self.priors, priors, "a prior", "infer or scan --profile" if self.grids else "infer"),
            (self.grids, grids, "a grid", "scan"),
        ):
            for name in varied if refused else ():
                if name != but:
                    raise InputError(
                        f"{name} has {what}, which {verb} cannot use; fix it with --set {name}=VALUE, or run {instead}."
                    )

    def ranges(self) -> dict[str, tuple[float, float]]:
        """The least and greatest value of everything that varies."""
        ranges = {name: (float(grid.min()), float(grid.max())) for name, grid in self.grids.items()}
        for name, prior in self.priors.items():
            low, high = (prior.low, prior.high) if isinstance(prior, Prior) else support(prior)
            if low is None or high is None or not math.isfinite(high - low):
                raise InputError(f"the prior on {name} is unbounded, so it gives no range; use one with low and high.")
            ranges[name] = (low, high)
        return {name: (low, high) for name, (low, high) in ranges.items() if low < high}

    def fingerprint(self) -> dict[str, Any]:
        """All that decides a result, as flat, plain data."""
        priors = {
            name: prior.model_dump(exclude_none=True) if isinstance(prior, Prior) else prior
            for name, prior in (self.priors | self.nuisance.priors | self.nuisance.constants).items()
        }
        grids = self.grid_digests()
        return fingerprint(self.model) | _writable(priors) | grids | self.data.to_dict() | {"order": [*priors, *grids]}

    def grid_digests(self) -> dict[str, str]:
        """What tells each grid from another."""
        return {
            name: f"{len(grid)} values {hashlib.sha256(grid.tobytes()).hexdigest()[:8]}"
            for name, grid in self.grids.items()
        }

    def curves(self) -> list[tuple[str | None, Bound]]:
        """The limits' curves that apply to the model, each with its flag. One that excludes nothing has None."""
        found: list[tuple[str | None, Bound]] = []
        for name, limit in self.data.flags.items():
            if isinstance(limit, Limit):
                found += [(name, bound) for bound in limit.bounds(self.model)]
                found += [(None, guide) for guide in limit.guides(self.model)]
        return found

    def varied_grids(self) -> dict[str, NDArray]:
        """The grids that have more than one value."""
        return {name: grid for name, grid in self.grids.items() if len(grid) > 1}

    def references(self) -> list[str]:
        """The sources of the model, of the data, and of the limits that its results are checked against."""
        parts = [*(part for _, part in self.model.parts), *self.data.constraints.values()]
        cited = [source for part in parts for source in part.cites]
        cited += [source for _, curve in self.curves() for source in curve.cites]
        cited += [name for name in BUILT_IN if is_built_in(self.model.unpulled_eos, name)]
        cited += ["planck"] * (self.data.omega_h2.value == Observation().value)
        return list(dict.fromkeys(cited))

    def toml(self) -> str:
        """The card as text. What only Python can express, such as a function, appears by name."""
        return joint_toml({"": self})


type CardLike = Card | Model | Mapping[str, Any] | str | os.PathLike[str]


def joint_toml(cards: Mapping[str, Card]) -> str:
    """As text, the card that holds these cards' cosmologies under their names. The empty name is for a lone one."""
    import tomli_w

    document = next(iter(cards.values())).document
    if "" not in cards:
        cosmologies = [{"name": name} | card.document["cosmology"] for name, card in cards.items()]
        document = document | {"cosmology": cosmologies}
    return tomli_w.dumps(_writable(document))


def support(distribution: Any) -> tuple[float, float]:
    """The ends of a NumPyro distribution's support."""
    constraint = distribution.support
    return float(getattr(constraint, "lower_bound", -math.inf)), float(getattr(constraint, "upper_bound", math.inf))


def _writable(entry: Any) -> Any:
    if isinstance(entry, Mapping):
        return {key: _writable(value) for key, value in entry.items() if value is not None}
    if hasattr(entry, "tolist"):
        return entry.tolist()
    if isinstance(entry, list | tuple | range):
        return [_writable(value) for value in entry]
    if isinstance(entry, str | int | float | os.PathLike):
        return os.fspath(entry) if isinstance(entry, os.PathLike) else entry
    if hasattr(entry, "log_prob"):
        return f"python: {_described(entry)}"
    return f"python: {getattr(entry, '__name__', type(entry).__name__)}"


def _described(entry: Any) -> str:
    """A NumPyro distribution with its numbers by name, since the order of its leaves differs between processes."""
    if not hasattr(entry, "log_prob"):
        return ", ".join(str(np.asarray(leaf).tolist()) for leaf in jax.tree.leaves(entry))
    fields = {name: _described(vars(entry).get(name)) for name in sorted(entry.gather_pytree_data_fields())}
    return f"{type(entry).__name__}({', '.join(f'{name}={text}' for name, text in fields.items() if text)})"
