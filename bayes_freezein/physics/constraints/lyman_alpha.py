"""The Lyman-alpha forest's limit on how warm the dark matter is."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Requirement, positive
from bayes_freezein.physics.constants import (
    DARK_MATTER_OMEGA_H2,
    ENTROPY_DENSITY_TODAY,
    OMEGA_H2_PER_MASS_YIELD,
    ZETA_3,
)
from bayes_freezein.physics.constraints.base import Constraint
from bayes_freezein.physics.prediction import Prediction

FERMI_DIRAC_RMS = np.sqrt(15 * 1.0369277551433699 / ZETA_3)  # rms p/T = sqrt(15 zeta(5)/zeta(3)) = 3.597
COLD_MASS = 1e-3
"""In GeV. A species without a spectrum, such as a thermalised one, counts as cold if it is heavier."""


def wdm_mass_keV(velocity: Scalar) -> Array:
    """The mass of the thermal warm relic, a two-component fermion with omega_h2 = 0.12, of this rms velocity."""
    mass_T_cubed = DARK_MATTER_OMEGA_H2 / OMEGA_H2_PER_MASS_YIELD * ENTROPY_DENSITY_TODAY * np.pi**2 / (1.5 * ZETA_3)
    return 1e6 * mass_T_cubed**0.25 * jnp.power(FERMI_DIRAC_RMS / velocity, 0.75)


class LymanAlpha(Constraint):
    """Each stable species must be colder than a thermal relic of `wdm_mass_keV` times its share of the dark matter."""

    wdm_mass_keV: Scalar = positive(5.3)

    meaning = "the dark matter, or a part of it, is too warm for the Lyman-alpha forest"
    needs = "a momentum spectrum, which this kind of production does not define"
    source = (
        "The rms velocity today is matched to a thermal warm relic's, and that relic's 95% mass limit of "
        "{wdm_mass_keV:g} keV is read as a half-Gaussian in 1/mass. This approximates a fit to the forest itself. Runs "
        "from version 0.2 on scale the limit by the species' share of the dark matter."
    )

    def ratio(self, prediction: Prediction) -> Array | None:
        """The limit shrinks in proportion to the species' share, as in arXiv:2504.06367."""
        ratios = []
        for species, velocity in _known_velocities(prediction).items():
            share = jnp.exp(jnp.minimum(prediction.log_density(species) - np.log(DARK_MATTER_OMEGA_H2), 0))
            ratios.append(share * self.wdm_mass_keV / wdm_mass_keV(velocity))
        return jnp.stack(ratios) if ratios else None

    def raised(self, prediction: Prediction) -> Array | None:
        """A thermalised species has lost the spectrum that it was born with, so it is not judged."""
        if (ratio := self.ratio(prediction)) is None:
            return None
        thermalised = jnp.stack([prediction.thermalised(species) for species in _known_velocities(prediction)])
        return jnp.any((ratio > 1) & ~thermalised)

    def applies(self, prediction: Prediction) -> Requirement:
        unjudged = jnp.asarray(False)
        for species, velocity in prediction.velocities.items():
            has_no_spectrum = prediction.thermalised(species) | (velocity is None)
            unjudged |= has_no_spectrum & (prediction.model.particles[species].mass < COLD_MASS)
        return Requirement(
            ~unjudged, "has a light species that thermalises or has no spectrum, which lyman_alpha cannot judge"
        )

    def quantities(self, prediction: Prediction) -> dict[str, Array]:
        """Each stable species' own, after its name unless it is the dark matter. They are NaN if it has thermalised."""
        quantities: dict[str, Array] = {}
        for species, velocity in _known_velocities(prediction).items():
            prefix = f"{prediction.history.wiring.names[species]}." if species else ""
            velocity = jnp.where(prediction.thermalised(species), jnp.nan, velocity)
            quantities |= {f"{prefix}rms_velocity": velocity, f"{prefix}wdm_mass_keV": wdm_mass_keV(velocity)}
        return quantities


def _known_velocities(prediction: Prediction) -> dict[int, Array]:
    return {species: velocity for species, velocity in prediction.velocities.items() if velocity is not None}
