"""The base of every part of a model, and how a part declares its parameters."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import numpy as np

from bayes_freezein.numerics.types import Scalar

type AnyModel = Any
"""The `Model` that a part belongs to. A model is built from parts, so their base classes cannot import it."""


class Parameter(NamedTuple):
    """What is known about a number in a model, apart from its value."""

    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    """Whether `low` itself is allowed. `high` never is."""
    unit: str = ""
    label: str = ""
    """LaTeX, without dollar signs."""
    typical: float = 1.0
    """Where a search for its value starts when the card gives none."""
    spread: float = 1.0
    """How far from `typical`, in the free coordinate, a random start lies."""
    power: float | None = None
    """For a coupling: the rate is proportional to value^power if `low` is 0, else to exp(power value)."""
    strongest: float | None = None
    """For a coupling whose rate stops growing: the value up to which a thermal solution is sought."""
    in_equation: bool = True
    """False for one that changes only an observable."""

    @property
    def positive(self) -> bool:
        """Whether it is a scale, best moved in its logarithm."""
        return self.low == 0 and self.high == math.inf and not self.closed

    def free(self, value: Any, xp: Any = np) -> Any:
        """A coordinate that covers the domain as it runs over all reals. Pass `jax.numpy` to trace it."""
        if self.low == -math.inf:
            return value
        above = xp.maximum(value - self.low, 1e-300)
        return xp.log(above if self.high == math.inf else above / (self.high - value))

    def value(self, free: Any, xp: Any = np) -> Any:
        """The inverse of `free`."""
        if self.low == -math.inf:
            return free
        if self.high == math.inf:
            return self.low + xp.exp(free)
        return self.low + (self.high - self.low) * xp.exp(-xp.logaddexp(0, -free))

    def log_slope(self, free: Any, xp: Any = np) -> Any:
        """ln of the derivative of `value`."""
        if self.low == -math.inf:
            return xp.zeros_like(free)
        if self.high == math.inf:
            return free
        return math.log(self.high - self.low) - xp.logaddexp(0, free) - xp.logaddexp(0, -free)

    def allows(self, value: Any) -> Any:
        """Whether a value, or each of an array's, lies in the domain."""
        return ((value >= self.low) if self.closed else (value > self.low)) & (value < self.high)

    def domain(self) -> str:
        """The domain in words."""
        limits = [f"{'at least' if self.closed else 'above'} {self.low:g}"] * (self.low > -math.inf)
        limits += [f"below {self.high:g}"] * (self.high < math.inf)
        return "positive and finite" if self.positive else " and ".join(limits) or "finite"


def real(default: Any = dataclasses.MISSING, *, kw_only: bool = False, **facts: Any) -> Any:
    """Declare a field that holds a number. `facts` are those of `Parameter`."""
    return eqx.field(default=default, kw_only=kw_only, metadata={"parameter": Parameter(**facts)})


def positive(default: Any = dataclasses.MISSING, **facts: Any) -> Any:
    """Declare a field that holds a positive number."""
    return real(default, low=0.0, **facts)


def choice(*options: Any, default: Any = dataclasses.MISSING, inert: tuple[Any, ...] = (), **field: Any) -> Any:
    """Declare a field that selects a formula. It is not traced, so it takes no prior and no grid.

    `inert` lists the options under which the equation is the same as without this field.
    """
    return eqx.field(default=default, static=True, metadata={"key": True, "options": options, "inert": inert}, **field)


def setting() -> Any:
    """Declare a field that sets the equation's shape, and that its class checks. It is not traced."""
    return eqx.field(static=True, metadata={"key": True})


def species_name(**field: Any) -> Any:
    """Declare a field that holds the name of one of the model's species."""
    return eqx.field(static=True, metadata={"key": True, "species": True}, **field)


def consent() -> Any:
    """Declare a key by which a card accepts what would otherwise be refused. The equation stays the same."""
    return choice(True, False, default=False, inert=(True, False), kw_only=True)


class Requirement(NamedTuple):
    """A relation between parameters. `holds` is traced, so scans and samplers can check it point by point."""

    holds: Any
    message: str


class Component(eqx.Module):
    """A part of a model. Its fields are the keys of its table in a run card."""

    role: ClassVar[str]
    """What kind of part it is, as stored fingerprints call it."""
    alternatives: ClassVar[tuple[str, ...]] = ()
    """Fields of which exactly one is given, such as `x_t` and `T_t`."""
    holds_curve: ClassVar[bool] = False
    """Whether a card gives it a `file` or a `function`, for its `read` or `from_function`."""
    cites: ClassVar[tuple[str, ...]] = ()
    """Its sources, for the report: names in report/references.toml, or any other text."""

    @classmethod
    def parameters(cls, keys: Mapping[str, Any] | None = None) -> dict[str, Parameter]:
        """The fields that hold numbers: those declared so, and those simply annotated `float`.

        `keys` are those of its table, for a kind in which they decide how many parameters there are.
        """
        return dict(_declared_parameters(cls))

    @classmethod
    def stands_for(cls, name: str, keys: Mapping[str, Any]) -> list[str]:
        """The parameters for which this one is the default. A prior on it is drawn anew for each of them."""
        return []

    @classmethod
    def instead_of(cls, key: str, keys: Mapping[str, Any]) -> str | None:
        """For a key that this kind lacks and a user might well try: what to tell them."""
        return None

    @property
    def own_parameters(self) -> dict[str, Parameter]:
        """The parameters of this instance."""
        return self.parameters(vars(self))

    @property
    def given_parameters(self) -> dict[str, Any]:
        """The values of those that have one."""
        return {name: value for name in self.parameters() if (value := vars(self)[name]) is not None}

    def requirements(self, model: AnyModel) -> Sequence[Requirement]:
        """What must hold between its parameters and the rest of the model."""
        return ()

    def exponent(self, name: str) -> Any:
        """A coupling's `power`. Override it where that depends on other parameters."""
        return self.parameters()[name].power

    def other_forms(self, model: AnyModel) -> dict[str, Scalar]:
        """The values of those `alternatives` that are not given."""
        return {}


@cache
def _declared_parameters(cls: type[Component]) -> dict[str, Parameter]:
    return {
        field.name: field.metadata.get("parameter", Parameter())
        for field in dataclasses.fields(cls)
        if "parameter" in field.metadata or field.type in (float, "float", Scalar, "Scalar")
    }
