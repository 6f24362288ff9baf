"""A run's checks report what they found."""

import numpy as np
import pytest
from comparing import approx
from examples import C_PRIOR, paper

import bayes_freezein as bf
from bayes_freezein.bayes import analysis, chains, nuts
from bayes_freezein.solvers.interface import Solver
from bayes_freezein.solvers.quadrature import Gauss


def test_divergences_are_counted_also_in_the_chains_that_were_given_up(monkeypatch):
    advance = chains.advance

    def diverge_thrice_a_chunk_at_first(ridge, acceptance, *arguments):
        state, statistics = advance(ridge, acceptance, *arguments)
        forced = (np.arange(chains.CHUNK) < 3) & (acceptance == nuts.ACCEPTANCE)
        return state, statistics | {"diverging": statistics["diverging"] | forced}

    monkeypatch.setattr(chains, "advance", diverge_thrice_a_chunk_at_first)
    posterior = bf.infer(paper(C_PRIOR))["nuts"]
    counts = {key: posterior.diagnostics[key] for key in ("divergences", "restarts", "divergences_before_restarts")}
    assert counts == {"divergences": 0, "restarts": 1, "divergences_before_restarts": 4 * 3}
    assert posterior.diagnostics["target_acceptance"] == 0.95
    assert "12 before 1 restart" in posterior.checks()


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
