"""What Lyman-alpha forests and nucleosynthesis see of a model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.constants import (
    DARK_MATTER_OMEGA_H2,
    ENTROPY_DENSITY_TODAY,
    OMEGA_H2_PER_MASS_YIELD,
    ZETA_3,
)
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model

FERMI_DIRAC_RMS = np.sqrt(15 * 1.0369277551433699 / ZETA_3)  # rms p/T = sqrt(15 zeta(5)/zeta(3)) = 3.597
NOTABLE_INJECTION = 0.1
"""Decays that add this much to the radiation's energy lower N_eff by 0.3 at most, which is about its limit."""


class Limits(NamedTuple):
    """The 95% limits behind the `lyman_alpha` and `bbn` flags."""

    wdm_mass_keV: float = 5.3
    T_min: float = 5.96e-3
    delta_N_eff: float = 0.4


def log_redshift(model: Model, history: History) -> Array:
    """ln(a/a_today) at each of the history's points."""
    log_s = jax.vmap(lambda T: model.eos(T).log_s)(history.T)
    log_later_growth = history.log_dilution - history.terms.expansion.log_entropy
    return (np.log(ENTROPY_DENSITY_TODAY) - log_s - log_later_growth) / 3


def rms_velocity(model: Model, history: History) -> Array | None:
    """The rms of p/m today, without back-reaction. None if a channel defines no spectrum."""
    weights, total = history.channel_shares(), jnp.zeros(())
    for channel, weight in zip(model.channels, weights, strict=True):
        p2 = jax.vmap(channel.mean_square_momentum, (0, None))(history.T, model)
        if p2 is None:
            return None
        total += jnp.sum(weight * p2 * jnp.exp(2 * log_redshift(model, history)))
    return jnp.sqrt(total / sum(weight.sum() for weight in weights)) / model.mass


def wdm_mass_keV(velocity: Scalar) -> Scalar:
    """The mass of the thermal warm relic, a two-component fermion with omega_h2 = 0.12, of this rms velocity."""
    mass_T_cubed = DARK_MATTER_OMEGA_H2 / OMEGA_H2_PER_MASS_YIELD * ENTROPY_DENSITY_TODAY * np.pi**2 / (1.5 * ZETA_3)
    return 1e6 * mass_T_cubed**0.25 * (FERMI_DIRAC_RMS / velocity) ** 0.75


def warmth(velocity: Scalar, log_omega_h2: Scalar, limits: Limits) -> Array:
    """The Lyman-alpha limit on the thermal relic's mass, over that mass: above 1 is excluded.

    The limit shrinks in proportion to the species' share of the dark matter, as in arXiv:2504.06367.
    """
    share = jnp.exp(jnp.minimum(log_omega_h2 - np.log(DARK_MATTER_OMEGA_H2), 0))
    return share * limits.wdm_mass_keV / wdm_mass_keV(velocity)


def delta_N_eff(history: History) -> Array:
    """The neutrino species that would change H at 1 MeV as much: (43/7)((H/H_standard)^2 - 1)."""
    return 43 / 7 * jnp.expm1(jnp.minimum(2 * history.log_hubble_ratio_at_bbn, 600.0))


def bbn_ratios(model: Model, history: History, limits: Limits) -> Array:
    """Each quantity that nucleosynthesis bounds, over its limit: above 1 is excluded.

    They are the size of Delta N_eff, and the lifetime, which goes as 1/T^2, of whatever heats the plasma.
    """
    ratios = [jnp.abs(delta_N_eff(history)) / limits.delta_N_eff]
    if (T_reheat := model.cosmology.T_reheat) is not None:
        ratios.append(jnp.asarray((limits.T_min / T_reheat) ** 2))
    if (T_decay := model.cosmology.T_late_reheating()) is not None:
        # The limit is for a field that dominates. One that adds little to the plasma does no harm, however late.
        injected = jnp.expm1(4 / 3 * history.log_dilution)
        ratios.append(jnp.minimum((limits.T_min / T_decay) ** 2, injected / NOTABLE_INJECTION))
    return jnp.stack(ratios)
