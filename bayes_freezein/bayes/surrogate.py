"""A parametric PINN as the likelihood's solver."""

from typing import TYPE_CHECKING

import numpy as np

from bayes_freezein.bayes.mixture import normalised
from bayes_freezein.bayes.survey import Survey
from bayes_freezein.errors import InputError
from bayes_freezein.solvers.mapping import derived_at

if TYPE_CHECKING:
    from bayes_freezein.pinn import Network

OUTSIDE = 1e-4
"""The most of the posterior that may lie outside a network's ranges."""


def ranges_for(survey: Survey) -> dict[str, tuple[float, float]]:
    """Ranges that hold all but much less than `OUTSIDE` of the posterior."""
    weights, ranges = normalised(survey.sample.log_weights), {}
    for name, column in survey.sample.at.values.items():
        axis = survey.target.axes[name]
        free = axis.facts.free(column[weights > 0])
        low, high = np.quantile(
            free, [OUTSIDE / 20, 1 - OUTSIDE / 20], weights=weights[weights > 0], method="inverted_cdf"
        )
        ends = axis.facts.value(np.array([low, high]) + 0.06 * (high - low) * np.array([-1, 1]))
        ranges[name] = tuple(np.clip(ends, *axis.bounds).tolist())
    return ranges


def share_outside(network: "Network", survey: Survey) -> float:
    """The share of the posterior that the network does not cover. Too much is refused."""
    model, weights, values = (survey.target.model, normalised(survey.sample.log_weights), survey.sample.at.values)
    network.check(model, free=values)
    if network.ranges.keys() - values.keys() - model.values().keys():
        values = values | derived_at(model, values)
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
