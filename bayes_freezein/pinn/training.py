"""The one training loop: pure steps in compiled chunks, for any objective and any Optax optimiser."""

from abc import abstractmethod
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.progress import progress

CHUNK = 500


class Objective(eqx.Module):
    """What is minimised. Its fields are traced, so new data never recompile."""

    @abstractmethod
    def loss(self, params: Any, step: Array) -> Array:
        """The loss. A stochastic one draws its randomness from the step's number."""

    def descent(self, params: Any, step: Array) -> tuple[Array, Any, dict[str, Any]]:
        """The loss, the gradient, and the keyword arguments of the optimiser's `update`."""
        return *jax.value_and_grad(self.loss)(params, step), {}

    def watch(self, params: Any) -> dict[str, Array]:
        """The numbers whose history is kept beside the loss's."""
        return {}


class LeastSquares(Objective):
    """A sum of squared residuals, for the `Grouped` parameters of `levenberg_marquardt`."""

    @property
    @abstractmethod
    def points(self) -> Any:
        """A pytree whose first two axes run over the groups and their collocation points."""

    @abstractmethod
    def residual(self, own: Any, shared: Array, point: Any) -> Array:
        """The weighted residuals at one point."""

    def shared_residual(self, shared: Array) -> Array:
        """Those that depend on the shared parameters alone."""
        return jnp.zeros(0)

    def shared_reach(self) -> Array:
        """The most that each of them may move in a step."""
        return jnp.zeros(0)

    def loss(self, params: Any, step: Array) -> Array:
        """The optimiser sums the squares itself, and never takes a step that raises them."""
        return -step.astype(float)

    def descent(self, params: Any, step: Array) -> tuple[Array, Any, dict[str, Any]]:
        functions = {"residual_fn": self.residual, "shared_fn": self.shared_residual}
        return self.loss(params, step), None, functions | {"points": self.points, "reach": self.shared_reach()}


class Training(NamedTuple):
    """Everything that a step changes."""

    params: Any
    optimiser_state: Any
    step: Any
    best_params: Any
    best_loss: Any


def begin(params: Any, optimiser_state: Any) -> Training:
    """Training before its first step."""
    return Training(params, optimiser_state, np.int64(0), params, np.float64(np.inf))


@partial(jax.jit, static_argnames=("optimiser", "steps"))
def advance(
    objective: Objective, optimiser: optax.GradientTransformationExtraArgs, training: Training, steps: int
) -> tuple[Training, dict[str, Array]]:
    """Take some steps, and return the loss and the watched numbers before each."""

    def step(now: Training, _: None) -> tuple[Training, dict[str, Array]]:
        loss, gradient, arguments = objective.descent(now.params, now.step)
        updates, state = optimiser.update(gradient, now.optimiser_state, now.params, **arguments)
        best = jax.tree.map(partial(jnp.where, loss < now.best_loss), now.params, now.best_params)
        params = optax.apply_updates(now.params, updates)
        record = {"loss": loss} | objective.watch(now.params)
        return Training(params, state, now.step + 1, best, jnp.fmin(loss, now.best_loss)), record

    return jax.lax.scan(step, training, length=steps)


def run(
    objective: Objective, optimiser: optax.GradientTransformationExtraArgs, params: Any, steps: int
) -> tuple[Training, dict[str, NDArray]]:
    """Take a fixed number of steps under a progress bar, and return the whole history."""
    training, records = begin(params, _initial_state(optimiser, params)), []
    with progress("training", steps) as show:
        for done in range(0, steps, CHUNK):
            training, record = advance(objective, optimiser, training, min(CHUNK, steps - done))
            records.append(jax.device_get(record))
            show(len(record["loss"]))
    return training, {"step": np.arange(steps)} | jax.tree.map(lambda *parts: np.concatenate(parts), *records)


@partial(jax.jit, static_argnames="optimiser")
def _initial_state(optimiser: optax.GradientTransformationExtraArgs, params: Any) -> Any:
    return optimiser.init(params)
