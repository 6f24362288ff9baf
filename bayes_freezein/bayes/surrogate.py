"""A parametric PINN as the likelihood's solver."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from jax import Array
from scipy.special import softmax

from bayes_freezein.bayes.importance import Sample
from bayes_freezein.bayes.model import Joint
from bayes_freezein.bayes.problem import EOS_PULL
from bayes_freezein.errors import InputError
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import Network
from bayes_freezein.pinn.solver import Stored
from bayes_freezein.solvers.interface import Solution, Solver
from bayes_freezein.solvers.mapping import derived_at
from bayes_freezein.solvers.quadrature import Quadrature

OUTSIDE = 1e-4
"""The most of the posterior that may lie outside a network's ranges."""
_MARGIN = 0.25  # of the draws' range, on each side: it takes a Normal's from about 3.3 sd to 5


class Pulled(Stored):
    """A network that knows only the unshifted g(T). The change that `eos_pull` makes is the quadrature's."""

    def solve(self, model: Model, values: Mapping[str, Array], history: History) -> Solution:
        point = model.replace(values)
        plain = unpulled(point)
        shift = Quadrature()(point).log_yields - Quadrature()(plain).log_yields
        by_network = super().solve(plain, {}, history)
        return by_network._replace(log_yields=by_network.log_yields + shift)


def unpulled(model: Model) -> Model:
    """The model without `eos_pull`."""
    return dataclasses.replace(model, cosmology=dataclasses.replace(model.cosmology, eos_pull=None))


def as_solver(network: Network, model: Model, free: list[str]) -> Solver:
    """The network as the solver for a model with these free parameters. Raises InputError if it is of another."""
    if EOS_PULL in free and EOS_PULL not in network.ranges:
        network.check(unpulled(model), free=[name for name in free if name != EOS_PULL])
        return Pulled(network)
    network.check(model, free=free)
    return Stored(network)


def train(joint: Joint, sample: Sample, tolerance: float, seed: int) -> Network:
    """A network whose ranges hold all but much less than `OUTSIDE` of the posterior."""
    from bayes_freezein import pinn

    weights, ranges = softmax(sample.log_weights), {}
    values = joint.physical(sample.at.values)
    names = [name for name in joint.names if name in values and name != EOS_PULL] or [EOS_PULL]
    for name in names:
        axis = joint.axes[name]
        free = axis.facts.free(values[name][weights > 0])
        ends = np.quantile(free, [5e-4, 1 - 5e-4], weights=weights[weights > 0], method="inverted_cdf")
        ends = axis.facts.value(ends + _MARGIN * np.ptp(ends) * np.array([-1, 1]))
        ranges[name] = tuple(np.clip(ends, *axis.bounds).tolist())
    model = unpulled(joint.model) if EOS_PULL in values.keys() - ranges.keys() else joint.model
    return pinn.train(model, ranges, tolerance=tolerance, seed=seed)


def share_outside(network: Network, joint: Joint, sample: Sample) -> float:
    """The share of the posterior that the network does not cover. Too much is refused."""
    weights, values = softmax(sample.log_weights), joint.physical(sample.at.values)
    if network.ranges.keys() - values.keys() - joint.model.values().keys():
        values = values | derived_at(joint.model, values)
    outside = np.zeros(len(weights), bool)
    for name, (low, high) in network.ranges.items():
        if name in values:
            outside |= ~network.box.covers(name, values[name])
            if (share := weights @ outside) > OUTSIDE:
                raise InputError(
                    f"{share:.2%} of the posterior lies outside the network's range of {name}, [{low:g}, {high:g}]; "
                    "train one with a wider range, or narrow the prior to it."
                )
    return float(weights @ outside)
