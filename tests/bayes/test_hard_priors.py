"""Priors whose ridge bends, folds, lies far out or has dozens of dimensions."""

import jax
import numpy as np
import pytest
from comparing import approx
from direct import along_lines, assert_distributions_match
from examples import ROOT, constant_sigma_v, decay, log_uniform, paper, uniform
from scipy import stats

import bayes_freezein as bf
from bayes_freezein.physics.constraints.direct_detection import DirectDetection

METHODS = ["nuts", "svi", "importance"]
PULL = {"eos_pull": {"prior": "normal", "loc": 0.0, "scale": 1.0}}
COLD_HIGGS = ROOT / "inference" / "cold_higgs_portal.toml"
HISTORY = ROOT / "inference" / "expansion_history.toml"


def assert_matches_brute_force(run, card, priors, **effort):
    columns, weights = along_lines(bf.load_card(card), priors, **effort)
    assert run.log_evidence == approx(np.log(weights.sum()), abs=0.1)
    for posterior in run.methods.values():
        assert_distributions_match(posterior, columns, weights)


def test_a_prior_that_is_ten_thousand_times_wider_than_the_posterior():
    run = bf.infer(paper(uniform(-200.0, -2.0)))
    assert [run.best["C"].mean(), run.best["C"].std()] == approx([-11.6965, 0.0083], abs=4e-4)
    assert run.log_evidence == approx(-np.log(0.12 * 198), abs=0.02)
    assert run.best.diagnostics["smc_log_evidence"] == approx(run.log_evidence, abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "methods"), [(0, METHODS), (1, "importance"), (2, "importance")])
def test_a_ridge_that_bends_as_the_species_thermalises(seed, methods):
    """It ends in a fold, which holds half of the mean coupling."""
    card = bf.load_card(constant_sigma_v(1e-20), {"eos_pull": 0})
    priors = {"T_reheat": log_uniform(1.0, 1000.0), "sigma_v": log_uniform(1e-20, 1e-9)}
    run = bf.infer(card, set=priors, methods=methods, seed=seed)
    for posterior in run.methods.values():
        assert posterior["sigma_v"].mean() == approx(3.9e-11, rel=0.15)
        assert np.mean(posterior["sigma_v"] > 2e-10) == approx(0.063, abs=0.012)


@pytest.mark.slow
def test_a_ridge_that_folds_from_a_feeble_to_a_thermal_branch():
    priors = {"sigma_v": log_uniform(1e-32, 1e-7), "T_reheat": log_uniform(1.0, 1e3), "mass": log_uniform(50.0, 200.0)}
    run = bf.infer(constant_sigma_v(1e-20), set=priors, methods=METHODS)
    assert_matches_brute_force(run, constant_sigma_v(1e-20), priors | PULL, lines=4096, points=48)
    assert {"thermalised", "second_solution"} <= set(run.flags)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_small_branch_is_found_where_a_narrow_coupling_cuts_off_most_of_the_ridge(seed):
    card = bf.load_card(constant_sigma_v(1e-27, T_reheat=1e3), {"eos_pull": 0})
    priors = {"mass": log_uniform(1e-3, 1e5), "sigma_v": log_uniform(8e-28, 1.2e-27)}
    columns, weights = along_lines(card, priors, lines=16, points=400)
    masses = bf.infer(card, set=priors, methods="importance", seed=seed).best["mass"]
    assert np.mean(masses > 1e3) == approx(np.sum(weights * (columns["mass"] > 1e3)) / weights.sum(), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_posterior_reaches_a_bound_that_few_particles_come_near(seed):
    """Lyman-alpha pushes it against the width's lower bound, where the ridge runs out along that prior's tail."""
    production = {"kind": "decay", "parent_mass": 1e3, "width": 1e-15, "statistics": "bose"}
    card = {"dark_matter": {"mass": 1e-4}, "production": production}
    grids = np.meshgrid(10 ** np.linspace(-14.995, -13.005, 200), stats.norm.ppf(np.arange(0.5, 20) / 20))
    line = dict(zip(("width", "eos_pull"), map(np.ravel, grids), strict=True))
    mass = 1e-4 * 0.12 / np.exp(bf.relic_points(card, line).log_omega_h2)
    warmth = 5.3 / bf.relic_points(card, line | {"mass": mass}).quantities["wdm_mass_keV"]
    weights = np.exp(-((1.96 * warmth) ** 2) / 2) * (mass > 5e-6)

    priors = {"mass": log_uniform(5e-6, 1e-3), "width": log_uniform(1e-15, 1e-13)}
    run = bf.infer(card, set=priors | {"lyman_alpha": True, "draws": 5000}, methods="importance", seed=seed)
    assert run.log_evidence == approx(np.log(weights.mean() / 0.12 / np.log(200)), abs=3 * run.log_evidence_error)
    nearest = weights[line["width"] < 10**-14.99].sum() / weights.sum()
    assert np.mean(run.best["width"] < 10**-14.99) == approx(nearest, rel=0.2)


@pytest.mark.slow
def test_a_warm_species_that_is_a_tiny_share_keeps_its_prior():
    card = decay(mass=log_uniform(1e-6, 1e-3), parent_mass=1e3, width=log_uniform(1e-24, 1e-21), statistics="bose")
    run = bf.infer(card | {"data": {"lyman_alpha": True, "omega_h2": {"upper_limit": True}}})
    assert stats.kstest(np.log10(run.best["mass"]), stats.uniform(-6, 3).cdf).statistic < 0.03
    assert run.log_evidence == approx(0, abs=0.02)


@pytest.mark.slow
def test_ten_slopes_of_the_expansion_rate():
    """Against 21,000 effective draws from the prior."""
    run = bf.infer(HISTORY, set={"eos_pull": 0}, methods=METHODS)
    assert run.log_evidence == approx(0.415, abs=0.04)
    for posterior in run.methods.values():
        total = sum(posterior[f"gamma_{segment}"] for segment in range(1, 6))
        assert [total.mean(), total.std()] == approx([1.957, 0.428], abs=0.025)
        assert [posterior["gamma_1"].mean(), posterior["gamma_1"].std()] == approx([0.412, 0.88], abs=0.05)


@pytest.mark.slow
def test_sixty_four_slopes_against_draws_from_the_prior():
    run = bf.infer(HISTORY, set={"segments": 64}, methods=["nuts", "svi"])
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=600_000) for name in run.best.facts["free"]}
    fixed = bf.load_card(HISTORY, {"segments": 64, "gamma": 0.0})
    log_omega_h2 = bf.relic_points(fixed, columns, tolerance=1e-3).log_omega_h2
    evidence = stats.norm.pdf(np.exp(log_omega_h2), 0.12, 0.001).mean()
    assert len(columns) == 65 and run.log_evidence == approx(np.log(evidence), abs=0.05)

    # The datum's own width leaves 1,200 effective draws, whose noise is near the tolerance. Six times that width is
    # still a tenth of the priors' spread, and moves no distribution function by more than 0.002.
    weights = stats.norm.pdf(log_omega_h2, np.log(0.12), 0.05)
    columns = {name: columns[name] for name in ("gamma_1", "gamma_20", "gamma_64", "eos_pull")}
    for posterior in run.methods.values():
        assert_distributions_match(posterior, columns, weights, tolerance=0.04)


def test_more_than_sixty_four_parameters_are_refused():
    with pytest.raises(bf.InputError, match="1 to 64 parameters"):
        bf.infer(HISTORY, set={"segments": 64, "mass": log_uniform(1e-3, 1.0)})


@pytest.fixture(scope="module")
def cold_higgs_portal():
    """The card without its limits, and its posterior by brute force."""
    card = bf.load_card(COLD_HIGGS, {"direct_detection": False, "invisible_higgs": False})
    priors = {name: card.priors[name].model_dump() for name in ("lambda_hs", "T_reheat", "mass")}
    return card, *along_lines(card, priors | PULL, lines=2048, points=20, solver="ode")


@pytest.mark.slow
def test_the_higgs_portal_after_cold_reheating(cold_higgs_portal):
    """Between 53 and 66 GeV lies the resonance, a thin funnel in the thermal branch."""
    card, columns, weights = cold_higgs_portal
    run = bf.infer(card, methods=["nuts", "importance"])
    assert run.log_evidence == approx(np.log(weights.sum()), abs=0.1)
    expected = np.sum(weights * (np.abs(columns["mass"] - 59.5) < 6.5)) / weights.sum()
    for posterior in run.methods.values():
        assert_distributions_match(posterior, columns, weights)
        assert np.mean(np.abs(posterior["mass"] - 59.5) < 6.5) == approx(expected, rel=0.2)


@pytest.mark.slow
def test_the_resonance_is_all_that_lz_leaves_of_the_thermal_higgs_portal(cold_higgs_portal):
    card, columns, weights = cold_higgs_portal
    points = {name: np.broadcast_to(column, weights.shape)[weights > 0] for name, column in columns.items()}
    observables = jax.vmap(lambda point: card.model.replace(point).observables())(points)
    (lz,) = DirectDetection().bounds(card.model)
    pulls = 1.645 * observables["sigma_SI"] / lz.curve.at(points["mass"]), 1.96 * observables["BR_invisible"] / 0.107
    weights = weights[weights > 0] * np.exp(-np.sum(np.square(pulls), axis=0) / 2)

    run = bf.infer(COLD_HIGGS)
    found, expected = ((each["mass"] < 70) & (each["T_reheat"] > 8) for each in (run.best, points))
    assert run.log_evidence == approx(np.log(weights.sum()), abs=0.1)
    # Only about 20 of the brute force's lines pass through the resonance.
    assert found.mean() == approx(np.average(expected, weights=weights), rel=0.3)


@pytest.mark.slow
def test_five_parameters_against_brute_force():
    """Without the constraints, which `along_lines` does not know."""
    card = bf.load_card(ROOT / "inference" / "five_parameters.toml", {"lyman_alpha": False, "bbn": False})
    # The mass comes first. The density is flat in each of the others somewhere, which would make the sum noisy.
    priors = {name: prior.model_dump() for name, prior in card.priors.items()}
    assert_matches_brute_force(bf.infer(card), card, priors | PULL, lines=8192, points=5)
