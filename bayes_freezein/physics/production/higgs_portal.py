"""A real scalar S with L = -(lambda_hs/2) S^2 |H|^2, in the broken phase with vacuum masses."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.physics.component import Requirement, Scalar, choice, positive
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.parents import Parents
from bayes_freezein.physics.production.scattering import Energies, Scattering, colliding, thermal_energies
from bayes_freezein.physics.thermal import Equilibrium, Pairs

LIGHT_FERMIONS = {
    "e": (1, 0.000511, 0.000511),
    "mu": (1, 0.10566, 0.10566),
    "tau": (1, 1.77693, 1.77693),
    "s": (3, 0.0935, 0.49368),
    "c": (3, 1.273, 1.86484),
    "b": (3, 4.183, 5.27941),
}
"""Colours, the mass in the coupling, and the mass in the threshold: for a quark, its lightest meson's."""
POINTS = 10

# The squared amplitudes A, in x = m_X^2/s and b_X^2 = 1 - 4x, so that nothing cancels at a threshold.
_AMPLITUDES = np.array(
    [
        # x^2, x b^2, b^4
        (24, 8, 2),  # WW: 2 (1 - 4x + 12x^2)
        (12, 4, 1),  # ZZ: half of that
        (36, 12, 1),  # hh: (1 + 2x)^2
        (0, 12, 0),  # tt, and the light fermions: 4 N_c b^2 m_f^2/s
        *((0, 4 * colours * (coupling / mass) ** 2, 0) for colours, coupling, mass in LIGHT_FERMIONS.values()),
    ]
)
_IS_LIGHT = np.arange(len(_AMPLITUDES)) > 3
_LIGHT_MASSES = [mass for _, _, mass in LIGHT_FERMIONS.values()]

# The trapezoidal rule on [0, 1], in a variable that crowds the points towards the threshold at 0.
_U = np.linspace(-5.4, 23.0, 48)
_WARPED = _U - np.exp(-_U - 3)
_NODES = np.logaddexp(0, _WARPED) / _U[-1]
_WEIGHTS = (_U[1] - _U[0]) * (1 + np.exp(-_U - 3)) / (1 + np.exp(-_WARPED)) / _U[-1]


class HiggsPortal(Scattering):
    """Decays of the Higgs boson, and annihilations of W, Z, Higgs and fermion pairs.

    With b = sqrt(1 - 4m^2/s) and D = 1/((s - m_h^2)^2 + m_h^2 Gamma_h^2), each method below gives
    G = sigma (s - 4m^2) over lambda_hs^2 b. `dof` counts such scalars: 2 is one complex scalar.
    """

    lambda_hs: Scalar = positive(label=r"\lambda_{hs}", typical=2e-11, power=2.0)
    statistics: str = choice("quantum", "boltzmann", default="quantum")
    m_h: Scalar = positive(125.2, unit="GeV", label="m_h", typical=125.2)
    Gamma_h: Scalar = positive(4.1e-3, unit="GeV", label=r"\Gamma_h", typical=4.1e-3)
    m_W: Scalar = positive(80.3692, unit="GeV", label="m_W", typical=80.3692)
    m_Z: Scalar = positive(91.188, unit="GeV", label="m_Z", typical=91.188)
    m_t: Scalar = positive(172.57, unit="GeV", label="m_t", typical=172.57)
    v: Scalar = positive(246.22, unit="GeV", label="v", typical=246.22)

    def parents(self, T: Array, model: Model) -> list[Parents]:
        bose, fermi = ("bose", "fermi") if self.statistics == "quantum" else ("boltzmann", "boltzmann")
        log_coupling = 2 * jnp.log(self.lambda_hs) + jnp.log(model.dark_matter.dof)

        def group(gas: Equilibrium | Pairs, at: Energies, G: Array) -> Parents:
            log_scale = log_coupling - (at.start - 2 * model.mass) / T
            return colliding(gas, at, G * at.velocity(model.mass), log_scale, model)

        masses = jnp.array([self.m_W, self.m_Z, self.m_h, self.m_t, *_LIGHT_MASSES])
        pairs = Pairs((bose,) * 3 + (fermi,) * (len(masses) - 3), masses / T)
        above = thermal_energies(2 * jnp.maximum(masses[:, None], model.mass), T, POINTS)
        across = self._across_pole(T, model)
        return [
            group(pairs, above, self._pairs(above, masses[:, None])),
            group(Equilibrium(bose), across, self._pole(across)),
        ]

    def _propagator(self, r: Array) -> Array:
        """s^2 D, with r = m_h^2/s."""
        return 1 / ((1 - r) ** 2 + (r * self.Gamma_h / self.m_h) ** 2)

    def _pairs(self, at: Energies, mass: Array) -> Array:
        """s^2 D b_X A/(32 pi). Of the light fermions, only the share 1 - w that `_pole` leaves."""
        x, b, r = (mass / at.sqrt_s) ** 2, at.velocity(mass), (self.m_h / at.sqrt_s) ** 2
        amplitude = _AMPLITUDES[:, :1] * x**2 + _AMPLITUDES[:, 1:2] * x * b**2 + _AMPLITUDES[:, 2:] * b**4
        propagator = jnp.where(_IS_LIGHT[:, None], ((1 + r) / (1 + r**2)) ** 2, self._propagator(r))
        return propagator * b * amplitude / (32 * np.pi)

    def _pole(self, at: Energies) -> Array:
        """w v^2 D s Gamma_h/m_h: the resonance, made by all that the Higgs boson decays to.

        Its area is the decay h -> SS. The window w = (2r/(1 + r^2))^2 hands its tails over to the fermions.
        """
        r = (self.m_h / at.sqrt_s) ** 2
        window = (2 * r / (1 + r**2)) ** 2
        return window * (self.v / at.sqrt_s) ** 2 * self._propagator(r) * self.Gamma_h / self.m_h

    def _across_pole(self, T: Array, model: Model) -> Energies:
        """Even steps in y, with sqrt(s) = m_h + Gamma_h sinh(y)/2, until exp(-sqrt(s)/T) or w cuts off."""
        start, half_width = 2 * model.mass, self.Gamma_h / 2
        reach = 1 / (1 / (50 * T) + 1 / (8 * (start + self.m_h)))
        first, last = (jnp.arcsinh((start - self.m_h + excess) / half_width) for excess in (0.0, reach))
        span = 2 * jnp.arcsinh(reach / (self.Gamma_h * jnp.cosh((first + last) / 2)))  # last - first
        growth = jnp.expm1(span * _NODES)
        rising, falling = half_width / 2 * jnp.exp(first), half_width / 2 * jnp.exp(-first) / (1 + growth)
        excess, slope = growth * (rising + falling), rising * (1 + growth) + falling
        return Energies(start, excess, span * _WEIGHTS * slope * jnp.exp(-excess / T))

    def scales(self, model: Model) -> tuple[Scalar, ...]:
        return (jnp.maximum(2 * model.mass, self.m_h),)

    def requirements(self, model: Model) -> list[Requirement]:
        lightest = jnp.min(jnp.array([self.m_W, self.m_Z, self.m_t]))
        return [
            Requirement(self.m_h < 1.8 * lightest, "m_h must lie below 1.8 times each of m_W, m_Z and m_t."),
            Requirement(self.Gamma_h < 0.01 * self.m_h, "Gamma_h, in GeV, must lie below 1% of m_h."),
        ]
