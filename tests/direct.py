"""Posteriors by direct integration, to compare the methods with."""

import numpy as np
from comparing import approx
from scipy import stats


def midpoints(prior, count):
    """Equally weighted points of a card's prior."""
    quantiles = (np.arange(count) + 0.5) / count
    if prior["prior"] == "normal":
        return stats.norm.ppf(quantiles, prior["loc"], prior["scale"])
    if prior["prior"] == "log_uniform":
        return prior["low"] * (prior["high"] / prior["low"]) ** quantiles
    return prior["low"] + (prior["high"] - prior["low"]) * quantiles


def gaussian(omega_h2, value=0.12, error=0.001):
    return stats.norm.pdf(omega_h2, value, error)


def across_ridge(count=41):
    """Points in ln omega_h2 across the datum, and the likelihood's weight on each."""
    offsets = np.linspace(-0.05, 0.05, count)
    return np.log(0.12) + offsets, gaussian(0.12 * np.exp(offsets)) * (offsets[1] - offsets[0])


def assert_matches(run, columns, weights, log_evidence, transform=lambda name, values: values):
    """Means within 0.1 sd, widths within 5% and the evidence within 0.05, by every method."""
    for name, column in columns.items():
        column = transform(name, np.broadcast_to(column, weights.shape))
        mean = np.average(column, weights=weights)
        sd = np.sqrt(np.average((column - mean) ** 2, weights=weights))
        for method, posterior in run.methods.items():
            draws = transform(name, posterior[name])
            assert draws.mean() == approx(mean, abs=0.1 * sd), (method, name)
            assert draws.std() == approx(sd, rel=0.05), (method, name)
    assert run.log_evidence == approx(log_evidence, abs=0.05)
    assert run.log_evidence_error < 0.02
