"""`scan --profile`, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from comparing import approx
from examples import C_PRIOR, decay, log_uniform, paper, paper_log_omega_h2, uniform, write

import bayes_freezein as bf

GAMMAS = [-0.5, -0.02, 0.0, 0.2, 0.3, 0.31, 0.6]
CARD = paper(uniform(-11.7, -11.0), gamma=GAMMAS)


def test_the_best_fit_follows_the_ridge_and_then_the_end_of_the_range(command):
    command.json("scan", write(CARD), "--profile", "--out", "profile.csv", "--chunk", 3, "--plot", "profile.png")
    table = pd.read_csv("profile.csv")
    C = np.clip(np.log(0.12) - paper_log_omega_h2(0.0, np.array(GAMMAS)), -11.7, -11.0)
    chi2 = ((np.exp(paper_log_omega_h2(C, np.array(GAMMAS))) - 0.12) / 0.001) ** 2
    assert np.count_nonzero(chi2 > 1) >= 3
    np.testing.assert_allclose(table["C"], C, atol=1e-4)
    np.testing.assert_allclose(table["delta_chi2"], chi2, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(table["log_omega_h2"], paper_log_omega_h2(table["C"], table["gamma"]), atol=1e-6)


def test_delta_chi2_is_measured_from_the_best_point_of_the_scan():
    table = bf.scan(CARD, profile=True, set={"gamma": [-0.05, -0.02, -0.03]}, chunk=1).table()
    assert table["chi2"].min() > 1 and table["delta_chi2"].idxmin() == 1
    np.testing.assert_allclose(table["delta_chi2"], table["chi2"] - table["chi2"][1])


def test_a_prior_gives_only_its_range():
    table = bf.scan(paper(C_PRIOR, gamma=[0.0, 2.0]), profile=True).table()
    assert table["C"].tolist() == approx([-11.6965, -7.4970], abs=3e-4) and table["chi2"].max() < 1e-3


@pytest.mark.slow
def test_a_constraint_is_fitted_along_the_ridge():
    masses = np.geomspace(8e-6, 1e-4, 6)
    cosmology = {"kind": "fast_expansion", "n": 2, "T_t": log_uniform(1.0, 1e5)}
    card = decay(cosmology, mass=masses, parent_mass=1e3, width=log_uniform(1e-18, 1e-8)) | {
        "data": {"lyman_alpha": True}
    }
    table = bf.scan(card, profile=True).table()
    # The spectrum is coldest in the standard history, at the upper end of T_t.
    coldest = [bf.solve(card, "width", set={"mass": mass, "T_t": 1e5}).wdm_mass_keV for mass in masses]
    np.testing.assert_allclose(table["chi2"], (1.96 * 5.3 / np.array(coldest)) ** 2, rtol=5e-3)


@pytest.mark.parametrize(
    ("card", "options", "message"),
    [
        (paper(gamma=GAMMAS), {}, "needs a prior"),
        (paper(C_PRIOR), {}, "a list or grid"),
        (CARD, {"for_": "mass"}, "leave out"),
    ],
)
def test_a_profile_needs_priors_and_grids_and_nothing_to_solve_for(card, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.scan(card, profile=True, **options)
