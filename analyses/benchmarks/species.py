"""The warm cost of a point in `reheating` and with two species, beside SciPy's Radau at the same accuracy.

The peer is the tests' independent solver, which has an analytic Jacobian and solves the background first.
"""

import sys
import time
from pathlib import Path

import jax
import numpy as np

import bayes_freezein as bf

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
import independent

POINTS, PEER_POINTS = 4000, 30
PEER_TOLERANCES = 10.0 ** -np.arange(3, 9)
rng = np.random.default_rng(1)


def log_uniform(low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high), POINTS))


def two_species(sigma_v=1e-6, width=1e-19, parent_mass=1e3):
    return {
        "dark_matter": {"mass": 1.0},
        "species": [{"name": "parent", "mass": parent_mass}],
        "production": [
            {"name": "bath", "kind": "constant_sigma_v", "makes": "parent", "sigma_v": sigma_v},
            {"name": "late", "kind": "decay", "parent": "parent", "width": width},
        ],
        "cosmology": {"kind": "standard", "T_reheat": 1e6},
    }


def reheating(production):
    cosmology = {"kind": "reheating", "H_start": 1e8, "T_end": 1e6}
    return {"dark_matter": {"mass": 1.0}, "production": production, "cosmology": cosmology}


def ours(card, points):
    """Milliseconds a point, with flags and refinement: the median of three runs after one to compile."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        solved = bf.relic_points(card, points)
        times.append(time.perf_counter() - start)
    return 1e3 * np.median(times[1:]) / POINTS, solved


def g(T):
    """The default (g_rho, g_s), for the peer."""
    plasma = jax.vmap(bf.load_card(two_species()).model.eos)(T)
    return 30 / np.pi**2 * np.exp(plasma.log_rho) / T**4, 45 / (2 * np.pi**2) * np.exp(plasma.log_s) / T**3


def peer(cards, rtol):
    """Milliseconds a point on one core, and each ln Y."""
    start = time.perf_counter()
    log_yields = np.log([independent.solve(card, g, rtol).yields["dark_matter"] for card in cards])
    return 1e3 * (time.perf_counter() - start) / len(cards), log_yields


history = {"H_start": log_uniform(1e2, 1e13), "T_end": log_uniform(1e-2, 1e8)}
inflaton = {"w": rng.uniform(0, 0.7, POINTS), "width_power": rng.uniform(-0.25, 0.25, POINTS)}
print("| ms a point in `reheating` | w = 0, constant width | Any w and `width_power` |\n|---|---|---|")
for channel in (
    {"kind": "field_decay", "field_mass": 1e9, "branching": 1e-9},
    {"kind": "decay", "parent_mass": 1e3, "width": 1e-24, "statistics": "bose"},
    {"kind": "uv", "scale": 1e15},
):
    plain, general = (ours(reheating(channel), points)[0] for points in (history, history | inflaton))
    print(f"| `{channel['kind']}` | {plain:.2f} | {general:.2f} |")

couplings = {
    "bath.sigma_v": log_uniform(1e-30, 1e-6),
    "late.width": log_uniform(1e-24, 1e-15),
    "parent.mass": log_uniform(1e2, 1e4),
}
milliseconds, solved = ours(two_species(), couplings)
some = np.flatnonzero(~solved.failed)[:PEER_POINTS]
cards = [two_species(*(column[index] for column in couplings.values())) for index in some]
_, exact = peer(cards, 1e-10)
print("\n| Two species | ms a point | Largest error in ln Y | Against ours |\n|---|---|---|---|")
print(f"| `ode`, on both cores | {milliseconds:.2f} | {np.abs(solved.log_yield[some] - exact).max():.0e} | 1 |")
for rtol in PEER_TOLERANCES:
    slower, found = peer(cards, rtol)
    error = np.abs(found - exact).max()
    print(f"| Radau, rtol {rtol:.0e}, on one core | {slower:.0f} | {error:.0e} | {slower / milliseconds:.0f} |")
