"""The solvers as functions that `jit`, `vmap` and `grad` pass through, for samplers and users' own models."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics import kronrod
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers import quadrature
from bayes_freezein.solvers.solution import Solution, solution


class Engine(eqx.Module):
    """A solver at a fixed effort."""

    lanes: ClassVar[int | None] = None
    """How many points to evaluate together, if not the default."""
    compiled: ClassVar[bool] = True
    """False if it calls back into Python, where threads gain nothing and every call is dear."""

    def sample(self, model: Model) -> History:
        """The history that goes with a solve."""
        return quadrature.sample(model)

    @abstractmethod
    def __call__(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        """The yield of `model` with `values`, which alone carry derivatives. `history` is that model's."""


class QuadratureEngine(Engine):
    """The quadrature at one level."""

    level: int = eqx.field(static=True)

    def sample(self, model: Model) -> History:
        return quadrature.sample(model, self.level)

    def __call__(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        return quadrature.integrate(history, self.level)


class LeanEngine(QuadratureEngine):
    """Only the Gauss rule within the quadrature, with no back-reaction and no error estimate.

    The full quadrature's error estimate is this rule's error, so it tells where this, at a third of the cost, will do.
    """

    def sample(self, model: Model) -> History:
        return quadrature.sample(model, self.level, kronrod.GAUSS)

    def __call__(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        return solution(history.log_free_yield(), 0.0)


class OdeEngine(Engine):
    """One adaptive solve. Its error is the tolerance asked for, not a measurement."""

    tolerance: float
    stiff: bool = eqx.field(static=True)

    lanes = 1  # points take unequal work

    def __call__(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        from bayes_freezein.solvers import ode

        def primal(bound: Any, vector: Array) -> Array:
            return ode.log_yield(bound[0].replace(dict(zip(values, vector, strict=True))), bound[1], self.stiff)

        def with_gradient(bound: Any, vector: Array) -> Array:
            gradient, value = jax.jacfwd(lambda vector: (primal(bound, vector),) * 2, has_aux=True)(vector)
            return jnp.append(value, gradient)

        return _differentiable(primal, with_gradient, (model, self.tolerance), values, self.tolerance)


class BdfEngine(Engine):
    """One solve by SciPy through a callback, with gradients from the sensitivity equations."""

    tolerance: float

    lanes, compiled = 16, False

    def __call__(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        from bayes_freezein.solvers import bdf

        def on_host(names: tuple[str, ...], bound: Any, vector: Any) -> Any:
            *batch, size = vector.shape
            model, tolerance = jax.tree.map(lambda leaf: np.asarray(leaf)[(0,) * len(batch)], bound)
            points = dict(zip(values, np.asarray(vector).reshape(math.prod(batch), size).T, strict=True))
            # A lone solve needs no room for a second one to be compared with.
            return bdf.log_yields(model, points, 30 * float(tolerance), names).reshape(*batch, -1)

        def call(names: tuple[str, ...], bound: Any, vector: Array) -> Array:
            shape = jax.ShapeDtypeStruct((1 + len(names),), jnp.float64)
            return jax.pure_callback(partial(on_host, names), shape, bound, vector, vmap_method="expand_dims")

        return _differentiable(
            lambda *inputs: call((), *inputs)[0],
            partial(call, tuple(values)),
            (model, self.tolerance),
            values,
            self.tolerance,
        )


class NetworkEngine(Engine):
    """A parametric PINN: anything with a traceable `solution(model)`."""

    network: Any

    def __call__(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        return self.network.solution(model.replace(values))


def _differentiable(
    primal: Callable[[Any, Array], Array],
    with_gradient: Callable[[Any, Array], Array],
    bound: Any,
    values: Mapping[str, Array],
    tolerance: float,
) -> Solution:
    """A solve whose gradient is computed on the way forward, so that reverse mode works through it too."""
    function = jax.custom_jvp(primal)

    @function.defjvp
    def derivative(primals: Any, tangents: Any) -> tuple[Array, Array]:
        result = with_gradient(*primals)
        return result[0], result[1:] @ tangents[1]

    return solution(function(bound, jnp.array(list(values.values()), dtype=float)), tolerance / 2)
