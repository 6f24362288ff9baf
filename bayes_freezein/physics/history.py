"""A production history: the equation's coefficients on points that integrate them."""

from typing import NamedTuple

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

    def channel_shares(self) -> list[Array]:
        """For each channel, the share of the yield that it makes at each point."""
        return [self.dz * jnp.exp(s - self.log_peak) / self.total() for s in self.terms.log_channel_sources]
