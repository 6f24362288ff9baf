"""Solve a model at many points to a tolerance: choose the solver, refine, flag, and record what failed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from bayes_freezein.errors import FreezeInError, InputError, NoResultError
from bayes_freezein.physics import validity
from bayes_freezein.physics.constraints import Limits
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers import quadrature
from bayes_freezein.solvers.freeze_out import rough_log_yield
from bayes_freezein.solvers.mapping import Values, count, map_points, take
from bayes_freezein.solvers.solution import Solution

HOPELESS = 0.05
"""An error of the refined quadrature beyond this means that the species is deep in equilibrium."""


class _Assessment(NamedTuple):
    solution: Solution
    log_omega_h2: Array
    log_free_omega_h2: Array
    diagnosis: validity.Diagnosis
    requirements: dict[tuple[int, str], Array]
    """By rank and message. The last one concerns the result; the others, the input."""


@dataclass
class Points:
    """Results with one entry per point. Where a point failed, its numbers mean nothing."""

    log_yield: NDArray
    log_omega_h2: NDArray
    log_free_omega_h2: NDArray
    """Without back-reaction."""
    error: NDArray
    flags: dict[str, NDArray]
    quantities: dict[str, NDArray]
    by_quadrature: NDArray
    failures: list[tuple[NDArray, FreezeInError]] = field(default_factory=list)
    """Each cause with the points it applies to, the most basic first."""

    @property
    def failed(self) -> NDArray:
        """Which points have no trustworthy result."""
        return np.any([np.zeros(len(self.error), bool), *(where for where, _ in self.failures)], axis=0)

    def checked(self) -> "Points":
        """Itself, or the first failure raised."""
        for _, error in self.failures:
            raise error
        return self

    def fail(self, where: NDArray, error: FreezeInError) -> None:
        """Record a cause, for the points that have none yet."""
        if (where := where & ~self.failed).any():
            self.failures.append((where, error))


PointSolver: TypeAlias = Callable[[Model, Values, float], Solution]
"""Solves a model at points to a tolerance, as well as it can."""


@dataclass(frozen=True)
class Solver:
    """A way to solve. Quadrature always runs, since the flags come from its history."""

    name: str
    method: PointSolver | None = None
    """What gives the yield, if not the quadrature."""
    only_as_fallback: bool = False

    def __call__(
        self, model: Model, values: Values, tolerance: float, limits: Limits | None = None, level: int = 0
    ) -> Points:
        """The results at each point, starting from the quadrature's given level."""
        limits, everywhere = limits or Limits(), np.ones(count(values), bool)
        result = _assess_points(model, values, limits, level)
        *inputs, feeble = result.requirements
        valid = np.all([result.requirements[key] for key in inputs], axis=0)

        def update(where: NDArray, level: int, given: Solution | None = None) -> None:
            new = _assess_points(model, take(values, where), limits, level, given)
            for old_leaf, new_leaf in zip(jax.tree.leaves(result), jax.tree.leaves(new), strict=True):
                old_leaf[where] = new_leaf

        quadrature_counts = self.method is None or self.only_as_fallback
        for finer in (each for each in quadrature.LEVELS if each > level and quadrature_counts):
            hopeful = everywhere if finer == 1 else result.solution.error < HOPELESS
            if (unfinished := valid & ~result.solution.meets(tolerance) & hopeful).any():
                update(unfinished, finer)
        by_quadrature = result.solution.meets(tolerance) & quadrature_counts
        if self.method is not None and (unfinished := valid & ~by_quadrature).any():
            update(unfinished, level, self.method(model, take(values, unfinished), tolerance))

        points = Points(
            result.solution.log_yield,
            result.log_omega_h2,
            result.log_free_omega_h2,
            result.solution.error,
            result.diagnosis.flags,
            result.diagnosis.quantities,
            by_quadrature,
        )
        for key in inputs:
            points.fail(~result.requirements[key], InputError(key[1]))
        points.fail(~result.requirements[feeble], NoResultError(feeble[1]))
        points.fail(~result.solution.meets(tolerance), NoResultError(self._advice(tolerance)))
        return points

    def one(self, model: Model, tolerance: float, limits: Limits | None = None) -> Points:
        """A single point, which can afford a finer quadrature if the coarsest leaves little margin."""
        point = self(model, {}, tolerance, limits)
        close = point.by_quadrature[0] and point.error[0] > tolerance / 30
        return self(model, {}, tolerance, limits, level=1) if close else point

    def _advice(self, tolerance: float) -> str:
        missed = f"the {self.name} solver did not reach the tolerance of {tolerance:g}"
        if self.only_as_fallback:
            return f"{missed}; loosen --tolerance, and check that the rates are smooth."
        if self.method is None:
            return f"{missed}, as happens when the species thermalises; use --solver auto."
        return f"{missed}; use --solver auto, or loosen --tolerance."


def _assess(model: Model, given: Array, limits: Limits, level: int) -> _Assessment:
    history = quadrature.sample(model, level)
    own = quadrature.integrate(history, level)
    solution = Solution(*jnp.where(jnp.isnan(given[1]), jnp.stack(own), given))
    thin = quadrature.thinned(history)
    requirements = [*validity.input_requirements(model, thin), validity.stays_feeble(model, thin)]
    return _Assessment(
        solution,
        model.log_omega_h2(solution.log_yield),
        model.log_omega_h2(history.log_free_yield()),
        validity.diagnose(model, thin, solution.log_yield, limits),
        {(rank, message): jnp.asarray(holds) for rank, (holds, message) in enumerate(requirements)},
    )


@cache
def _assessor(level: int) -> Callable[..., _Assessment]:
    return lambda limits, model, given: _assess(model, given, limits, level)


def _assess_points(model: Model, values: Values, limits: Limits, level: int, given: Solution | None = None) -> Any:
    """The quadrature's results, or those that follow from another solver's `given` solution."""
    column = np.full((count(values), 2), np.nan) if given is None else np.stack(given, axis=1)
    return map_points(Partial(_assessor(level), limits), model, values, column, lanes=None if level < 3 else 1)


def _rough(model: Model) -> Array:
    return model.log_omega_h2(rough_log_yield(quadrature.sample(model)))


def rough_log_omega_h2(model: Model, values: Values) -> NDArray:
    """ln omega_h2 at any coupling, low by up to 2, for the price of one quadrature."""
    return map_points(Partial(_rough), model, values)


def quick_points(model: Model, values: Values) -> Points:
    """The coarsest quadrature's results, whatever their error."""
    return QUADRATURE(model, values, np.inf)


def one_by_one(solve: Callable[[Model, float], Solution]) -> PointSolver:
    """A point solver from one that runs on the host, a model at a time. A refusal is an infinite error."""

    def solver(model: Model, values: Values, tolerance: float) -> Solution:
        rows = []
        for index in range(count(values)):
            try:
                rows.append(solve(model.replace({k: float(v[index]) for k, v in values.items()}), tolerance))
            except NoResultError:
                if not values:  # a lone model, rather than a point of a scan
                    raise
                rows.append(Solution(jnp.asarray(np.nan), jnp.asarray(np.inf)))
        return Solution(*np.array(rows, dtype=float).T)

    return solver


def fixed(log_yield: float, error: float) -> PointSolver:
    """A point solver that hands over one solution found earlier."""
    return lambda *_: Solution(*np.array([[log_yield], [error]], dtype=float))


@cache
def _ode_at(stiff: bool) -> Callable[[float, Model], Solution]:
    from bayes_freezein.solvers.ode import ode

    return lambda tolerance, model: ode(model, tolerance, stiff)


def _ode(model: Model, values: Values, tolerance: float) -> Solution:
    """The explicit method where quadrature shows the back-reaction to be mild, else the implicit one."""
    mild = quick_points(model, values).error < HOPELESS
    solution: Any = Solution(*np.full((2, len(mild)), np.inf))
    for stiff in (False, True):
        if (where := ~solution.meets(tolerance) & (mild | stiff)).any():
            solve = partial(map_points, Partial(_ode_at(stiff), tolerance), lanes=1)
            solution.log_yield[where], solution.error[where] = solve(model, take(values, where))
    return solution


def _bdf(model: Model, tolerance: float) -> Solution:
    from bayes_freezein.solvers.bdf import bdf

    return bdf(model, tolerance)


AUTO = Solver("auto", _ode, only_as_fallback=True)
QUADRATURE = Solver("quadrature")
CLASSICAL = {solver.name: solver for solver in (AUTO, QUADRATURE, Solver("ode", _ode), Solver("bdf", one_by_one(_bdf)))}
