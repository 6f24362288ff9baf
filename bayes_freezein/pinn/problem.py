"""What the trainer needs to know about a system of equations over a box of parameters."""

import operator
from abc import abstractmethod
from functools import reduce
from typing import Any, NamedTuple

import equinox as eqx
from jax import Array

from bayes_freezein.physics.model import Model
from bayes_freezein.pinn.box import Box
from bayes_freezein.pinn.pieces import Equations


class Case(NamedTuple):
    """One point of the box."""

    u: Any
    edges: Any
    first: Any
    """The unknowns at the first edge."""
    requirements: dict[str, Any]
    """Whether each holds, by the message that says why it must."""
    facts: Any = None
    """Whatever else the problem keeps."""

    @property
    def is_valid(self) -> Any:
        """Whether all the requirements hold."""
        return reduce(operator.and_, self.requirements.values(), True)


class Problem(eqx.Module):
    """An initial value problem for each point of a box."""

    model: Model
    box: Box

    @property
    @abstractmethod
    def equations(self) -> Equations:
        """The part that the loss needs."""

    @property
    @abstractmethod
    def results(self) -> list[int]:
        """The unknowns whose last values must meet the tolerance."""

    @abstractmethod
    def case(self, u: Array) -> Case:
        """The problem at a point of the box's cube."""

    @abstractmethod
    def table(self, case: Case, span: Array, t: Array) -> tuple[Any, Any]:
        """A piece's interval, and its coefficients at each t."""
