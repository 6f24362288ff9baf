"""`numpyro_model`, in the hands of stock NumPyro."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from comparing import approx
from examples import C_PRIOR, GAMMA_PRIOR, constant_sigma_v, decay, log_uniform, paper, paper_log_omega_h2, uniform
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.util import log_density
from scipy import stats

import bayes_freezein as bf
from bayes_freezein.bayes.priors import make_axis
from bayes_freezein.bayes.warp import Warp
from bayes_freezein.cards.schema import Prior
from bayes_freezein.physics.component import Parameter

GAMMA_FREE = paper(C_PRIOR, gamma=GAMMA_PRIOR)
FEEBLE_OR_THERMAL = bf.load_card(constant_sigma_v(log_uniform(1e-32, 1e-7)), {"eos_pull": 0})


def density(model, **values):
    return float(log_density(model, (), {}, values)[0])


def sites(model):
    return numpyro.handlers.trace(numpyro.handlers.seed(model, 0)).get_trace()


def latent(model):
    return [name for name, site in sites(model).items() if site["type"] == "sample" and not site["is_observed"]]


@pytest.fixture(scope="module")
def plain():
    return bf.numpyro_model(GAMMA_FREE)


@pytest.fixture(scope="module")
def straightened():
    return bf.numpyro_model(GAMMA_FREE, ridge=True)


@pytest.mark.parametrize(("C", "gamma"), [(-11.69, 0.0), (-7.5, 2.0), (-12.0, 0.3)])
def test_the_log_density_is_prior_times_likelihood(plain, C, gamma):
    prior = stats.norm.logpdf(C, -11.5, 1.25) + stats.norm.logpdf(gamma, 2 / 3, 2 / 3)
    likelihood = stats.norm.logpdf(0.12, np.exp(paper_log_omega_h2(C, gamma)), 0.001)
    assert density(plain, C=C, gamma=gamma) == approx(prior + likelihood, rel=1e-6)


def test_the_parameters_are_the_latent_sites_and_predictive_draws_them_from_their_priors(plain):
    assert latent(plain) == ["C", "gamma"]
    draws = Predictive(plain, num_samples=500)(jax.random.key(0))
    assert stats.kstest(draws["C"], stats.norm(-11.5, 1.25).cdf).pvalue > 0.01
    errors = np.log(draws["omega_h2"]) - paper_log_omega_h2(draws["C"], draws["gamma"])
    assert np.abs(errors[draws["gamma"] > -1.5]).max() < 1e-5  # where the closed form holds
    np.testing.assert_allclose(np.log(draws["sigma_v"] / draws["sigma_v"][0]), draws["C"] - draws["C"][0], atol=1e-9)


def test_stock_nuts_needs_few_steps_on_the_ridge(straightened):
    mcmc = MCMC(NUTS(straightened), num_warmup=300, num_samples=3000, progress_bar=False)
    mcmc.run(jax.random.key(0), extra_fields=["num_steps"])
    draws = mcmc.get_samples()
    assert mcmc.get_extra_fields()["num_steps"].mean() < 8
    assert [draws["C"].mean(), draws["C"].std()] == approx([-10.9177, 0.9949], abs=0.07)
    assert float(draws["omega_h2"].std()) == approx(0.001, rel=0.06)


@pytest.mark.slow
def test_a_mean_field_autoguide_does_not_collapse_on_the_ridge(straightened):
    guide = AutoNormal(straightened)
    svi = SVI(straightened, guide, numpyro.optim.Adam(0.005), Trace_ELBO(8))
    fitted = svi.run(jax.random.key(0), 3000, progress_bar=False)
    draws = Predictive(straightened, guide=guide, params=fitted.params, num_samples=4000)(jax.random.key(1))
    assert [draws["gamma"].mean(), draws["gamma"].std()] == approx([0.33398, 0.41667], abs=0.04)
    assert -fitted.losses[-500:].mean() == approx(0.26053, abs=0.03)


@pytest.mark.parametrize(
    "card",
    [
        GAMMA_FREE,
        pytest.param(paper(-10.0, gamma=uniform(0.0, 2.0), x_t=uniform(1.0, 10.0)), marks=pytest.mark.slow),
        pytest.param(
            paper(uniform(-14.0, -9.0), gamma=uniform(0.0, 2.0)) | {"data": {"omega_h2": {"upper_limit": True}}},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_ridges_density_is_the_plain_one_times_a_jacobian_and_has_its_gradient(card):
    model, ridge = bf.numpyro_model(card), bf.numpyro_model(card, ridge=True)
    names = latent(model)

    @jax.jit
    def at(z):
        log, trace = log_density(ridge, (), {}, {"ridge_latent": z})
        return jnp.array([log, *(trace[name]["value"] for name in names)])

    z = np.array([0.7, -0.9])
    differences = np.array([(at(z + step) - at(z - step)) / 2e-3 for step in 1e-3 * np.eye(2)])
    log, *values = at(z)
    expected = density(model, **dict(zip(names, values, strict=True))) + np.linalg.slogdet(differences[:, 1:])[1]
    assert float(log) == approx(expected, abs=1e-3)
    np.testing.assert_allclose(jax.grad(lambda z: at(z)[0])(z), differences[:, 0], atol=0.03)


@pytest.mark.slow
def test_stock_nuts_visits_a_feeble_and_a_thermal_branch():
    mcmc = MCMC(
        NUTS(bf.numpyro_model(FEEBLE_OR_THERMAL, ridge=True)), num_warmup=200, num_samples=2000, progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    by_importance = bf.infer(FEEBLE_OR_THERMAL, methods="importance")["importance"]["sigma_v"]
    assert float(np.mean(mcmc.get_samples()["sigma_v"] > 1e-15)) == approx(np.mean(by_importance > 1e-15), abs=0.07)


@pytest.mark.slow
def test_a_point_that_the_quadrature_cannot_solve_goes_to_the_ode_solver():
    thermal = bf.solve(constant_sigma_v(1e-30), "sigma_v").second_value
    model = bf.numpyro_model(FEEBLE_OR_THERMAL)
    expected = stats.norm.logpdf(0, 0, 0.001) - np.log(thermal * np.log(1e25))
    assert density(model, sigma_v=thermal) == approx(expected, abs=1e-3)
    slope = jax.grad(lambda log: log_density(model, (), {}, {"sigma_v": jnp.exp(log)})[0])(np.log(thermal) + 0.01)
    assert -100 > slope > -160


@pytest.mark.slow
def test_a_closed_decay_has_no_density():
    model = bf.numpyro_model(decay(mass=log_uniform(2.0, 200.0)))
    assert latent(model) == ["mass", "eos_pull"]
    assert density(model, mass=170.0, eos_pull=0.0) == -np.inf
    omega_h2 = bf.relic(decay(mass=50.0), set={"eos_pull": 1.0}).omega_h2
    expected = stats.norm.logpdf(0.12, omega_h2, 0.001) - np.log(50 * np.log(100)) + stats.norm.logpdf(1.0)
    assert density(model, mass=50.0, eos_pull=1.0) == approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ({"prior": "normal", "loc": 0.0, "scale": 50.0}, stats.halfnorm(0, 50)),
        (
            {"prior": "truncated_normal", "loc": 90.0, "scale": 20.0, "low": 70.0, "high": 150.0},
            stats.truncnorm(-1, 3, 90, 20),
        ),
        pytest.param(
            {"prior": "log_normal", "loc": 4.0, "scale": 1.0}, stats.lognorm(1, 0, np.exp(4)), marks=pytest.mark.slow
        ),
    ],
)
def test_each_prior_has_its_normalised_density_within_the_parameters_domain(prior, expected):
    likelihood = stats.norm.logpdf(0.12, np.exp(paper_log_omega_h2(-11.7)), 0.001)
    model = bf.numpyro_model(paper(-11.7, mass=prior))
    assert density(model, mass=100.0) == approx(expected.logpdf(100.0) + likelihood, abs=0.01)


def test_it_is_a_part_of_a_larger_model(plain):
    def larger():
        numpyro.sample("slope", dist.Normal(plain()["gamma"], 0.1), obs=0.5)

    point = {"C": -11.0, "gamma": 0.3}
    assert density(larger, **point) - density(plain, **point) == approx(stats.norm.logpdf(0.5, 0.3, 0.1))


@pytest.mark.parametrize(("card", "message"), [(paper(), "needs a prior"), (paper(C_PRIOR, gamma=[0, 1]), "a grid")])
def test_a_card_without_priors_or_with_a_grid_is_refused(card, message):
    with pytest.raises(bf.InputError, match=message):
        bf.numpyro_model(card)


@given(st.integers(0, 1000), st.floats(0.2, 5.0))
def test_a_warp_rises_has_its_inverse_and_straightens_a_skewed_marginal(seed, shape):
    u = np.random.default_rng(seed).gamma(1 + shape, size=(2000, 1))
    warp = Warp.fit(u, 2000, np.array([True]))
    v = warp.inverse(u)
    reached, slope = warp(v)
    np.testing.assert_allclose(reached, u, atol=1e-6)
    np.testing.assert_allclose(slope, (warp(v + 1e-5)[0] - warp(v - 1e-5)[0]) / 2e-5, rtol=1e-6)
    assert slope.min() > 0 and stats.kstest(v[:, 0], "norm").statistic < 0.06


def test_a_tail_that_the_draws_missed_stays_within_the_warps_reach():
    u = np.random.default_rng(0).normal(size=(4000, 1))
    warp = Warp.fit(u[u[:, 0] < 1], 3000, np.array([True]))
    assert 3 < warp.inverse(np.array([[2.0]]))[0, 0] < 4.5


@pytest.mark.parametrize("domain", [{}, {"low": 0.0}, {"low": 0.0, "closed": True}, {"low": -1.0, "high": 3.0}])
def test_a_coordinate_without_bounds_has_its_jacobian_in_every_domain(domain):
    prior = Prior(prior="uniform", low=0.5, high=2.0)
    axis, u = make_axis("x", Parameter(**domain), prior, np.random.default_rng(0))[0], np.linspace(-1.0, 1.0, 5)
    (value, log_slope), (slope, _) = jax.jvp(axis.without_bounds().from_standard, (u,), (np.ones(5),))
    assert np.exp(log_slope) == approx(np.asarray(slope))
    moved = axis.from_standard(axis.to_standard(np.asarray(value)) + 1e-6)[0]
    assert axis.stretch(axis.to_standard(np.asarray(value))) == approx(
        (axis.without_bounds().to_standard(np.asarray(moved)) - u) / 1e-6, rel=1e-4
    )
