"""All that a solved model predicts, for the flags and the constraints to judge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.errors import InputError, unknown
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.background import Background
from bayes_freezein.physics.constants import DARK_MATTER_OMEGA_H2, LOG_ZERO, ROUNDING
from bayes_freezein.physics.history import Budget, History
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.spectrum import Velocity, rms_velocity

THERMALISED = 0.9
"""A species has thermalised if back-reaction leaves less than this share of it."""


@jax.tree_util.register_pytree_node_class
class Quantities(dict[str, Scalar]):
    """Numbers by name, for a user's own code. Asking for one that the model lacks is bad input."""

    def __missing__(self, name: str) -> Scalar:
        raise unknown("quantity", name, self, "this model")

    def tree_flatten(self) -> tuple[list[Scalar], tuple[str, ...]]:
        """The numbers and their names. They make it a pytree, like a dict, so that a user's function can be jitted."""
        return list(self.values()), tuple(self)

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], numbers: list[Scalar]) -> "Quantities":
        """Rebuild it from the names and numbers that `tree_flatten` gave."""
        return cls(zip(names, numbers, strict=True))


@dataclass(frozen=True)
class Prediction:
    """A model with its solution, as a constraint's methods receive it. Most need only `values`.

    Its numbers are traced, so use `jax.numpy` on them. A species is given by its index in `model.wiring.names`, where
    the dark matter is 0, and a channel by its index in `model.channels`.

    Attributes:
        model: The model, at the parameters' values in question.
        sampled: The `history`, or a function that computes it. A network's yields need no history, so it is then
            computed only if a constraint asks for it.
        log_yields: Each species' ln(n/s) today.
    """

    model: Model
    sampled: History | Callable[[], History]
    log_yields: Array

    @cached_property
    def history(self) -> History:
        """The background and the Boltzmann system's coefficients through time."""
        return self.sampled if isinstance(self.sampled, History) else self.sampled()

    @cached_property
    def log_omega_h2(self) -> Array:
        """ln omega_h2 of all the stable species together."""
        return self.model.total_log_omega_h2(self.log_yields)

    @cached_property
    def results(self) -> dict[str, Array]:
        """The numbers that every output shows beside omega_h2, by name.

        They are the background's results, such as `T_max`, the observables, and `NAME.omega_h2` for each stable species
        if there are several.

        Raises:
            InputError: If a parameter has the name of one of them.
        """
        wiring = self.model.wiring
        components = wiring.stable if len(wiring.stable) > 1 else []
        densities = {f"{wiring.names[each]}.omega_h2": jnp.exp(self.log_density(each)) for each in components}
        of_background = self.background.results() if self.model.cosmology.has_state else {}
        results = of_background | self.model.observables() | densities
        for name in results.keys() & self.model.parameters().keys():
            raise InputError(f"a parameter may not be called {name}, which is a result of this model; rename it.")
        return results

    @cached_property
    def values(self) -> dict[str, Scalar]:
        """The parameters, the derived quantities, the `results` and `omega_h2`, by name.

        Asking it for a name that the model lacks raises InputError.
        """
        density = {"omega_h2": jnp.exp(self.log_omega_h2)}
        return Quantities(self.model.values() | self.model.other_forms() | self.results | density)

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
    def velocities(self) -> dict[int, Velocity | None]:
        """Each stable species' rms p/m today, by index. It is None if one of its channels defines no spectrum."""
        return {species: rms_velocity(self.model, self.history, species) for species in self.history.wiring.stable}

    def log_density(self, species: int) -> Array:
        """ln omega_h2 of the species with this index."""
        return self.model.log_omega_h2(self.log_yields[species], species)

    def share(self, species: int) -> Array:
        """The share of the dark matter that the species with this index makes up: min(omega_h2/0.12, 1)."""
        return jnp.exp(jnp.minimum(self.log_density(species) - np.log(DARK_MATTER_OMEGA_H2), 0))

    def log_surviving(self, species: int) -> Array:
        """ln of the share of a species' particles that the inverse reactions do not destroy for good."""
        wiring = self.history.wiring
        log_made = self.budgets[species].log_total()
        if species in wiring.unstable:
            surviving = -jnp.expm1(self._log_destroyed(species) - log_made)
            return jnp.log(jnp.maximum(surviving, 1e-300))
        W = self.log_yields[species] + self.history.last.log_entropy
        if len(wiring.family_of(species)) == 1:
            return W - log_made
        return -jax.nn.softplus(self._log_destroyed(species) - W)

    def _log_destroyed(self, species: int) -> Array:
        """ln of the yield that inverse reactions destroy. An inverse decay counts only if its parent is destroyed."""
        history = self.history
        wiring = history.wiring
        assert history.log_yields is not None
        log_rates = []
        for channel in wiring.makers_of(species):
            log_rate = self._log_loss_rate(channel) + history.log_yields[:, species]
            if (parent := wiring.reactions[channel].parent) is not None:
                log_loss = reduce(jnp.logaddexp, map(self._log_loss_rate, wiring.makers_of(parent)))
                # The parent escapes if it decays first, or if it outlasts a tick and with it the inverse reactions.
                log_rate -= jax.nn.softplus(jax.nn.softplus(history.terms.log_forward[channel]) - log_loss)
            log_rates.append(log_rate)
        return jax.nn.logsumexp(jnp.stack(log_rates), b=history.weights)

    def _log_loss_rate(self, channel: int) -> Array:
        """ln of the rate per particle at which a channel's inverse consumes its product."""
        history = self.history
        reaction = history.wiring.reactions[channel]
        log_backward = history.terms.log_backward[channel]
        if log_backward is None or history.log_yields is None:
            return jnp.full_like(history.clock, LOG_ZERO)
        return log_backward + history.log_yields[:, reaction.product] if reaction.order == 2 else log_backward

    def thermalised(self, species: int) -> Array:
        """Whether back-reaction has lowered a stable species' yield by more than 10%."""
        return self.log_surviving(species) < np.log(THERMALISED) - ROUNDING * jnp.abs(self.log_yields[species])

    def width(self, parent: int) -> Scalar:
        """The total decay width at rest of the species with the index `parent`, in GeV."""
        channels = [self.model.channels[channel] for channel in self.history.wiring.decays_of(parent)]
        return sum(channel.parent_width() for channel in channels)

    def energy_share(self, parent: int) -> Array:
        """The largest ratio of a parent's excess rest energy to the plasma's energy, over the whole history.

        The excess is that beyond equilibrium. `parent` is the species' index.
        """
        history = self.history
        moment = history.terms.moment
        assert history.log_yields is not None
        log_unit = jnp.log(self.model.particles[parent].mass) - moment.log_volume - moment.plasma.log_rho
        actual = jnp.exp(history.log_yields[:, parent] + log_unit)
        in_equilibrium = jnp.exp(history.terms.log_equilibrium[parent] + log_unit)
        return jnp.max(actual - in_equilibrium)
