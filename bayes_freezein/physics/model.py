"""A model: species, the channels that make them, and a cosmology."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.errors import InputError, unknown
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.background import Moment
from bayes_freezein.physics.component import Component, Parameter, Requirement
from bayes_freezein.physics.cosmology.base import ExpansionHistory, Standard
from bayes_freezein.physics.eos import DEFAULT_EOS, ConstantEos, Eos, PulledEos, TabulatedEos, built_in_eos, is_built_in
from bayes_freezein.physics.observables import observables_of
from bayes_freezein.physics.production.base import Conventions, Production
from bayes_freezein.physics.species import Species
from bayes_freezein.physics.wiring import DARK_MATTER, Wiring

_RESULTS = {
    "omega_h2": Parameter(low=0.0, label=r"\Omega h^2"),
    "wdm_mass_keV": Parameter(low=0.0, unit="keV", label=r"m_\mathrm{WDM}"),
    "T_max": Parameter(low=0.0, unit="GeV", label=r"T_\mathrm{max}"),
}


class Model(eqx.Module):
    """Everything that decides a relic density.

    Args:
        dark_matter: The stable species that a channel makes unless it names another.
        production: One channel, or several by name.
        cosmology: The expansion history and the plasma.
        species: Any other species, by name.
    """

    dark_matter: Species
    production: Production | dict[str, Production]
    cosmology: ExpansionHistory = eqx.field(default_factory=Standard)
    species: dict[str, Species] = eqx.field(default_factory=dict)
    background: Moment | None = eqx.field(default=None, kw_only=True, repr=False)
    """The universe at the moment for which a rate is asked. Only the model that a channel is given has it."""

    @property
    def mass(self) -> Scalar:
        """The dark matter's mass."""
        return self.dark_matter.mass

    @property
    def channels(self) -> list[Production]:
        """The production channels. Like the species, they go by name, since JAX sorts the keys of a dict."""
        if isinstance(self.production, dict):
            return [self.production[name] for name in sorted(self.production)]
        return [self.production]

    @property
    def wiring(self) -> Wiring:
        """Which channel makes which species. It raises InputError if that makes no sense."""
        return Wiring.of(sorted(self.species), self.channels)

    @property
    def particles(self) -> list[Species]:
        """Every species, in the wiring's order."""
        return [self.dark_matter, *(self.species[name] for name in sorted(self.species))]

    def seen_by(self, part: Component, background: Moment | None = None) -> Self:
        """The model that a part is given. For a channel, `dark_matter` and `mass` are of the species that it makes."""
        made = part.makes if isinstance(part, Production) else None
        product = self.dark_matter if made in (None, DARK_MATTER) else self.species[made]
        if product is self.dark_matter and background is self.background:
            return self
        return dataclasses.replace(self, dark_matter=product, background=background)

    @property
    def conventions(self) -> Conventions:
        """The constants that the model is defined with."""
        return self.channels[0].conventions

    @property
    def unpulled_eos(self) -> ConstantEos | TabulatedEos:
        """The equation of state before `eos_pull` shifts it."""
        eos = self.conventions.eos if self.cosmology.eos is None else self.cosmology.eos
        if isinstance(eos, str):
            return built_in_eos(eos)
        return eos if isinstance(eos, TabulatedEos) else ConstantEos(eos)

    @property
    def has_default_eos(self) -> bool:
        """Whether that is the default table, which is the one whose error is known."""
        return is_built_in(self.unpulled_eos, DEFAULT_EOS)

    @property
    def eos(self) -> Eos:
        """The equation of state: `model.eos(T)` is the plasma at T."""
        eos, pull = self.unpulled_eos, self.cosmology.eos_pull
        return PulledEos(eos, pull) if pull is not None and isinstance(eos, TabulatedEos) else eos

    @property
    def reversible(self) -> bool:
        """Whether any channel has an inverse process, so that there can be back-reaction."""
        return any(channel.inverse_order for channel in self.channels)

    @property
    def is_linear(self) -> bool:
        """Whether its one channel's coupling only scales the yield."""
        return len(self.channels) == 1 and not self.reversible

    def with_eos(self, eos: Any) -> Self:
        """A copy with another equation of state, which is not pulled."""
        return dataclasses.replace(self, cosmology=dataclasses.replace(self.cosmology, eos=eos, eos_pull=None))

    def unpulled(self) -> Self:
        """A copy without `eos_pull`."""
        return self.with_eos(self.cosmology.eos)

    def log_hubble(self, log_rho: Scalar) -> Array:
        """ln H from Friedmann's equation, H^2 = 8 pi rho/(3 M^2)."""
        return (log_rho + jnp.log(8 * jnp.pi / 3)) / 2 - jnp.log(self.conventions.planck_mass)

    def log_standard_hubble(self, T: Scalar) -> Array:
        """ln H_standard, which is H for the plasma alone."""
        return self.log_hubble(self.eos(T).log_rho)

    def log_omega_h2(self, log_yield: Scalar, species: int = 0) -> Array:
        """ln omega_h2 of one species, by default the dark matter, for today's ln Y (the paper's Eq. 7)."""
        return log_yield + jnp.log(self.conventions.omega_h2_per_mass_yield * self.particles[species].mass)

    def total_log_omega_h2(self, log_yields: Array) -> Array:
        """ln omega_h2 of all the stable species together, for today's ln Y of every species."""
        each = [self.log_omega_h2(log_yields[species], species) for species in self.wiring.stable]
        return each[0] if len(each) == 1 else jax.nn.logsumexp(jnp.stack(each))

    @property
    def parts(self) -> Iterator[tuple[str, Component]]:
        """Each component, with the prefix of its parameters' names."""
        yield "", self.dark_matter
        yield from ((f"{name}.", species) for name, species in self.species.items())
        if isinstance(self.production, dict):
            yield from ((f"{name}.", channel) for name, channel in self.production.items())
        else:
            yield "", self.production
        yield "", self.cosmology

    def parameters(self) -> dict[str, Parameter]:
        """Every number that can be set, by name, whether or not it has a value now."""
        return {
            prefix + name: _labelled(facts, prefix.removesuffix("."))
            for prefix, part in self.parts
            for name, facts in part.own_parameters.items()
        }

    def couplings(self) -> list[dict[str, Any]]:
        """For each channel, its couplings that have a value, and d ln(rate)/d(free coordinate) for each."""
        given = self.values()
        return [
            {
                prefix + name: part.exponent(name)
                for name, facts in part.own_parameters.items()
                if facts.power and prefix + name in given
            }
            for prefix, part in self.parts
            if isinstance(part, Production)
        ]

    def values(self) -> dict[str, Any]:
        """The parameters that have a value."""
        given = {prefix + name: value for prefix, part in self.parts for name, value in part.given_parameters.items()}
        return {name: value for name, value in given.items() if not isinstance(value, TabulatedEos)}

    def replace(self, values: Mapping[str, Any]) -> Self:
        """A copy with other values, which may be traced. Setting `T_t` unsets `x_t`, and so on."""
        if not values:
            return self
        known = self.parameters()
        for name in values.keys() - known:
            raise unknown("parameter", name, known)

        def update(prefix: str, part: Any) -> Any:
            new = {name: values[prefix + name] for name in part.own_parameters if prefix + name in values}
            unset = dict.fromkeys(part.alternatives) if new.keys() & part.alternatives else {}
            return dataclasses.replace(part, **unset | new) if new else part

        return _from_parts(self, [update(prefix, part) for prefix, part in self.parts])

    def varying(self, names: Collection[str]) -> Self:
        """The model to use when the named parameters vary. It raises InputError if the parts do not fit together."""
        _ = self.wiring  # it raises if a channel names a species wrongly
        is_pulled = "eos_pull" in names or self.cosmology.eos_pull is not None
        if is_pulled and not self.has_default_eos:
            raise InputError(f"eos_pull shifts {DEFAULT_EOS} by its published error, so it goes with no other eos.")

        def update(part: Component) -> Component:
            if not isinstance(part, Production):
                return part
            return part.varying(_names_seen_by(part, names), self.seen_by(part))

        return _from_parts(self, [update(part) for _, part in self.parts])

    def requirements(self) -> list[Requirement]:
        """What must hold between the parameters for the model to make sense."""
        return [
            Requirement(holds, f"in {prefix.removesuffix('.')}, {message}" if prefix else message)
            for prefix, part in self.parts
            for holds, message in part.requirements(self.seen_by(part))
        ]

    def derived(self) -> dict[str, Scalar]:
        """Quantities that follow from the parameters: their other forms, and the observables."""
        return self.other_forms() | self.observables()

    def other_forms(self) -> dict[str, Scalar]:
        """The parameters that were given another way, such as `sigma_v` from `C`."""
        return {
            prefix + name: value
            for prefix, part in self.parts
            for name, value in part.other_forms(self.seen_by(part)).items()
        }

    def observables(self) -> dict[str, Array]:
        """What an experiment could measure, such as `sigma_SI`, by name."""
        return {name: jnp.asarray(each.value(), dtype=float) for name, each in observables_of(self).items()}

    def quantities(self) -> dict[str, Parameter]:
        """The label and the unit of every number that a result of this model may hold."""
        observables = {
            name: _labelled(Parameter(low=0.0, unit=each.facts.unit, label=each.facts.label), name.rpartition(".")[0])
            for name, each in observables_of(self).items()
        }
        return _RESULTS | observables | self.parameters()


def _from_parts(model: Model, parts: list[Any]) -> Any:
    """A model of other components, which come in the order of the given one's `parts` and take their names."""
    if all(new is old for new, (_, old) in zip(parts, model.parts, strict=True)):
        return model
    dark_matter, *middle, cosmology = parts
    species = dict(zip(model.species, middle, strict=False))
    channels = middle[len(species) :]
    if isinstance(model.production, dict):
        return type(model)(dark_matter, dict(zip(model.production, channels, strict=True)), cosmology, species)
    return type(model)(dark_matter, channels[0], cosmology, species)


def _names_seen_by(channel: Production, names: Collection[str]) -> Collection[str]:
    """The names with `mass` and `dof` standing for those of the species that the channel makes."""
    if channel.makes in (None, DARK_MATTER):
        return names
    return [name.removeprefix(f"{channel.makes}.") for name in names if name not in Species.parameters()]


def _labelled(facts: Parameter, owner: str) -> Parameter:
    """With the name of its species or channel in its symbol. If LaTeX cannot read that, plots use the key."""
    if not owner:
        return facts
    readable = facts.label and owner.isascii() and owner.isalnum()
    return facts._replace(label=rf"{facts.label}\,(\mathrm{{{owner}}})" if readable else "")
