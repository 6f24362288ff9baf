"""The paper's recipe: one 4 x 30 GELU network in float32, mean absolute errors, and Adam for 4e5 epochs."""

import time
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.tree_util import Partial

from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import equation, perceptron, unknown
from bayes_freezein.pinn.box import uniform
from bayes_freezein.pinn.fit import Fit, Unknowns
from bayes_freezein.pinn.old_residual import bound, residual
from bayes_freezein.pinn.perceptron import Weights
from bayes_freezein.pinn.training import Objective, run

EPOCHS = 400_000
HIDDEN = (30, 30, 30, 30)
FORWARD_POINTS, INVERSE_POINTS = 800, 500
FORWARD_RATE, INVERSE_RATE = 1e-4, 1e-3
FORWARD_C = (-14.0, -9.0)
CONDITION_WEIGHT = 10.0
"""lambda_IC and lambda_omega_h2."""
ACCURACY = 0.05
"""The bound that the recipe is held to: the paper's tables are off by up to 5.5e-3, and a bound by more."""


def first_weights(model: Model, inputs: int, rng: np.random.Generator) -> Weights:
    """Glorot-uniform weights, for a model that the recipe can represent."""
    if not equation.has_initial_yield(model):
        raise InputError("the paper preset needs the paper's fixed initial yield; use the fast preset for this model.")
    return jax.tree.map(np.float32, perceptron.glorot((inputs, *HIDDEN, 1), rng))


def unknowns(model: Model, weights: Weights, extra: Array, z: Array) -> tuple[Array, Array]:
    """W = -W_0 W_n with W_n = -sigmoid(output) (Eq. 14), for the inputs z/z_f and any `extra` ones."""
    inputs = jnp.append(z / equation.span(model)[1], extra).astype(jnp.float32)
    output = perceptron.apply(weights, inputs, partial(jax.nn.gelu, approximate=False))[0]
    return jax.nn.sigmoid(output).astype(float) * equation.initial(model).W, jnp.zeros(0)


def points(model: Model, count: int) -> Array:
    """Evenly spaced z. Where Y starts from nothing W' starts infinite, so they are the cells' middles."""
    start, end = equation.span(model)
    x = np.linspace(0, 1, count) if equation.has_initial_yield(model) else (np.arange(count) + 0.5) / count
    return start + (end - start) * x


def equation_loss(model: Model, z: Array, value: tuple[Array, Array], slope: tuple[Array, Array]) -> Array:
    """One point's term of Eq. 20, with the background's residual if it has a state. Pairs are (W, state)."""
    terms = equation.terms(model, z, value[1])
    return (
        jnp.abs(residual(terms, value[0], slope[0]))
        + jnp.abs(slope[1] - equation.moment(model, z, value[1]).flow).sum()
    )


def condition_loss(model: Model, first_W: Array, last: tuple[Array, Array], target: Array) -> Array:
    """The weighted Eqs. 21 and 23. A yield that starts from nothing has no initial W to meet."""
    loss = jnp.abs(model.log_omega_h2(equation.log_yield_today(model, *last)) - target)
    if equation.has_initial_yield(model):
        loss += jnp.abs(first_W - equation.initial(model).W)
    return CONDITION_WEIGHT * loss


def with_slopes(network: Unknowns, z: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """(W, state) and its derivative at each z."""
    return jax.jvp(jax.vmap(network), (z,), (jnp.ones_like(z),))


def inverse_loss(model: Model, z: Array, values: tuple[Array, Array], slopes: Any, target: Array) -> Array:
    """Eq. 22, for a network's values and slopes on `points`."""
    residuals = jax.vmap(equation_loss, (None, 0, 0, 0))(model, z, values, slopes)
    return residuals.mean() + condition_loss(model, values[0][0], (values[0][-1], values[1][-1]), target)


class ForwardLoss(Objective):
    """Eq. 19. Each point has its own C, which is the network's second input."""

    model: Model
    C: Any

    def loss(self, params: Any, step: Array) -> Array:
        def point(z: Array, C: Array) -> tuple[Array, Array]:
            value, slope = jax.jvp(partial(unknowns, self.model, params["weights"], C), (z,), (jnp.ones(()),))
            return equation_loss(self.model.replace({"C": C}), z, value, slope), value[0]

        losses, W = jax.vmap(point)(points(self.model, FORWARD_POINTS), self.C)
        return losses.mean() + CONDITION_WEIGHT * jnp.abs(W[0] - equation.initial(self.model).W)


class InverseLoss(Objective):
    """Eq. 22. `params["unknown"]` maps the unknown's name to its coordinate."""

    model: Model
    target: Any

    def loss(self, params: Any, step: Array) -> Array:
        model, z = self.model.replace(self.watch(params)), points(self.model, INVERSE_POINTS)
        network = partial(unknowns, self.model, params["weights"], jnp.zeros(0))
        return inverse_loss(model, z, *with_slopes(network, z), self.target)

    def watch(self, params: Any) -> dict[str, Array]:
        known = self.model.parameters()
        return {name: jnp.exp(x) if known[name].positive else x for name, x in params["unknown"].items()}


@cache
def adam(rate: float, unknown_rate: float) -> optax.GradientTransformationExtraArgs:
    """Adam, with one rate for `params["weights"]` and one for the rest. Both fall by 1% every 1000 epochs."""

    def decaying(rate: float) -> optax.GradientTransformation:
        return optax.adam(optax.exponential_decay(rate, 1000, 0.99, staircase=True))

    return optax.partition({True: decaying(rate), False: decaying(unknown_rate)}, is_weights)


def is_weights(params: dict[str, Any]) -> dict[str, bool]:
    """Labels for `optax.partition` that tell the network's weights from the physical parameters."""
    return {key: key == "weights" for key in params}


def forward(model: Model, tolerance: float, seed: int, epochs: int) -> Fit:
    """Section 4: a network over z and C. The range of C moves if it does not hold the model's."""
    started, rng = time.perf_counter(), np.random.default_rng(seed)
    weights = first_weights(model, 2, rng)
    C, (low, high) = float((model.other_forms() | model.values())["C"]), FORWARD_C
    shift = 0.0 if low <= C <= high else C - (low + high) / 2
    objective = ForwardLoss(uniform(model), rng.uniform(low, high, FORWARD_POINTS) + shift)
    training, history = run(objective, adam(FORWARD_RATE, FORWARD_RATE), {"weights": weights}, epochs)
    network = Partial(unknowns, objective.model, training.best_params["weights"], np.array([C]))
    return _fit(model, None, network, history, None, tolerance, started)


def inverse(
    model: Model, name: str, target: float, start: float, tolerance: float, seed: int, epochs: int, unknown_rate: float
) -> Fit:
    """Section 5: the weights and the unknown together."""
    started, model = time.perf_counter(), model.replace({name: start})
    facts, objective = model.parameters()[name], InverseLoss(uniform(model), np.float64(target))
    params = {
        "weights": first_weights(model, 1, np.random.default_rng(seed)),
        "unknown": {name: np.float64(unknown.coordinate(facts, start))},
    }
    training, history = run(objective, adam(INVERSE_RATE, unknown_rate), params, epochs)
    value = unknown.value_at(facts, float(training.best_params["unknown"][name]))
    network = Partial(unknowns, objective.model, training.best_params["weights"], np.zeros(0))
    return _fit(model.replace({name: value}), value, network, history, target, tolerance, started)


@jax.jit
def judge(model: Model, network: Unknowns) -> tuple[Array, Array, Array]:
    """A network's ln Y and ln omega_h2 today, and its bound."""
    log_yield = equation.log_yield_today(model, *network(equation.span(model)[1]))
    return log_yield, model.log_omega_h2(log_yield), bound(model, network)


def require_accuracy(error: float, tolerance: float, epochs: int) -> None:
    """Refuse a network that misses both the tolerance and the paper's accuracy."""
    if not error <= (limit := max(tolerance, ACCURACY)):
        raise NoResultError(
            f"after {epochs} epochs the error bound is {error:.2g}, above the {limit:g} that the paper's "
            "recipe is held to; try another seed, or use the fast preset."
        )


def _fit(
    model: Model,
    value: float | None,
    network: Unknowns,
    history: dict,
    target: float | None,
    tolerance: float,
    started: float,
) -> Fit:
    log_yield, log_omega_h2, error = map(float, judge(uniform(model), network))
    error += 0.0 if target is None else abs(log_omega_h2 - target)
    epochs = len(history["loss"])
    require_accuracy(error, tolerance, epochs)
    stopped = f"all {epochs} epochs ran; epoch {np.nanargmin(history['loss'])} had the least loss"
    return Fit(
        model, value, np.array([log_yield]), error, stopped, epochs, time.perf_counter() - started, history, network
    )
