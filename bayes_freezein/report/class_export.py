"""A spectrum as the phase-space file of a non-cold species in the Boltzmann code CLASS."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.files import PathLike, write_text
from bayes_freezein.physics.constants import CMB_TEMPERATURE, CMB_TEMPERATURE_KELVIN

MEAN_Q = 3.15
"""The mean of q for neutrinos, for which CLASS's sampling of momenta is tuned."""


def export_class(path: PathLike, q: ArrayLike, f: ArrayLike, T_ref: float, mass: float, dof: float) -> str:
    """Write f(q) to `path`, and return the lines for CLASS's input file. `T_ref` and `mass` are in GeV.

    CLASS reads two bare columns, q and f0, and takes n = deg_ncdm 4 pi T^3 int q^2 f0 dq, with
    T = T_ncdm T_cmb. So f0 is f/(2 pi)^3, and the density follows from the file and the mass.
    """
    if any(character in str(path) for character in ",#="):
        raise InputError(f"CLASS cannot read a file name with a comma, # or =: {path}; choose another.")
    q, f = np.asarray(q), np.asarray(f)
    kept = (f > 1e-290) & (q > 0)
    q, f = q[kept], f[kept]
    if len(q) < 4 or not f[-1] < f[-2]:  # CLASS continues the last two rows as an exponential
        raise NoResultError("the spectrum is zero in float64, or does not fall at its last q; CLASS needs both.")
    unit = np.trapezoid(q**4 * f, np.log(q)) / np.trapezoid(q**3 * f, np.log(q)) / MEAN_Q
    write_text(path, "".join(f"{x:.15e} {y:.10e}\n" for x, y in zip(q / unit, f / (2 * np.pi) ** 3, strict=True)))
    parameters = {
        "T_cmb": CMB_TEMPERATURE_KELVIN,
        "omega_cdm": 0,
        "N_ncdm": 1,
        "use_ncdm_psd_files": 1,
        "ncdm_psd_filenames": Path(path),
        "m_ncdm": f"{1e9 * mass:.10g}",
        "T_ncdm": f"{unit * T_ref / CMB_TEMPERATURE:.10g}",
        "deg_ncdm": f"{dof:g}",
    }
    return "".join(f"{name} = {value}\n" for name, value in parameters.items())
