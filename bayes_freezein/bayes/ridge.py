"""The point at which the Bayesian PINN's network is fitted: on the data, and nearest to the priors' centre."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.errors import FreezeInError, NoResultError

DIFFERENCE = 0.01
"""The step of the miss's differences, in prior widths. It is far above the networks' own errors."""
CONVERGED = 3e-4
ROUNDS = 60


def slopes(miss: Callable[[NDArray], float], y: NDArray) -> NDArray:
    """The gradient of the miss."""
    return np.array([miss(y + step) - miss(y - step) for step in DIFFERENCE * np.eye(len(y))]) / (2 * DIFFERENCE)


def least_divergent(
    miss: Callable[[NDArray], float], divergence: Callable[[NDArray], tuple[float, NDArray]], y: NDArray
) -> NDArray:
    """Minimise the divergence, given with its gradient, where the miss is zero, from a point y of that ridge.

    Coordinates are in prior widths, so the divergence's Hessian is near the identity. Each step is then Newton's for
    the linearised ridge, shortened until it lowers the divergence plus a multiple of the miss.
    """

    def merit(y: NDArray, weight: float) -> float:
        try:
            return divergence(y)[0] + weight * abs(miss(y))
        except FreezeInError:
            return np.inf

    for _ in range(ROUNDS):
        normal, gradient = slopes(miss, y), divergence(y)[1]
        multiplier = (miss(y) - normal @ gradient) / (normal @ normal)
        step, weight = -gradient - multiplier * normal, 1.5 * abs(multiplier)
        now = merit(y, weight)
        while np.abs(step).max() > CONVERGED and not merit(y + step, weight) < now:
            step /= 2
        y = y + step
        if np.abs(step).max() <= CONVERGED:
            return y
    raise NoResultError("no point of the ridge has a least KL term; narrow the priors, or use the nuts method.")
