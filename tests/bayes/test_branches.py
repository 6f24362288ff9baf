"""Ridges with two branches and a narrow resonance, for a rate that is cheap and whose posterior is known."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from direct import assert_distributions_match, gaussian
from examples import uniform

import bayes_freezein as bf
from bayes_freezein.bayes import charts, importance, nuts
from bayes_freezein.bayes.mixture import Mixture
from bayes_freezein.bayes.problem import Problem
from bayes_freezein.bayes.shears import SharedSearch

PRIORS = {"strength": uniform(-7.0, 7.0), "detuning": uniform(-1.0, 1.0), "height": uniform(-2.0, 10.0)}
DRAWS = 16_000_000
FUNNEL = (-0.1, 0.0)


def log_excess(strength, detuning, height, xp):
    """ln(omega_h2/0.12): it rises with the strength and then falls, and both happen sooner in a lopsided funnel."""
    resonance = 4 * xp.exp(xp.minimum(detuning, 0) / 0.05 - xp.maximum(detuning, 0) / 0.004)
    return height - xp.logaddexp(2 * (strength + resonance), -2 * (strength + resonance))


class Resonant(bf.Paper):
    strength: float = bf.real(0.0)
    detuning: float = bf.real(0.0)
    height: float = bf.real(0.0)

    def log_sigma_v(self, model):
        return super().log_sigma_v(model) + log_excess(self.strength, self.detuning, self.height, jnp)


def on_falling_branch(values):
    here, further = (log_excess(values["strength"] + step, values["detuning"], 0, np) for step in (0, 0.01))
    return further < here


def card(**values):
    C = bf.solve(None, "C").value
    return bf.load_card({"dark_matter": {"mass": 100.0}, "production": Resonant(C=C, **values)})


def exact_posterior(priors, **fixed):
    """Weighted draws from the priors, whose weights sum to the evidence."""
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(prior["low"], prior["high"], DRAWS) for name, prior in priors.items()}
    weights = gaussian(0.12 * np.exp(log_excess(**columns, **fixed, xp=np))) / DRAWS
    return {name: column[weights > 1e-12] for name, column in columns.items()}, weights[weights > 1e-12]


def assert_is_exact(run, priors, **fixed):
    columns, weights = exact_posterior(priors, **fixed)
    assert run.log_evidence == approx(np.log(weights.sum()), abs=0.05)
    for posterior in run.methods.values():
        assert_distributions_match(posterior, columns, weights)
        found, expected = (
            (FUNNEL[0] < draws) & (draws < FUNNEL[1]) for draws in (posterior["detuning"], columns["detuning"])
        )
        assert found.mean() == approx(np.average(expected, weights=weights), rel=0.2), posterior.method


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_a_funnel_keeps_its_weight_on_both_branches(seed):
    run = bf.infer(card(), set=PRIORS | {"draws": 4000}, methods="importance", seed=seed)
    assert_is_exact(run, PRIORS)
    assert "second_solution" in run.flags


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_funnel_that_is_all_that_a_limit_leaves_of_its_branch(seed):
    def limit(values):
        return -(jnp.exp(2 * (values["strength"] + 0.5)) ** 2) / 2

    priors = PRIORS | {"height": uniform(3.0, 5.0), "detuning": uniform(-0.3, 0.3)}
    run = bf.infer(card(), set=priors | {"draws": 4000}, likelihood=limit, methods="importance", seed=seed)
    columns, weights = exact_posterior(priors)
    weights = weights * np.exp(limit(columns))
    found, expected = (on_falling_branch(each) for each in (run.best, columns))
    assert found.mean() == approx(np.average(expected, weights=weights), rel=0.2)
    assert run.log_evidence == approx(np.log(weights.sum()), abs=0.05)


@pytest.mark.slow
def test_every_method_crosses_the_fold_and_the_funnel():
    assert_is_exact(bf.infer(card(), set=PRIORS, methods=["nuts", "svi"], solver="auto"), PRIORS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_funnel_at_a_fixed_strength(seed):
    priors = {"detuning": PRIORS["detuning"], "height": PRIORS["height"]}
    run = bf.infer(card(strength=-1.5), set=priors, methods="importance", seed=seed)
    assert_is_exact(run, priors, strength=-1.5)


def opposite_charts(shares):
    """Two charts as wide as the priors lie on top of each other, and their lines run in opposite directions."""
    priors = {"strength": PRIORS["strength"], "height": uniform(4.0, 10.0)}
    joint = Problem(bf.load_card(card(detuning=0.5), priors), None, None, 0).joint
    factors = np.array([np.diag([sign, 1.0]) for sign in (1, -1)])
    mixture = Mixture.of(np.log(shares), np.array([[-0.3, 0], [0.3, 0]]), factors)
    ridge = charts.with_charts(charts.plain(joint), mixture, factors, charts.constant_slopes(10.0, 2, 2))
    return dataclasses.replace(ridge, shear=SharedSearch(joint.solver))


def test_a_chart_takes_no_share_of_a_branch_that_its_lines_do_not_reach():
    sample = importance.draw(opposite_charts([0.5, 0.5]), 4096, np.random.default_rng(0))
    assert sample.log_evidence == approx(np.log(2 / (14 * 2 * 0.12)), abs=0.02)  # two crossings, with slopes of 2


def test_chains_try_a_chart_that_the_importance_sample_never_drew_from():
    ridge = opposite_charts([1 - 1e-9, 1e-9])
    sample = importance.draw(ridge, 256, np.random.default_rng(0))
    assert not sample.charts.any()
    assert nuts.with_visits(ridge, sample).shares == approx([5 / 6, 1 / 6, *[0] * (charts.MAX_CHARTS - 2)])
