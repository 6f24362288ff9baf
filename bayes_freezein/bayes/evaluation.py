"""The NumPyro model at many points, on every core. Where its solver fails, a stronger one takes over."""

import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray
from numpyro import handlers

from bayes_freezein.bayes.model import DATUM, OWN_TERM, SUPPORT, Joint, Solved
from bayes_freezein.bayes.ridge import LATENT, Ridge
from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.numerics.batching import map_in_blocks, take
from bayes_freezein.solvers.bdf import Bdf
from bayes_freezein.solvers.interface import HOPELESS, Solver
from bayes_freezein.solvers.ode import Ode
from bayes_freezein.solvers.points import AUTO, Ladder
from bayes_freezein.solvers.quadrature import Gauss, Quadrature

LADDER: tuple[Solver, ...] = (Quadrature(0), Quadrature(1), Ode(0), Ode(1), Ode(3), Bdf())
"""The classical solvers, in the order in which a point tries them."""
_STEERING = 0.01  # away from the ridge, this share of the distance from it is accurate enough
_SCARCE = -20.0  # ln of the share of the dark matter below which the exact density cannot matter
_EXCLUDED = -20.0  # the datum's log likelihood where it rules a point out by about 7 sigma
_NEGLECTED = 0.05  # the share of points at which a sampler's solver may miss the tolerance


class Evaluation(NamedTuple):
    """The model's trace, with an entry for each point."""

    values: dict[str, NDArray]
    logs: dict[str, NDArray]
    """The log density of each site."""
    log_omega_h2: NDArray
    log_free_omega_h2: NDArray
    error: NDArray
    valid: NDArray
    rung: NDArray
    """The place in `LADDER` of the solver that gave the result."""

    def log_density(self, without: Collection[str] = ()) -> NDArray:
        """The sum over the sites, but for some. It is -inf wherever it is not a number."""
        with np.errstate(invalid="ignore"):
            total = np.sum([log for site, log in self.logs.items() if site not in without], axis=0)
        return np.where(np.isnan(total), -np.inf, total)

    def ignoring(self, sites: Collection[str]) -> "Evaluation":
        """The trace of the model without these sites. Their log densities are kept among the values."""
        kept = {site: log for site, log in self.logs.items() if site not in sites}
        return self._replace(logs=kept, values=self.values | {site: self.logs[site] for site in sites})

    def restoring(self, sites: Collection[str]) -> "Evaluation":
        """The inverse of `ignoring`."""
        values = {name: column for name, column in self.values.items() if name not in sites}
        return self._replace(logs=self.logs | {site: self.values[site] for site in sites}, values=values)


def trace(ridge: Ridge, charts: NDArray | int, z: NDArray) -> Evaluation:
    """The reparameterised model at the rows of `z`, each in its chart, by its own solver alone."""
    points = (np.broadcast_to(charts, len(z)), z)
    return map_in_blocks(Partial(_in_chart, ridge), points, ridge.joint.solver.lanes or 1)


def evaluate(ridge: Ridge, charts: NDArray | int, z: NDArray) -> Evaluation:
    """The same, with stronger solvers where that one falls short."""
    result = _climb(ridge.joint, trace(ridge, charts, z))
    for site in (*ridge.joint.constraints, OWN_TERM):
        if site in result.logs and np.isnan(result.logs[site]).any():
            _check_undefined(ridge.joint, result, site)
    return result


def trace_at(joint: Joint, values: dict[str, NDArray]) -> Evaluation:
    """The plain model at these values of its parameters, by its own solver alone."""
    return map_in_blocks(Partial(trace_point, joint), values, joint.solver.lanes or 1)


def evaluate_at(joint: Joint, values: dict[str, NDArray]) -> Evaluation:
    """The same, with stronger solvers where that one falls short."""
    return _climb(joint, trace_at(joint, values))


def with_solver(joint: Joint, solver: Solver) -> Joint:
    """The same model with another solver. Its numbers are arrays, so that their type never changes."""
    return jax.tree.map(np.asarray, dataclasses.replace(joint, solver=solver))


def rung_of(solver: Solver) -> int:
    """A solver's place in `LADDER`, or 0 if it has none."""
    return next((rung for rung, other in enumerate(LADDER[:-1]) if other == solver), 0)


def ladder_from(solver: Solver) -> Ladder:
    """For results with their flags, where it is known that weaker solvers than this one are often not enough."""
    return dataclasses.replace(AUTO, solvers=LADDER[rung_of(solver) :])


def cheapest_solver(joint: Joint, particles: Evaluation, scouts: Evaluation | None) -> Solver:
    """The one solver that a gradient-based method needs for points like the `particles`.

    Error estimates are cautious, so a few points may miss the tolerance. None may be beyond the solver's kind, even
    among the `scouts`, which may show a thermal branch that the particles have lost.
    """
    at = scouts if scouts is not None and _needs_ode(scouts) and not _needs_ode(particles) else particles
    rung = int(np.quantile(at.rung, 1 - _NEGLECTED, method="higher"))
    if _needs_ode(at):
        return LADDER[np.clip(rung, rung_of(Ode()), len(LADDER) - 2)]  # BDF is a thousand times slower
    loss = at.log_free_omega_h2 - at.log_omega_h2
    return Gauss() if rung == 0 and np.max(at.error + 10 * np.abs(loss)) < joint.tolerance else LADDER[rung]


def _needs_ode(at: Evaluation) -> bool:
    return at.rung.max() >= rung_of(Ode())


def _climb(joint: Joint, result: Evaluation) -> Evaluation:
    """Solve again, with ever stronger solvers, the points at which the model's own fell short, or a network ends."""
    if isinstance(joint.solver, Bdf):  # the user chose it
        return result
    first = rung_of(joint.solver)
    result.rung[:] = first
    for rung, solver in enumerate(LADDER[first + 1 :], start=first + 1):
        left = _unfinished(joint, result)
        if isinstance(solver, Quadrature):
            left &= result.error < HOPELESS
        if left.any():
            better = trace_at(with_solver(joint, solver), take(result.values, left))
            for site in better.logs.keys() - joint.names:
                result.logs[site][left] = better.logs[site]
            for name in ("log_omega_h2", "log_free_omega_h2", "error"):
                getattr(result, name)[left] = getattr(better, name)
            result.rung[left] = rung
    if (unsolved := _unfinished(joint, result)).any():
        point = _first(joint, result, unsolved)
        raise NoResultError(f"no solver finds omega_h2 at {point}; check the rates there, or narrow the priors.")
    return result


def _check_undefined(joint: Joint, result: Evaluation, site: str) -> None:
    """A term of the likelihood may be NaN only where the priors or the datum rule the point out anyway."""
    is_possible = np.isfinite(result.log_density(without=[*joint.constraints, OWN_TERM]))
    undefined = np.isnan(result.logs[site]) & is_possible & (result.logs[DATUM] > _EXCLUDED)
    if not undefined.any():
        return
    point = _first(joint, result, undefined)
    if site == OWN_TERM:
        raise InputError(
            f"your likelihood is not a number at {point}; "
            "return -inf where it is meant to be zero, or narrow the priors."
        )
    raise InputError(f"{site} limits a quantity that is not a number at {point}; return 0 where it vanishes.")


def _first(joint: Joint, result: Evaluation, where: NDArray) -> str:
    """The first of these points, in words."""
    return ", ".join(f"{name} = {result.values[name][where][0]:g}" for name in joint.names)


def _unfinished(joint: Joint, result: Evaluation) -> NDArray:
    allowed = np.clip(_STEERING * np.abs(joint.miss(result.log_omega_h2)), joint.tolerance, HOPELESS)
    matters = result.valid & np.isfinite(result.logs[SUPPORT]) & ~(joint.miss(result.log_free_omega_h2) < _SCARCE)
    return matters & ~(result.error <= allowed)


def _in_chart(ridge: Ridge, point: tuple[Array, Array]) -> Evaluation:
    chart, z = point
    with handlers.trace() as sites, handlers.substitute(data={LATENT: z}):
        solved = ridge(chart)
    return _read(ridge.joint, sites, solved)


def trace_point(joint: Joint, values: dict[str, Array]) -> Evaluation:
    """The plain model at one point, traceably."""
    with handlers.trace() as sites, handlers.substitute(data=values):
        solved = joint()
    return _read(joint, sites, solved)


def _read(joint: Joint, sites: dict[str, Any], solved: Solved) -> Evaluation:
    sampled = {name: site for name, site in sites.items() if site["type"] == "sample"}
    logs = {name: site["fn"].log_prob(site["value"]) for name, site in sampled.items()}
    values = {name: sites[name]["value"] for name in joint.names}
    solver_numbers: list[Any] = [solved.log_omega_h2, solved.log_free_omega_h2, solved.error, solved.valid]
    return Evaluation._make([values, logs, *solver_numbers, np.zeros((), int)])
