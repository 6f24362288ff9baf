"""Priors as NumPyro distributions, each with a coordinate in which it is close to a standard normal."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import ndtr
from jax.tree_util import Partial
from numpy.typing import NDArray
from scipy import special

from bayes_freezein.cards.card import support
from bayes_freezein.cards.schema import Prior
from bayes_freezein.errors import InputError
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Parameter
from bayes_freezein.physics.model import Model

PRIOR_DRAWS = 8000
NEGLIGIBLE = 36.0
"""A prior density this many e-folds below its peak counts as none: for a Normal, that is 8.5 sd out."""
LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)


Family: TypeAlias = Callable[[], dist.Distribution]
"""A pytree that builds a distribution. NumPyro's own order their leaves anew in each process, which would defeat the
compilation cache."""
_FAMILIES = {
    "normal": dist.Normal,
    "log_normal": dist.LogNormal,
    "uniform": dist.Uniform,
    "log_uniform": dist.LogUniform,
    "truncated_normal": dist.TruncatedNormal,
}
_BUILDERS = {name: partial(builder, validate_args=False) for name, builder in _FAMILIES.items()}


def family(prior: Prior | dist.Distribution) -> Family:
    """A card's prior, or a user's distribution, in the form that compiled programs take."""
    if not isinstance(prior, Prior):
        return Partial(_itself, prior)
    keys = prior.model_dump(exclude={"prior"}, exclude_none=True)
    return Partial(_BUILDERS[prior.prior], **{key: np.asarray(value) for key, value in keys.items()})


def _itself(prior: dist.Distribution) -> dist.Distribution:
    return prior


def is_logarithmic(prior: Prior | dist.Distribution) -> bool:
    """Whether it is a prior on the logarithm."""
    return prior.logarithmic if isinstance(prior, Prior) else isinstance(prior, dist.LogUniform | dist.LogNormal)


def draw(prior: Any, count: int, rng: np.random.Generator) -> NDArray:
    """Draws from a prior. A card's own need no compilation."""
    if not isinstance(prior, Prior):
        return np.asarray(prior.sample(jax.random.key(rng.integers(2**31)), (count,)), dtype=float)
    scale: Any = np.log if prior.logarithmic else np.asarray
    if prior.loc is None or prior.scale is None:
        x = rng.uniform(scale(prior.low), scale(prior.high), count)
    elif prior.low is None or prior.high is None:
        x = rng.normal(prior.loc, prior.scale, count)
    else:
        from scipy.stats import truncnorm

        ends = (np.array([prior.low, prior.high]) - prior.loc) / prior.scale
        x = truncnorm.rvs(*ends, prior.loc, prior.scale, count, rng)
    return np.exp(np.clip(x, -700, 700)) if prior.logarithmic else x


class Axis(eqx.Module):
    """One free parameter. Its prior is cut to the parameter's domain, and normalised there."""

    facts: Parameter = eqx.field(static=True)
    logarithmic: bool = eqx.field(static=True)
    ends: tuple[bool, bool] = eqx.field(static=True)
    """Whether the support ends below and above, after any logarithm."""
    prior: Family
    bounds: NDArray
    log_mass: NDArray
    standard: NDArray
    """The mean and sd of the unconstrained coordinate."""
    free: NDArray
    """The mean and sd of the parameter's own free coordinate, `facts.free`."""

    def log_prob(self, value: Scalar) -> Array:
        """The prior's log density at a value within the bounds."""
        return self.prior().log_prob(jnp.clip(value, *self.bounds)) - self.log_mass

    def log_prob_free(self, free: Scalar) -> Array:
        """The same, as a density in the free coordinate."""
        value, slope = jax.jvp(lambda free: self.facts.value(free, jnp), (free,), (jnp.ones(()),))
        return self.log_prob(value) + jnp.log(slope)

    def from_standard(self, u: Scalar) -> tuple[Array, Array]:
        """The value at a standardised coordinate, and the prior's log density in that coordinate."""
        w = self.standard[0] + self.standard[1] * u
        low, high = jnp.log(jnp.maximum(self.bounds, 1e-300)) if self.logarithmic else self.bounds
        if all(self.ends):
            x, log_slope = low + (high - low) * ndtr(w), jnp.log(high - low) - w**2 / 2 - LOG_ROOT_2_PI
        elif any(self.ends):
            x, log_slope = low + jnp.exp(w) if self.ends[0] else high - jnp.exp(-w), w if self.ends[0] else -w
        else:
            x, log_slope = w, 0.0
        value = jnp.clip(jnp.exp(x) if self.logarithmic else x, *self.bounds)
        return value, self.log_prob(value) + log_slope + x * self.logarithmic + jnp.log(self.standard[1])

    def to_standard(self, value: NDArray) -> NDArray:
        """The inverse of `from_standard`, on the host."""
        return (_unconstrain(value, self.bounds, self.logarithmic, self.ends) - self.standard[0]) / self.standard[1]

    def free_bounds(self, xp: Any = np) -> Any:
        """The support's ends in the free coordinate; far out where it has none."""
        ends = self.facts.free(xp.clip(self.bounds, -1e300, xp.nextafter(min(self.facts.high, 1e300), 0)), xp)
        return xp.clip(ends, self.free[0] - 1e3 * self.free[1], self.free[0] + 1e3 * self.free[1])

    def search_grid(self, points: int) -> NDArray:
        """Free coordinates over all of the prior that is not negligible, densest around its centre."""
        (centre, spread), ends = self.free, self.free_bounds()

        def between(low: float, high: float, points: int) -> NDArray:
            stretched = np.arcsinh((np.array([low, high]) - centre) / (2 * spread))
            return np.clip(centre + 2 * spread * np.sinh(np.linspace(stretched[0], stretched[1], points)), low, high)

        whole = between(ends[0], ends[1], 512)
        log_density = np.nan_to_num(_log_prob_free(self, whole), nan=-np.inf)
        held = whole[log_density > log_density.max() - NEGLIGIBLE]
        return between(held[0], held[-1], points)


_log_prob_free = jax.jit(jax.vmap(Axis.log_prob_free, (None, 0)))


def make_axes(
    model: Model, priors: Mapping[str, Any], rng: np.random.Generator
) -> tuple[dict[str, Axis], dict[str, NDArray]]:
    """An axis and some prior draws for each free parameter."""
    axes, draws = {}, {}
    for name, prior in priors.items():
        facts, built = model.parameters()[name], family(prior)
        low, high = support(prior) if not isinstance(prior, Prior) else _card_support(prior)
        bounds = np.array([max(low, facts.low), min(high, facts.high)])
        sample = draw(prior, 5 * PRIOR_DRAWS, rng)
        allowed = facts.allows(sample)
        if allowed.mean() < 0.25:
            raise InputError(f"{name} must be {facts.domain()}, but most of its prior is not.")
        logarithmic = isinstance(built(), dist.LogUniform) or (bounds[0] == 0 and bounds[1] == np.inf)
        ends = (bool(bounds[0] > (0 if logarithmic else -np.inf)), bool(bounds[1] < np.inf))
        draws[name] = sample[allowed][:PRIOR_DRAWS]
        w, free = _unconstrain(draws[name], bounds, logarithmic, ends), facts.free(draws[name])
        if not w.std() > 0:
            raise InputError(f"the prior on {name} is too narrow for float64; fix its value instead.")
        axes[name] = Axis(
            facts, bool(logarithmic), ends, built, bounds, np.log(allowed.mean()), _centre(w), _centre(free)
        )
    return axes, draws


def _card_support(prior: Prior) -> tuple[float, float]:
    if prior.low is None or prior.high is None:
        return 0.0 if prior.logarithmic else -np.inf, np.inf
    return prior.low, prior.high


def _unconstrain(value: NDArray, bounds: NDArray, logarithmic: bool, ends: tuple[bool, bool]) -> NDArray:
    x, (low, high) = (np.log(np.maximum(a, 1e-300)) if logarithmic else a for a in (value, bounds))
    if all(ends):
        return np.clip(special.ndtri((x - low) / (high - low)), -8, 8)
    if any(ends):
        return np.log(np.maximum(x - low, 1e-300)) if ends[0] else -np.log(np.maximum(high - x, 1e-300))
    return x


def _centre(sample: NDArray) -> NDArray:
    """A mean and sd from quantiles, which heavy tails do not upset."""
    low, middle, high = np.quantile(sample, special.ndtr([-1.5, 0.0, 1.5]))
    return np.array([middle, (high - low) / 3])


def draw_start(model: Model, name: str, prior: Any, seed: int) -> float:
    """A random start for an unknown: from its prior, or with none from around its value in the model."""
    facts, rng = model.parameters()[name], np.random.default_rng(seed)
    around = float(facts.value(facts.free(model.values()[name]) + facts.spread * rng.normal()))
    drawn = around if prior is None else float(draw(prior, 1, rng)[0])
    return drawn if facts.allows(drawn) else around
