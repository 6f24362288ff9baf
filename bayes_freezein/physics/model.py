"""A model: dark matter, the channels that produce it, and a cosmology."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bayes_freezein.errors import InputError, unknown
from bayes_freezein.numerics.bessel import k2e
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Component, Parameter, Requirement, choice, positive
from bayes_freezein.physics.cosmology.base import Cosmology, Standard
from bayes_freezein.physics.eos import ConstantEos, TabulatedEos, built_in_eos
from bayes_freezein.physics.production.base import Conventions, Production


class DarkMatter(Component):
    """The relic particle. `dof` counts all its states, antiparticles too."""

    mass: Scalar = positive(unit="GeV", label="m", typical=100.0)
    dof: Scalar = positive(1.0, label="g")
    self_conjugate: bool | None = choice(True, False, default=None, inert=(True,))
    """Whether it is its own antiparticle. With one state it must be."""

    def annihilating_share(self) -> float:
        """The share of its pairs that can annihilate: all, or the half that hold a particle and an antiparticle."""
        return 0.5 if self.self_conjugate is False else 1.0

    def require_conjugacy(self, varied: Collection[str]) -> None:
        """For rates that depend on `self_conjugate`: refuse to guess it. `varied` names the parameters that vary."""
        if self.self_conjugate is None and ("dof" in varied or self.dof > 1):
            raise InputError(
                "with dof above 1 this rate needs self_conjugate in [dark_matter]: true for a Majorana fermion or a "
                "real boson, false for a Dirac fermion or a complex boson.\n"
                "Then only a particle and an antiparticle annihilate, which halves the rate; dof counts both."
            )

    def requirements(self, model: "Model") -> list[Requirement]:
        if self.self_conjugate is not False:
            return []
        message = "dof counts antiparticles too, so self_conjugate = false needs 2 or more: 4 for a Dirac fermion."
        return [Requirement(self.dof >= 2, message)]

    def log_equilibrium_density(self, T: Scalar) -> Array:
        """ln n_eq, with n_eq = dof m^2 T K2(m/T)/(2 pi^2)."""
        x = self.mass / T
        return jnp.log(self.dof * x**2 * k2e(x) / (2 * jnp.pi**2)) + 3 * jnp.log(T) - x


class Model(eqx.Module):
    """A production rate in a cosmology. `production` is one channel, or several by name."""

    dark_matter: DarkMatter
    production: Production | dict[str, Production]
    cosmology: Cosmology = eqx.field(default_factory=Standard)

    @property
    def mass(self) -> Scalar:
        """The dark matter's mass."""
        return self.dark_matter.mass

    @property
    def channels(self) -> list[Production]:
        """The production channels."""
        return list(self.production.values()) if isinstance(self.production, dict) else [self.production]

    @property
    def conventions(self) -> Conventions:
        """The constants that the model is defined with."""
        return self.channels[0].conventions

    @property
    def eos(self) -> ConstantEos | TabulatedEos:
        """The equation of state: `model.eos(T)` is the plasma at T."""
        eos = self.conventions.eos if self.cosmology.eos is None else self.cosmology.eos
        if isinstance(eos, str):
            return built_in_eos(eos)
        return eos if isinstance(eos, TabulatedEos) else ConstantEos(eos)

    @property
    def reversible(self) -> bool:
        """Whether any channel has an inverse process, so that there can be back-reaction."""
        return any(channel.inverse_order for channel in self.channels)

    def with_eos(self, eos: Any) -> Self:
        """A copy with another equation of state."""
        return dataclasses.replace(self, cosmology=dataclasses.replace(self.cosmology, eos=eos))

    def log_standard_hubble(self, T: Scalar) -> Array:
        """ln H_standard, with H_standard^2 = 8 pi rho/(3 M^2)."""
        return (self.eos(T).log_rho + jnp.log(8 * jnp.pi / 3)) / 2 - jnp.log(self.conventions.planck_mass)

    def log_omega_h2(self, log_yield: Scalar) -> Array:
        """ln omega_h2 for today's ln Y (the paper's Eq. 7)."""
        return log_yield + jnp.log(self.conventions.omega_h2_per_mass_yield * self.mass)

    def parts(self) -> Iterator[tuple[str, Component]]:
        """Each component, with the prefix of its parameters' names."""
        yield "", self.dark_matter
        if isinstance(self.production, dict):
            yield from ((f"{name}.", channel) for name, channel in self.production.items())
        else:
            yield "", self.production
        yield "", self.cosmology

    def parameters(self) -> dict[str, Parameter]:
        """Every number that can be set, by name, whether or not it has a value now."""
        return {prefix + name: facts for prefix, part in self.parts() for name, facts in part.parameters().items()}

    def couplings(self) -> list[dict[str, Any]]:
        """For each channel, its couplings that have a value, and d ln(rate)/d(free coordinate) for each."""
        given = self.values()
        return [
            {
                prefix + name: part.exponent(name)
                for name, facts in part.parameters().items()
                if facts.power and prefix + name in given
            }
            for prefix, part in self.parts()
            if isinstance(part, Production)
        ]

    def values(self) -> dict[str, Any]:
        """The parameters that have a value."""
        fields = {prefix + name: getattr(part, name) for prefix, part in self.parts() for name in part.parameters()}
        return {name: value for name, value in fields.items() if not isinstance(value, TabulatedEos | None)}

    def replace(self, values: Mapping[str, Any]) -> Self:
        """A copy with other values, which may be traced. Setting `T_t` unsets `x_t`, and so on."""
        known = self.parameters()
        for name in values.keys() - known:
            raise unknown("parameter", name, known)

        def update(prefix: str, part: Any) -> Any:
            new = {name: values[prefix + name] for name in part.parameters() if prefix + name in values}
            unset = dict.fromkeys(part.alternatives) if new.keys() & part.alternatives else {}
            return dataclasses.replace(part, **unset | new) if new else part

        dark_matter, *channels, cosmology = (update(prefix, part) for prefix, part in self.parts())
        return type(self)(dark_matter, self._as_production(channels), cosmology)

    def varying(self, names: Collection[str]) -> Self:
        """The model to use when the named parameters vary. It raises InputError if a channel cannot serve that."""
        channels = [channel.varying(names, self) for channel in self.channels]
        return dataclasses.replace(self, production=self._as_production(channels))

    def _as_production(self, channels: list[Production]) -> Production | dict[str, Production]:
        """Other channels under the names of its own."""
        return dict(zip(self.production, channels, strict=True)) if isinstance(self.production, dict) else channels[0]

    def requirements(self) -> list[Requirement]:
        """What must hold between the parameters for the model to make sense."""
        return [requirement for _, part in self.parts() for requirement in part.requirements(self)]

    def derived(self) -> dict[str, Scalar]:
        """Quantities that follow from the parameters, such as `sigma_v` from `C`."""
        return {prefix + name: value for prefix, part in self.parts() for name, value in part.derived(self).items()}
