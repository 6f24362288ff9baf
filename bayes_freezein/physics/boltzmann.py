"""The Boltzmann equation that every solver integrates.

The clock is z = ln(m/T), and the unknown is W = ln Y (the paper's Eq. 13), where Y counts particles per unit
of the *initial* entropy:

    dY/dz = source - single Y - pair Y^2,      source = R dt/dz a^3/S_initial

The last two terms are the back-reaction. A cosmology that injects entropy adds its own `state` to the
unknowns, and today's yield is the final Y over the entropy's growth. For the paper's rate this is Eq. 18 or 33.
Every function takes one z; use `jax.vmap` for many.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.cosmology.base import Expansion
from bayes_freezein.physics.model import Model

HOT_E_FOLDS = 40.0
"""Without T_reheat, how far above every scale of the model the integration starts."""
LEAST_CONVERGENT_SLOPE = 0.02
"""Without T_reheat, the source must fall at least as T to minus this power."""
FINAL_X = 1e7
"""Threshold over T at the end. Annihilations after that change a thermal relic by a few parts in 1e6."""
TIGHT_COUPLING = 1e6
"""A faster relaxation, per e-fold, holds Y at Y_eq just the same, and would only amplify rounding errors."""

# Panel edges: in ln(scale/T) around each scale of a rate, and in e-folds of the source after the start.
_AROUND_SCALE = np.array([-15.0, -6.0, -2.3, -0.1, 1.4, 2.4, 3.2, 4.2])
_AFTER_START = np.array([1.2, 4.0, 11.0, 32.0])


class Terms(NamedTuple):
    """The logarithms of the equation's coefficients at one z. A term that the model lacks is None."""

    log_source: Array
    log_single: Array | None
    log_pair: Array | None
    log_equilibrium: Array
    log_channel_sources: tuple[Array, ...]
    expansion: Expansion


def temperature(model: Model, z: Scalar) -> Array:
    """T at clock z."""
    return jnp.exp(jnp.log(model.mass) - z)


def clock(model: Model, T: Scalar) -> Array:
    """z at temperature T."""
    return jnp.log(model.mass) - jnp.log(T)


def terms(model: Model, z: Scalar, state: Array) -> Terms:
    """The equation's coefficients, given the cosmology's state (empty unless it injects entropy)."""
    T = temperature(model, z)
    expansion = model.cosmology.expansion(T, state, model)
    log_volume = expansion.log_entropy - model.eos(T).log_s
    log_time = expansion.log_e_folds - model.log_standard_hubble(T) - expansion.log_hubble_ratio
    sources = tuple(
        jnp.maximum(channel.log_rate(T, model), LOG_ZERO) + log_volume + log_time for channel in model.channels
    )
    log_equilibrium = model.dark_matter.log_equilibrium_density(T) + log_volume

    def log_loss(order: int) -> Array | None:
        reversed_ = [s for s, c in zip(sources, model.channels, strict=True) if c.inverse_order == order]
        return reduce(jnp.logaddexp, reversed_) - order * log_equilibrium if reversed_ else None

    return Terms(reduce(jnp.logaddexp, sources), log_loss(1), log_loss(2), log_equilibrium, sources, expansion)


def growth(terms: Terms, W: Scalar) -> Array:
    """dW/dz."""
    losses = [loss + n * W for n, loss in enumerate((terms.log_single, terms.log_pair)) if loss is not None]
    if not losses:
        return _exp(terms.log_source - W)
    slowdown = jnp.maximum(terms.log_source - terms.log_equilibrium - np.log(TIGHT_COUPLING), 0)
    return _exp(terms.log_source - W - slowdown) - sum(_exp(loss - slowdown) for loss in losses)


def span(model: Model) -> tuple[Array, Array]:
    """The first and the last z."""
    if window := model.conventions.window:
        return jnp.log(window.x_start), jnp.log(window.x_end)
    if model.cosmology.T_reheat is None:
        scales = [scale for channel in model.channels for scale in channel.scales(model)]
        scales += [model.mass, *model.cosmology.features(model)]
        start = clock(model, jnp.max(jnp.array(scales))) - HOT_E_FOLDS
    else:
        start = clock(model, model.cosmology.T_reheat)
    ends = [clock(model, _threshold(model) / FINAL_X), start + 1]
    if (T_settled := model.cosmology.T_settled(model)) is not None:
        ends.append(clock(model, T_settled))
    return start, jnp.max(jnp.array(ends))


def edges(model: Model) -> Array:
    """Ascending values of z, from first to last, between which the coefficients are smooth and vary mildly.

    Their number depends on the model's kinds only. Some may coincide.
    """
    start, end = span(model)
    inner = [clock(model, scale) + _AROUND_SCALE for channel in model.channels for scale in channel.scales(model)]
    inner += [clock(model, T)[None] for T in (*model.cosmology.features(model), *model.eos.features())]
    if model.conventions.window is None:
        inner += [start + _AFTER_START / _steepness(model, start), end[None] - 8]
    return jnp.concatenate([start[None], _sort(jnp.clip(jnp.concatenate(inner), start, end)), end[None]])


class Start(NamedTuple):
    """The initial condition."""

    W: Array
    state: Array
    log_source: Array
    given: Array
    """Whether W is a constant of the model, rather than what the source made earlier."""
    converges: Array
    """False if the history has no T_reheat and the yield grows without limit towards its beginning."""


def initial(model: Model, first: Terms | None = None) -> Start:
    """The unknowns at the first z. `first` may bring the terms there and one e-fold later."""
    z, state = span(model)[0], model.cosmology.initial_state(model)
    first = first or jax.vmap(terms, (None, 0, None))(model, z + np.array([0.0, 1.0]), state)
    log_source, converges = first.log_source[0], jnp.asarray(True)
    if window := model.conventions.window:
        W = jnp.log(window.initial_yield)
    elif model.cosmology.T_reheat is None:  # all that came before, as a power law
        slope = first.log_source[1] - log_source
        converges = (slope > LEAST_CONVERGENT_SLOPE) | (log_source < LOG_ZERO / 2)
        W = log_source - jnp.log(jnp.maximum(slope, LEAST_CONVERGENT_SLOPE))
    else:  # Y = 0 has no logarithm, so start from a seed that no tolerance can see
        W = jnp.minimum(log_source - jnp.log(_steepness(model, z)), first.log_equilibrium[0]) + np.log(1e-11)
    return Start(W, state, log_source, jnp.asarray(window is not None), converges)


def log_yield_today(model: Model, W: Scalar, state: Array) -> Array:
    """ln(n/s) today, from the unknowns at the last z."""
    return jnp.asarray(W - model.cosmology.expansion(temperature(model, span(model)[1]), state, model).log_entropy)


def _exp(x: Array) -> Array:
    """No solution reaches the clip; it keeps a solver's trial steps, and their gradients, finite."""
    return jnp.exp(jnp.minimum(x, 300.0))


def _threshold(model: Model) -> Array:
    return jnp.min(jnp.array([channel.threshold(model) for channel in model.channels]))


def _steepness(model: Model, z: Scalar) -> Array:
    """Roughly |dln source/dz|, which Boltzmann suppression makes huge when reheating is cold."""
    return 1 + _threshold(model) / temperature(model, z)


def _sort(values: Array) -> Array:
    """Sort by counting: for a few dozen values this fuses, and is many times faster than `jnp.sort`."""
    index = np.arange(len(values))
    before = jnp.where(index[:, None] > index, values <= values[:, None], values < values[:, None])
    return jnp.sum(jnp.where(before.sum(axis=1) == index[:, None], values, 0.0), axis=1)
