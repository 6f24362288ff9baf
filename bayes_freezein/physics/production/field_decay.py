"""Decays of the cosmology's own field, the inflaton or a heavy modulus."""

from collections.abc import Collection
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.errors import InputError
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Requirement, positive
from bayes_freezein.physics.cosmology.field import FieldCosmology
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.base import Line, Production

LINE_WIDTH = 1e-4
"""The field is at rest, so its line has no width. This one, in ln p, lets the spectrum treat it like any other."""


class FieldDecay(Production):
    """R = branching Gamma rho_phi/field_mass, with no inverse process.

    `branching` is the mean number of particles that a decay makes. They come in pairs, each with the energy
    field_mass/2, and the energy that they take from the plasma is neglected.
    """

    field_mass: Scalar = positive(unit="GeV", label=r"m_\phi", typical=1e10)
    branching: Scalar = positive(label=r"\mathrm{Br}", typical=1e-10, power=1.0)

    makes_line = True

    @property
    def neglects_inverse(self) -> bool:
        return False

    def log_rate(self, T: Array, model: Model) -> Array:
        now = model.background
        assert now is not None
        return jnp.log(self.branching) + now.log_field_width + now.log_rho_field - jnp.log(self.field_mass)

    def field_share(self) -> Scalar:
        return self.branching / 2

    def varying(self, names: Collection[str], model: Model) -> Self:
        if not isinstance(model.cosmology, FieldCosmology):
            raise InputError('field_decay needs a cosmology with a field; use kind = "reheating" or "early_matter".')
        return self

    def threshold(self, model: Model) -> Scalar:
        """The plasma supplies no energy. The rate dies with the field, below T_end."""
        assert isinstance(model.cosmology, FieldCosmology)
        return model.cosmology.T_end

    def requirements(self, model: Model) -> list[Requirement]:
        closed = "the decay is closed: field_mass must exceed twice the mass of the species that it makes."
        return [
            Requirement(self.field_mass > 2 * model.mass, closed),
            Requirement(self.branching <= 2, "branching must be at most 2, since a decay makes at most one pair."),
        ]

    def mean_square_momentum(self, T: Array, model: Model) -> Array:
        return jnp.asarray((self.field_mass / 2 - model.mass) * (self.field_mass / 2 + model.mass))

    def spectral_line(self, T: Array, model: Model) -> Line:
        return Line(jnp.sqrt(self.mean_square_momentum(T, model)), jnp.asarray(LINE_WIDTH))

    def momentum_distribution(self, p: Array, T: Array, model: Model) -> Array:
        offset = jnp.log(p / self.spectral_line(T, model).momentum) / LINE_WIDTH
        return jnp.exp(-(offset**2) / 2) / (np.sqrt(2 * np.pi) * LINE_WIDTH)
