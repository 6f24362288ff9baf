"""Posteriors by direct integration, to compare the methods with."""

import numpy as np
from comparing import approx
from scipy import stats
from scipy.integrate import cumulative_trapezoid

import bayes_freezein as bf


def midpoints(prior, count):
    """Equally weighted points of a card's prior."""
    return quantile(prior, (np.arange(count) + 0.5) / count)


def quantile(prior, quantiles):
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


def along_lines(card, priors, lines, points, solver="auto"):
    """Weighted points of a posterior, whose weights sum to its evidence.

    ln omega_h2 is solved at `points` values of the first parameter, on `lines` quasi-random draws of the others. It is
    taken as linear in between, where the likelihood is then integrated exactly.
    """
    first, *others = priors
    quantiles = stats.qmc.Sobol(len(others), seed=0).random(lines)
    grid = np.linspace(0, 1, points)
    values = {first: np.tile(quantile(priors[first], grid), lines)}
    values |= {
        name: quantile(priors[name], column).repeat(points) for name, column in zip(others, quantiles.T, strict=True)
    }
    solved = bf.relic_points(card, values, tolerance=2e-3, solver=solver)
    assert not (solved.failed & ~solved.invalid).any()
    misses = np.where(solved.invalid, np.nan, solved.log_omega_h2 - np.log(0.12)).reshape(lines, points)
    fine = np.linspace(0, 1, max(2048 * 1024 // lines, 8 * points))
    misses = np.array([np.interp(fine, grid, row) for row in misses])

    offsets = np.linspace(-0.1, 0.1, 4001)
    likelihood = gaussian(0.12 * np.exp(offsets))
    if card.data.omega_h2.upper_limit:
        likelihood = np.where(offsets < 0, 1, likelihood / likelihood.max())
    integral = np.interp(misses, offsets, cumulative_trapezoid(likelihood, offsets, initial=0))
    integral += likelihood[0] * np.minimum(misses - offsets[0], 0)
    rise = np.diff(misses)
    is_flat = np.abs(rise) < 1e-9
    means = np.where(
        is_flat, np.interp(misses[:, 1:], offsets, likelihood), np.diff(integral) / np.where(is_flat, 1, rise)
    )
    # A cell's weight lies where it crosses the ridge, unless the likelihood is smooth over the cell.
    is_smooth = (np.abs(rise) < 0.004) | card.data.omega_h2.upper_limit
    within = np.where(is_smooth, 0.5, np.clip(-misses[:, :-1] / np.where(is_flat, 1, rise), 0, 1))
    columns = {first: quantile(priors[first], fine[:-1] + np.nan_to_num(within) * fine[1])}
    columns |= {name: values[name][::points, None] for name in others}
    return columns, np.nan_to_num(means) / means.size


def assert_distributions_match(posterior, columns, weights, tolerance=0.03):
    """Each parameter's distribution function, at every percentile of the draws. Returns the largest difference."""
    levels, worst = np.linspace(0.01, 0.99, 99), 0.0
    for name, column in columns.items():
        found = [np.sum(weights * (column < value)) for value in np.quantile(posterior[name], levels)]
        worst = max(worst, np.abs(np.array(found) / weights.sum() - levels).max())
        assert worst < tolerance, (posterior.method, name)
    return float(worst)
