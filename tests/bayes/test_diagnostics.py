"""A run's checks report what they found."""

import dataclasses

import numpy as np
import pytest
from comparing import approx
from examples import C_PRIOR, decay, paper
from scipy import stats

import bayes_freezein as bf
from bayes_freezein.bayes import analysis, chains, charts, couplings, importance, nuts
from bayes_freezein.bayes.mixture import Mixture
from bayes_freezein.bayes.problem import Problem, with_eos_error
from bayes_freezein.solvers.interface import Solver
from bayes_freezein.solvers.quadrature import Gauss


@pytest.mark.parametrize("dimensions", [1, 6, 24, 64])
def test_the_leapfrog_steps_turn_alike_and_err_alike_in_any_number_of_dimensions(dimensions):
    step, stiffness = chains._leapfrog(dimensions)
    kick, drift = np.array([[1, 0], [-step * stiffness / 2, 1]]), np.array([[1, step], [0, 1]])
    once = kick @ drift @ kick
    assert np.degrees(np.arccos(np.trace(once) / 2)) == approx(67, rel=1e-12)
    before = np.random.default_rng(0).normal(size=(4000, dimensions, 2))
    energy_errors = ((before @ once.T) ** 2 - before**2).sum(axis=(1, 2)) / 2
    assert energy_errors.std() == approx(0.35 * np.sqrt(min(dimensions, 6)), rel=0.15)


def test_no_step_leaves_the_range_of_the_default_pull():
    """With an unbounded coordinate, the surrogate's heavy tails would reach where the model is invalid."""
    card = decay(width={"prior": "log_uniform", "low": 1e-28, "high": 1e-16})
    axis = Problem(with_eos_error(bf.load_card(card)), None, None, 0).joint.axes["eos_pull"]
    pulls, _ = axis.from_standard(np.array([-40.0, -1.0, 1.0, 40.0]))
    assert pulls == approx([-8, -1, 1, 8], abs=0.05)


def test_the_surrogate_gradient_samples_the_model_and_not_the_charts():
    """Two charts with the wrong shares, one too narrow and one off the centre, for a posterior that is known."""
    gamma = {"prior": "normal", "loc": 0.0, "scale": 0.3}
    problem = Problem(bf.load_card(paper(C_PRIOR | {"scale": 50.0}, gamma=gamma)), None, None, 0)
    start, rng = couplings.scaling_ridge(problem), np.random.default_rng(0)
    factors = np.array([0.6 * np.eye(2), np.eye(2)])
    poor = charts.rescaled(start, start.warp, Mixture.of(np.log([0.5, 0.5]), np.array([[0, -0.5], [0, 1]]), factors))
    poor = dataclasses.replace(poor, shares=np.array([0.15, 0.85, *poor.shares[2:]]))

    outcome = nuts.sample(poor, importance.draw(poor, 256, rng), problem.card.inference, rng, None)
    assert outcome.diagnostics["gradient"] == "surrogate"
    assert stats.kstest(outcome.values["gamma"].ravel(), stats.norm(0, 0.3).cdf).statistic < 0.025
    assert (np.diff(outcome.sample_stats["chart"]) != 0).mean() > 0.1


@pytest.mark.slow
def test_the_cross_check_sees_an_error_of_bdf(monkeypatch):
    class Biased(Solver):
        """It stands in for SciPy, which would take 20 minutes."""

        bias: float = 0.0
        name = "bdf"
        compiled = False

        def sample(self, model):
            return Gauss().sample(model)

        def solve(self, *arguments):
            solution = Gauss().solve(*arguments)
            return solution._replace(log_yields=solution.log_yields + self.bias)

    monkeypatch.setattr(analysis, "Bdf", lambda tolerance: Biased(2e-4))
    assert bf.infer(paper(C_PRIOR), solver="bdf")["nuts"].diagnostics["bdf_difference"] == approx(2e-4, rel=1e-3)
    monkeypatch.setattr(analysis, "Bdf", lambda tolerance: Biased(5e-3))
    with pytest.raises(bf.NoResultError, match=r"off by 5\.0e-03"):
        bf.infer(paper(C_PRIOR), solver="bdf")


def test_chains_that_sample_another_density_are_refused(monkeypatch):
    advance = chains.advance

    def drift(*arguments):
        state, statistics = advance(*arguments)
        return state, statistics | {"z": statistics["z"] + 0.5}

    monkeypatch.setattr(chains, "advance", drift)
    with pytest.raises(bf.NoResultError, match="NUTS and importance sampling disagree"):
        bf.infer(paper(C_PRIOR))
