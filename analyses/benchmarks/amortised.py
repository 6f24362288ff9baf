"""Parametric PINNs on stiff models with four parameters: their training, error and speed, and posteriors on them.

    python analyses/benchmarks/amortised.py [--card NAME]... [--only PART]... [--networks DIR]

A network that is already in DIR is used again. Errors are against the classical solvers at 1e-5, on points that
training has not seen. Posteriors are by `nuts`.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tomli_w

import bayes_freezein as bf

TOLERANCE = 1e-3
POINTS, ODE_POINTS = 10_000, 500


def between(low: float, high: float, prior: str = "log_uniform") -> dict[str, Any]:
    """A card's prior."""
    return {"prior": prior, "low": low, "high": high}


CARDS: dict[str, dict[str, Any]] = {
    "annihilation": {
        "dark_matter": {"mass": between(10.0, 1e3)},
        "production": {"kind": "constant_sigma_v", "sigma_v": between(1e-28, 1e-7)},
        "cosmology": {
            "kind": "fast_expansion",
            "n": between(1.0, 4.0, "uniform"),
            "T_t": between(0.01, 10.0),
            "T_reheat": 1e5,
        },
    },
    "superwimp": {
        "dark_matter": {"mass": between(0.1, 10.0)},
        "species": [{"name": "parent", "mass": between(300.0, 3000.0)}],
        "production": [
            {"name": "bath", "kind": "constant_sigma_v", "makes": "parent", "sigma_v": between(1e-12, 1e-5)},
            {"name": "late", "kind": "decay", "parent": "parent", "width": between(1e-22, 1e-16)},
        ],
        "cosmology": {"kind": "standard", "T_reheat": 1e6},
    },
}


def unseen(network: bf.Network, count: int) -> dict[str, np.ndarray]:
    """Points that are even in the logarithm of each range."""
    rng = np.random.default_rng(2027)
    return {name: np.exp(rng.uniform(*np.log(limits), count)) for name, limits in network.ranges.items()}


def accuracy(card: Path, network: bf.Network) -> None:
    """The largest error, and how many of the points are thermal."""
    values = unseen(network, POINTS)
    density = bf.relic_density(card, network=network)
    exact = bf.relic_points(card, values, tolerance=1e-5)
    errors = np.abs(jax.vmap(lambda point: density(**point))(values) - exact.log_omega_h2)[~exact.failed]
    print(
        f"  error: largest {errors.max():.1e} and median {np.median(errors):.1e} on {len(errors)} points, "
        f"{exact.flags['thermalised'].mean():.0%} of them thermalised"
    )


def microseconds(density: Callable, values: dict[str, np.ndarray]) -> float:
    """A value with its gradient, by the faster of a loop and `vmap`."""
    point, times = jax.value_and_grad(lambda point: density(**point)), []
    for program in (jax.jit(jax.vmap(point)), jax.jit(lambda values: jax.lax.map(point, values))):
        jax.block_until_ready(program(values))
        for _ in range(2):
            started = time.perf_counter()
            jax.block_until_ready(program(values))
            times.append(time.perf_counter() - started)
    return 1e6 * min(times) / len(next(iter(values.values())))


def speed(card: Path, network: bf.Network) -> None:
    """Against the ODE solver at its lowest level."""
    ours = microseconds(bf.relic_density(card, network=network), unseen(network, POINTS))
    ode = microseconds(bf.relic_density(card, solver="ode", tolerance=TOLERANCE, level=0), unseen(network, ODE_POINTS))
    print(f"  value and gradient: {ours:.1f} us against {ode:.0f} us, {ode / ours:.0f} times faster")


def timed(function: Callable) -> tuple[float, Any]:
    """The seconds that it takes the second time, and its result."""
    function()
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def report(route: str, ours: float, classical: float, network: bf.Network) -> None:
    """Two posteriors' times."""
    print(
        f"  posterior {route}: {ours:.1f} s against {classical:.0f} s, {classical / ours:.1f} times sooner; "
        f"training pays after {float(network.seconds) / (classical - ours):.1f} posteriors"
    )


def posterior(card: Path, network: bf.Network) -> None:
    """In Python, once the programs are traced."""
    (ours, run), (classical, exact) = timed(lambda: bf.infer(card, network=network)), timed(lambda: bf.infer(card))
    report("in Python", ours, classical, network)
    checks = run.best.diagnostics
    print(
        f"  the correction moved a mean by {checks['correction_shift']:.3f} sd, and kept "
        f"{checks['correction_efficiency']:.1%}; ln Z {run.log_evidence:.3f} against {exact.log_evidence:.3f}"
    )


def command(card: Path, network: bf.Network) -> None:
    """The whole process, with a warm compilation cache. The network's folder lies beside the card."""

    def seconds(*options: object) -> float:
        line = [sys.executable, "-m", "bayes_freezein", "infer", str(card), *map(str, options)]
        return timed(lambda: subprocess.run(line, stdout=subprocess.DEVNULL, check=True))[0]

    report("as a command", seconds("--network", card.with_suffix("")), seconds(), network)


def main() -> None:
    """Run the parts asked for."""
    parts = {part.__name__: part for part in (accuracy, speed, posterior, command)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--card", action="append", choices=CARDS)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--networks", type=Path, default=Path("results/networks"))
    options = parser.parse_args()
    options.networks.mkdir(parents=True, exist_ok=True)
    for name in options.card or CARDS:
        card, folder = options.networks / f"{name}.toml", options.networks / name
        card.write_text(tomli_w.dumps(CARDS[name]))
        is_stored = (folder / "network.json").exists()
        network = bf.Network.load(folder) if is_stored else bf.train(card, folder, tolerance=TOLERANCE)
        print(f"{name}\n  {network}", flush=True)
        for part in options.only or parts:
            parts[part](card, network)


if __name__ == "__main__":
    main()
