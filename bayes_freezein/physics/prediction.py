"""All that a solved model predicts, for the flags and the constraints to judge."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.errors import InputError
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.background import Background
from bayes_freezein.physics.constants import ROUNDING
from bayes_freezein.physics.history import Budget, History
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.spectrum import rms_velocity

THERMALISED = 0.9
"""A species has thermalised if back-reaction leaves less than this share of it."""


@dataclass(frozen=True)
class Prediction:
    """A model with its solution. Its numbers are traced. Species are given by their index in `model.wiring`."""

    model: Model
    history: History
    log_yields: Array
    """Each species' ln(n/s) today."""

    @cached_property
    def log_omega_h2(self) -> Array:
        """ln omega_h2 of all the stable species together."""
        return self.model.total_log_omega_h2(self.log_yields)

    @cached_property
    def results(self) -> dict[str, Array]:
        """What every output shows beside omega_h2: the background's results, and each stable species' own density."""
        wiring = self.history.wiring
        components = wiring.stable if len(wiring.stable) > 1 else []
        densities = {f"{wiring.names[each]}.omega_h2": jnp.exp(self.log_density(each)) for each in components}
        results = self.background.results() | densities
        for name in results.keys() & self.model.parameters().keys():
            raise InputError(f"a parameter may not be called {name}, which is a result of this model; rename it.")
        return results

    @cached_property
    def values(self) -> dict[str, Scalar]:
        """The parameters, the derived quantities, the results and `omega_h2`, by name."""
        return self.model.values() | self.model.derived() | self.results | {"omega_h2": jnp.exp(self.log_omega_h2)}

    @cached_property
    def background(self) -> Background:
        """The solved background."""
        return self.history.background(self.model)

    @cached_property
    def budgets(self) -> list[Budget]:
        """Each species' sources and losses."""
        return [self.history.budget(species) for species in self.history.wiring.species]

    @cached_property
    def shares(self) -> dict[int, Array]:
        """For each channel, the share of its product that it makes at each of the history's points."""
        return {channel: share for budget in self.budgets for channel, share in budget.shares().items()}

    @cached_property
    def velocities(self) -> dict[int, Array | None]:
        """Each stable species' rms p/m today, or None if one of its channels defines no spectrum."""
        return {species: rms_velocity(self.model, self.history, species) for species in self.history.wiring.stable}

    def log_density(self, species: int) -> Array:
        """ln omega_h2 of one species."""
        return self.model.log_omega_h2(self.log_yields[species], species)

    def log_surviving(self, species: int) -> Array:
        """ln of the share of a species' particles that escape the inverse reactions, to live on or to decay."""
        history, log_made = self.history, self.budgets[species].log_total()
        decays = history.wiring.decays_of(species)
        if not decays:
            return self.log_yields[species] + history.last.log_entropy - log_made
        log_rates = jnp.stack([history.log_source(channel) for channel in decays])
        return jax.nn.logsumexp(log_rates, b=history.weights) - log_made

    def thermalised(self, species: int) -> Array:
        """Whether back-reaction has lowered a stable species' yield by more than 10%."""
        return self.log_surviving(species) < np.log(THERMALISED) - ROUNDING * jnp.abs(self.log_yields[species])

    def width(self, parent: int) -> Scalar:
        """A parent's total width at rest, in GeV."""
        channels = [self.model.channels[channel] for channel in self.history.wiring.decays_of(parent)]
        return sum(channel.parent_width() for channel in channels)

    def energy_share(self, parent: int) -> Array:
        """The most that a parent's rest energy, beyond its equilibrium value, ever comes to, over the plasma's."""
        history, moment = self.history, self.history.terms.moment
        assert history.log_yields is not None
        log_unit = jnp.log(self.model.particles[parent].mass) - moment.log_volume - moment.plasma.log_rho
        actual = jnp.exp(history.log_yields[:, parent] + log_unit)
        return jnp.max(actual - jnp.exp(history.terms.log_equilibrium[parent] + log_unit))
