"""The particles whose abundances are followed."""

from collections.abc import Collection

import jax.numpy as jnp
from jax import Array

from bayes_freezein.errors import InputError
from bayes_freezein.numerics.bessel import k2e
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import AnyModel, Component, Requirement, choice, positive


class Species(Component):
    """A particle with a yield of its own. It is stable, and part of the dark matter, unless it is a decay's parent.

    Args:
        mass: In GeV.
        dof: All its states, antiparticles too.
        self_conjugate: Whether it is its own antiparticle. With one state it must be.
    """

    mass: Scalar = positive(unit="GeV", label="m", typical=100.0)
    dof: Scalar = positive(1.0, label="g")
    self_conjugate: bool | None = choice(True, False, default=None, inert=(True,))

    role = "species"

    def annihilating_share(self) -> float:
        """The share of its pairs that can annihilate: all, or the half that hold a particle and an antiparticle."""
        return 0.5 if self.self_conjugate is False else 1.0

    def require_conjugacy(self, varied: Collection[str]) -> None:
        """For rates that depend on `self_conjugate`: refuse to guess it. `varied` names the parameters that vary."""
        if self.self_conjugate is None and ("dof" in varied or self.dof > 1):
            raise InputError(
                f"with dof above 1 this rate needs self_conjugate in {self._table()}: true for a Majorana fermion or "
                "a real boson, false for a Dirac fermion or a complex boson.\n"
                "Then only a particle and an antiparticle annihilate, which halves the rate; dof counts both."
            )

    def requirements(self, model: AnyModel) -> list[Requirement]:
        if self.self_conjugate is not False:
            return []
        message = "dof counts antiparticles too, so self_conjugate = false needs 2 or more: 4 for a Dirac fermion."
        return [Requirement(self.dof >= 2, message)]

    def log_equilibrium_density(self, T: Scalar) -> Array:
        """ln n_eq, with n_eq = dof m^2 T K2(m/T)/(2 pi^2)."""
        x = self.mass / T
        return jnp.log(self.dof * x**2 * k2e(x) / (2 * jnp.pi**2)) + 3 * jnp.log(T) - x

    def _table(self) -> str:
        return "the [[species]] that it makes"


class DarkMatter(Species):
    """The stable species that every model has, and that a channel makes unless it names another."""

    role = "darkmatter"

    def _table(self) -> str:
        return "[dark_matter]"
