"""What the trainer needs to know about a system of equations over a box of parameters."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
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

    def cases(self, u: Any) -> Case:
        """`case` for each row of `u`."""
        return self.compiled(_cases)(self, u)

    def tables(self, cases: Case, span: Any, t: Any) -> tuple[Any, Any]:
        """`table` for each case."""
        return jax.device_get(self.compiled(_tables)(self, cases, span, t))

    def compiled(self, function: Callable, *static: str) -> Callable:
        """A single problem runs for milliseconds, so optimising its machine code costs more than it saves."""
        return _compiled(function, static, is_optimised=bool(self.box.inputs))


@cache
def _compiled(function: Callable, static: tuple[str, ...], is_optimised: bool) -> Callable:
    jit = partial(jax.jit, compiler_options=None if is_optimised else {"xla_backend_optimization_level": 0})
    return jit(function, static_argnames=static)


def _cases(problem: Problem, u: Array) -> Case:
    return jax.vmap(problem.case)(u)


def _tables(problem: Problem, cases: Case, span: Array, t: Array) -> tuple[Any, Any]:
    return jax.vmap(problem.table, (0, None, None))(cases, span, t)
