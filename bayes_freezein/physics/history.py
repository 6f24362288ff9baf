"""A production history: the Boltzmann system's coefficients on points that integrate them."""

import dataclasses
from functools import reduce
from operator import itemgetter
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.background import Background, InitialYield, Moment, Track
from bayes_freezein.physics.boltzmann import Terms
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.wiring import Wiring

BBN_TEMPERATURE = 1e-3


class Budget(NamedTuple):
    """When one species is made, and what could destroy it. Arrays have one entry per point.

    Apart from its own decays, dY/d clock = source - single Y - pair Y^2. A term that the species lacks is None.
    """

    weights: Array
    channels: list[int]
    log_channel_sources: list[Array]
    log_source: Array
    log_single: Array | None
    log_pair: Array | None
    log_equilibrium: Array
    W_start: Array
    log_peak: Array
    """The largest ln source, or the initial W if that is larger: the unit that keeps sums within float64."""

    def source(self) -> Array:
        """The source in units of exp(log_peak)."""
        return jnp.exp(self.log_source - self.log_peak)

    def total(self) -> Array:
        """All that is ever made, in units of exp(log_peak)."""
        return jnp.exp(self.W_start - self.log_peak) + jnp.sum(self.weights * self.source())

    def log_total(self) -> Array:
        """ln of the final Y, had nothing been destroyed."""
        return self.log_peak + jnp.log(self.total())

    def shares(self) -> dict[int, Array]:
        """For each of its channels, the share of the total that it makes at each point."""
        shares = (self.weights * jnp.exp(log - self.log_peak) / self.total() for log in self.log_channel_sources)
        return dict(zip(self.channels, shares, strict=True))


class History(eqx.Module):
    """The system on ascending ticks, with the weights of a rule that integrates over the clock."""

    wiring: Wiring = eqx.field(static=True)
    edges: Array
    """Those of the panels that the points fill."""
    clock: Array
    weights: Array
    terms: Terms
    start: InitialYield
    hottest: Terms
    at_bbn: Moment
    last: Moment
    track: Track | None
    log_yields: Array | None = None
    """ln Y with a column for each species, once a solver has followed them. Parents' decays need it."""
    yield_error: Scalar = 0.0
    """That solver's estimate of the error in their last row."""

    @classmethod
    def of(cls, model: Model, background: Background, edges: Array, clock: Array, weights: Array) -> Self:
        """Evaluate the rates at the given ticks of a solved background."""
        # A few more points ride along, since every separate call would compile the rates again.
        first, last = edges[0], edges[-1]
        extra = jnp.stack([first, first + 1, background.hottest_clock(first), background.clock(BBN_TEMPERATURE), last])

        def terms_at(clock: Array) -> Terms:
            return boltzmann.terms(model, background.at(clock, background.state(clock)))

        evaluated = jax.vmap(terms_at)(jnp.concatenate([clock, extra]))
        parts = (slice(-5), slice(-5, -3), -3, -2, -1)
        terms, at_first, hottest, at_bbn, at_last = (jax.tree.map(itemgetter(part), evaluated) for part in parts)
        start = boltzmann.initial(model, background, at_first)
        return cls(
            model.wiring, edges, clock, weights, terms, start, hottest, at_bbn.moment, at_last.moment, background.track
        )

    @property
    def T(self) -> Array:
        """The temperature at each point."""
        return self.terms.moment.T

    @property
    def background_error(self) -> Array:
        """The error that the background's own integration leaves in ln Y."""
        return jnp.zeros(()) if self.track is None else self.track.error

    def background(self, model: Model) -> Background:
        """The solved background that it was sampled from."""
        return dataclasses.replace(boltzmann.background_of(model), track=self.track)

    def log_source(self, channel: int) -> Array:
        """ln of the particles that a channel makes in a tick, without its inverse."""
        parent = self.wiring.reactions[channel].parent
        if parent is None:
            return self.terms.log_forward[channel]
        assert self.log_yields is not None, "a parent's abundance is known only once the system is solved"
        return self.terms.log_forward[channel] + self.log_yields[:, parent]

    def budget(self, species: int) -> Budget:
        """One species' sources and losses."""
        channels = self.wiring.makers_of(species)
        sources = [self.log_source(channel) for channel in channels]
        log_source = reduce(jnp.logaddexp, sources)
        W_start = self.start.W[species]
        return Budget(
            weights=self.weights,
            channels=channels,
            log_channel_sources=sources,
            log_source=log_source,
            log_single=self.terms.log_loss(self.wiring, species, order=1),
            log_pair=self.terms.log_loss(self.wiring, species, order=2),
            log_equilibrium=self.terms.log_equilibrium[species],
            W_start=W_start,
            log_peak=jax.lax.stop_gradient(jnp.maximum(log_source.max(), W_start)),
        )

    def today(self, W: Array) -> Array:
        """Each species' ln(n/s) today, from its ln Y at the last tick."""
        return boltzmann.today(self.wiring, W, self.last)

    def log_free_yields(self) -> Array:
        """Each species' ln(n/s) today without back-reaction."""
        return self.today(jnp.stack([self.budget(species).log_total() for species in self.wiring.species]))

    def boosted(self, log_factor: Array, model: Model) -> Self:
        """The history with every rate multiplied by a factor, as a change of the couplings does, at no cost."""
        factors = [log_factor] * len(self.wiring.reactions)
        fixed_start = boltzmann.background_of(model).gives_initial_yield
        start = self.start if fixed_start else self.start._replace(W=self.start.W + log_factor)
        terms, hottest = self.terms.shifted(factors), self.hottest.shifted(factors)
        return dataclasses.replace(self, terms=terms, hottest=hottest, start=start)
