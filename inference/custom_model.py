"""A model of one's own: a heavy mediator's contact interaction, in a universe with a stiff era."""

import jax.numpy as jnp
import numpyro.distributions as dist

import bayes_freezein as bf


class Contact(bf.Production):
    """R = g^4 T^8/M^4 with a Boltzmann factor for the pair. `power` says that R is proportional to g^4."""

    g: float = bf.positive(label="g", power=4.0)
    M: float = bf.positive(label="M", unit="GeV")

    def log_rate(self, T, model):
        return 4 * jnp.log(self.g / self.M) + 8 * jnp.log(T) - 2 * model.mass / T


class StiffEra(bf.Cosmology):
    """H = H_standard sqrt(1 + (T/T_t)^2)."""

    T_t: float = bf.positive(label="T_t", unit="GeV")

    def log_hubble_ratio(self, T, model):
        return jnp.log1p((T / self.T_t) ** 2) / 2


model = bf.Model(
    bf.DarkMatter(mass=100.0),
    Contact(g=dist.LogUniform(1e-6, 1.0), M=1e7),
    StiffEra(T_t=dist.LogUniform(1.0, 1e3), T_reheat=1e4),
)
print(bf.solve(model, "g", set={"T_t": 30.0}))
print(bf.infer(model))
