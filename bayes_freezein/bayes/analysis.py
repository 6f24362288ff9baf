"""One card's inference: the reparameterisation and the evidence that all methods share, and each method's solver."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_freezein.bayes import adaptation, charts, couplings, importance, nuts, svi
from bayes_freezein.bayes.adaptation import Fit
from bayes_freezein.bayes.cross_check import InexactSolver, against_importance, cross_check
from bayes_freezein.bayes.evaluation import LADDER, Evaluation, cheapest_solver, ladder_from, rung_of, with_solver
from bayes_freezein.bayes.groups import shared_groups
from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.posterior import Posterior
from bayes_freezein.bayes.problem import EOS_PULL, PROBES, Problem
from bayes_freezein.bayes.record import record
from bayes_freezein.bayes.ridge import Ridge
from bayes_freezein.bayes.smc import Tempered
from bayes_freezein.cards import Card
from bayes_freezein.cards.schema import METHODS
from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.io.job import Job
from bayes_freezein.numerics.batching import count, distinct, take
from bayes_freezein.physics.boltzmann import background_of
from bayes_freezein.progress import progress
from bayes_freezein.solvers.bdf import Bdf
from bayes_freezein.solvers.interface import Solver
from bayes_freezein.solvers.mapping import Values
from bayes_freezein.solvers.ode import Ode
from bayes_freezein.solvers.points import Points

if TYPE_CHECKING:
    from bayes_freezein.bayes.surrogate import Surrogate
    from bayes_freezein.pinn import Network

_UNNOTICED = 1e-5  # a coupling's bounds are a wall to a gradient-based method, unless they cut off less of the ridge
_MOST_WASTED = 0.3  # if they cut off more, too few particles would start within them to find every mode


@dataclass
class Analysis:
    """A problem, and what has been worked out for it so far."""

    problem: Problem
    network: "Network | None" = None
    preset: str = "fast"

    @property
    def card(self) -> Card:
        """The problem's."""
        return self.problem.card

    def run(self, method: str, checkpoint: Job | None = None) -> Posterior:
        """The posterior by one method."""
        if method == "bayesian-pinn":
            return self._checked(method, self._bayesian_pinn())
        if (solver := self._solver(method)) is not None:
            return self._checked(method, self._sample(method, solver, checkpoint))
        # The draws may reach where the cheapest solver is not good enough.
        for solver in [self.fit.ridge.joint.solver, *LADDER[rung_of(self.fit.ridge.joint.solver) + 1 : -1]]:
            try:
                return self._checked(method, self._sample(method, solver, checkpoint))
            except InexactSolver as error:
                failure = error
        raise failure

    @cached_property
    def fit(self) -> Fit:
        """The reparameterisation, with the importance sample that gives the evidence."""
        with progress("mapping the posterior"):
            rng = self._rng("fit")
            if self._is_on_network:
                return self._fit_on_network(rng)
            explored = self._explored
            if self._scaling is not None and self._cut_off < _UNNOTICED:
                fit = adaptation.fit_ridge(self._scaling, explored, rng)
                if couplings.share_cut_off(fit.ridge, fit.sample) < _UNNOTICED:
                    return fit
            joint = self.problem.joint
            solver = cheapest_solver(joint, explored.particles, explored.scouts)
            return adaptation.fit_ridge(charts.plain(with_solver(joint, solver)), explored, rng)

    def _fit_on_network(self, rng: np.random.Generator) -> Fit:
        """Outside its ranges a network's values mean nothing. If the priors reach there, that explains a failure."""
        from bayes_freezein.bayes.surrogate import require_covered

        network, draws = self._surrogate.network, self.problem.prior_draws
        try:
            return adaptation.fit_ridge(self._start, self._explored, rng)
        except NoResultError:
            require_covered(network, self.problem.joint, draws, np.full(count(draws), 1 / count(draws)), "prior")
            raise

    @property
    def _is_on_network(self) -> bool:
        """Whether a network was asked for. It then serves for all of the exploration and the sampling."""
        return self.network is not None or self.card.inference.solver == "pinn"

    @cached_property
    def _surrogate(self) -> "Surrogate":
        from bayes_freezein.bayes import surrogate

        problem = self.problem
        return surrogate.Surrogate(self.network or surrogate.train(problem.joint, problem.tolerance, problem.seed))

    @cached_property
    def _scaling(self) -> Ridge | None:
        return couplings.scaling_ridge(self.problem)

    @cached_property
    def _start(self) -> Ridge:
        """The coordinates in which the priors are explored."""
        if self._is_on_network:
            return charts.plain(with_solver(self.problem.joint, self._surrogate))
        if self._scaling is not None and self._cut_off < _MOST_WASTED:
            return self._scaling
        return charts.plain(self.problem.joint)

    @cached_property
    def _cut_off(self) -> float:
        assert self._scaling is not None
        return couplings.share_cut_off(self._scaling, importance.draw(self._scaling, PROBES, self._rng("variants")))

    @cached_property
    def _explored(self) -> Tempered:
        if self._unconstrained is None:
            return adaptation.explore(self._start, self._rng("exploration"))
        return adaptation.constrain(self._start, self._unconstrained, self._rng("exploration"))

    @cached_property
    def _unconstrained(self) -> Tempered | None:
        """The particles without the card's constraints, if it has any."""
        if not (sites := self.card.data.constraints):
            return None
        return adaptation.explore(self._start, self._rng("variants"), partial(Evaluation.ignoring, sites=sites))

    def _rng(self, task: str) -> np.random.Generator:
        """A stream for each task, so that a method's draws do not depend on which others run."""
        return np.random.default_rng([self.problem.seed, ("exploration", "fit", "variants", *METHODS).index(task), 2])

    @property
    def _accuracy(self) -> float:
        return self.problem.tolerance or self.card.model.conventions.tolerance

    def _sample(self, method: str, solver: Solver, checkpoint: Job | None) -> Outcome:
        settings, rng, fit = self.card.inference, self._rng(method), self.fit
        ridge = fit.ridge.with_joint(with_solver(self.problem.joint, solver))
        if method == "nuts":
            outcome = nuts.sample(ridge, fit.sample, settings, rng, checkpoint)
        elif method == "svi":
            outcome = svi.fit(fit.sample.reweighted(ridge), settings, rng)
        else:
            is_same = solver is fit.ridge.joint.solver or self._is_on_network
            earlier = fit.sample if is_same else None
            outcome = importance.posterior_draws(ridge, settings, rng, earlier=earlier)[1]
        facts = {"solver": solver.name, "charts": ridge.charts, "smc_log_evidence": self._explored.log_evidence}
        return dataclasses.replace(outcome, diagnostics=facts | outcome.diagnostics)

    def _checked(self, method: str, sampled: Outcome) -> Posterior:
        """The method's draws solved again classically, compared with its own solver, and recorded."""
        joint, rng = self.problem.joint, self._rng(method)
        firsts, each = distinct(sampled.flat())  # chains and resampling repeat draws
        outcome, points = sampled, self._solve(joint.physical(take(sampled.flat(), firsts))).at(each)
        evidence = self._evidence
        if sampled.at is not None and sampled.diagnostics["solver"] == "pinn":
            outcome, points, evidence = self._corrected(sampled, points, rng)
        # The solver is judged first, since an inexact one would also make the methods disagree.
        diagnostics = outcome.diagnostics | cross_check(self.card, joint, outcome, points, self._accuracy)
        diagnostics |= against_importance(sampled, self.fit.sample)
        facts = {"method": method, "diagnostics": diagnostics, "solutions": self.fit.solutions} | evidence
        return record(self.problem, outcome, points, self._solve, self._shared_groups, rng, **facts)

    def _solve(self, values: Values) -> Points:
        """Points of the posterior by the classical solvers, with their flags."""
        joint, ladder = self.problem.joint, ladder_from(self.fit.ridge.joint.solver)
        return ladder(joint.model, values, float(joint.tolerance), self.card.data.flags)

    def _corrected(
        self, sampled: Outcome, points: Points, rng: np.random.Generator
    ) -> tuple[Outcome, Points, dict[str, float | None]]:
        """Draws on the network, their classical `points` and the evidence, all for the classical likelihood."""
        from bayes_freezein.bayes.surrogate import corrected

        outcome, points, shift = corrected(self.problem.joint, sampled, points, rng)
        outcome = dataclasses.replace(outcome, diagnostics=outcome.diagnostics | self._network_facts)
        shifted = {"log_evidence": self.fit.sample.log_evidence + shift} if self._is_on_network else {}
        return outcome, points, self._evidence | shifted

    def _solver(self, method: str) -> Solver | None:
        """The solver that was asked for, or None for the cheapest that serves."""
        name, joint = self.card.inference.solver, self.problem.joint
        if self._is_on_network:
            _ = self._network_facts
            return self._surrogate
        papers_problem = background_of(joint.model).gives_initial_yield and len(joint.names) <= 2
        if name is None and method == "svi" and papers_problem:
            with suppress(InputError, NoResultError):  # nobody asked for a network, and the result names the solver
                if self._network_facts["network_error"] < joint.tolerance:
                    return self._surrogate
        if name == "bdf":
            return Bdf(self._accuracy)
        needs_ode = isinstance(self.fit.ridge.joint.solver, Ode)
        if name == "quadrature" and needs_ode:
            raise NoResultError(
                "the model has a parent, or its priors reach a thermalised species, and quadrature can solve "
                "neither; use --solver auto."
            )
        return Ode(level=1) if name == "ode" and not needs_ode else None

    @cached_property
    def _network_facts(self) -> dict[str, Any]:
        """What to report about the network. Raises InputError if it does not cover the posterior."""
        from bayes_freezein.bayes.surrogate import share_outside

        sample, network = self.fit.sample, self._surrogate.network
        return {
            "network_error": float(network.error),
            "network_ranges": network.ranges,
            "outside_network": share_outside(network, self.problem.joint, sample),
        }

    def _bayesian_pinn(self) -> Outcome:
        """The paper's method ignores the data's errors, and so also that of g(T) unless the card asks for it."""
        from bayes_freezein.bayes import bayesian_pinn

        _ = self.fit  # it refuses priors that miss the data
        model, priors, settings = self.card.model, dict(self.card.priors), self.card.inference
        if EOS_PULL in priors.keys() - self.card.document["cosmology"].keys():
            model = model.unpulled()
            del priors[EOS_PULL]
        fit = bayesian_pinn.fit(
            model,
            priors,
            self.card.log_observed,
            lambda_kl=settings.lambda_kl,
            joint=settings.joint,
            preset=self.preset,
            tolerance=self._accuracy,
            seed=self.problem.seed,
            draws=settings.chains * settings.draws,
        )
        facts = {"solver": "pinn", "lambda_kl": settings.lambda_kl, "joint": settings.joint or self.preset == "paper"}
        facts |= {"mu": fit.mu, "sigma": fit.sigma, "offset": fit.offset, "network_error": fit.error}
        values = {name: np.asarray(column)[None] for name, column in fit.draws.items()}
        return Outcome(values, facts, history=fit.history)

    @cached_property
    def _evidence(self) -> dict[str, float | None]:
        return {
            "log_evidence": self.fit.sample.log_evidence,
            "log_evidence_error": self.fit.sample.evidence_error,
            "log_evidence_wider_prior": self._wider_evidence(),
        }

    def _wider_evidence(self) -> float | None:
        if self._scaling is None:
            return None
        rng, widened = self._rng("variants"), partial(couplings.widened, self._scaling.axes)
        try:
            explored = adaptation.explore(self._scaling, rng, widened)
            return adaptation.fit_ridge(self._scaling, explored, rng, widened).sample.log_evidence
        except NoResultError:
            return None

    @cached_property
    def _shared_groups(self) -> dict[str, xr.Dataset]:
        before = None if self._unconstrained is None else self._unconstrained.particles
        return shared_groups(self.problem, before, self._rng("variants"))
