"""A method's draws as a `Posterior`, with all that a report needs."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_freezein.bayes.arviz_boundary import dataset
from bayes_freezein.bayes.geometry import Plan
from bayes_freezein.bayes.mixture import resample
from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.posterior import Posterior
from bayes_freezein.bayes.priors import is_logarithmic
from bayes_freezein.bayes.survey import Sample
from bayes_freezein.cards import Card
from bayes_freezein.numerics.batching import take
from bayes_freezein.physics.model import Model
from bayes_freezein.solvers.curve import QUANTILES, yield_band
from bayes_freezein.solvers.mapping import Values, derived_at
from bayes_freezein.solvers.points import Points

STORED_DRAWS = 4000
"""Of the prior, and of the posterior before the constraints."""
BAND_DRAWS = 200
PRIOR_DOMINATED = 0.1
"""The greatest distance between the posterior's and the prior's distribution functions that counts as none."""
_EXTRA_LABELS = {
    "omega_h2": (r"\Omega h^2", ""),
    "wdm_mass_keV": (r"m_\mathrm{WDM}", "keV"),
    "T_max": (r"T_\mathrm{max}", "GeV"),
}


def shared_groups(plan: Plan, unconstrained: Sample | None, rng: np.random.Generator) -> dict[str, xr.Dataset]:
    """The prior, the datum, and the posterior before the constraints with each one's log likelihood."""
    prior = take(plan.prior_draws, slice(min(STORED_DRAWS, *map(len, plan.prior_draws.values()))))
    prior, likelihood = {**prior, **_varying(derived_at(plan.target.model, prior))}, plan.target.likelihood
    groups = {
        "prior": dataset({name: column[None] for name, column in prior.items()}),
        "observed_data": xr.Dataset({"omega_h2": likelihood.observed, "error": likelihood.error}),
    }
    if unconstrained is not None:
        index = resample(unconstrained.log_weights, STORED_DRAWS, rng)[None]
        columns = unconstrained.at.values | unconstrained.at.constraints
        groups["before_constraints"] = dataset({name: column[index] for name, column in columns.items()})
    return groups


def record(
    card: Card, plan: Plan, outcome: Outcome, points: Points, shared: dict[str, xr.Dataset], **facts: Any
) -> Posterior:
    """`points` are the draws solved classically, which give `omega_h2` and the flags."""
    flat, shape = outcome.flat(), next(iter(outcome.values.values())).shape
    values = {name: flat[name] for name in card.priors}
    columns = values | _varying(derived_at(card.model, values)) | {"omega_h2": np.exp(points.log_omega_h2)}
    columns |= _varying(points.results)
    if np.isfinite(points.quantities.get("wdm_mass_keV", np.nan)).all():
        columns |= _varying({"wdm_mass_keV": points.quantities["wdm_mass_keV"]})
    groups = {"posterior": dataset({name: column.reshape(shape) for name, column in columns.items()})}
    if outcome.sample_stats:
        groups["sample_stats"] = dataset(outcome.sample_stats)
    if outcome.history:
        groups["history"] = xr.Dataset({name: ("step", column) for name, column in outcome.history.items()})
    some = take(values, np.linspace(0, len(points.error) - 1, BAND_DRAWS).astype(int))
    groups["yield_band"] = _band_group(card.model, some)

    known = card.model.parameters()
    labels = {name: (known[name].label, known[name].unit) for name in columns if name in known} | _EXTRA_LABELS
    return Posterior.new(
        groups | shared,
        card=card.toml(),
        free=list(card.priors),
        labels={name: labels.get(name, ("", "")) for name in columns},
        logarithmic=[name for name in columns if name not in known or known[name].positive],
        logarithmic_priors=[name for name, prior in card.priors.items() if is_logarithmic(prior)],
        bounds={
            name: [end if np.isfinite(end) else None for end in axis.bounds.tolist()]
            for name, axis in plan.target.axes.items()
        },
        data=card.data.to_dict() | {"own_likelihood": plan.target.likelihood.extra is not None},
        constraints={
            name: {"meaning": each.meaning, "method": each.method()} for name, each in card.data.constraints.items()
        },
        theory_error=plan.theory_error,
        flag_fractions={flag: float(where.mean()) for flag, where in points.flags.items()},
        prior_dominated=[name for name in values if _distance(values[name], plan.prior_draws[name]) < PRIOR_DOMINATED],
        solutions=max(len(plan.peaks), 1),
        **facts,
    )


def _band_group(model: Model, values: Values) -> xr.Dataset:
    band, along = yield_band(model, values), ("quantile", "z")
    variables = {
        "log_omega_h2": (along, band.log_omega_h2),
        "log_hubble_ratio": (along, band.log_hubble_ratio),
        "log_yield": ((*along, "species"), band.log_yields),
    }
    return xr.Dataset(variables, {"quantile": list(QUANTILES), "z": band.z, "species": list(model.wiring.names)})


def _varying(columns: Values) -> dict[str, NDArray]:
    return {name: column for name, column in columns.items() if np.ptp(column) > 1e-12 * np.abs(column).max()}


def _distance(one: NDArray, other: NDArray) -> float:
    """Kolmogorov's, between two samples."""
    ranks = np.searchsorted(np.sort(one), np.sort(other)) / len(one)
    return float(np.abs(ranks - (np.arange(len(other)) + 0.5) / len(other)).max())
