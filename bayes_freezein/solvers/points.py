"""Solve a model at many points to a tolerance: climb a ladder of solvers, flag, and record what failed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from bayes_freezein.errors import FreezeInError, InputError, NoResultError
from bayes_freezein.numerics.batching import take
from bayes_freezein.physics import validity
from bayes_freezein.physics.component import Requirement
from bayes_freezein.physics.constraints.base import Constraint, Flag
from bayes_freezein.physics.constraints.built_in import FLAGS
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.prediction import Prediction
from bayes_freezein.solvers.bdf import Bdf
from bayes_freezein.solvers.interface import LEVELS, Solution, Solver
from bayes_freezein.solvers.mapping import Values, map_points
from bayes_freezein.solvers.ode import Ode, default_solver
from bayes_freezein.solvers.quadrature import Quadrature


class _Assessment(NamedTuple):
    solution: Solution
    log_omega_h2: Array
    log_free_omega_h2: Array
    flags: dict[str, Array]
    quantities: dict[str, Array]
    results: dict[str, Array]
    input_requirements: dict[tuple[int, str], Array]
    """Whether each holds, by rank and message."""
    result_requirements: dict[tuple[int, str], Array]
    unjudged: dict[tuple[str, str], Array]


@dataclass
class Points:
    """Results with one entry per point. Where a point failed, its numbers mean nothing."""

    log_yields: NDArray
    """With a column for each species."""
    log_omega_h2: NDArray
    log_free_omega_h2: NDArray
    """Without back-reaction on the stable species."""
    error: NDArray
    flags: dict[str, NDArray]
    quantities: dict[str, NDArray]
    """`dilution`, and those of the flags."""
    results: dict[str, NDArray]
    """Where they apply, `T_max` and each stable species' `NAME.omega_h2`."""
    unjudged: dict[tuple[str, str], NDArray]
    """Where a constraint's ratio cannot be trusted, by its name and the reason."""
    solvers: list[str]
    rung: NDArray
    """The index into `solvers` of the one that gave the result."""
    failures: list[tuple[NDArray, FreezeInError]] = field(default_factory=list)
    """Each cause with the points it applies to, the most basic first."""

    @property
    def log_yield(self) -> NDArray:
        """The dark matter's."""
        return self.log_yields[:, 0]

    @property
    def failed(self) -> NDArray:
        """Which points have no trustworthy result."""
        return np.any([np.zeros(len(self.error), bool), *(where for where, _ in self.failures)], axis=0)

    @property
    def invalid(self) -> NDArray:
        """Which points define no yield. The others that failed have one, but it is too inexact to report."""
        causes = (where for where, error in self.failures if isinstance(error, InputError))
        return np.any([np.zeros(len(self.error), bool), *causes], axis=0)

    def at(self, index: NDArray) -> "Points":
        """The points that a NumPy index selects."""
        columns = {name: column for name, column in vars(self).items() if name not in ("solvers", "failures")}
        failures = [(where[index], error) for where, error in self.failures if where[index].any()]
        return Points(**take(columns, index), solvers=self.solvers, failures=failures)

    def checked(self) -> "Points":
        """Itself, or the first failure raised."""
        for _, error in self.failures:
            raise error
        return self

    def fail(self, where: NDArray, error: FreezeInError) -> None:
        """Record a cause, for the points that have none yet."""
        if (where := where & ~self.failed).any():
            self.failures.append((where, error))


@dataclass(frozen=True)
class Ladder:
    """What `--solver` selects: solvers in the order in which they are tried, each on the points that are left."""

    name: str
    solvers: tuple[Solver, ...]
    advice: str = "use --solver auto, or loosen --tolerance"
    """What to tell the user if none of them meets the tolerance."""

    def __call__(self, model: Model, values: Values, tolerance: float, flags: Mapping[str, Flag] = FLAGS) -> Points:
        """The results at each point. Raises NoResultError if no solver takes this kind of model."""
        coupled = model.wiring.coupled
        if not (solvers := [solver for solver in self.solvers if solver.follows_parents or not coupled]):
            raise NoResultError(f"the {self.name} solver cannot follow a parent's decays; use --solver auto.")
        result = _assess_points(solvers[0], flags, model, values, tolerance)
        valid = np.all(list(result.input_requirements.values()), axis=0)
        rung = np.zeros(len(valid), int)
        for index, solver in enumerate(solvers[1:], start=1):
            if not (unfinished := valid & ~result.solution.meets(tolerance)).any():
                break
            if (left := unfinished & solver.worth_trying(result.solution.error)).any():
                better = _assess_points(solver, flags, model, take(values, left), tolerance)
                for old_leaf, new_leaf in zip(jax.tree.leaves(result), jax.tree.leaves(better), strict=True):
                    old_leaf[left] = new_leaf
                rung[left] = index

        points = Points(
            result.solution.log_yields,
            result.log_omega_h2,
            result.log_free_omega_h2,
            result.solution.error,
            result.flags,
            result.quantities,
            result.results,
            result.unjudged,
            [solver.name for solver in solvers],
            rung,
        )
        for (_, message), holds in result.input_requirements.items():
            points.fail(~holds, InputError(message))
        for (_, message), holds in result.result_requirements.items():
            points.fail(~holds, NoResultError(message))
        missed = f"the {self.name} solver did not reach the tolerance of {tolerance:g}; {self.advice}."
        points.fail(~result.solution.meets(tolerance), NoResultError(missed))
        return points

    def one(self, model: Model, tolerance: float, flags: Mapping[str, Flag] = FLAGS) -> Points:
        """A single point, which can afford a finer quadrature if the coarsest leaves little margin.

        A background that is integrated makes that too dear to compile, and has ample margin in its own estimate.
        """
        point = self(model, {}, tolerance, flags)
        by_coarsest = point.rung[0] == 0 and point.solvers[0] == Quadrature.name
        close = by_coarsest and not point.failures and point.error[0] > tolerance / 30
        if close and not model.cosmology.has_state:
            return Ladder(self.name, self.solvers[1:], self.advice)(model, {}, tolerance, flags)
        return point


_QUADRATURES = tuple(map(Quadrature, LEVELS))
_ODES = tuple(map(Ode, LEVELS))
AUTO = Ladder("auto", (*_QUADRATURES, *_ODES, Bdf()), "loosen --tolerance, and check that the rates are smooth")
QUADRATURE = Ladder("quadrature", _QUADRATURES, "that happens when a species thermalises, so use --solver auto")
ODE = Ladder("ode", _ODES)
CLASSICAL = {ladder.name: ladder for ladder in (AUTO, QUADRATURE, ODE, Ladder("bdf", (Bdf(),)))}


def quick_points(model: Model, values: Values, flags: Mapping[str, Flag] = FLAGS) -> Points:
    """The results of the fastest solver, whatever their error."""
    solver = default_solver(model)
    return Ladder(solver.name, (solver,))(model, values, np.inf, flags)


def _assess(solver: Solver, flags: dict[str, Flag], model: Model, given: Solution | None = None) -> _Assessment:
    history = solver.sample(model)
    solution = solver.solve(model, {}, history) if given is None else given
    prediction = Prediction(model, solver.for_flags(history), solution.log_yields)

    quantities = {"dilution": jnp.exp(history.last.log_entropy - history.hottest.moment.log_entropy)}
    for flag in flags.values():
        quantities |= flag.quantities(prediction)
    raised = {name: flag.raised(prediction) for name, flag in flags.items()}
    raised = {name: where for name, where in raised.items() if where is not None}
    applies = {name: flag.applies(prediction) for name in raised if isinstance(flag := flags[name], Constraint)}
    return _Assessment(
        solution,
        prediction.log_omega_h2,
        model.total_log_omega_h2(history.log_free_yields()),
        raised,  # type: ignore[arg-type]
        quantities,
        prediction.results,
        _ranked(validity.input_requirements(prediction)),
        _ranked(validity.result_requirements(prediction)),
        {(name, each.message): ~jnp.asarray(each.holds) for name, each in applies.items() if each.holds is not True},
    )


def _ranked(requirements: list[Requirement]) -> dict[tuple[int, str], Array]:
    return {(rank, message): jnp.asarray(holds) for rank, (holds, message) in enumerate(requirements)}


def _assess_points(solver: Solver, flags: Mapping[str, Flag], model: Model, values: Values, tolerance: float) -> Any:
    """A solver that works apart is given the default solver's history, for the flags."""
    if (given := solver.at_points(model, values, tolerance)) is not None:
        solver = default_solver(model)
    lanes = 1 if getattr(solver, "level", 0) >= 3 else solver.lanes
    columns = () if given is None else (given,)
    return map_points(Partial(_assess, solver, dict(flags)), model, values, *columns, lanes=lanes)
