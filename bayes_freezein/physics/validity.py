"""Whether a result can be taken at face value: its flags, and the reasons to refuse it."""

from collections import defaultdict
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import constraints
from bayes_freezein.physics.component import Requirement
from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.constraints import Limits
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model

FLAGS = {
    "thermalised": "back-reaction changes the yield by more than 10%, so this is not pure freeze-in",
    "uv_sensitive": "the yield depends on when the history starts: 1% or more per e-fold of T_reheat",
    "bbn": "the cosmology conflicts with nucleosynthesis",
    "lyman_alpha": "the dark matter is too warm for the Lyman-alpha forest",
    "eos_range": "more than 1% of the yield is made beyond the table of the equation of state or of H(T)",
    "eft_cutoff": "the plasma or the dark matter pair is above the effective operator's scale",
    "second_solution": "another value also gives the observed density",
    "prior_dominated": "the data leave a parameter's posterior close to its prior",
}
NOTABLE_SHARE = 0.01


class Diagnosis(NamedTuple):
    """What a history tells besides the yield."""

    flags: dict[str, Array]
    quantities: dict[str, Array]
    """`delta_N_eff` and `dilution`, and where the kinds define a spectrum `rms_velocity` and `wdm_mass_keV`."""


def diagnose(model: Model, history: History, log_yield: Scalar, limits: Limits) -> Diagnosis:
    """The flags and quantities of a model whose solved yield, with back-reaction, is `log_yield`."""
    share = sum(history.channel_shares())
    thermalised = log_yield - history.log_free_yield() < np.log(0.9) - 1e-13 * jnp.abs(log_yield)
    at_start = jnp.exp(jnp.maximum(history.start.log_source, history.start.W) - history.log_peak) / history.total()
    known = jax.vmap(lambda T: model.eos.covers(T) & model.cosmology.covers(T))(history.T)
    flags = {
        "thermalised": thermalised,
        "uv_sensitive": (at_start > NOTABLE_SHARE) & (log_yield - history.log_free_yield() > np.log(NOTABLE_SHARE)),
        "bbn": jnp.any(constraints.bbn_ratios(model, history, limits) > 1),
        "eos_range": jnp.sum(share * ~known) > NOTABLE_SHARE,
    }
    if cutoffs := [cutoff for channel in model.channels if (cutoff := channel.cutoff(model)) is not None]:
        cutoff, T_reheat = jnp.min(jnp.array(cutoffs)), model.cosmology.T_reheat
        too_hot = jnp.sum(share * (cutoff < history.T)) > NOTABLE_SHARE if T_reheat is None else T_reheat > cutoff
        flags["eft_cutoff"] = too_hot | (2 * model.mass > cutoff)
    quantities = {"delta_N_eff": constraints.delta_N_eff(history), "dilution": jnp.exp(history.log_dilution)}
    if (velocity := constraints.rms_velocity(model, history)) is not None:
        quantities |= {"rms_velocity": velocity, "wdm_mass_keV": jnp.asarray(constraints.wdm_mass_keV(velocity))}
        flags["lyman_alpha"] = (constraints.warmth(velocity, model.log_omega_h2(log_yield), limits) > 1) & ~thermalised
    return Diagnosis(flags, quantities)


def input_requirements(model: Model, history: History) -> list[Requirement]:
    """What must hold for the model to define a yield at all."""
    in_doubt: dict[str, Scalar] = defaultdict(float)
    for channel, share in zip(model.channels, history.channel_shares(), strict=True):
        for message, doubted in jax.vmap(channel.doubts, (0, None))(history.T, model).items():
            in_doubt[message] += jnp.sum(share * doubted)
    return [
        *model.requirements(),
        Requirement(
            ~jnp.isnan(history.total()),
            "the production or expansion rate is not a number at some temperature; "
            "check that it is positive and finite.",
        ),
        Requirement(
            history.start.converges,
            "the yield diverges as the history starts ever hotter; set T_reheat under [cosmology].",
        ),
        Requirement(history.log_peak > LOG_ZERO / 2, "the production rate is zero throughout the history."),
        *(Requirement(share < NOTABLE_SHARE, message) for message, share in in_doubt.items()),
        Requirement(
            history.source()[-1] < 1e-6 * history.total(),
            "production never ends: the rate must fall faster than s H at low temperature.",
        ),
    ]


def stays_feeble(model: Model, history: History) -> Requirement:
    """A rate without an inverse process is only right if Y stays far below Y_eq while it is producing."""
    shares = zip(model.channels, history.channel_shares(), strict=True)
    one_way = [share for channel, share in shares if channel.inverse_order is None]
    holds = jnp.asarray(True)
    if one_way and model.conventions.window is None:
        log_Y = history.log_peak + jnp.log(history.total() * jnp.cumsum(sum(history.channel_shares())) + 1e-300)
        holds = jnp.sum(sum(one_way) * (log_Y - history.terms.log_equilibrium > np.log(0.1))) < 0.1
    return Requirement(
        holds,
        "the yield nears equilibrium while production goes on, and this rate has no inverse process; "
        "weaken it, or give it as a cross section.",
    )
