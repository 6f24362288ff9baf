"""What a cosmology provides, and the standard one."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Component, Parameter, positive
from bayes_freezein.physics.eos import equation_of_state

if TYPE_CHECKING:
    from bayes_freezein.physics.model import Model


class Expansion(NamedTuple):
    """How the universe expands at one temperature."""

    log_hubble_ratio: Scalar
    """ln(H/H_standard)."""
    log_e_folds: Scalar
    """ln(dln a/dz), with z = ln(m/T)."""
    log_entropy: Scalar
    """ln of the comoving entropy over its initial value."""
    flow: Array
    """d state/dz."""


class Cosmology(Component):
    """An expansion history. One that conserves entropy needs only its fields and `log_hubble_ratio`."""

    T_reheat: Scalar | None = positive(None, kw_only=True, unit="GeV", label=r"T_\mathrm{reheat}", typical=1e4)
    eos: Any = eqx.field(
        default=None,
        kw_only=True,
        converter=equation_of_state,
        metadata={"parameter": Parameter(low=0.0, label="g_*", typical=100.0)},
    )
    """A built-in table's name, a file, or a constant number of degrees of freedom."""

    @abstractmethod
    def log_hubble_ratio(self, T: Array, model: "Model") -> Scalar:
        """ln(H/H_standard) at one temperature."""

    def features(self, model: "Model") -> tuple[Scalar, ...]:
        """The temperatures at and around which H changes shape. The solvers' panels end there."""
        return ()

    def covers(self, T: Array) -> Array:
        """Whether H is known at this temperature, rather than held from a table's end."""
        return jnp.asarray(True)

    def T_late_reheating(self) -> Scalar | None:
        """For a field that decays into the plasma: where its width is 3H, as limits from nucleosynthesis define it."""
        return None

    def initial_state(self, model: "Model") -> Array:
        """The background's own unknowns at T_reheat. There are none while entropy is conserved."""
        return jnp.zeros(0)

    def T_settled(self, model: "Model") -> Scalar | None:
        """For a background with a state: the temperature below which the state no longer matters."""
        return None

    def conditions(self, T: Array, model: "Model") -> Any:
        """All that `evolve` needs to know of a temperature. A solver may work it out for many steps at once."""
        return self.log_hubble_ratio(T, model), jnp.log(model.eos(T).cooling)

    def evolve(self, conditions: Any, state: Array) -> Expansion:
        """The expansion under those conditions, in a given state."""
        log_hubble_ratio, log_e_folds = conditions
        return Expansion(log_hubble_ratio, log_e_folds, 0.0, state)

    def expansion(self, T: Array, state: Array, model: "Model") -> Expansion:
        """The expansion at one temperature and state."""
        return self.evolve(self.conditions(T, model), state)


class Standard(Cosmology):
    """Radiation domination."""

    def log_hubble_ratio(self, T: Array, model: "Model") -> Scalar:
        return 0.0


def around(T: Scalar, sharpness: Scalar) -> tuple[Scalar, ...]:
    """Panel edges for a crossover at T that is 1/sharpness wide in ln T."""
    return tuple(T * jnp.exp(steps / jnp.maximum(sharpness, 1.0)) for steps in (-14.0, -3.5, 0.0, 3.5, 14.0))
