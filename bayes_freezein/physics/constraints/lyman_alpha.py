"""The Lyman-alpha forest's limit on how warm the dark matter is.

Limits are published for a thermal warm relic (Iršič et al., arXiv:1702.01764). A species is matched to the relic that
has its rms velocity today, and that relic's mass is compared with the limit. This approximates a fit to the forest.
"""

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
from bayes_freezein.physics.prediction import THERMALISED, Prediction
from bayes_freezein.physics.spectrum import Velocity

_ZETA_5 = 1.0369277551433699
FERMI_DIRAC_RMS = np.sqrt(15 * _ZETA_5 / ZETA_3)
"""The rms p/T of a relativistic Fermi-Dirac distribution: 3.597."""
_KEV_PER_GEV = 1e6
COLD_MASS = 1e-3
"""In GeV. A species without a spectrum, such as one that freezes out, counts as cold if it is heavier."""


def wdm_mass_keV(velocity: Scalar) -> Array:
    """The mass in keV of the thermal warm relic that has this rms p/m today.

    The relic is a two-component fermion with omega_h2 = 0.12. That fixes m T^3, and the velocity fixes T/m.
    """
    mass_T_cubed = DARK_MATTER_OMEGA_H2 / OMEGA_H2_PER_MASS_YIELD * ENTROPY_DENSITY_TODAY * np.pi**2 / (1.5 * ZETA_3)
    return _KEV_PER_GEV * mass_T_cubed**0.25 * jnp.power(FERMI_DIRAC_RMS / velocity, 0.75)


class LymanAlpha(Constraint):
    """Each stable species must be colder than a thermal relic of `wdm_mass_keV` times its share of the dark matter."""

    wdm_mass_keV: Scalar = positive(5.3)

    meaning = "the dark matter, or a part of it, is too warm for the Lyman-alpha forest"
    cites = ("irsic", "mixed_warm")
    needs = "a momentum spectrum, which this kind of production does not define"
    source = (
        "The rms velocity today is matched to a thermal warm relic's, and that relic's 95% mass limit of "
        "{wdm_mass_keV:g} keV is read as a half-Gaussian in 1/mass. This approximates a fit to the forest itself. The "
        "limit shrinks with the species' share of the dark matter."
    )

    def ratio(self, prediction: Prediction) -> Array | None:
        """For each stable species with a spectrum, the least mass allowed over its matching thermal relic's mass.

        The limit shrinks in proportion to the species' share of the dark matter, as in arXiv:2504.06367.
        """
        ratios = []
        for species, velocity in _known_velocities(prediction).items():
            # Back-reaction replaces the spectrum of birth by the plasma's, wholly so once it takes most particles.
            kept = jnp.minimum(jnp.exp(prediction.log_surviving(species)) / THERMALISED, 1)
            rms = kept * velocity.rms + (1 - kept) * _thermal_velocity(prediction, species)
            ratios.append(prediction.share(species) * self.wdm_mass_keV / wdm_mass_keV(rms))
        return jnp.stack(ratios) if ratios else None

    def raised(self, prediction: Prediction) -> Array | None:
        """A species is not flagged if its velocity is only an estimate."""
        if (ratio := self.ratio(prediction)) is None:
            return None
        estimated = jnp.stack([_is_estimate(prediction, *each) for each in _known_velocities(prediction).items()])
        return jnp.any((ratio > 1) & ~estimated)

    def applies(self, prediction: Prediction) -> Requirement:
        unjudged = jnp.asarray(False)
        for species, velocity in prediction.velocities.items():
            freezes_out_cold = prediction.thermalised(species) & ~_decouples_relativistic(prediction, species)
            has_no_spectrum = freezes_out_cold | (velocity is None)
            unjudged |= has_no_spectrum & (prediction.model.particles[species].mass < COLD_MASS)
        for velocity in _known_velocities(prediction).values():
            unjudged |= ~velocity.converges
        return Requirement(
            ~unjudged,
            "has a light species that freezes out cold or has no spectrum, or a species whose rms velocity diverges, "
            "which lyman_alpha cannot judge",
        )

    def quantities(self, prediction: Prediction) -> dict[str, Array]:
        """Each stable species' `rms_velocity` and `wdm_mass_keV`, which are NaN where they are only estimates.

        The names have the species' name in front, except for the dark matter.
        """
        quantities: dict[str, Array] = {}
        for species, velocity in _known_velocities(prediction).items():
            prefix = f"{prediction.history.wiring.names[species]}." if species else ""
            rms = jnp.where(_is_estimate(prediction, species, velocity), jnp.nan, velocity.rms)
            quantities |= {f"{prefix}rms_velocity": rms, f"{prefix}wdm_mass_keV": wdm_mass_keV(rms)}
        return quantities


def _is_estimate(prediction: Prediction, species: int, velocity: Velocity) -> Array:
    """Whether a species' rms velocity cannot be trusted, because it diverges or the species has thermalised."""
    return prediction.thermalised(species) | ~velocity.converges


def _thermal_velocity(prediction: Prediction, species: int) -> Array:
    """The rms p/m today of a relic that left equilibrium while relativistic, whatever diluted it since.

    Its temperature follows from n = dof T^3/pi^2, and its rms momentum is sqrt(12) T. If only the share S of its
    particles survived, it had come within about S^2 of equilibrium.
    """
    particle = prediction.model.particles[species]
    survived = jnp.minimum(jnp.exp(prediction.log_surviving(species)), THERMALISED)
    log_density = prediction.log_yields[species] + np.log(ENTROPY_DENSITY_TODAY) - jnp.log1p(-(survived**2))
    T_today = jnp.exp((log_density + jnp.log(np.pi**2 / particle.dof)) / 3)
    return np.sqrt(12) * T_today / particle.mass


def _decouples_relativistic(prediction: Prediction, species: int) -> Array:
    """Whether a species' inverse reactions have all but ended by the time that T falls to its mass."""
    budget = prediction.budgets[species]
    log_rates = [] if budget.log_single is None else [budget.log_single]
    log_rates += [] if budget.log_pair is None else [budget.log_pair + budget.log_equilibrium]
    is_slow = prediction.model.particles[species].mass > prediction.history.T
    reactions_per_particle = sum(jnp.sum(budget.weights * jnp.exp(log), where=is_slow) for log in log_rates)
    return jnp.asarray(reactions_per_particle) < 1 - THERMALISED


def _known_velocities(prediction: Prediction) -> dict[int, Velocity]:
    """The rms p/m today of each stable species that has a spectrum, by the species' index."""
    return {species: velocity for species, velocity in prediction.velocities.items() if velocity is not None}
