"""The paper's rate: a constant cross section, with the x >> 3 form of Y_eq used at every x."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import positive, real
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.base import Conventions, Production, Window

G_STAR = 100.0
PAPER = Conventions(
    planck_mass=1.22e19,
    omega_h2_per_mass_yield=2.89e3 / 1.05e-5,
    eos=G_STAR,
    window=Window(x_start=1e-14, x_end=100.0, initial_yield=1e-25),
    tolerance=1e-6,
)


def log_C_per_sigma_v(mass: Scalar) -> Array:
    """C - ln <sigma v> (Eq. 15)."""
    return jnp.log(np.sqrt(np.pi * G_STAR / 45) * PAPER.planck_mass * mass)


class Paper(Production):
    """Eq. 1 with the paper's constants. Give `C` or `sigma_v`."""

    C: Scalar | None = real(None, label="C", typical=-11.5, spread=1.25, power=1.0)
    sigma_v: Scalar | None = positive(None, unit="GeV^-2", label=r"\langle\sigma v\rangle", typical=2.6e-27, power=1.0)

    conventions = PAPER
    alternatives = ("C", "sigma_v")

    def log_sigma_v(self, model: Model) -> Array:
        """ln <sigma v>, whichever way it was given."""
        return jnp.log(jnp.asarray(self.sigma_v)) if self.C is None else self.C - log_C_per_sigma_v(model.mass)

    def log_rate(self, T: Array, model: Model) -> Array:
        """R = <sigma v> (s Y_eq)^2, with Y_eq from Eq. 17."""
        z = jnp.log(model.mass) - jnp.log(T)
        W_eq = jnp.log(45 / np.sqrt(32 * np.pi**7) * model.dark_matter.dof / G_STAR) + 1.5 * z - jnp.exp(z)
        return self.log_sigma_v(model) + 2 * (model.eos(T).log_s + W_eq)

    def derived(self, model: Model) -> dict[str, Scalar]:
        if self.sigma_v is None:
            return {"sigma_v": jnp.exp(self.log_sigma_v(model))}
        return {"C": self.log_sigma_v(model) + log_C_per_sigma_v(model.mass)}
