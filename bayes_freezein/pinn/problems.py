"""The forward and the inverse problem, by either preset."""

import math

from bayes_freezein.errors import InputError, unknown
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import fast, paper
from bayes_freezein.pinn.data import Data
from bayes_freezein.pinn.fit import Fit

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

    `epochs` and `unknown_rate` belong to the `paper` preset; the paper's section 5.3 lowers the latter to
    1e-4.
    """
    check_settings(tolerance, seed, preset, epochs)
    known, start, target = model.parameters(), float(start), float(log_omega_h2)
    if name not in known:
        raise unknown("parameter", name, known)
    if not known[name].allows(start):
        raise InputError(f"{name} cannot start at {start:g}; it must be {known[name].domain()}.")
    if not math.isfinite(target):
        raise InputError(f"the target ln omega_h2 is {target:g}; give a finite one.")
    model = model.varying([name])
    if preset == "paper":
        return paper.inverse(model, name, target, start, tolerance, seed, epochs, unknown_rate)
    return fast.inverse(model, {name: start}, Data.of(model, {"omega_h2": target}), tolerance, seed)


def check_settings(tolerance: float, seed: int, preset: str = "fast", epochs: int = 1) -> None:
    """Refuse settings that no training can have."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    if not tolerance > 0:
        raise InputError(f"the tolerance is {tolerance:g}; it must be positive.")
    if seed < 0 or epochs < 1:
        raise InputError(f"the seed is {seed} and the epochs {epochs}; they must be at least 0 and 1.")
