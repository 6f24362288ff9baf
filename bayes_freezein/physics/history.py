"""A production history: the equation's coefficients on points that integrate them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.physics.boltzmann import Start, Terms

BBN_TEMPERATURE = 1e-3


class History(NamedTuple):
    """When the dark matter is made, without back-reaction. Arrays have one entry per point."""

    z: Array
    T: Array
    dz: Array
    """Quadrature weights."""
    terms: Terms
    start: Start
    log_peak: Array
    """The largest ln source, or the initial W if that is larger: the unit that keeps sums within float64."""
    log_dilution: Array
    """ln of the factor by which the entropy grows in all."""
    log_hubble_ratio_at_bbn: Array
    background_error: Array
    """The error that the background's own integration leaves in ln Y."""

    def source(self) -> Array:
        """dY/dz in units of exp(log_peak)."""
        return jnp.exp(self.terms.log_source - self.log_peak)

    def total(self) -> Array:
        """The final Y in units of exp(log_peak)."""
        return jnp.exp(self.start.W - self.log_peak) + jnp.sum(self.dz * self.source())

    def log_free_yield(self) -> Array:
        """Today's ln Y without back-reaction."""
        return self.log_peak + jnp.log(self.total()) - self.log_dilution

    def boosted(self, log_factor: Array) -> "History":
        """The history with every rate multiplied by a factor, as a change of coupling does, at no cost."""

        def scale(logs: Any) -> Any:
            return jax.tree.map(lambda log: log + log_factor, logs)

        rates = ("log_source", "log_single", "log_pair", "log_channel_sources")
        terms = self.terms._replace(**{name: scale(getattr(self.terms, name)) for name in rates})
        W = self.start.W + jnp.where(self.start.given, 0.0, log_factor)
        start = self.start._replace(W=W, log_source=scale(self.start.log_source))
        return self._replace(terms=terms, start=start, log_peak=peak(terms, start))

    def channel_shares(self) -> list[Array]:
        """For each channel, the share of the yield that it makes at each point."""
        return [self.dz * jnp.exp(s - self.log_peak) / self.total() for s in self.terms.log_channel_sources]


def peak(terms: Terms, start: Start) -> Array:
    """A history's `log_peak`. It is only a unit, so no gradient flows through it."""
    return jax.lax.stop_gradient(jnp.maximum(terms.log_source.max(), start.W))
