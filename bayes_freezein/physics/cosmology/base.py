"""What a cosmology provides, and the standard one."""

from abc import abstractmethod
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.background import Adiabatic, Background, Eternal
from bayes_freezein.physics.component import AnyModel, Component, Parameter, Requirement, positive, real
from bayes_freezein.physics.eos import LARGEST_PULL, equation_of_state


class ExpansionHistory(Component):
    """The [cosmology] of a card: a plasma, and whatever else decides how the universe expands."""

    eos: Any = eqx.field(
        default=None,
        kw_only=True,
        converter=equation_of_state,
        metadata={"parameter": Parameter(low=0.0, label="g_*", typical=100.0)},
    )
    """A built-in table's name, a file, or a constant number of degrees of freedom."""
    eos_pull: Scalar | None = real(None, kw_only=True, label=r"\mathrm{eos\ pull}", typical=0.0)
    """The shift of the default table's g(T), in units of its published error."""

    role = "cosmology"
    has_state: ClassVar[bool] = False
    """Whether its background has unknowns of its own to integrate."""

    @abstractmethod
    def background_equations(self, model: AnyModel) -> Background:
        """Its equations."""

    def covers(self, T: Array) -> Array:
        """Whether H is known at this temperature, rather than held from a table's end."""
        return jnp.asarray(True)

    def requirements(self, model: AnyModel) -> list[Requirement]:
        if self.eos_pull is None:
            return []
        message = f"eos_pull is in units of the published error, and must lie within +-{LARGEST_PULL:g}."
        return [Requirement(jnp.abs(self.eos_pull) <= LARGEST_PULL, message)]


class Cosmology(ExpansionHistory):
    """An expansion history that conserves entropy. A subclass needs only its fields and `log_hubble_ratio`."""

    T_reheat: Scalar | None = positive(None, kw_only=True, unit="GeV", label=r"T_\mathrm{reheat}", typical=1e4)

    @abstractmethod
    def log_hubble_ratio(self, T: Array, model: AnyModel) -> Scalar:
        """ln(H/H_standard) at one temperature."""

    def features(self, model: AnyModel) -> tuple[Scalar, ...]:
        """The temperatures at and around which H changes shape. The solvers' panels end there."""
        return ()

    def background_equations(self, model: AnyModel) -> Background:
        return Eternal(model) if self.T_reheat is None else Adiabatic(model)


class Standard(Cosmology):
    """Radiation domination."""

    def log_hubble_ratio(self, T: Array, model: AnyModel) -> Scalar:
        return 0.0


def around(T: Scalar, sharpness: Scalar) -> tuple[Scalar, ...]:
    """Panel edges for a crossover at T that is 1/sharpness wide in ln T."""
    return tuple(T * jnp.exp(steps / jnp.maximum(sharpness, 1.0)) for steps in (-14.0, -3.5, 0.0, 3.5, 14.0))
