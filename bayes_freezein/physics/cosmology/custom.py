"""A user's own expansion rate, from a table or a function."""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.errors import InputError
from bayes_freezein.io.files import PathLike
from bayes_freezein.io.tables import read_table
from bayes_freezein.numerics.spline import Spline
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.cosmology.base import Cosmology
from bayes_freezein.physics.model import Model

_SEARCH = np.geomspace(1e-9, 1e19, 20_000)


class Custom(Cosmology):
    """H/H_standard against T, with entropy conserved. Beyond a table's ends its end values hold."""

    table: Spline | None = None
    """ln(H/H_standard) against ln T."""
    function: Callable[[Array], Array] | None = eqx.field(default=None, static=True)
    guides: np.ndarray | None = None
    """The temperatures at which the ratio bends most."""

    holds_curve = True

    @classmethod
    def read(cls, path: PathLike, columns: list[str] | None = None) -> Self:
        """From a table of T and `hubble_ratio`."""
        T, ratio = read_table(path, ("T", "hubble_ratio"), columns)
        if not (ratio > 0).all() or (T > 0).sum() < 2:
            raise InputError(f"{path}: H/H_standard must be positive, in at least two rows with T > 0.")
        log_T, log_ratio = np.log(T[T > 0]), np.log(ratio[T > 0])
        return cls(table=Spline.monotone(log_T, log_ratio), guides=_bends(log_T, log_ratio))

    @classmethod
    def from_function(cls, function: Callable[[Array], Array], **keys: object) -> Self:
        """From a JAX function of one temperature. `keys` are `T_reheat` and `eos`."""
        ratio = np.asarray(jnp.vectorize(function)(_SEARCH), dtype=float)
        if not (ratio > 0).all():
            raise InputError("the expansion function must return H/H_standard > 0 at every temperature.")
        finite = np.isfinite(ratio)
        return cls(function=function, guides=_bends(np.log(_SEARCH[finite]), np.log(ratio[finite])), **keys)  # type: ignore[arg-type]

    def log_hubble_ratio(self, T: Array, model: Model) -> Array:
        if self.table is not None:
            return self.table(jnp.log(T))
        assert self.function is not None
        return jnp.log(self.function(T))

    def features(self, model: Model) -> tuple[Scalar, ...]:
        return tuple(jnp.asarray(self.guides))

    def covers(self, T: Array) -> Array:
        if self.table is None:
            return jnp.asarray(True)
        standard = jnp.abs(self.table(jnp.log(T))) < 1e-3
        return standard | ((jnp.log(T) >= self.table.knots[0]) & (jnp.log(T) <= self.table.knots[-1]))


def _bends(log_T: np.ndarray, log_ratio: np.ndarray, count: int = 12) -> np.ndarray:
    """The corners of the polygon that best follows the curve, so that no narrow feature escapes the solvers."""
    corners = [0, len(log_T) - 1]
    for _ in range(count - 2):
        miss = np.abs(log_ratio - np.interp(log_T, log_T[corners], log_ratio[corners]))
        corners = sorted([*corners, int(miss.argmax())])
    return np.exp(log_T[corners])
