"""A look at the model over its priors, to choose the solver, its effort and the coordinates."""

from collections import ChainMap
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.bayes.likelihood import ExtraTerm, Likelihood, Relaxation
from bayes_freezein.bayes.lines import Lines
from bayes_freezein.bayes.mixture import Peak
from bayes_freezein.bayes.pivots import Couplings, Pivot, Root
from bayes_freezein.bayes.priors import Axis, make_axes
from bayes_freezein.bayes.target import Target
from bayes_freezein.cards import Card
from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.numerics.batching import take
from bayes_freezein.physics.eos import BUILT_IN, TabulatedEos
from bayes_freezein.solvers.freeze_out import rough_log_omega_h2
from bayes_freezein.solvers.interface import HOPELESS, LEVELS, Solver
from bayes_freezein.solvers.mapping import Values
from bayes_freezein.solvers.ode import Ode
from bayes_freezein.solvers.points import AUTO, Ladder, Points, quick_points
from bayes_freezein.solvers.quadrature import Gauss, Quadrature

PROBES = 640
POWER_PROBES = 256
THICK = 0.15
"""With a larger relative error there is no thin ridge to straighten."""


class Plan(NamedTuple):
    """How a card's posterior is to be explored."""

    target: Target
    prior_draws: dict[str, NDArray]
    peaks: list[Peak]
    """The ridge's branches, where no pivot straightens them all."""
    theory_error: float


def plan(card: Card, tolerance: float, extra: ExtraTerm | None, rng: np.random.Generator) -> Plan:
    """The target for a card, with the classical solver that suits it."""
    axes, draws = make_axes(card.model, card.priors, rng)
    scout = _Scout(card, axes, take(draws, slice(PROBES)), tolerance)
    scout.check_input()
    data, width = card.data, scout.width
    thin = not data.omega_h2.upper_limit and width < THICK
    solver: Solver
    pivot: Pivot | None = None
    broad = False
    if card.model.wiring.coupled:
        solver = scout.ode_solver()
    elif scout.reaches_equilibrium():
        if thin and len(axes) > 1 and scout.has_feeble_part():
            raise NoResultError(
                "the priors hold both a feeble and a thermal solution, which cannot be weighed with several free "
                "parameters; narrow the coupling's prior to one of them."
            )
        solver = scout.ode_solver()
    elif thin and (couplings := scout.scalable_couplings()):
        on_ridge = scout.onto_ridge(couplings)
        solver, loss = scout.quadrature_for(on_ridge)
        corrections = 0 if loss < width / 4 else 1 if loss < 0.05 else 3
        pivot = Couplings(couplings, solver, card.log_observed, width, corrections)
        broad = scout.share_within_prior(on_ridge, couplings[0]) > 0.2
    else:
        solver, _ = scout.quadrature_for(scout.probes)

    lines = [Lines(card, axes, name, scout.probes, tolerance, width) for name in axes if thin and not broad]
    if pivot is None and len(lines) > 1 and (best := max(lines, key=lambda each: each.merit)).merit > (0, 0):
        pivot = Root((best.name,), solver.unchecked(), card.log_observed, width, best.slope, best.grid[[0, -1]])
    pivots = pivot.names if pivot else ()
    names = (*pivots, *(name for name in axes if name not in pivots))
    peaks = max((each.peaks(names, pivots) for each in lines if each.name not in pivots), key=len, default=[])

    observed = data.omega_h2
    likelihood = Likelihood(observed.value, width * observed.value, data.constraints, 1.0, observed.upper_limit, extra)
    relaxation = Relaxation(1.0, np.array([*(axes[name].free[1] for name in pivots), 1.0]), -30.0)  # type: ignore[arg-type]
    target = Target(card.model, axes, names, likelihood, solver, solver, pivot, relaxation).with_()
    return Plan(target, draws, peaks, scout.theory_error)


@dataclass
class _Scout:
    """Cheap solves at draws from the priors."""

    card: Card
    axes: dict[str, Axis]
    probes: Values
    tolerance: float

    @cached_property
    def points(self) -> Points:
        """The fastest solver's results at the probes."""
        return quick_points(self.card.model, self.probes, flags=self.card.data.flags)

    @cached_property
    def theory_error(self) -> float:
        """The card's, or for "eos" the rms shift between the built-in tables over the prior."""
        if (given := self.card.data.omega_h2.theory_error) != "eos":
            return float(given)
        if not isinstance(self.card.model.unpulled_eos, TabulatedEos):
            raise InputError('theory_error = "eos" compares tables, but this model has a constant g; give a number.')
        one, other = (quick_points(self.card.model.with_eos(name), self.probes).log_free_omega_h2 for name in BUILT_IN)
        return float(np.sqrt(np.mean((one - other)[~self.points.failed] ** 2)))

    @property
    def width(self) -> float:
        """The datum's relative error."""
        observed = self.card.data.omega_h2
        return float(np.hypot(observed.error / observed.value, self.theory_error))

    def check_input(self) -> None:
        """Refuse a model that is invalid throughout, or a constraint that it cannot supply."""
        for where, error in self.points.failures:
            if self.points.failed.all() and where.any() and isinstance(error, InputError):
                raise error
        for name, constraint in self.card.data.constraints.items():
            if name not in self.points.flags:
                raise InputError(f"{name} needs {constraint.needs}.")

    def at_extreme(self, strongest: bool) -> Values:
        """The probes with every free coupling at one end of its prior."""
        moved = dict(self.probes)
        for name, axis in self.axes.items():
            if power := axis.facts.power:
                end = np.clip(axis.free_bounds(), *axis.free[0] + np.array([-5, 5]) * axis.free[1])[
                    int((power > 0) == strongest)
                ]
                moved[name] = np.full(PROBES, axis.facts.value(end))
        return moved

    def reaches_equilibrium(self) -> bool:
        """Whether, somewhere in the priors, a thermalised species is scarce enough for the data."""
        model, reach = self.card.model, self.card.log_observed + 5 * self.width
        for values in (self.probes, self.at_extreme(strongest=True)) if model.reversible else ():
            points = quick_points(model, values)
            if len(strong := np.flatnonzero(~points.failed & (points.error > HOPELESS) & (points.log_omega_h2 > -1e6))):
                rough = rough_log_omega_h2(model, take(values, strong))
                if len(suspects := strong[np.argsort(rough)[: min(np.sum(rough < reach), 8)]]):
                    solved = AUTO(model, take(values, suspects), self.tolerance)
                    if np.any(solved.flags["thermalised"] & (solved.log_omega_h2 < reach) & ~solved.failed):
                        return True
        return False

    def has_feeble_part(self) -> bool:
        """Whether, somewhere in the priors, freeze-in alone makes no more than is observed."""
        points = quick_points(self.card.model, self.at_extreme(strongest=False))
        return bool(np.any(~points.failed & (points.log_free_omega_h2 < self.card.log_observed)))

    def scalable_couplings(self) -> tuple[str, ...]:
        """One free coupling per channel, if every channel has one whose prior is much wider than the ridge.

        The rates must also follow their couplings' declared powers.
        """
        names = [next((name for name in channel if name in self.axes), None) for channel in self.card.model.couplings()]
        wide = tuple(name for name in names if name and self.axes[name].free[1] > 10 * self.width)
        return wide if len(wide) == len(names) and self.follows_powers(wide) else ()

    def follows_powers(self, couplings: tuple[str, ...]) -> bool:
        """Whether scaling the rates from the centre of the first coupling's prior lands on the ridge.

        It does not if a user's `power` is wrong, or where a mediator's width grows with the coupling.
        """
        model, probes, lead = self.card.model, take(self.probes, slice(POWER_PROBES)), self.axes[couplings[0]]
        powers = ChainMap(*model.replace(probes).couplings())

        def boosted(boost: NDArray) -> Values:
            """The probes with every rate multiplied by exp(boost), if the powers hold."""
            free = {name: self.axes[name].facts.free(probes[name]) + boost / powers[name] for name in couplings}
            return {**probes, **{name: self.axes[name].facts.value(free[name].clip(-700, 700)) for name in free}}

        to_centre = (lead.free[0] - lead.facts.free(probes[couplings[0]])) * powers[couplings[0]]
        at_centre = quick_points(model, boosted(to_centre))
        to_ridge = np.nan_to_num(self.card.log_observed - at_centre.log_free_omega_h2)
        # Where the ridge lies beyond the prior, the model is used as far as the prior's end.
        ends = (lead.free_bounds()[:, None] - lead.free[0]) * powers[couplings[0]]
        boost = np.clip(to_ridge, ends.min(axis=0), ends.max(axis=0))
        scaled = quick_points(model, boosted(to_centre + boost))
        error = scaled.log_free_omega_h2 - (at_centre.log_free_omega_h2 + boost)
        near_ridge = (boost == to_ridge) | (np.abs(scaled.log_free_omega_h2 - self.card.log_observed) < 1)
        matters = near_ridge & ~at_centre.failed & ~scaled.failed
        return bool(np.all(np.abs(error[matters]) < max(self.tolerance, self.width / 50)))

    def onto_ridge(self, couplings: tuple[str, ...]) -> Values:
        """The probes with their couplings scaled towards the observed density, as far as the priors allow."""
        boost = np.where(self.points.failed, 0, self.card.log_observed - self.points.log_free_omega_h2)
        exponents, moved = ChainMap(*self.card.model.replace(self.probes).couplings()), dict(self.probes)
        for name in couplings:
            axis = self.axes[name]
            free = axis.facts.free(self.probes[name]) + boost / exponents[name]
            moved[name] = axis.facts.value(np.clip(free, *axis.free_bounds()))
        return moved

    def share_within_prior(self, values: Values, name: str) -> float:
        """The share of points at which a parameter lies within the bulk of its prior."""
        low, high = np.quantile(self.probes[name], [0.005, 0.995])
        return float(np.mean((values[name] > low) & (values[name] < high)))

    def quadrature_for(self, values: Values) -> tuple[Solver, float]:
        """The cheapest quadrature that serves at the points that could matter, and the most back-reaction there."""
        level, points, matters = self._least_level(Quadrature, values)
        loss = float(np.max((points.log_free_omega_h2 - points.log_omega_h2)[matters], initial=0))
        lean = matters.sum() > 50 and points.error[matters].max() + 10 * loss < 2 * self.tolerance
        return (Gauss if lean else Quadrature)(level), loss

    def ode_solver(self) -> Solver:
        """The cheapest ODE solver that serves at the probes that could matter."""
        return Ode(self._least_level(Ode, self.probes)[0])

    def _least_level(self, method: type[Quadrature | Ode], values: Values) -> tuple[int, Points, NDArray]:
        """The first level at which a method nearly always meets the tolerance, its results, and those that matter."""
        for level in LEVELS[:-1]:
            points = Ladder(method.name, (method(level),))(self.card.model, values, np.inf, self.card.data.flags)
            miss = points.log_omega_h2 - self.card.log_observed
            matters = ~points.failed & (points.error < HOPELESS) & (miss < 1) & (miss > -30)
            if np.sum(matters & (points.error > self.tolerance)) <= 0.02 * matters.sum():
                break
        return level, points, matters
