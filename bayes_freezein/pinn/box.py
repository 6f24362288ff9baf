"""The parameter ranges of a network, as the cube [-1, 1]^D."""

import dataclasses
import math
from collections.abc import Mapping
from itertools import product
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.cache.traced import cached_jit
from bayes_freezein.errors import InputError, unknown
from bayes_freezein.physics.boltzmann import background_of
from bayes_freezein.physics.model import Model

_GENTLE_BEND = 10.0  # in d^2 ln H/d(ln T)^2; a crossover that is a tenth of an e-fold wide has about this much
_BEND_STEP = 1e-3  # in ln T
_OVERHANG = 1.02
ROUNDING = 1e-9
"""So that a range's own ends count as inside, however they were converted."""


class Box(eqx.Module):
    """Ranges of parameters, positive ones in their logarithm. A single problem has the box with none."""

    names: tuple[str, ...] = eqx.field(static=True)
    logarithmic: tuple[bool, ...] = eqx.field(static=True)
    inputs: tuple[int, ...] = eqx.field(static=True)
    """The axes that the subnetworks see: all but a coupling that only scales the source and the envelope."""
    limits: NDArray
    """Shape (D, 2), in the parameters' own units."""
    gentle: bool = eqx.field(static=True, default=False)
    """Whether the expansion rate bends so slowly, throughout the box, that it needs no panels of its own."""

    @classmethod
    def of(cls, model: Model, ranges: Mapping[str, tuple[float, float]]) -> Self:
        """The box of valid ranges."""
        known = model.parameters()
        for name, (low, high) in ranges.items():
            if name not in known:
                raise unknown("parameter", name, known)
            if not (math.isfinite(low) and math.isfinite(high) and low < high):
                raise InputError(f"{name} has the range [{low:g}, {high:g}]; give finite limits, the lower first.")
            if not (known[name].allows(low) and known[name].allows(high)):
                raise InputError(f"{name} has the range [{low:g}, {high:g}] but must be {known[name].domain()}.")
        names = tuple(sorted(ranges))
        inputs = tuple(i for i, name in enumerate(names) if not (model.is_linear and known[name].power))
        limits = np.array([ranges[name] for name in names], dtype=float).reshape(-1, 2)
        box = cls(names, tuple(known[name].positive for name in names), inputs, limits)
        if inputs and not model.cosmology.has_state:
            return dataclasses.replace(box, gentle=float(_sharpest_bend(box, uniform(model))) <= _GENTLE_BEND)
        return box

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Each parameter's limits."""
        limits = np.asarray(self.limits).tolist()
        return {name: (low, high) for name, (low, high) in zip(self.names, limits, strict=True)}

    def of_cosmology(self, model: Model) -> "Box":
        """The box of those parameters on which the background depends."""
        own = model.cosmology.own_parameters
        return Box.of(model, {name: limits for name, limits in self.ranges.items() if name in own})

    def sample(self, count: int, rng: np.random.Generator) -> NDArray:
        """Random points of the cube."""
        return crowded((count, len(self.names)), rng)

    def corners(self) -> NDArray:
        """The cube's corners."""
        return np.array(list(product((-1.0, 1.0), repeat=len(self.names))))

    def place(self, model: Model, u: Array) -> Model:
        """The model at a point of the cube."""
        return model.replace(self.values(u))

    def values(self, u: Any) -> dict[str, Any]:
        """The parameters at a point. For many points, `u` has a column for each."""
        values = {}
        for i, (name, logarithmic) in enumerate(zip(self.names, self.logarithmic, strict=True)):
            (low, high), share = self.limits[i], (u[i] + 1) / 2
            values[name] = low * (high / low) ** share if logarithmic else low + (high - low) * share
        return values

    def locate(self, model: Model) -> Array:
        """The model's point, which lies outside the cube if the model is outside the ranges."""
        values = model.other_forms() | model.values()
        return jnp.array([self._coordinate(name, values[name], jnp) for name in self.names], dtype=float)

    def covers(self, name: str, value: Any, xp: Any = np) -> Any:
        """Whether a parameter's value, or each of an array's, lies in its range. Pass `jax.numpy` to trace it."""
        return abs(self._coordinate(name, value, xp)) <= 1 + ROUNDING

    def _coordinate(self, name: str, value: Any, xp: Any) -> Any:
        axis = self.names.index(name)
        low, high = self.limits[axis]
        share = xp.log(value / low) / xp.log(high / low) if self.logarithmic[axis] else (value - low) / (high - low)
        return 2 * share - 1


def crowded(shape: tuple[int, int], rng: np.random.Generator) -> NDArray:
    """Rows of points of a cube. A fit is worst at its borders, so half of them crowd there, and a few lie on them."""
    u = rng.uniform(-1, 1, shape)
    u[: len(u) // 2] = np.clip(_OVERHANG * np.sin(np.pi / 2 * u[: len(u) // 2]), -1, 1)
    return u


def uniform(model: Model) -> Model:
    """The model with every number a float64 array, so that how a number was typed never recompiles."""
    return jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf, dtype=float), model))


@cached_jit
def _sharpest_bend(box: Box, model: Model) -> Array:
    """The largest curvature of ln(H/H_standard) at the cosmology's features, over the corners. A kink's is huge."""

    def at_corner(u: Array) -> Array:
        background = background_of(box.place(model, u))

        def log_ratio(clock: Array) -> Array:
            return jnp.asarray(background.at(clock, background.initial_state()).log_hubble_ratio, float)

        clocks = background.clock(jnp.array(background.features(), dtype=float))
        before, at, after = (jax.vmap(log_ratio)(clocks + side * _BEND_STEP) for side in (-1, 0, 1))
        return jnp.abs(before - 2 * at + after).max(initial=0) / _BEND_STEP**2

    return jax.vmap(at_corner)(jnp.asarray(box.corners())).max()
