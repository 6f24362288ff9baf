"""The forward and the inverse problem, by either preset."""

import math
from collections.abc import Iterator, Mapping

from bayes_freezein.errors import InputError, unknown
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import fast, paper
from bayes_freezein.pinn.data import TOTAL, Data
from bayes_freezein.pinn.fit import Fit
from bayes_freezein.pinn.inverse import Inverse

PRESETS = ("fast", "paper")


def forward(model: Model, *, tolerance: float, seed: int = 0, preset: str = "fast", epochs: int = paper.EPOCHS) -> Fit:
    """Solve the Boltzmann equation with a network, to a tolerance on ln omega_h2.

    The `paper` preset trains for `epochs`, and is held to the paper's accuracy if the tolerance is tighter.
    """
    check_settings(tolerance, seed, preset, epochs)
    model = model.varying([])
    if preset == "paper":
        return paper.forward(model, tolerance, seed, epochs)
    return fast.forward(model, tolerance, seed)


def inverse(
    model: Model,
    name: str,
    log_omega_h2: float,
    *,
    start: float,
    tolerance: float,
    seed: int = 0,
    preset: str = "fast",
    epochs: int = paper.EPOCHS,
    unknown_rate: float = paper.INVERSE_RATE,
) -> Fit:
    """Train a network, and the parameter `name` from `start`, to reach a relic density.

    For a coupling, the feeble solution is returned if there is one. `reconstruct` stays near any start.
    `epochs` and `unknown_rate` belong to the `paper` preset; the paper's section 5.3 lowers the latter to
    1e-4.
    """
    check_settings(tolerance, seed, preset, epochs)
    start, target = float(start), float(log_omega_h2)
    found = solutions(model, name, target, start, tolerance, seed)
    if preset == "paper":
        return paper.inverse(_with_starts(model, {name: start}), name, target, tolerance, seed, epochs, unknown_rate)
    return next(found)


def solutions(model: Model, name: str, log_omega_h2: float, start: float, tolerance: float, seed: int) -> Iterator[Fit]:
    """The solution that `inverse` returns, and any second one. Each is trained only when it is asked for."""
    model = _with_starts(model, {name: start})
    return fast.solutions(model, name, Data.of(model, {TOTAL: log_omega_h2}), tolerance, seed)


def reconstruct(
    model: Model, starts: Mapping[str, float], data: Mapping[str, float], *, tolerance: float, seed: int = 0
) -> Fit:
    """Train a network and several unknown parameters, to meet as many data.

    Args:
        starts: Each unknown's first value, by its name.
        data: The observed values. A name is `omega_h2`, a stable species' `NAME.omega_h2`, or a derived quantity such
            as `c_tau`.
        tolerance: On the logarithm of each datum.

    Returns:
        A fit whose `model` has the values that were found.
    """
    check_settings(tolerance, seed)
    if not 0 < len(starts) == len(data):
        raise InputError(f"there are {len(starts)} unknowns and {len(data)} data; give as many of each, at least one.")
    for name, value in data.items():
        if not value > 0:
            raise InputError(f"the datum {name} is {value:g}; it must be positive.")
    model = _with_starts(model, starts)
    logs = {name: math.log(value) for name, value in data.items()}
    problem = Inverse(model, list(starts), Data.of(model, logs), tolerance, seed)
    return fast.inverse(problem, problem.around(problem.coordinates(starts)))


def _with_starts(model: Model, starts: Mapping[str, float]) -> Model:
    known = model.parameters()
    for name, start in starts.items():
        if name not in known:
            raise unknown("parameter", name, known)
        if not known[name].allows(start):
            raise InputError(f"{name} cannot start at {start:g}; it must be {known[name].domain()}.")
    return model.varying(list(starts)).replace(starts)


def check_settings(tolerance: float, seed: int, preset: str = "fast", epochs: int = 1) -> None:
    """Refuse settings that no training can have."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    if not tolerance > 0:
        raise InputError(f"the tolerance is {tolerance:g}; it must be positive.")
    if seed < 0 or epochs < 1:
        raise InputError(f"the seed is {seed} and the epochs {epochs}; they must be at least 0 and 1.")
