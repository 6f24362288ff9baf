"""The check of a method's draws against the classical solvers."""

import numpy as np

from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.posterior import FLAGGED
from bayes_freezein.cards import Card
from bayes_freezein.errors import NoResultError
from bayes_freezein.solvers.mapping import take
from bayes_freezein.solvers.points import Points

BDF_CHECKS = 6


def cross_check(card: Card, outcome: Outcome, points: Points, tolerance: float, width: float) -> dict[str, float]:
    """The largest differences in ln omega_h2 between the method's solver and the classical ones.

    `points` are the draws solved again, and `width` is the datum's relative error, of which a tenth is too much.
    """
    for where, error in points.failures:
        if where.mean() > (1e-3 if outcome.log_omega_h2 is not None else 0.05):
            raise NoResultError(f"in {where.mean():.1%} of the posterior, {error}")
    if card.data.lyman_alpha and (share := points.flags["thermalised"].mean()) > FLAGGED:
        raise NoResultError(
            f"{share:.0%} of the posterior thermalises, so freeze-in gives lyman_alpha no spectrum to judge; "
            "narrow the priors, or turn it off."
        )
    if outcome.log_omega_h2 is None:
        return {}
    seen = outcome.log_omega_h2.ravel()
    relevant = np.flatnonzero(~points.failed & (seen > min(card.log_observed - 20, np.median(seen) - 1)))
    differences = {"solver_difference": float(np.abs(seen - points.log_omega_h2)[relevant].max())}
    if outcome.diagnostics["solver"] == "bdf":
        differences["bdf_difference"] = differences["solver_difference"]
    elif outcome.sample_stats:
        from bayes_freezein.solvers import bdf

        subset, draws = relevant[np.linspace(0, len(relevant) - 1, BDF_CHECKS).astype(int)], outcome.flat()
        by_bdf = np.array([bdf.log_yield(card.model.replace(take(draws, index)), tolerance) for index in subset])
        if np.isfinite(by_bdf).any():
            shift = by_bdf - points.log_yield[subset] + (points.log_omega_h2 - seen)[subset]
            differences["bdf_difference"] = float(np.nanmax(np.abs(shift)))
    if (worst := max(differences.values())) > max(0.1 * width, 3 * tolerance, 3e-5):
        raise NoResultError(
            f"the likelihood's solver is off by {worst:.1e} in ln omega_h2 on some draws; "
            "use --solver ode, or a tighter --tolerance."
        )
    return differences
