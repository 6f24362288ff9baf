"""A model: dark matter, the channels that produce it, and a cosmology."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bayes_freezein.errors import unknown
from bayes_freezein.physics.bessel import k2e
from bayes_freezein.physics.component import Component, Parameter, Requirement, Scalar, positive
from bayes_freezein.physics.cosmology.base import Cosmology, Standard
from bayes_freezein.physics.eos import ConstantEos, TabulatedEos, built_in_eos
from bayes_freezein.physics.production.base import Conventions, Production


class DarkMatter(Component):
    """The relic particle."""

    mass: Scalar = positive(unit="GeV", label="m", typical=100.0)
    dof: Scalar = positive(1.0, label="g")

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
        named = isinstance(self.production, dict) and dict(zip(self.production, channels, strict=True))
        return type(self)(dark_matter, named or channels[0], cosmology)

    def requirements(self) -> list[Requirement]:
        """What must hold between the parameters for the model to make sense."""
        return [requirement for _, part in self.parts() for requirement in part.requirements(self)]

    def derived(self) -> dict[str, Scalar]:
        """Quantities that follow from the parameters, such as `sigma_v` from `C`."""
        return {prefix + name: value for prefix, part in self.parts() for name, value in part.derived(self).items()}
