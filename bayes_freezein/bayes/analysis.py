"""One card's inference: the survey that all methods share, each method, and the checks on its draws."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_freezein.bayes import geometry, mixture, nuts, surrogate, svi
from bayes_freezein.bayes.arviz_boundary import dataset
from bayes_freezein.bayes.likelihood import ExtraTerm
from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.pivots import Couplings
from bayes_freezein.bayes.posterior import Posterior
from bayes_freezein.bayes.priors import distribution
from bayes_freezein.bayes.survey import Survey, survey
from bayes_freezein.bayes.target import Target
from bayes_freezein.cards import Card
from bayes_freezein.cards.schema import METHODS
from bayes_freezein.checkpoint import Checkpoint
from bayes_freezein.errors import NoResultError
from bayes_freezein.progress import progress
from bayes_freezein.solvers.curve import yield_band
from bayes_freezein.solvers.mapping import Values, derived_at, take
from bayes_freezein.solvers.points import AUTO, Points
from bayes_freezein.solvers.traced import BdfEngine, NetworkEngine, OdeEngine, QuadratureEngine

if TYPE_CHECKING:
    from bayes_freezein.pinn import Network

WIDER = 10.0
"""The evidence is also computed with the couplings' priors this many times wider."""
STORED_PRIOR_DRAWS = 4000
BDF_CHECKS = 6
PRIOR_DOMINATED = 0.1
"""The greatest distance between the posterior's and the prior's distribution functions that counts as none."""
_EXTRA_LABELS = {"omega_h2": (r"\Omega h^2", ""), "wdm_mass_keV": (r"m_\mathrm{WDM}", "keV")}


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

    def run(self, method: str, checkpoint: Checkpoint | None = None) -> Posterior:
        """The posterior by one method."""
        settings, rng = self.card.inference, self._rng(3 + METHODS.index(method))  # type: ignore[arg-type]
        if method == "bayesian-pinn":
            outcome, facts = self._bayesian_pinn(), {"solver": "pinn"}
        else:
            target, facts = self._target(method)
            if method == "svi":
                outcome = svi.fit(target, self.survey, settings, len(self.plan.peaks) > 1, rng)
            else:
                outcome = nuts.sample(target, self.survey, settings, self.seed, checkpoint)
        return self._record(method, dataclasses.replace(outcome, diagnostics=facts | outcome.diagnostics))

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

    def _variant(self, **changes: Any) -> Survey | None:
        """The survey of a changed target, if it has a posterior that can be mapped."""
        rng = self._rng(2)
        try:
            start = mixture.initial(len(self.card.priors), self.plan.peaks, rng)
            return survey(self.plan.target.with_(**changes), start, rng, tune=False)
        except NoResultError:
            return None

    def _target(self, method: str) -> tuple[Target, dict[str, Any]]:
        """The survey's target with the likelihood's solver in place, and what to report about that solver."""
        target, solver = self.survey.target, self.card.inference.solver
        papers_problem = bool(self.card.model.conventions.window) and len(target.names) <= 2
        by_default = solver is None and method == "svi" and papers_problem
        if (self.network is not None or solver == "pinn" or by_default) and (network := self._network(by_default)):
            facts = {"network_error": float(network.error), "network_ranges": network.ranges}
            facts["outside_network"] = surrogate.share_outside(network, self.survey)
            return target.with_(engine=NetworkEngine(network)), {"solver": "pinn"} | facts
        if solver == "bdf":
            return target.with_(engine=BdfEngine(self._accuracy)), {"solver": "bdf"}
        if not isinstance(target.engine, QuadratureEngine):
            if solver == "quadrature":
                raise NoResultError(
                    "the priors reach a thermalised species, which quadrature cannot solve; use --solver auto."
                )
            return target, {"solver": "ode"}
        if solver == "ode":
            return target.with_(engine=OdeEngine(self._accuracy, stiff=False)), {"solver": "ode"}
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
            {name: distribution(prior) for name, prior in card.priors.items()},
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
            "log_evidence_wider_prior": wider and wider.sample.log_evidence,
        }

    @cached_property
    def _shared_groups(self) -> dict[str, xr.Dataset]:
        """The prior, the datum, and the posterior before the constraints with each one's log likelihood."""
        target, rng = self.plan.target, self._rng(2)
        prior = take(self.plan.prior_draws, slice(min(STORED_PRIOR_DRAWS, *map(len, self.plan.prior_draws.values()))))
        prior = {**prior, **_varying(derived_at(self.card.model, prior))}
        groups = {
            "prior": dataset({name: column[None] for name, column in prior.items()}),
            "observed_data": xr.Dataset({"omega_h2": target.likelihood.observed, "error": target.likelihood.error}),
        }
        unconstrained = dataclasses.replace(target.likelihood, constraint_weight=0.0)
        if target.likelihood.constraints and (before := self._variant(likelihood=unconstrained)):
            index = mixture.resample(before.sample.log_weights, STORED_PRIOR_DRAWS, rng)[None]
            columns = before.sample.at.values | before.sample.at.constraints
            groups["before_constraints"] = dataset({name: column[index] for name, column in columns.items()})
        return groups

    def _record(self, method: str, outcome: Outcome) -> Posterior:
        """Re-solve the draws classically, check them, and store them with all that a report needs."""
        card, shape = self.card, next(iter(outcome.values.values())).shape
        values = {name: outcome.values[name].ravel() for name in card.priors}
        points = AUTO(card.model, values, self._accuracy, card.data.limits)
        diagnostics = outcome.diagnostics | self._cross_check(outcome, values, points)
        columns = values | _varying(derived_at(card.model, values)) | {"omega_h2": np.exp(points.log_omega_h2)}
        if "wdm_mass_keV" in points.quantities and not points.flags["thermalised"].any():
            columns |= _varying({"wdm_mass_keV": points.quantities["wdm_mass_keV"]})
        groups = {"posterior": dataset({name: column.reshape(shape) for name, column in columns.items()})}
        if outcome.sample_stats:
            groups["sample_stats"] = dataset(outcome.sample_stats)
        if outcome.history:
            groups["history"] = xr.Dataset({name: ("step", column) for name, column in outcome.history.items()})
        z, band = yield_band(card.model, take(values, np.linspace(0, len(points.error) - 1, 200).astype(int)))
        groups["yield_band"] = xr.Dataset(
            {"log_omega_h2": (("quantile", "z"), band)}, {"quantile": [0.025, 0.5, 0.975], "z": z}
        )

        facts = card.model.parameters()
        labels = {name: (facts[name].label, facts[name].unit) for name in columns if name in facts} | _EXTRA_LABELS
        return Posterior.new(
            groups | self._shared_groups,
            method=method,
            card=card.toml(),
            seed=self.seed,
            free=list(card.priors),
            labels={name: labels.get(name, ("", "")) for name in columns},
            logarithmic=[name for name in columns if name not in facts or facts[name].positive],
            bounds={
                name: [end if np.isfinite(end) else None for end in axis.bounds.tolist()]
                for name, axis in self.plan.target.axes.items()
            },
            data=card.data.model_dump() | {"own_likelihood": self.extra is not None},
            theory_error=self.plan.theory_error,
            diagnostics=diagnostics,
            flag_fractions={flag: float(where.mean()) for flag, where in points.flags.items()},
            prior_dominated=[
                name for name in values if _distance(values[name], self.plan.prior_draws[name]) < PRIOR_DOMINATED
            ],
            solutions=max(len(self.plan.peaks), 1),
            **self._evidence,
        )

    def _cross_check(self, outcome: Outcome, values: Values, points: Points) -> dict[str, float]:
        """The largest differences in ln omega_h2 between the method's solver and the classical ones."""
        for where, error in points.failures:
            if where.mean() > (1e-3 if outcome.log_omega_h2 is not None else 0.05):
                raise NoResultError(f"in {where.mean():.1%} of the posterior, {error}")
        if outcome.log_omega_h2 is None:
            return {}
        seen = outcome.log_omega_h2.ravel()
        relevant = np.flatnonzero(~points.failed & (seen > min(self.card.log_observed - 20, np.median(seen) - 1)))
        differences = {"solver_difference": float(np.abs(seen - points.log_omega_h2)[relevant].max())}
        if outcome.sample_stats and outcome.diagnostics["solver"] != "bdf":
            from bayes_freezein.solvers import bdf

            subset = relevant[np.linspace(0, len(relevant) - 1, BDF_CHECKS).astype(int)]
            models = [self.card.model.replace(take(values, index)) for index in subset]
            by_bdf = np.array([bdf.log_yield(model, self._accuracy)[0] for model in models])
            if np.isfinite(by_bdf).any():
                shift = by_bdf - points.log_yield[subset] + (points.log_omega_h2 - seen)[subset]
                differences["bdf_difference"] = float(np.nanmax(np.abs(shift)))
        likelihood = self.plan.target.likelihood
        if (worst := max(differences.values())) > max(
            0.1 * likelihood.error / likelihood.observed, 3 * self._accuracy, 3e-5
        ):
            raise NoResultError(
                f"the likelihood's solver is off by {worst:.1e} in ln omega_h2 on some draws; "
                "use --solver ode, or a tighter --tolerance."
            )
        return differences


def _varying(columns: Values) -> dict[str, NDArray]:
    return {name: column for name, column in columns.items() if np.ptp(column) > 1e-12 * np.abs(column).max()}


def _distance(one: NDArray, other: NDArray) -> float:
    """Kolmogorov's, between two samples."""
    ranks = np.searchsorted(np.sort(one), np.sort(other)) / len(one)
    return float(np.abs(ranks - (np.arange(len(other)) + 0.5) / len(other)).max())
