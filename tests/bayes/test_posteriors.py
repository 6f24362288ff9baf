"""`nuts` and `svi` against direct integration."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from comparing import approx
from direct import across_ridge, assert_matches, gaussian, midpoints
from examples import C_PRIOR, GAMMA_PRIOR, constant_sigma_v, decay, log_uniform, paper, paper_log_omega_h2, uniform
from scipy import stats

import bayes_freezein as bf
from bayes_freezein.bayes.svi import pareto_k

ALL = {"methods": ["nuts", "svi", "importance"], "solver": "auto"}
GAMMA_FIXED = [
    (-2 / 3, -13.580401, 0.008334, -0.40681),
    (0, -11.696521, 0.008335, 0.96587),
    (2, -7.497003, 0.008337, -4.14968),
]


def logarithms(*names):
    return lambda name, values: np.log(values) if name in names else values


def assert_reference(run, name, mean, sd):
    for method, posterior in run.methods.items():
        assert posterior[name].mean() == approx(mean, abs=0.1 * sd), method
        assert posterior[name].std() == approx(sd, rel=0.05), method


@pytest.mark.parametrize(("gamma", "mean", "sd", "log_evidence"), GAMMA_FIXED)
def test_the_papers_posterior(gamma, mean, sd, log_evidence):
    run = bf.infer(paper(C_PRIOR, gamma=gamma), methods=["nuts", "svi"])
    assert_reference(run, "C", mean, sd)
    assert run.log_evidence == approx(log_evidence, abs=0.02)
    nuts, svi = run["nuts"].diagnostics, run["svi"].diagnostics
    assert min(nuts["ess_bulk"], nuts["ess_tail"]) > 4000 and nuts["r_hat"] < 1.01 and nuts["bdf_difference"] < 1e-6
    assert (svi["solver"], svi["guide"]) == ("pinn", "Normal") and svi["outside_network"] < 1e-4
    assert svi["elbo"] == approx(log_evidence, abs=0.02)
    assert -float(run["svi"].group("history")["loss"][-1]) == approx(log_evidence, abs=0.05)
    assert run.flags == ()


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["ode", "bdf"])
def test_the_papers_posterior_by_the_step_by_step_solvers(solver):
    run = bf.infer(paper(C_PRIOR, gamma=2.0), methods=["nuts", "svi"], solver=solver)
    assert_reference(run, "C", *GAMMA_FIXED[2][1:3])
    assert run["nuts"].diagnostics["solver"] == solver


def test_the_papers_posterior_with_gamma_free():
    run = bf.infer(paper(C_PRIOR, gamma=GAMMA_PRIOR), methods=["nuts", "svi"])
    assert_reference(run, "C", -10.9177, 0.9949)
    assert_reference(run, "gamma", 0.33398, 0.41667)
    assert run.log_evidence == approx(0.26053, abs=0.05)
    assert run["nuts"].diagnostics["steps_per_draw"] < 10
    assert run["svi"].diagnostics["pareto_k"] < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("C", [uniform(-12.5, -10.0), uniform(-11.0, -10.8), uniform(-30, 0)])
def test_four_parameters_with_a_prior_that_cuts_the_ridge(C):
    priors = {"gamma": uniform(-0.8, 2.3), "x_t": uniform(1.0, 10.0), "mass": log_uniform(30.0, 300.0)}
    gamma, x_t, mass, _ = np.ix_(*(midpoints(p, n) for p, n in zip(priors.values(), (150, 50, 50), strict=True)), [0])
    log_omega_h2, weight = across_ridge(21)
    ridge = log_omega_h2 - paper_log_omega_h2(0.0, gamma, x_t, mass)
    weights = weight * stats.uniform.pdf(ridge, C["low"], C["high"] - C["low"])
    run = bf.infer(paper(C, **priors), **ALL)
    assert_matches(run, {"C": ridge, "gamma": gamma, "x_t": x_t, "mass": mass}, weights, np.log(weights.sum(-1).mean()))
    assert C["low"] <= run["nuts"]["C"].min() and run["nuts"]["C"].max() <= C["high"]
    np.testing.assert_allclose(run["nuts"]["T_t"], run["nuts"]["mass"] / run["nuts"]["x_t"])


@pytest.mark.parametrize("C", [pytest.param(uniform(-11.70, -11.0), marks=pytest.mark.slow), uniform(-11.68, -11.0)])
def test_a_prior_that_ends_within_the_peak(C):
    values = midpoints(C, 20_000)
    weights = gaussian(np.exp(paper_log_omega_h2(values)))
    assert_matches(bf.infer(paper(C), **ALL), {"C": values}, weights, np.log(weights.mean()))


@pytest.mark.slow
def test_a_ridge_without_a_free_coupling():
    priors = {"gamma": uniform(0.0, 2.0), "x_t": uniform(1.0, 10.0)}
    gamma, x_t = np.ix_(midpoints(priors["gamma"], 3000), midpoints(priors["x_t"], 400))
    weights = gaussian(np.exp(paper_log_omega_h2(-10.0, gamma, x_t)))
    run = bf.infer(paper(-10.0, **priors), **ALL)
    assert_matches(run, {"gamma": gamma, "x_t": x_t}, weights, np.log(weights.mean()))


@pytest.mark.slow
@pytest.mark.parametrize("heaviest", [1e5, 1e9])
def test_a_ridge_in_the_lowest_corner_of_a_uniform_prior(heaviest):
    gamma = midpoints(uniform(-0.8, 1.0), 2000)[:, None]
    log_omega_h2, weight = across_ridge()
    mass = np.exp(log_omega_h2 - paper_log_omega_h2(-11.0, gamma, mass=1.0))
    weights = weight * mass / heaviest
    # gamma piles up exponentially at its bound, so its width needs many draws.
    run = bf.infer(paper(mass=uniform(1e-3, heaviest), gamma=uniform(-0.8, 1.0)), draws=10_000, **ALL)
    assert_matches(run, {"mass": mass, "gamma": gamma}, weights, np.log(weights.sum(-1).mean()))


@pytest.mark.slow
@pytest.mark.parametrize("other", ["T_reheat", "sigma_v"])
def test_two_branches_of_a_ridge_get_their_right_weights(other):
    card = constant_sigma_v(1e-27, 1.0, T_reheat=1e3)
    prior = log_uniform(900.0, 1100.0) if other == "T_reheat" else log_uniform(8e-28, 1.2e-27)
    values = midpoints(prior, 21)
    masses, weights = np.stack(
        [two_peaks(bf.load_card(card, {other: value}), "mass", np.log(1e8)) for value in values], axis=1
    )
    run = bf.infer(card, set={"mass": log_uniform(1e-3, 1e5), other: prior, "eos_pull": 0}, **ALL)
    columns = {"mass": masses, other: values[:, None]}
    assert_matches(run, columns, weights, np.log(weights.sum(-1).mean()), logarithms(*columns))
    assert "second_solution" in run.flags


@pytest.mark.slow
def test_an_upper_limit():
    prior = uniform(-14.0, -9.0)
    values = midpoints(prior, 50_000)
    weights = np.exp(-(np.maximum(np.exp(paper_log_omega_h2(values)) - 0.12, 0) ** 2) / 2e-6)
    run = bf.infer(paper(prior), set={"upper_limit": True}, **ALL)
    assert_matches(run, {"C": values}, weights, np.log(weights.mean()))


@pytest.mark.slow
def test_a_theory_error_any_distribution_and_a_term_of_ones_own():
    C, gamma = np.ix_(np.linspace(-16, -6, 2000), np.linspace(0.0005, 0.9995, 1000))
    error = np.hypot(0.001, 0.05 * 0.12)
    prior = stats.t.pdf(C, 4, -11.0, 1.0) * stats.beta.pdf(gamma, 2, 3) * (C[1] - C[0]) * 1e-3
    weights = prior * gaussian(np.exp(paper_log_omega_h2(C, gamma)), error=error) * stats.norm.pdf(gamma, 0.7, 0.1)
    run = bf.infer(
        paper(dist.StudentT(4.0, -11.0, 1.0), gamma=dist.Beta(2.0, 3.0)),
        set={"theory_error": 0.05},
        likelihood=lambda values: dist.Normal(0.7, 0.1).log_prob(values["gamma"]),
        **ALL,
    )
    assert_matches(run, {"C": C, "gamma": gamma}, weights, np.log(weights.sum()))


def test_a_parameter_that_the_data_do_not_touch_is_prior_dominated():
    run = bf.infer(paper(C_PRIOR, x_t=log_uniform(1.0, 10.0)), methods="svi", solver="auto")
    assert run.flags == ("prior_dominated",) and run.to_dict()["prior_dominated"] == ["x_t"]
    assert run["svi"].data["prior"]["C"].std() == approx(1.25, rel=0.05)


def test_priors_that_miss_the_data_give_no_result():
    with pytest.raises(bf.NoResultError, match="no values within the priors"):
        bf.infer(paper(uniform(-9.0, -8.0)))


def two_peaks(card, name, logs):
    """ln(value) and weights of a one-parameter posterior, with each root solved and its slope measured."""
    found = bf.solve(card, name)
    log_omega_h2, weight = across_ridge()
    columns, weights = [], []
    for root in (found.value, found.second_value):
        low, high = (bf.relic(card, set={name: root * np.exp(step)}).log_omega_h2 for step in (-0.01, 0.01))
        columns.append(np.log(root) + (log_omega_h2 - np.log(0.12)) * 0.02 / (high - low))
        weights.append(weight * 0.02 / abs(high - low) / logs)
    return np.exp(np.concatenate(columns)), np.concatenate(weights)


@pytest.mark.slow
def test_two_roots_get_their_right_weights():
    card, prior = constant_sigma_v(1e-27, 1.0, T_reheat=1e3), log_uniform(0.1, 1e4)
    values, weights = two_peaks(card, "mass", np.log(1e5))
    run = bf.infer(card, set={"mass": prior, "eos_pull": 0}, **ALL)
    assert_matches(run, {"mass": values}, weights, np.log(weights.sum()), logarithms("mass"))
    assert "second_solution" in run.flags


@pytest.mark.slow
def test_a_feeble_and_a_thermal_coupling_get_their_right_weights():
    values, weights = two_peaks(constant_sigma_v(1e-30), "sigma_v", np.log(1e25))
    run = bf.infer(constant_sigma_v(log_uniform(1e-32, 1e-7)), set={"eos_pull": 0}, **ALL)
    assert_matches(run, {"sigma_v": values}, weights, np.log(weights.sum()), logarithms("sigma_v"))
    assert {"thermalised", "second_solution"} <= set(run.flags)


@pytest.mark.slow
def test_two_channels_that_share_the_density():
    one, other = log_uniform(1e-25, 1e-19), log_uniform(1e-26, 1e-21)
    channels = [decay(name="a", width=one)["production"], decay(name="b", width=other, parent_mass=30.0)["production"]]
    a, b = np.ix_(midpoints(one, 6000), midpoints(other, 6000))
    unit_a, unit_b = (bf.relic(decay(parent_mass=mass)).omega_h2 / 1.25e-26 for mass in (125.0, 30.0))
    weights = gaussian(unit_a * a + unit_b * b)
    run = bf.infer(decay() | {"production": channels}, set={"eos_pull": 0}, **ALL)
    columns = {"a.width": a, "b.width": b}
    assert_matches(run, columns, weights, np.log(weights.mean()), logarithms(*columns))


@pytest.mark.slow
def test_lyman_alpha_and_nucleosynthesis_against_direct_integration():
    priors = {"mass": log_uniform(5e-6, 1e-3), "T_t": log_uniform(1e-3, 1e4)}
    card = decay({"kind": "fast_expansion", "n": 2, "T_t": 1.0}, parent_mass=1e3, width=1e-22, statistics="bose")
    mass, T_t = midpoints(priors["mass"], 300), midpoints(priors["T_t"], 120)
    unit = [bf.relic(card, set={"mass": 1e-3, "T_t": T}) for T in T_t]
    mass = mass[:, None]
    warm = np.array([relic.wdm_mass_keV for relic in unit]) * (mass / 1e-3) ** 0.75
    pulls = (5.3 / warm) ** 2 + (np.array([relic.delta_N_eff for relic in unit]) / 0.4) ** 2
    # Back-reaction flattens omega_h2 against the width, which widens the ridge.
    fill = 0.12 / (2.74385e8 * mass * 45 / (2 * np.pi**4 * 103.5))
    depth = -np.log1p(-fill)
    width = 1e-22 * 0.12 / np.array([relic.omega_h2 for relic in unit]) * 1e-3 / mass * depth / fill
    weights = np.exp(-(1.96**2) * pulls / 2) * np.expm1(depth) / depth / 0.12 / np.log(1e16)
    data = {"lyman_alpha": True, "bbn": True, "width": log_uniform(1e-22, 1e-6), "eos_pull": 0}
    run = bf.infer(card, set=priors | data, **ALL)
    columns = {"mass": mass, "T_t": T_t, "width": width}
    assert_matches(run, columns, weights, np.log(weights.mean()), logarithms(*columns))
    assert run["nuts"].diagnostics["divergences"] == 0
    assert max(run["nuts"].facts["flag_fractions"][flag] for flag in ("lyman_alpha", "bbn")) < 0.05


def test_the_density_serves_in_a_numpyro_model_of_ones_own():
    log_omega_h2 = bf.relic_density(paper())

    def model():
        C = numpyro.sample("C", dist.Normal(-11.5, 1.25))
        numpyro.sample("datum", dist.Normal(jnp.exp(log_omega_h2(C=C)), 0.001), obs=0.12)

    density = numpyro.infer.util.log_density(model, (), {}, {"C": -11.69})[0]
    expected = stats.norm.logpdf(-11.69, -11.5, 1.25) + np.log(gaussian(np.exp(paper_log_omega_h2(-11.69))))
    assert float(density) == approx(expected, abs=1e-6)


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.9])
def test_pareto_k_recovers_a_known_tail(shape):
    weights = stats.genpareto.ppf((np.arange(20_000) + 0.5) / 20_000, shape)
    assert pareto_k(np.log(weights)) == approx(shape, abs=0.03)
