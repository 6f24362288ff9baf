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
"""In GeV. A thermalised species that is heavier is cold, so its lack of a spectrum does not matter."""


def wdm_mass_keV(velocity: Scalar) -> Array:
    """The mass of the thermal warm relic, a two-component fermion with omega_h2 = 0.12, of this rms velocity."""
    mass_T_cubed = DARK_MATTER_OMEGA_H2 / OMEGA_H2_PER_MASS_YIELD * ENTROPY_DENSITY_TODAY * np.pi**2 / (1.5 * ZETA_3)
    return 1e6 * mass_T_cubed**0.25 * jnp.power(FERMI_DIRAC_RMS / velocity, 0.75)


class LymanAlpha(Constraint):
    """Each stable species must be colder than a thermal relic of `wdm_mass_keV` times its share of the dark matter."""

    wdm_mass_keV: Scalar = positive(5.3)

    meaning = "the dark matter is too warm for the Lyman-alpha forest"
    needs = "a momentum spectrum, which this kind of production does not define"
    source = (
        "The rms velocity today is matched to a thermal warm relic's, and that relic's 95% mass limit of "
        "{wdm_mass_keV:g} keV is read as a half-Gaussian in 1/mass. This approximates a fit to the forest itself. Runs "
        "from version 0.2 on scale the limit by the species' share of the dark matter."
    )

    def ratio(self, prediction: Prediction) -> Array | None:
        """The limit shrinks in proportion to the species' share, as in arXiv:2504.06367."""
        ratios = []
        for species, velocity in prediction.velocities.items():
            if velocity is None:
                return None
            share = jnp.exp(jnp.minimum(prediction.log_density(species) - np.log(DARK_MATTER_OMEGA_H2), 0))
            ratios.append(share * self.wdm_mass_keV / wdm_mass_keV(velocity))
        return jnp.stack(ratios)

    def raised(self, prediction: Prediction) -> Array | None:
        """A thermalised species has lost the spectrum that it was born with, so it is not judged."""
        ratio = self.ratio(prediction)
        return None if ratio is None else jnp.any((ratio > 1) & ~_thermalised(prediction))

    def applies(self, prediction: Prediction) -> Requirement:
        masses = jnp.array([prediction.model.particles[species].mass for species in prediction.velocities])
        return Requirement(
            ~jnp.any(_thermalised(prediction) & (masses < COLD_MASS)),
            "thermalises, so freeze-in gives lyman_alpha no spectrum to judge",
        )

    def quantities(self, prediction: Prediction) -> dict[str, Array]:
        """Those of the dark matter. They are NaN if it has thermalised."""
        if (velocity := prediction.velocities[0]) is None:
            return {}
        velocity = jnp.where(prediction.thermalised(0), jnp.nan, velocity)
        return {"rms_velocity": velocity, "wdm_mass_keV": wdm_mass_keV(velocity)}


def _thermalised(prediction: Prediction) -> Array:
    return jnp.stack([prediction.thermalised(species) for species in prediction.velocities])
