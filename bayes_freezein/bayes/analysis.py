"""One card's inference: the survey that all methods share, and each method with its solver."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_freezein.bayes import geometry, mixture, nuts, surrogate, svi
from bayes_freezein.bayes.cross_check import cross_check
from bayes_freezein.bayes.likelihood import ExtraTerm
from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.pivots import Couplings
from bayes_freezein.bayes.posterior import Posterior
from bayes_freezein.bayes.record import record, shared_groups
from bayes_freezein.bayes.survey import Sample, Survey, survey
from bayes_freezein.bayes.target import Target
from bayes_freezein.cards import Card
from bayes_freezein.cards.schema import METHODS
from bayes_freezein.errors import NoResultError
from bayes_freezein.io.job import Job
from bayes_freezein.physics.boltzmann import background_of
from bayes_freezein.progress import progress
from bayes_freezein.solvers.bdf import Bdf
from bayes_freezein.solvers.ode import Ode
from bayes_freezein.solvers.points import AUTO

if TYPE_CHECKING:
    from bayes_freezein.pinn import Network

WIDER = 10.0
"""The evidence is also computed with the couplings' priors this many times wider."""


@dataclass
class Analysis:
    """A card, and what has been worked out for it so far."""

    card: Card
    tolerance: float | None
    """None for the defaults."""
    seed: int = 0
    network: "Network | None" = None
    extra: ExtraTerm | None = None
    preset: str = "fast"

    def run(self, method: str, checkpoint: Job | None = None) -> Posterior:
        """The posterior by one method."""
        settings, rng = self.card.inference, self._rng(3 + METHODS.index(method))  # type: ignore[arg-type]
        facts: dict[str, Any]
        if method == "bayesian-pinn":
            outcome, facts = self._bayesian_pinn(), {"solver": "pinn"}
        else:
            target, facts = self._target(method)
            if method == "svi":
                outcome = svi.fit(target, self.survey, settings, len(self.plan.peaks) > 1, rng)
            else:
                outcome = nuts.sample(target, self.survey, settings, self.seed, checkpoint)
        outcome = dataclasses.replace(outcome, diagnostics=facts | outcome.diagnostics)
        points = AUTO(self.card.model, outcome.flat(), self._accuracy, self.card.data.flags)
        checks = cross_check(self.card, outcome, points, self._accuracy, self.plan.target.likelihood.width)
        facts = {"method": method, "seed": self.seed, "diagnostics": outcome.diagnostics | checks} | self._evidence
        return record(self.card, self.plan, outcome, points, self._shared_groups, **facts)

    def _rng(self, stream: int) -> np.random.Generator:
        """A stream per task, so that a method's draws do not depend on which others run."""
        return np.random.default_rng([self.seed, 0, stream])

    @property
    def _accuracy(self) -> float:
        return self.tolerance or self.card.model.conventions.tolerance

    @cached_property
    def plan(self) -> geometry.Plan:
        """The target density and its coordinates."""
        return geometry.plan(self.card, self._accuracy, self.extra, self._rng(0))

    @cached_property
    def survey(self) -> Survey:
        """The posterior by importance sampling, with the classical solver."""
        with progress("mapping the posterior"):
            rng = self._rng(1)
            return survey(self.plan.target, mixture.initial(len(self.card.priors), self.plan.peaks, rng), rng)

    def _variant(self, **changes: Any) -> Sample | None:
        """The importance sample of a changed target, if it has a posterior that can be mapped."""
        rng = self._rng(2)
        try:
            start = mixture.initial(len(self.card.priors), self.plan.peaks, rng)
            return survey(self.plan.target.with_(**changes), start, rng, tune=False).sample
        except NoResultError:
            return None

    def _target(self, method: str) -> tuple[Target, dict[str, Any]]:
        """The survey's target with the likelihood's solver in place, and what to report about that solver."""
        target, solver = self.survey.target, self.card.inference.solver
        papers_problem = background_of(self.card.model).gives_initial_yield and len(target.names) <= 2
        by_default = solver is None and method == "svi" and papers_problem
        if (self.network is not None or solver == "pinn" or by_default) and (network := self._network(by_default)):
            from bayes_freezein.pinn.solver import Stored

            facts = {"network_error": float(network.error), "network_ranges": network.ranges}
            facts["outside_network"] = surrogate.share_outside(network, self.survey)
            return target.with_(solver=Stored(network)), {"solver": "pinn"} | facts
        if solver == "bdf":
            return target.with_(solver=Bdf(self._accuracy)), {"solver": "bdf"}
        if target.solver.name == Ode.name:
            if solver == "quadrature":
                raise NoResultError(
                    "the model has a parent, or its priors reach a thermalised species, and quadrature can solve "
                    "neither; use --solver auto."
                )
            return target, {"solver": "ode"}
        if solver == "ode":
            return target.with_(solver=Ode(level=1)), {"solver": "ode"}
        return target, {"solver": "quadrature"}

    def _network(self, optional: bool) -> "Network | None":
        from bayes_freezein import pinn

        if self.network is not None:
            return self.network
        try:
            tolerance = self.tolerance or self.card.model.conventions.network_tolerance
            return pinn.train(self.card.model, surrogate.ranges_for(self.survey), tolerance=tolerance, seed=self.seed)
        except NoResultError:
            if optional and self.survey:  # nobody asked for a network, and the result names the solver that served
                return None
            raise

    def _bayesian_pinn(self) -> Outcome:
        from bayes_freezein.bayes import bayesian_pinn

        card, settings, _ = (
            self.card,
            self.card.inference,
            self.survey,
        )  # the survey refuses priors that miss the data
        fit = bayesian_pinn.fit(
            card.model,
            card.priors,
            card.log_observed,
            lambda_kl=settings.lambda_kl,
            joint=settings.joint,
            preset=self.preset,
            tolerance=self._accuracy,
            seed=self.seed,
            draws=settings.chains * settings.draws,
        )
        joint = settings.joint or self.preset == "paper"
        facts = {"mu": fit.mu, "sigma": fit.sigma, "offset": fit.offset, "network_error": fit.error}
        values = {name: np.asarray(column)[None] for name, column in fit.draws.items()}
        return Outcome(values, {"lambda_kl": settings.lambda_kl, "joint": joint} | facts, history=fit.history)

    @cached_property
    def _evidence(self) -> dict[str, float | None]:
        wider = self._variant(stretch=WIDER) if isinstance(self.plan.target.pivot, Couplings) else None
        return {
            "log_evidence": self.survey.sample.log_evidence,
            "log_evidence_error": self.survey.sample.evidence_error,
            "log_evidence_wider_prior": None if wider is None else wider.log_evidence,
        }

    @cached_property
    def _shared_groups(self) -> dict[str, xr.Dataset]:
        likelihood, before = self.plan.target.likelihood, None
        if likelihood.constraints:
            before = self._variant(likelihood=dataclasses.replace(likelihood, constraint_weight=0.0))
        return shared_groups(self.plan, before, self._rng(2))
