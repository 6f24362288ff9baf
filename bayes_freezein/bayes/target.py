"""The posterior density, in coordinates where it is not far from a standard normal."""

import dataclasses
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from bayes_freezein.bayes.likelihood import Likelihood, Relaxation, shoulder
from bayes_freezein.bayes.pivots import Pivot
from bayes_freezein.bayes.priors import LOG_ROOT_2_PI, Axis
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.prediction import Prediction
from bayes_freezein.solvers.interface import HOPELESS, Solver
from bayes_freezein.solvers.mapping import map_points


class Evaluation(NamedTuple):
    """The target at one point; on the host, with one entry per point."""

    log_exact: Any
    """ln(prior x likelihood), as a density in the coordinates. It integrates to the evidence."""
    log_relaxed: Any
    values: dict[str, Any]
    log_omega_h2: Any
    spread_coordinates: Any
    """The pivots' free coordinates, then ln omega_h2."""
    constraints: dict[str, Any]
    valid: Any


class Target(eqx.Module):
    """A pytree, so that new data, priors or fixed values never recompile a sampler."""

    model: Model
    axes: dict[str, Axis]
    names: tuple[str, ...] = eqx.field(static=True)
    """The coordinates' order: pivots first."""
    likelihood: Likelihood
    classical: Solver
    """Finds the ridge, and supplies the history."""
    solver: Solver
    """Gives the likelihood its density."""
    pivot: Pivot | None
    relaxation: Relaxation
    stretch: Scalar = 1.0
    """Widens the pivots' priors about their centres, to show what a Bayes factor owes to them."""

    def with_(self, **fields: Any) -> Self:
        """A copy with other fields. Plain numbers become arrays, so that their type never changes."""
        return jax.tree.map(np.asarray, dataclasses.replace(self, **fields))

    def __call__(self, u: Array) -> Evaluation:
        pivots = self.pivot.names if self.pivot else ()
        values, log_prior = {}, jnp.zeros(())
        for name, coordinate in zip(self.names[len(pivots) :], u[len(pivots) :], strict=True):
            values[name], log_density = self.axes[name].from_standard(coordinate)
            log_prior += log_density

        history, free, inside, log_shoulder = None, jnp.zeros(0), jnp.asarray(True), jnp.zeros(())
        if self.pivot:
            free, log_jacobian, history = self.pivot.place(self.model, self.axes, values, u[: len(pivots)])
            centres = jnp.stack([self.axes[name].free[0] for name in pivots])
            unstretched = centres + (free - centres) / self.stretch
            bounds = self.pivot.bounds(self.axes)
            nearest = jnp.clip(unstretched, bounds[:, 0], bounds[:, 1])
            excess = jnp.where((unstretched < bounds[:, 0]) | (unstretched > bounds[:, 1]), unstretched - nearest, 0)
            inside = jnp.all(excess == 0)
            log_shoulder = shoulder(
                self.stretch * excess, self.relaxation.softness * self.relaxation.spreads[:-1]
            ).sum()
            log_prior += log_jacobian - len(pivots) * jnp.log(self.stretch)
            for name, each, centre in zip(pivots, nearest, centres, strict=True):
                log_prior += self.axes[name].log_prob_free(each)
                values[name] = self.axes[name].facts.value(centre + self.stretch * (each - centre), jnp)

        point = self.model.replace(values)
        history = history or self.classical.sample(point)
        log_yields, error = self.solver.solve(self.model, values, history)
        log_omega_h2 = point.total_log_omega_h2(log_yields)
        solved = error < HOPELESS
        if self.pivot:  # beyond the bounds only the ridge's own cross-section continues
            continued = jnp.where(inside, log_omega_h2, self.pivot.log_observed + self.pivot.width * u[0])
            log_yields, log_omega_h2 = log_yields + (continued - log_omega_h2), continued
            log_relic = jnp.stack([self.likelihood.relic(log_omega_h2)] * 2)
            solved |= ~inside
        else:
            solved |= (log_omega_h2 < -1e6) & jnp.isfinite(error)
            log_relic = jnp.stack(
                [self.likelihood.relic(log_omega_h2), self.likelihood.relaxed_relic(log_omega_h2, self.relaxation)]
            )

        prediction = Prediction(point, history, log_yields)
        terms = self.likelihood.constraint_terms(prediction, self.relaxation.softness)
        log_density = log_prior + log_relic + self.likelihood.constraint_weight * sum(terms.values())
        if self.likelihood.extra is not None:
            log_density += jnp.sum(self.likelihood.extra(prediction.values))
        checks = [solved, history.start.converges, jnp.isfinite(log_density).all()]
        checks += [budget.log_peak > LOG_ZERO / 2 for budget in prediction.budgets]
        valid = jnp.all(jnp.array([*checks, *(holds for holds, _ in point.requirements())]))
        floor = self.relaxation.log_floor - jnp.sum(u**2 / 2 + LOG_ROOT_2_PI)
        return Evaluation(
            log_exact=jnp.where(valid & inside, log_density[0], -jnp.inf),
            log_relaxed=jnp.where(valid, log_density[1] + log_shoulder, floor),
            values=values,
            log_omega_h2=log_omega_h2,
            spread_coordinates=jnp.append(free, log_omega_h2),
            constraints={name: term[0] for name, term in terms.items()},
            valid=valid,
        )

    def at(self, u: NDArray) -> Evaluation:
        """The target at many points, on every core."""
        return map_points(Partial(_evaluate, self), self.model, {}, u, lanes=self.solver.lanes)


def _evaluate(target: Target, model: Model, u: Array) -> Evaluation:
    return target(u)


@jax.jit
def log_relaxed_and_gradient(target: Target, u: Array) -> tuple[Array, Array]:
    """Where the model is invalid its own derivatives may be NaN, so the floor's replace them."""

    def log_relaxed(u: Array) -> tuple[Array, Array]:
        evaluation = target(u)
        return evaluation.log_relaxed, evaluation.valid

    (value, valid), gradient = jax.value_and_grad(log_relaxed, has_aux=True)(u)
    return value, jnp.where(valid & jnp.isfinite(gradient).all(), gradient, -u)


@jax.custom_jvp
def log_relaxed(target: Target, u: Array) -> Array:
    """The density that samplers explore, differentiable in `u`."""
    return log_relaxed_and_gradient(target, u)[0]


@log_relaxed.defjvp
def _(primals: tuple[Target, Array], tangents: tuple[Any, Array]) -> tuple[Array, Array]:
    value, gradient = log_relaxed_and_gradient(*primals)
    return value, gradient @ tangents[1]
