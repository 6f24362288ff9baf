"""The export, read back by CLASS's conventions and, where it is installed, by CLASS."""

import numpy as np
import pytest
from comparing import approx
from examples import OMEGA_PER_MASS_YIELD
from scipy import constants
from scipy.interpolate import CubicSpline

import bayes_freezein as bf
from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.report.class_export import parameter_lines, write_table

GEV = 1e9 * constants.eV
T_REF, MASS, DOF, AMPLITUDE = 7.8e-14, 2e-5, 2.0, 4e-3
Q = np.geomspace(5e-4, 40, 256)
F = AMPLITUDE * np.exp(-Q) / np.sqrt(Q)
NUMBER = DOF * AMPLITUDE * T_REF**3 * 0.75 * np.sqrt(np.pi) / (2 * np.pi**2)
VELOCITY = np.sqrt(35 / 4) * T_REF / MASS
ENTROPY_DENSITY = 2891.2 * (100 * constants.hbar * constants.c / GEV) ** 3
OMEGA_H2 = OMEGA_PER_MASS_YIELD * MASS * NUMBER / ENTROPY_DENSITY


def parsed(lines):
    return dict(line.split(" = ") for line in lines.splitlines())


def exported(folder, q=Q, f=F, T_ref=T_REF, mass=MASS):
    return parsed(parameter_lines({"": write_table(folder / "f.dat", q, f, T_ref, mass, DOF)}))


@pytest.fixture
def keys(tmp_path):
    return exported(tmp_path)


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


def test_the_lines_replace_the_defaults_that_spoil_the_power_spectrum(keys):
    assert keys["ncdm_fluid_approximation"] == "3"
    assert keys["ncdm_quadrature_strategy"] == "2"
    assert keys["ncdm_N_momentum_bins"] == "30"


@pytest.mark.parametrize("width", [0.15, 0.07, 0.03])
def test_the_momenta_resolve_a_line(tmp_path, width):
    """A Gaussian line at q = 100, summed as CLASS's rule does."""
    q = 100 * np.geomspace(1 - 6 * width, 1 + 6 * width, 256)
    keys = exported(tmp_path, q, np.exp(-(((q / 100 - 1) / width) ** 2) / 2))
    table_q, f0 = np.loadtxt(keys["ncdm_psd_filenames"], unpack=True)
    t, step = np.linspace(0, 1, int(keys["ncdm_N_momentum_bins"]) + 2, retstep=True)
    nodes, weights = 1 / t[1:-1] - 1, step / t[1:-1] ** 2
    summed = weights @ (nodes**2 * np.nan_to_num(CubicSpline(table_q, f0, extrapolate=False)(nodes)))
    unit = float(keys["T_ncdm"]) * float(keys["T_cmb"]) * constants.k / GEV / T_REF
    assert (2 * np.pi * unit) ** 3 * summed == approx(100**3 * np.sqrt(2 * np.pi) * width * (1 + width**2), rel=1e-4)
    assert table_q[0] < nodes.min() and f0[-1] < 1e-9 * f0[-2]  # CLASS mishandles both of its own continuations


@pytest.mark.parametrize(
    ("omega_h2", "omega_cdm", "said"),
    [(1e-9, 0.12, "add cold"), (0.03, 0.09, "add cold"), (0.119, 0, ""), (0.121, 0, ""), (0.5, 0, "too much")],
)
def test_cold_dark_matter_makes_up_the_rest(tmp_path, caplog, omega_h2, omega_cdm, said):
    keys = exported(tmp_path, f=F * omega_h2 / OMEGA_H2)
    assert float(keys["omega_cdm"]) == approx(omega_cdm, rel=1e-5)
    assert said in caplog.text and bool(said) == bool(caplog.text)


FAR_APART = np.geomspace(1e-8, 40, 512)
UNUSABLE = {
    "zero": (Q, 0 * F),
    "rising": (Q, F[::-1]),
    "cut_below": (Q[Q > 0.5], F[Q > 0.5]),
    "cut_above": (Q[Q < 6], F[Q < 6]),
    "coarse": (Q[::25], F[::25]),
    "two_scales": (FAR_APART, np.exp(-FAR_APART) + 1e15 * np.exp(-1e5 * FAR_APART)),
}


@pytest.mark.parametrize("case", UNUSABLE)
def test_a_spectrum_that_class_would_misread_is_refused(tmp_path, case):
    with pytest.raises(NoResultError, match="CLASS"):
        exported(tmp_path, *UNUSABLE[case])
    assert not list(tmp_path.iterdir())


def test_a_name_that_class_would_split_is_refused(tmp_path):
    with pytest.raises(InputError, match="comma"):
        write_table(tmp_path / "a,b.dat", Q, F, T_REF, MASS, DOF)


WAVENUMBERS = [1, 10, 30, 50, 80, 100]
"""In 1/Mpc."""
FINER = {"l_max_ncdm": 35, "tol_perturbations_integration": 1e-6, "tol_ncdm_initial_w": 1e-4}


def power(keys):
    """CLASS's linear P(k) today. It solves for `WAVENUMBERS` themselves, and for few others."""
    cosmology = pytest.importorskip("classy").Class()
    few = {"k_per_decade_for_pk": 1, "k_per_decade_for_bao": 1, "k_step_sub": 3, "k_step_super": 1}
    wanted = {"output": "mPk", "k_output_values": ",".join(map(str, WAVENUMBERS)), "k_step_super_reduction": 1}
    cosmology.set(keys | few | wanted)
    cosmology.compute(["fourier"])
    inside_table = np.array(WAVENUMBERS) * (1 - 1e-9)
    return np.ravel(cosmology.get_pk_all(inside_table, 0.0, nonlinear=False))


@pytest.fixture(scope="module")
def cold_power():
    return power({"omega_cdm": 0.12})


def decay_keys(folder, mass, width, omega_h2=0.12, **cosmology):
    """The export of a 1 TeV boson's decay, with the width scaled from the one given to make `omega_h2`."""
    card = {
        "dark_matter": {"mass": mass},
        "production": {"kind": "decay", "parent_mass": 1000.0, "width": width, "statistics": "bose"},
        "cosmology": {"kind": "standard"} | cosmology,
    }
    width *= omega_h2 / bf.relic(card).omega_h2
    return parsed(bf.relic(card, set={"width": width}).spectrum().to_class(folder / "f.dat").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    "card", [{"mass": 2e-5, "width": 5.6e-15}, {"mass": 1e-3, "width": 6.5e-3, "T_reheat": 25.0}], ids=["keV", "line"]
)
def test_the_power_spectrum_is_converged(tmp_path, cold_power, card):
    keys = decay_keys(tmp_path, **card)
    found = power(keys)
    finer = FINER | {"ncdm_fluid_approximation": 3, "ncdm_N_momentum_bins": 3 * int(keys["ncdm_N_momentum_bins"])}
    assert found == approx(power(keys | finer), rel=2e-4)
    assert found[0] == approx(cold_power[0], rel=1e-3)
    assert found[-1] < 0.9 * cold_power[-1]


@pytest.mark.slow
def test_a_fermi_dirac_spectrum_gives_the_power_of_class_own_thermal_relic(tmp_path, cold_power):
    T_ncdm, q = 0.111, np.geomspace(2e-3, 35, 256)
    keys = exported(tmp_path, q, 1 / (np.exp(q) + 1), T_ncdm * 2.7255 * constants.k / GEV, mass=3e-6)
    relic = {"omega_cdm": 0, "N_ncdm": 1, "m_ncdm": 3000, "T_ncdm": T_ncdm, "ncdm_fluid_approximation": 3}
    laguerre = {"ncdm_quadrature_strategy": 1, "ncdm_N_momentum_bins": 30}
    assert power(keys) / cold_power == approx(power(relic | laguerre | FINER) / cold_power, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "card",
    [{"mass": 100.0, "width": 1e-21}, {"mass": 2e-5, "width": 1e-20, "omega_h2": 1e-7}],
    ids=["heavy", "tiny_share"],
)
def test_a_heavy_or_rare_species_gives_the_power_of_cold_dark_matter(tmp_path, cold_power, card):
    assert power(decay_keys(tmp_path, **card)) == approx(cold_power, rel=3e-4)


def two_components(cold_channel):
    warm = {"kind": "decay", "makes": "warm", "parent_mass": 1000.0, "width": 2.8e-15, "statistics": "bose"}
    return {
        "dark_matter": {"mass": 100.0},
        "species": {"warm": {"mass": 2e-5}},
        "production": {"a": cold_channel, "b": warm},
        "cosmology": {"kind": "standard", "T_reheat": 1e5},
    }


FROZEN_IN = {"kind": "decay", "parent_mass": 1000.0, "width": 4e-22, "statistics": "bose"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cold_channel", "masses"),
    [(FROZEN_IN, "1e+11,20000"), ({"kind": "constant_sigma_v", "sigma_v": 1e-8}, "20000")],
    ids=["frozen_in", "frozen_out"],
)
def test_a_warm_second_species_stays_warm_in_the_export(tmp_path, cold_power, cold_channel, masses):
    result = bf.relic(two_components(cold_channel), spectrum=tmp_path / "f.dat")
    keys = parsed((tmp_path / "f.ini").read_text().removeprefix("# The non-cold species are dark_matter, warm.\n"))
    assert keys["m_ncdm"] == masses
    assert f"for warm, that of a {result.wdm_masses_keV['warm']:.4g} keV" in str(result)
    alone = decay_keys(tmp_path / "alone", 2e-5, 2.8e-15, result.species["warm"]["omega_h2"], T_reheat=1e5)
    assert power(keys) == approx(power(alone), rel=1e-3)
    assert power(alone)[-1] < 0.9 * cold_power[-1]
