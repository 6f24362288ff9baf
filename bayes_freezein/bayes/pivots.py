"""Coordinates that straighten the ridge which one datum leaves.

One parameter, the pivot, is replaced by epsilon: its distance from the ridge, in units of the ridge's width,
at the current values of the others. This is a shear, so its Jacobian is that width, exactly, whether or not the
ridge was located exactly. A poor location costs only efficiency.
"""

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.bayes.priors import Axis
from bayes_freezein.numerics.roots import safeguarded_newton
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers.interface import HOPELESS, Solver

_STEP = 1e-3  # for slopes, in the free coordinate
_ROOT_TOLERANCE = 1e-3  # loose, because two more Newton steps follow


class Placement(NamedTuple):
    """Where the pivots lie."""

    free: Array
    """Their free coordinates, which may lie beyond the priors' bounds."""
    log_jacobian: Array
    history: History | None
    """The model's history there, if finding the ridge yielded it."""


class Pivot(eqx.Module):
    """A way to find the ridge."""

    names: tuple[str, ...] = eqx.field(static=True)
    solver: Solver
    log_observed: Scalar
    width: Scalar
    """The datum's relative error."""

    @abstractmethod
    def place(self, model: Model, axes: Mapping[str, Axis], values: Mapping[str, Array], u: Array) -> Placement:
        """The pivots, given the other parameters' `values` and the pivots' own coordinates `u`."""

    @abstractmethod
    def bounds(self, axes: Mapping[str, Axis]) -> Array:
        """For each pivot, the ends of its free coordinate."""

    def _thickness(self, axis: Axis, slope: Scalar) -> Array:
        return 1 / jnp.hypot(slope / self.width, 1 / axis.free[1])


class Couplings(Pivot):
    """Every channel's coupling is free. Scaling them together scales the rate, so one history serves.

    The first coupling is the pivot proper, and the others are given by their rates relative to it.
    """

    corrections: int = eqx.field(static=True)
    """How often the ridge is corrected for back-reaction. Zero where that is too weak to move it."""

    def bounds(self, axes: Mapping[str, Axis]) -> Array:
        return jnp.stack([axes[name].free_bounds(jnp) for name in self.names])

    def place(self, model: Model, axes: Mapping[str, Axis], values: Mapping[str, Array], u: Array) -> Placement:
        exponents = ChainMap(*model.replace(values).couplings())
        power = jnp.array([exponents[name] for name in self.names])
        centre, spread = jnp.stack([axes[name].free for name in self.names]).T
        scale = jnp.hypot(spread, spread[0] * power[0] / power)[1:]
        start = [centre[0], *(centre[1:] + scale * u[1:])]
        couplings = {name: axes[name].facts.value(free, jnp) for name, free in zip(self.names, start, strict=True)}
        point = model.replace({**values, **couplings})
        history = _sample(self.solver, model, {**values, **couplings})
        free_root = self.log_observed - point.total_log_omega_h2(history.log_free_yields())

        def correct(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
            """Measure what back-reaction takes from ln Y, and solve as if that were proportional to the rate."""
            boosted = history.boosted(carry[0], model)
            solved = point.total_log_omega_h2(self.solver.solve(model, values, boosted).log_yields)
            loss = jnp.clip(point.total_log_omega_h2(boosted.log_free_yields()) - solved, 0, 0.3)
            boost = carry[0]
            for _step in range(2):
                grown = loss * jnp.exp(boost - carry[0])
                slope = jnp.maximum(1 - grown, 0.3)
                boost += (free_root + grown - boost) / slope
            return (boost, slope), None

        boost, slope = free_root, jnp.ones(())
        if self.corrections:
            (boost, slope), _ = jax.lax.scan(correct, (boost, slope), length=self.corrections)
        thickness = self._thickness(axes[self.names[0]], slope * power[0])
        boost += jnp.abs(power[0]) * thickness * u[0]
        return Placement(
            jnp.stack(start) + boost / power, jnp.log(thickness) + jnp.log(scale).sum(), history.boosted(boost, model)
        )


@jax.custom_vjp
def _sample(solver: Solver, model: Model, values: dict[str, Array]) -> History:
    """A history whose derivative, which costs five times its value, is skipped where nothing depends on it.

    That is usual: along the ridge, with a prior that is flat in the pivot, the density is the other priors'.
    """
    return solver.sample(model.replace(values))


def _sample_backward(arguments: tuple[Solver, Model, dict[str, Array]], cotangent: History) -> tuple[None, None, Any]:
    solver, model, values = arguments
    sizes = [jnp.abs(leaf).max(initial=0) for leaf in jax.tree.leaves(cotangent) if leaf.dtype == float]

    def exact() -> dict[str, Array]:
        return jax.vjp(lambda values: solver.sample(model.replace(values)), values)[1](cotangent)[0]

    return (
        None,
        None,
        jax.lax.cond(jnp.array(sizes).max() < 1e-9, lambda: jax.tree.map(jnp.zeros_like, values), exact),
    )


_sample.defvjp(lambda *arguments: (_sample(*arguments), arguments), _sample_backward)


class Root(Pivot):
    """Any parameter in which the density is monotonic near the ridge. Newton's method finds it."""

    typical_slope: Scalar
    """Of ln omega_h2 in the free coordinate, with its sign."""
    limits: NDArray
    """The ends of the range in which the prior is not negligible."""

    def bounds(self, axes: Mapping[str, Axis]) -> Array:
        return jnp.asarray(self.limits)[None]

    def place(self, model: Model, axes: Mapping[str, Axis], values: Mapping[str, Array], u: Array) -> Placement:
        (name,), ((low, high),) = self.names, self.bounds(axes)
        axis, sign = axes[name], jnp.sign(self.typical_slope)
        step = jnp.minimum(_STEP, 1e-2 * (high - low))
        low, high = low + step, high - step

        def miss_and_slope(values: Mapping[str, Array], free: Array) -> tuple[Array, Array]:
            def miss(free: Array) -> Array:
                moved = {**values, name: axis.facts.value(free, jnp)}
                point = model.replace(moved)
                history = self.solver.sample(point)
                log_yields, error = self.solver.solve(model, moved, history)
                return point.total_log_omega_h2(jnp.where(error < HOPELESS, log_yields, history.log_free_yields()))

            below, above = jax.vmap(miss)(free + step * np.array([-1.0, 1.0])) - self.log_observed
            return (below + above) / 2, sign * jnp.maximum(sign * (above - below) / (2 * step), 1e-9)

        def correct(free: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            miss, slope = miss_and_slope(values, free)
            newton = free - miss / slope
            # Beyond the prior's end the ridge is only extrapolated. Far out that is compressed, lest a shallow slope
            # make a steep wall; close by it must not be, or the density would jump at the end.
            inside, reach = jnp.clip(newton, low, high), axis.free[1] + 10 * self._thickness(axis, slope)
            return inside, (inside + reach * jnp.arcsinh((newton - inside) / reach), slope)

        held_miss_and_slope = partial(miss_and_slope, jax.lax.stop_gradient(values))
        root = safeguarded_newton(held_miss_and_slope, axis.free[0], low, high, sign=sign, tolerance=_ROOT_TOLERANCE)
        # Two more steps carry the derivatives: of the root, and then of the slope there.
        _, (centres, slopes) = jax.lax.scan(correct, jax.lax.stop_gradient(root), length=2)
        thickness = self._thickness(axis, slopes[-1])
        return Placement(centres[-1] + sign * thickness * u, jnp.log(thickness), None)
