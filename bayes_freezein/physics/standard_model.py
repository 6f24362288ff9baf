"""Two published determinations of the Standard Model's degrees of freedom, as (g_rho, g_s) against T in GeV."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from bayes_freezein.numerics.spline import cubic_interpolation


class Determination(NamedTuple):
    """A published equation of state."""

    degrees_of_freedom: Callable[[NDArray], tuple[NDArray, NDArray]]
    T_varying: tuple[float, float]
    T_valid: tuple[float, float]


# fmt: off
_A = (1, 1.11724, 0.312672, -0.0468049, -0.0265004, -0.0011976, 0.000182812, 0.000136436, 8.55051e-05,
      1.2284e-05, 3.82259e-07, -6.87035e-09)
_B = (0.0143382, 0.0137559, 0.00292108, -0.000538533, -0.000162496, -2.87906e-05, -3.84278e-06, 2.78776e-06,
      7.40342e-07, 1.1721e-07, 3.72499e-09, -6.74107e-11)
_C = (1, 0.607869, -0.154485, -0.224034, -0.0282147, 0.029062, 0.00686778, -0.00100005, -0.000169104,
      1.06301e-05, 1.69528e-06, -9.33311e-08)
_D = (70.7388, 91.8011, 33.1892, -1.39779, -1.52558, -0.0197857, -0.160146, 8.22615e-05, 0.0202651,
      -1.82134e-05, 7.83943e-05, 7.13518e-05)
# log10(T/MeV), g_rho, g_rho/g_s
_LATTICE = np.array([
    (0.0, 10.71, 1.00228), (0.5, 10.74, 1.00029), (1.0, 10.76, 1.00048), (1.25, 11.09, 1.00505),
    (1.6, 13.68, 1.02159), (2.0, 17.61, 1.02324), (2.15, 24.07, 1.05423), (2.2, 29.84, 1.07578),
    (2.4, 47.83, 1.06118), (2.5, 53.04, 1.0469), (3.0, 73.48, 1.01778), (4.0, 83.1, 1.00123),
    (4.3, 85.56, 1.00389), (4.6, 91.97, 1.00887), (5.0, 102.17, 1.0075), (5.45, 104.98, 1.00023),
])
# fmt: on
_FERMION_MASSES = (0.000511, 0.1056)
_BOSON_MASSES = (0.135, 0.14, 0.5, 0.77, 1.2, 2.0)
_JOIN, _JOIN_WIDTH = 0.12, 0.06


def _saikawa_shirai(T: NDArray) -> tuple[NDArray, NDArray]:
    """Saikawa and Shirai, arXiv:1803.01038, appendix C, with its two branches blended at 0.12 GeV."""

    def species(masses: tuple[float, ...], weights: tuple[float, ...], k: float, *p: float) -> NDArray:
        x = np.array(masses) / T[:, None]
        return (np.exp(-k * x) * polyval(x, (1, *p))) @ np.array(weights)

    S = 1 + species(_FERMION_MASSES[:1], (7 / 4,), 1.0419, 1.034, 0.456426, 0.0595249)
    low_rho = (
        2.03
        + 1.353 * S ** (4 / 3)
        + species(_FERMION_MASSES, (3.495, 3.446), 1.04855, 1.03757, 0.50863, 0.0893988)
        + species(_BOSON_MASSES, (1.05, 2.08, 4.165, 30.55, 89.4, 8209), 1.03149, 1.03317, 0.398264, 0.0648056)
    )
    low_s = (
        2.008
        + 1.923 * S
        + species(_FERMION_MASSES, (3.442, 3.468), 1.0419, 1.034, 0.456426, 0.0595248)
        + species(_BOSON_MASSES, (1.034, 2.068, 4.16, 30.55, 90, 6209), 1.03365, 1.03397, 0.342548, 0.0506182)
    )
    t = np.maximum(np.log(T), np.log(_JOIN) - _JOIN_WIDTH)  # the high branch has poles further down
    high_rho = polyval(t, _A) / polyval(t, _B)
    high_s = high_rho / (1 + polyval(t, _C) / polyval(t, _D))
    u = np.clip((t - np.log(_JOIN)) / (2 * _JOIN_WIDTH) + 0.5, 0, 1)
    blend = u**3 * (10 - 15 * u + 6 * u**2)
    return low_rho + blend * (high_rho - low_rho), low_s + blend * (high_s - low_s)


def _borsanyi(T: NDArray) -> tuple[NDArray, NDArray]:
    """Borsanyi et al., arXiv:1606.07494, table S2, as a cubic spline in log T."""
    g_rho, ratio = cubic_interpolation(_LATTICE[:, 0], _LATTICE[:, 1:], np.log10(T) + 3).T
    return g_rho, g_rho / ratio


_LATTICE_RANGE = (10 ** (_LATTICE[0, 0] - 3), 10 ** (_LATTICE[-1, 0] - 3))
SAIKAWA_SHIRAI = Determination(_saikawa_shirai, T_varying=(1e-5, 1e16), T_valid=(0.0, 1e16))
BORSANYI = Determination(_borsanyi, T_varying=_LATTICE_RANGE, T_valid=_LATTICE_RANGE)
