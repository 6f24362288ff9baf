"""The export, read back by CLASS's conventions and, where it is installed, by CLASS."""

import numpy as np
import pytest
from comparing import approx
from scipy import constants
from scipy.interpolate import CubicSpline

from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.report.class_export import export_class

GEV = 1e9 * constants.eV
T_REF, MASS, DOF, AMPLITUDE = 7.8e-14, 2e-5, 2.0, 4e-3
Q = np.geomspace(5e-4, 40, 256)
F = AMPLITUDE * np.exp(-Q) / np.sqrt(Q)
NUMBER = DOF * AMPLITUDE * T_REF**3 * 0.75 * np.sqrt(np.pi) / (2 * np.pi**2)
VELOCITY = np.sqrt(35 / 4) * T_REF / MASS


@pytest.fixture
def keys(tmp_path):
    return dict(line.split(" = ") for line in export_class(tmp_path / "f.dat", Q, F, T_REF, MASS, DOF).splitlines())


def test_the_density_and_the_velocity_survive(keys):
    q, f0 = np.loadtxt(keys["ncdm_psd_filenames"], comments=None, unpack=True)
    T = float(keys["T_ncdm"]) * float(keys["T_cmb"]) * constants.k / GEV
    number, second = (CubicSpline(q, q**n * f0).integrate(q[0], q[-1]) for n in (2, 4))
    assert float(keys["deg_ncdm"]) * 4 * np.pi * T**3 * number / NUMBER == approx(1, abs=1e-5)
    assert np.sqrt(second / number) * T / (1e-9 * float(keys["m_ncdm"])) / VELOCITY == approx(1, abs=1e-5)


def test_class_itself_agrees(keys):
    cosmology = pytest.importorskip("classy").Class()
    cosmology.set(keys)
    cosmology.compute(["background"])
    background = cosmology.get_background()
    rho, pressure = background["(.)rho_ncdm[0]"][-1], background["(.)p_ncdm[0]"][-1]
    mass_density = MASS * NUMBER * GEV**4 / (constants.hbar**3 * constants.c**5)
    expected = 8 * np.pi * constants.G / 3 * mass_density * (1e6 * constants.parsec / constants.c) ** 2
    assert rho / expected == approx(1, abs=1e-4)
    assert np.sqrt(3 * pressure / rho) / VELOCITY == approx(1, abs=1e-4)


@pytest.mark.parametrize("f", [0 * F, F[::-1]])
def test_a_spectrum_that_class_would_misread_is_refused(tmp_path, f):
    with pytest.raises(NoResultError, match="CLASS"):
        export_class(tmp_path / "f.dat", Q, f, T_REF, MASS, DOF)
    assert not list(tmp_path.iterdir())


def test_a_name_that_class_would_split_is_refused(tmp_path):
    with pytest.raises(InputError, match="comma"):
        export_class(tmp_path / "a,b.dat", Q, F, T_REF, MASS, DOF)
