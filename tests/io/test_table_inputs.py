"""The tables in tests/inputs, which have the shapes of users' files, give the right relic densities."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from comparing import approx
from examples import ROOT

from bayes_freezein.io.tables import read_table

INPUTS = ROOT / "tests" / "inputs"
SIGMA = ("sqrt_s", "sigma")
PICOBARN = 1 / 0.3893794e9  # GeV^-2, from (hbar c)^2 = 0.3893794 GeV^2 mb


def copy(case):
    """Copy a case to the working folder, and return its card and its table."""
    return [Path(shutil.copy(INPUTS / f"{case}.{suffix}", ".")) for suffix in ("toml", "dat")]


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def assert_is_the_common_cross_section(table):
    """Each of these tables samples sigma = 4e-16 pb GeV^2/s, to six digits."""
    sqrt_s = 20.0 * 2 ** np.arange(7)
    np.testing.assert_allclose(table, [sqrt_s, 4e-16 * PICOBARN / sqrt_s**2], rtol=3e-6)


@pytest.mark.parametrize(
    ("case", "omega_h2"),
    [
        ("sigma_unit_in_comment", 3.166203e-3),
        ("error_columns", 0.06909921),
        pytest.param("fortran_long_exponent", 0.01354236, marks=pytest.mark.slow),
    ],
)
def test_the_relic_density(command, case, omega_h2):
    assert command.json("relic", INPUTS / f"{case}.toml")["omega_h2"] == approx(omega_h2)


@pytest.mark.parametrize(
    "case", ["sigma_unit_in_comment", "sigma_unit_in_two_word_name", "madgraph_scan", "mathematica_braces"]
)
def test_the_cross_sections_are_the_same(case):
    columns = tomllib.loads((INPUTS / f"{case}.toml").read_text())["production"]["columns"]
    assert_is_the_common_cross_section(read_table(INPUTS / f"{case}.dat", SIGMA, columns))


def test_fortrans_exponent_of_three_digits():
    T, rate = read_table(INPUTS / "fortran_long_exponent.dat", ("T", "rate"))
    assert (len(T), rate[0], rate[1]) == (21, 4.270704e-136, 1.255442e-95)


def test_madgraphs_picobarns_are_not_taken_for_natural_units(command):
    card, table = copy("madgraph_scan")
    replace(card, "sigma [pb]", "sigma")
    assert 'name the column "sigma [pb]" in the header' in command.error(2, "relic", card)
    replace(table, "cross", "sigma [pb]")
    assert_is_the_common_cross_section(read_table(table, SIGMA))


def test_a_repeated_energy_can_be_replaced_by_the_mean(command):
    card, table = copy("repeated_energy")
    assert "replace them by their mean" in command.error(2, "relic", card)
    replace(table, "80 6.125e-20\n80 6.375e-20", "80 6.25e-20")
    assert_is_the_common_cross_section(read_table(table, SIGMA))


def test_a_calchep_plot_loads_once_it_has_energies(command):
    card, table = copy("calchep_plot_sigma")
    assert "only in the header" in command.error(2, "relic", card)
    sigma = np.loadtxt(table)
    sqrt_s = 2 * np.hypot(np.geomspace(10, 640, 7), 10.0)
    comments = [line for line in table.read_text().splitlines() if line.startswith("#")]
    rows = [f"{energy} {value}" for energy, value in zip(sqrt_s, sigma, strict=True)]
    table.write_text("\n".join([*comments, "sqrt_s [GeV]  sigma [pb]", *rows]))
    np.testing.assert_allclose(read_table(table, SIGMA), [sqrt_s, sigma * PICOBARN], rtol=1e-6)


def test_one_column_of_degrees_of_freedom_can_serve_as_both(command):
    card, _ = copy("one_g_column")
    error = command.error(2, "relic", card)
    assert "g_s is missing" in error
    assert 'name the one column "g_rho=g_s" in eos_columns' in error
    replace(card, '"g_rho"', '"g_rho=g_s"')
    assert command.json("relic", card)["omega_h2"] == approx(0.06523371)
