"""Two-body decays of a parent that is in equilibrium with the plasma."""

import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Requirement, choice, positive, real
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.parents import FromParents, Parents
from bayes_freezein.physics.thermal import STATISTICS, Equilibrium


class Decay(FromParents):
    """R = multiplicity g_B m_B^2 Gamma T K1(m_B/T)/(2 pi^2), with K1 generalised to the parent's statistics.

    `width` is the partial width into dark matter, of which each decay makes `multiplicity` particles.
    """

    parent_mass: Scalar = positive(unit="GeV", label="m_B", typical=1e3)
    width: Scalar = positive(unit="GeV", label=r"\Gamma", typical=1e-22, power=1.0)
    statistics: str = choice(*STATISTICS)
    parent_dof: Scalar = positive(1.0, label="g_B")
    multiplicity: int = choice(1, 2, default=1)
    daughter_mass: Scalar | None = real(None, low=0.0, closed=True, unit="GeV", label="m_D")

    @property
    def inverse_order(self) -> int:
        return self.multiplicity

    def other_mass(self, model: Model) -> Scalar:
        """The other daughter's mass: by default zero, or the dark matter's when a decay makes two."""
        return (self.multiplicity - 1) * model.mass if self.daughter_mass is None else self.daughter_mass

    def parents(self, T: Array, model: Model) -> list[Parents]:
        M, m, other = jnp.asarray(self.parent_mass), model.mass, self.other_mass(model)
        momentum = jnp.sqrt((M - m - other) * (M + m + other) * (M - m + other) * (M + m - other)) / (2 * M)
        strength = self.multiplicity * self.parent_dof * M / (2 * jnp.pi**2)
        return [Parents(Equilibrium(self.statistics), M, momentum, strength, jnp.log(self.width))]

    def threshold(self, model: Model) -> Scalar:
        return self.parent_mass

    def requirements(self, model: Model) -> list[Requirement]:
        other = self.other_mass(model)
        return [
            Requirement(
                self.parent_mass > model.mass + other,
                "the decay is closed: parent_mass must exceed the sum of the two daughters' masses.",
            ),
            Requirement(
                self.multiplicity == 1 or other == model.mass,
                "with multiplicity = 2 both daughters are dark matter; leave daughter_mass out.",
            ),
        ]
