"""The entry points for forward and inverse problems. They check the input, and pass it to the chosen preset."""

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
    """Solve one model's Boltzmann equations with a network.

    Args:
        model: The model, with a value for every parameter.
        tolerance: The largest error allowed in ln omega_h2. The "paper" preset is held to 0.05 if this is tighter.
        seed: Sets the random first weights, and any other random draw. The same seed gives the same result.
        preset: "fast" trains a chain of small networks until the tolerance is met. "paper" follows the paper's recipe,
            and takes only the paper's model.
        epochs: The number of Adam steps of the "paper" preset. The default is the paper's.

    Returns:
        The trained network, with today's yields and the bound on their error.

    Raises:
        InputError: If the model or a setting is invalid, or the preset cannot take the model.
        NoResultError: If the bound misses the tolerance.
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
    """Find the value of one parameter that gives a relic density, by training it together with a network.

    For a coupling, the "fast" preset returns the feeble solution if there is one. To stay near the start instead, use
    `reconstruct`.

    Args:
        model: The model. It supplies every other parameter.
        name: The unknown parameter, such as "C" or "mass".
        log_omega_h2: The natural logarithm of the wanted density, summed over the stable species.
        start: The unknown's first value, in its own unit.
        tolerance: The largest error allowed in ln omega_h2, counting both the network's error and its distance from the
            target. The "paper" preset is held to 0.05 if this is tighter.
        seed: Sets the random first weights. The same seed gives the same result.
        preset: "fast" or "paper", as for `forward`.
        epochs: The number of Adam steps of the "paper" preset. The default is the paper's.
        unknown_rate: Adam's first learning rate for the unknown, in the "paper" preset. The default equals the rate for
            the weights. The paper's section 5.3 lowers it to 1e-4.

    Returns:
        A fit whose `value` is the solution, and whose `model` has that value.

    Raises:
        InputError: If the model, the name, the start, the target or a setting is invalid.
        NoResultError: If training finds no value that gives the density, or the bound misses the tolerance.
    """
    check_settings(tolerance, seed, preset, epochs)
    if not 0 < unknown_rate < math.inf:
        raise InputError(f"unknown_rate is {unknown_rate:g}; it must be positive and finite.")
    start = float(start)
    target = float(log_omega_h2)
    # This checks the name, the start and the target for either preset. It trains nothing until `next` is called.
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
    """Find several unknown parameters from as many data, by training them together with a network.

    Training searches near the starts, so give a coupling a feeble start for a feeble solution.

    Args:
        model: The model. It supplies every other parameter.
        starts: Each unknown's first value in its own unit, by its name.
        data: The observed values, which must be positive, and not their logarithms. A name is `omega_h2`, a stable
            species' `NAME.omega_h2`, or a derived quantity such as `c_tau`, in the unit of `model.derived()`.
        tolerance: The largest error allowed in the logarithm of each datum.
        seed: Sets the random first weights. The same seed gives the same result.

    Returns:
        A fit whose `model` has the values that were found. Its `value` is that of the first unknown.

    Raises:
        InputError: If the numbers of unknowns and of data differ, or a name, a start, a datum or a setting is invalid.
        NoResultError: If training finds no values that give the data, or the bound misses the tolerance.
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
    """The model with each unknown at its start. Raises InputError for a wrong name, or a value out of bounds."""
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
