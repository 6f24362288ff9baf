"""The forward and the inverse problem on the fast path."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.tree_util import Partial

from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import curve
from bayes_freezein.pinn.box import Box, uniform
from bayes_freezein.pinn.data import Data
from bayes_freezein.pinn.fit import Fit
from bayes_freezein.pinn.inverse import Inverse
from bayes_freezein.pinn.survey import Survey
from bayes_freezein.pinn.system import System


def forward(model: Model, tolerance: float, seed: int) -> Fit:
    """Train until the bound meets the tolerance."""
    started, system = time.perf_counter(), System(Box.of(model, {}), seed)
    survey, error = system.train(model, tolerance)
    assert system.yields is not None
    errors, steps = zip(*system.yields.outcomes, strict=True)
    facts = {"value": None, "error": error, "steps": system.steps, "history": {"step": steps, "loss": errors}}
    return _fit(model, system, survey, tolerance, started, **facts)


def inverse(model: Model, starts: Mapping[str, float], data: Data, tolerance: float, seed: int) -> Fit:
    """Train the unknowns with the weights, until the bound and the misses together meet the tolerance."""
    started, problem = time.perf_counter(), Inverse(model, list(starts), data, tolerance, seed)
    attempt, survey = problem.solve(starts)
    values = problem.values(attempt.x)
    facts = {"value": next(iter(values.values())), "error": attempt.distance, "history": problem.history}
    steps = problem.steps + problem.system.steps
    return _fit(model.replace(values), problem.system, survey, tolerance, started, steps=steps, **facts)


def _fit(model: Model, system: System, survey: Survey, tolerance: float, started: float, **facts: Any) -> Fit:
    is_stable = np.isin(model.wiring.species, model.wiring.stable)
    facts["history"] = {key: np.array(entries) for key, entries in facts["history"].items()}
    return Fit(
        model=model,
        log_yields=np.where(is_stable, survey.last[0] - np.asarray(survey.cases.facts.log_entropy)[0], LOG_ZERO),
        stopped=f"{len(survey.stages)} subnetworks met the tolerance {tolerance:g} on fresh points",
        seconds=time.perf_counter() - started,
        unknowns=Partial(curve.unknowns, uniform(model), system.trained()),
        **facts,
    )
