"""The usual case of freeze-in: every channel has a free coupling, and the density is a power of their common scale.

The ridge then follows from one solve, without a search. All that this rests on is checked at draws from the priors.
"""

import dataclasses
from collections import ChainMap
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray
from scipy.special import softmax

from bayes_freezein.bayes import charts
from bayes_freezein.bayes.evaluation import Evaluation, with_solver
from bayes_freezein.bayes.importance import Sample
from bayes_freezein.bayes.model import SUPPORT
from bayes_freezein.bayes.priors import LARGEST_FREE, PRIOR_END, Axis
from bayes_freezein.bayes.problem import Problem
from bayes_freezein.bayes.ridge import Ridge, prior_site
from bayes_freezein.bayes.shears import Scaling
from bayes_freezein.numerics.batching import map_in_blocks, take
from bayes_freezein.solvers.freeze_out import rough_log_omega_h2
from bayes_freezein.solvers.interface import HOPELESS
from bayes_freezein.solvers.points import AUTO
from bayes_freezein.solvers.quadrature import Gauss, Quadrature

WIDER = 10.0
"""The evidence is also computed with the couplings' priors this many times wider."""
_BROAD = 10.0  # in widths of the ridge: the narrowest prior that is worth scaling
_LEAST_INSIDE = 0.02  # the share of the ridge that must lie within the couplings' priors
_MOST_LOSS = 0.3  # of ln omega_h2 to back-reaction; beyond it the ridge bends away
_CORRECTIONS = 3  # Newton steps, which at that loss reach a tenth of the ridge's width
_SUSPECTS = 8  # of the thermalised probes, the scarcest that are solved in full


def scaling_ridge(problem: Problem) -> Ridge | None:
    """One chart that covers the priors, with lines that scale the couplings. None if that could miss anything."""
    joint, powers = problem.joint, _powers(problem)
    if not powers or joint.upper_limit or joint.width > charts.THICK or joint.model.wiring.coupled:
        return None

    # The power law must hold from the centre of the first coupling's prior to the ridge.
    lead = next(iter(powers))
    to_centre = powers[lead] * (joint.axes[lead].free[0] - joint.axes[lead].facts.free(problem.probes[lead]))
    centred = problem.quickly(_boosted(problem, powers, to_centre))
    on_ridge = _boosted(problem, powers, to_centre - np.nan_to_num(joint.miss(centred.log_free_omega_h2)))
    inside = ~centred.invalid
    for name in powers:
        low, high = joint.axes[name].bounds
        inside &= (on_ridge[name] > low) & (on_ridge[name] < high)
    if inside.mean() < _LEAST_INSIDE:
        return None
    points = problem.quickly(on_ridge)
    offset, error = np.abs(joint.miss(points.log_free_omega_h2))[inside].max(), points.error[inside].max()
    loss = (points.log_free_omega_h2 - points.log_omega_h2)[inside].max()
    if not (offset < joint.width / 50 and loss < _MOST_LOSS and error < HOPELESS) or _has_thermal_branch(
        problem, powers
    ):
        return None

    solver = Gauss() if error + 10 * loss < joint.tolerance else Quadrature(0 if error < joint.tolerance else 1)
    shear = Scaling(solver, _CORRECTIONS if loss > joint.width / 4 else 0)
    axes = joint.axes | {name: joint.axes[name].without_bounds() for name in powers}
    direction = np.array([1 / (powers[name] * axes[name].free[1]) if name in powers else 0 for name in joint.names])
    plain = charts.plain(with_solver(joint, solver))
    return charts.scaling(dataclasses.replace(plain, axes=axes, shear=shear), direction)


def share_cut_off(ridge: Ridge, sample: Sample) -> float:
    """Roughly, the share of the ridge that the couplings' bounds cut off, where the other data do not exclude it."""
    log_weights = widened(ridge.axes, sample.at).log_density() - sample.log_proposal
    if not np.isfinite(log_weights).any():
        return 1.0
    return float(softmax(log_weights) @ ~np.isfinite(sample.at.logs[SUPPORT]))


def widened(axes: Mapping[str, Axis], at: Evaluation) -> Evaluation:
    """The trace with the couplings' priors `WIDER` times as wide about their centres, in their free coordinates."""
    couplings = {name: axis for name, axis in axes.items() if axis.unbounded}
    logs = map_in_blocks(Partial(_log_wider, couplings), {name: at.values[name] for name in couplings})
    others = sum(axis.log_mass for axis in axes.values() if not axis.unbounded)
    changed = {prior_site(name): log for name, log in logs.items()} | {SUPPORT: np.full(len(at.error), -others)}
    return at._replace(logs=at.logs | changed)


def _log_wider(couplings: dict[str, Axis], values: dict[str, Array]) -> dict[str, Array]:
    logs = {}
    for name, axis in couplings.items():
        u = (axis.facts.free(values[name], jnp) - axis.free[0]) / axis.free[1]
        narrower, log_slope = axis.from_standard(u / WIDER)
        log_density = axis.prior().log_prob(narrower) + axis.log_truncation(narrower) + log_slope
        logs[name] = log_density - np.log(WIDER) - axis.from_standard(u)[1]
    return logs


def _powers(problem: Problem) -> dict[str, float]:
    """For one broad, free coupling of each channel, dln(rate)/d(free coordinate). Empty unless each has one."""
    joint, powers = problem.joint, {}
    exponents = ChainMap(*joint.model.replace(problem.probes).couplings())
    for channel in joint.model.couplings():
        name = next((name for name in channel if name in joint.names), None)
        if name is None or np.ptp(exponents[name]) > 0 or joint.axes[name].free[1] < _BROAD * joint.width:
            return {}
        powers[name] = float(np.max(exponents[name]))
    return powers


def _boosted(problem: Problem, powers: dict[str, float], log_factor: NDArray) -> dict[str, NDArray]:
    """The probes with every rate multiplied by a factor, if the powers hold."""
    values = problem.probes
    for name, power in powers.items():
        facts = problem.joint.axes[name].facts
        values[name] = facts.value(np.clip(facts.free(values[name]) + log_factor / power, -LARGEST_FREE, LARGEST_FREE))
    return values


def _has_thermal_branch(problem: Problem, powers: dict[str, float]) -> bool:
    """Whether a thermalised species is scarce enough for the data, at the probes or at their strongest couplings."""
    joint, strongest = problem.joint, problem.probes
    if not joint.model.reversible:
        return False
    for name, power in powers.items():
        axis = joint.axes[name]
        end = axis.facts.value(np.clip(axis.free[0] + np.sign(power) * PRIOR_END * axis.free[1], None, LARGEST_FREE))
        strongest[name] = np.full_like(strongest[name], np.clip(end, *axis.bounds))

    allowed = 5 * joint.width
    for values, points in ((problem.probes, problem.at_probes), (strongest, problem.quickly(strongest))):
        overproduced = np.flatnonzero(~points.invalid & (joint.miss(points.log_free_omega_h2) > _MOST_LOSS + allowed))
        misses = joint.miss(points.log_omega_h2[overproduced])
        if (hopeless := points.error[overproduced] > HOPELESS).any():
            misses[hopeless] = joint.miss(rough_log_omega_h2(joint.model, take(values, overproduced[hopeless])))
        # The rough density is a lower bound.
        suspects = overproduced[np.argsort(misses)[: min(np.sum(misses < allowed), _SUSPECTS)]]
        if len(suspects):
            solved = AUTO(joint.model, take(values, suspects), float(joint.tolerance), problem.card.data.flags)
            if np.any(joint.miss(solved.log_omega_h2) < allowed):
                return True
    return False
