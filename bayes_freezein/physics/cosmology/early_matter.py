"""Early matter domination: a heavy field that decays into the plasma and injects entropy."""

import jax
import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Requirement, positive
from bayes_freezein.physics.cosmology.base import Cosmology, Expansion, around
from bayes_freezein.physics.model import Model


class EarlyMatter(Cosmology):
    """The coupled Friedmann system, with Gamma = H_standard(T_end) and rho_phi/rho = density_ratio at T_reheat:

        d rho_phi/dt = -(3H + Gamma) rho_phi,   ds/dt = -3Hs + Gamma rho_phi/T,   H^2 = 8 pi (rho + rho_phi)/(3M^2)

    The first equation integrates to rho_phi a^3 ~ exp(-Gamma t). The state is (ln S/S_initial, ln t/t_initial),
    with S = s a^3 and t_initial = 1/(2H); both parts are nearly linear in ln T between the eras.
    """

    T_end: Scalar = positive(unit="GeV", label=r"T_\mathrm{end}")
    density_ratio: Scalar = positive(label=r"\rho_\phi/\rho", typical=0.01)
    T_reheat: Scalar = positive(kw_only=True, unit="GeV", label=r"T_\mathrm{reheat}", typical=1e4)

    def initial_state(self, model: Model) -> Array:
        return jnp.zeros(2)

    def log_hubble_ratio(self, T: Array, model: Model) -> Scalar:
        raise TypeError("with entropy injection H depends on the state too; use `expansion`.")

    def conditions(self, T: Array, model: Model) -> Array:
        now, first = model.eos(T), model.eos(self.T_reheat)
        log_H, log_width = model.log_standard_hubble(T), model.log_standard_hubble(self.T_end)
        log_t_initial = -model.log_standard_hubble(self.T_reheat) - jnp.log(4 + 4 * self.density_ratio) / 2
        return jnp.stack(
            [
                jnp.log(self.density_ratio) + first.log_rho - first.log_s + now.log_s - now.log_rho,
                log_width + now.log_rho - log_H - now.log_s - jnp.log(3 * T),
                log_H + log_t_initial,
                jnp.exp(log_width + log_t_initial),
                now.cooling,
            ]
        )

    def evolve(self, conditions: Array, state: Array) -> Expansion:
        # rho_phi/rho had nothing decayed; Gamma rho/(3 H_standard s T); H_standard t_initial; Gamma t_initial
        log_undecayed, log_heating, log_age, first_lifetimes, cooling = conditions
        log_entropy, log_time = state
        log_field = log_undecayed - log_entropy - first_lifetimes * (jnp.exp(log_time) - 1)
        log_ratio = jax.nn.softplus(log_field) / 2
        # Gamma rho_phi/(3HsT) is 1 where T stops falling. No solution reaches the clip; trial states may.
        heating = jnp.minimum(jnp.exp(log_heating + log_field - log_ratio), 0.999)
        e_folds = cooling / (1 - heating)
        flow = e_folds * jnp.stack([3 * heating, jnp.exp(-log_age - log_ratio - log_time)])
        return Expansion(log_ratio, jnp.log(e_folds), log_entropy, flow)

    def T_settled(self, model: Model) -> Scalar:
        return self.T_end / 12

    def features(self, model: Model) -> tuple[Scalar, ...]:
        T_equality = self.T_reheat * self.density_ratio
        T_heating = self.T_end * (T_equality / self.T_end) ** 0.2
        return (*around(self.T_end / 1.5, 10.0), T_heating / 2, T_heating * 1.5, T_equality)

    def T_late_reheating(self) -> Scalar:
        """The width is H at T_end, and H goes as T^2, since g hardly changes between 2 and 15 MeV."""
        return self.T_end / jnp.sqrt(3.0)

    def requirements(self, model: Model) -> list[Requirement]:
        first = self.expansion(jnp.asarray(self.T_reheat), self.initial_state(model), model)
        return [
            Requirement(self.T_end < self.T_reheat, "T_end must lie below T_reheat."),
            Requirement(
                first.log_e_folds < 3,
                "the field's decay would heat the plasma above T_reheat, which must be the hottest temperature; "
                "lower density_ratio or raise T_reheat.",
            ),
        ]
