"""Networks as solvers."""

from collections.abc import Mapping

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from bayes_freezein.errors import NoResultError
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn.network import Network
from bayes_freezein.pinn.problems import forward
from bayes_freezein.solvers.interface import Solution, Solver, one_by_one
from bayes_freezein.solvers.mapping import Values, map_points
from bayes_freezein.solvers.ode import default_solver


class PinnSolver(Solver):
    """A network gives the yield. A classical history serves the flags only."""

    name = "pinn"

    def sample(self, model: Model) -> History:
        return default_solver(model).sample(model)


class Stored(PinnSolver):
    """A parametric network."""

    network: Network

    def solve(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        return self.network.solution(model.replace(values))

    def at_points(self, model: Model, values: Values, tolerance: float) -> Solution:
        return map_points(Partial(Network.solution, self.network), model, values)


class Trained(PinnSolver):
    """What a network that was trained on this very model found."""

    log_yields: NDArray
    error: float

    def solve(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        return Solution(jnp.asarray(self.log_yields), jnp.asarray(self.error))

    def at_points(self, model: Model, values: Values, tolerance: float) -> Solution:
        return Solution(self.log_yields[None], np.array([self.error]))


class Training(PinnSolver):
    """A network of its own for each point. That runs on the host, so it cannot be traced."""

    seed: int = eqx.field(static=True)

    def solve(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        raise NotImplementedError("it has only `at_points`")

    def at_points(self, model: Model, values: Values, tolerance: float) -> Solution:
        """A point whose training fails gets an infinite error."""

        def train(point: Model) -> Solution:
            try:
                fit = forward(point, tolerance=tolerance, seed=self.seed)
            except NoResultError:
                return Solution(np.full(len(point.particles), np.nan), np.inf)
            return Solution(fit.log_yields, fit.error)

        return one_by_one(train, model, values)
