"""Flags for a parent that may not behave as its decay channel assumes."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.physics.constants import NOTABLE_SHARE
from bayes_freezein.physics.constraints.base import Flag
from bayes_freezein.physics.prediction import Prediction
from bayes_freezein.physics.spectrum import spectral_lines

NOTABLE_LATE_SHARE = 0.1
BOOST = 0.1
"""A parent's mean p^2/m^2 that, beyond its thermal value, raises its daughters' rms momentum by about 7%."""


class LateDecays(Flag):
    """A parent that is taken to stay in equilibrium must freeze out at last, and what is left of it then decays."""

    meaning = (
        "unless the decay's parent has other, faster decays, those after it freezes out could add 10% or more; "
        "follow it as a [[species]], and name that as the channel's parent"
    )

    def raised(self, prediction: Prediction) -> Array | None:
        model, history, raised = prediction.model, prediction.history, []
        for channel, reaction in zip(model.channels, history.wiring.reactions, strict=True):
            log_late = channel.log_late_yield(history.terms.moment, model.seen_by(channel))
            if log_late is not None:
                log_share = log_late - prediction.budgets[reaction.product].log_total()
                raised.append(log_share > np.log(NOTABLE_LATE_SHARE))
        return jnp.stack(raised).any() if raised else None


class ParentEnergy(Flag):
    """No species acts back on the background. Ten times this share is refused."""

    meaning = "a parent holds over 1% of the plasma's energy before it decays, and its dilution of yields is left out"

    def raised(self, prediction: Prediction) -> Array | None:
        shares = [prediction.energy_share(parent) for parent in prediction.history.wiring.unstable]
        return jnp.stack(shares).max() > NOTABLE_SHARE if shares else None


class BoostedParent(Flag):
    """A parent is given the plasma's temperature, which it may not have if it comes from a much heavier particle."""

    meaning = (
        "a parent is born so fast that, unless it scatters, it decays in flight; "
        "its daughters are then warmer than the spectrum and wdm_mass_keV say"
    )

    def raised(self, prediction: Prediction) -> Array | None:
        model, wiring, moments = prediction.model, prediction.history.wiring, prediction.history.terms.moment
        raised = []
        for index, (channel, reaction) in enumerate(zip(model.channels, wiring.reactions, strict=True)):
            if channel.makes_line and reaction.product in wiring.unstable:
                mass, width = model.particles[reaction.product].mass, prediction.width(reaction.product)
                at_birth = spectral_lines(model, channel, moments).momentum ** 2
                thermal = 12 * moments.T**2 + 3 * mass * moments.T
                redshift = width / (width + 2 * moments.H)  # of p^2 within a lifetime, while radiation dominates
                excess = jnp.sum(prediction.shares[index] * jnp.maximum(at_birth - thermal, 0) * redshift)
                out_of_equilibrium = prediction.log_surviving(reaction.product) > np.log(NOTABLE_LATE_SHARE)
                raised.append((excess > BOOST * mass**2) & out_of_equilibrium)
        return jnp.stack(raised).any() if raised else None
