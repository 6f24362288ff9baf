"""The forward and the inverse problem on the fast path."""

import math
import time
from typing import Any

import numpy as np
from jax.tree_util import Partial

from bayes_freezein.errors import FreezeInError, NoResultError
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import curve, unknown
from bayes_freezein.pinn.box import Box, uniform
from bayes_freezein.pinn.fit import Fit
from bayes_freezein.pinn.marching import Marcher, Outcome

ROUNDS = 60
RESTART = 0.5
"""After a longer step of the unknown, fresh weights train faster than the old ones."""
EXCURSIONS = 14
"""These reach 64 to either side of the start, in the unknown's coordinate."""


def forward(model: Model, tolerance: float, seed: int) -> Fit:
    """Train until the bound meets the tolerance."""
    started, marcher = time.perf_counter(), Marcher(Box.of(model, {}), seed)
    outcome = marcher.solve(model, tolerance)
    outcome.require(tolerance)
    history = {"step": [o.steps for o in marcher.outcomes], "loss": [o.error for o in marcher.outcomes]}
    return _fit(model, None, marcher, outcome, history, tolerance, started)


def inverse(model: Model, name: str, target: float, start: float, tolerance: float, seed: int) -> Fit:
    """Minimise the inverse loss by turns: the weights on the residual, then the unknown on the datum."""
    started, marcher = time.perf_counter(), Marcher(Box.of(model, {}), seed)
    facts = model.parameters()[name]
    optimiser, x = unknown.gauss_newton(facts.power), unknown.coordinate(facts, start)
    trials: Any = optimiser.init(x)
    history: dict[str, list[float]] = {"step": [], "loss": [], name: []}
    aim, failure = 0.7 * tolerance, None
    while len(trials.visited) < ROUNDS and trials.excursions <= EXCURSIONS:
        value, miss = unknown.value_at(facts, x), math.nan
        placed = model.replace({name: value})
        try:
            if facts.allows(value):
                outcome = marcher.solve(placed, aim)
                miss = outcome.log_omega_h2 - target if outcome.error < 0.1 else math.nan
        except FreezeInError as error:
            failure = error
        step, trials = optimiser.update(miss, trials, x)
        if math.isfinite(miss):
            for key, entry in (("step", marcher.steps), ("loss", abs(miss) + outcome.error), (name, value)):
                history[key].append(entry)
            # Where the density hardly moves with the unknown, the unknown needs a tighter tolerance.
            wanted = tolerance * np.clip(np.nan_to_num(abs(trials.slope()), nan=1.0), 0.1, 1.0)
            if abs(miss) + outcome.error <= wanted or (abs(miss) <= wanted / 4 and not outcome.meets(aim)):
                outcome = outcome._replace(error=abs(miss) + outcome.error)
                outcome.require(tolerance)
                return _fit(placed, value, marcher, outcome, history, tolerance, started)
            aim = 0.7 * (wanted if abs(miss) < 0.01 else tolerance)
        if abs(step) > RESTART or math.isnan(miss):  # type: ignore[arg-type]
            marcher.restart()
        x += step  # type: ignore[assignment,operator]
    if not trials.solved():
        raise NoResultError(f"no value of {name} that was tried gives a solution: {failure}")
    best, miss = trials.solved()[0]
    observed, nearest = np.exp(np.minimum([target, target + miss], 700))
    raise NoResultError(
        f"no value of {name} gives omega_h2 = {observed:.4g}; the nearest was {nearest:.4g} at {name} = "
        f"{unknown.value_at(facts, best):.4g}. Change another parameter, or solve for the coupling."
    )


def _fit(
    model: Model,
    value: float | None,
    marcher: Marcher,
    outcome: Outcome,
    history: dict,
    tolerance: float,
    started: float,
) -> Fit:
    return Fit(
        model=model,
        value=value,
        log_yield=outcome.log_yield,
        error=outcome.error,
        stopped=f"{len(marcher.pieces)} subnetworks met the tolerance {tolerance:g} on fresh points",
        steps=marcher.steps,
        seconds=time.perf_counter() - started,
        history={key: np.array(entries) for key, entries in history.items()},
        unknowns=Partial(curve.unknowns, uniform(model), marcher.box, curve.stack(marcher.pieces, 64)),
    )
