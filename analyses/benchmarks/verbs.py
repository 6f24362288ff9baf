"""Every verb on every kind of model: in Python and on the command line, cold and warm, and at ten times the size.

Cold means an empty compilation cache. A command's time is the whole process's. In Python, cold is the first call
after `import bayes_freezein`, and warm the second. Words on the command line select the rows that contain them.
A dash stands where the work has no size to scale. The whole table takes hours.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import tomli_w


def log_uniform(low, high):
    return {"prior": "log_uniform", "low": low, "high": high}


CARDS = Path(__file__).absolute().parents[2] / "inference"
NO_SIZE = "–"
HOT = {"kind": "standard", "T_reheat": 1e5}
ANY_MASS = {"norm": 1.0, "any_mass": True}
DECAY = {"kind": "decay", "parent_mass": 1e3, "width": 1e-22, "statistics": "bose"}
# The production, the cosmology, the coupling with the ends of its prior, and the usual size of a scan.
MODELS = {
    "paper": (
        {"kind": "paper", "sigma_v": 1e-27},
        {"kind": "power_law", "gamma": 1.0, "x_t": 3.0},
        "sigma_v",
        1e-34,
        1e-20,
        10**6,
    ),
    "constant_sigma_v": ({"kind": "constant_sigma_v", "sigma_v": 1e-30}, HOT, "sigma_v", 1e-34, 1e-26, 10**4),
    "decay": (DECAY, {"kind": "randall_sundrum", "T_t": 100.0}, "width", 1e-28, 1e-16, 10**4),
    "decay, early_matter": (
        DECAY,
        HOT | {"kind": "early_matter", "T_end": 1.0, "density_ratio": 0.01},
        "width",
        1e-26,
        1e-14,
        10**3,
    ),
    "uv": (
        {"kind": "uv", "scale": 1e14},
        HOT | {"kind": "fast_expansion", "T_t": 1e4, "n": 2},
        "scale",
        1e11,
        1e17,
        10**3,
    ),
    "uv, reheating": (
        {"kind": "uv", "scale": 1e14},
        {"kind": "reheating", "H_start": 1e8, "T_end": 1e5},
        "scale",
        1e11,
        1e17,
        10**3,
    ),
    "higgs_portal": ({"kind": "higgs_portal", "lambda_hs": 2e-11}, HOT, "lambda_hs", 1e-13, 1e-9, 10**3),
    "dark_photon": ({"kind": "dark_photon", "kappa": 2e-10}, {"kind": "standard"}, "kappa", 1e-13, 1e-8, 10**3),
    "field_decay, reheating": (
        {"kind": "field_decay", "field_mass": 1e10, "branching": 1e-7},
        {"kind": "reheating", "H_start": 1e8, "T_end": 1e5},
        "branching",
        1e-11,
        1e-3,
        10**3,
    ),
    "decay, piecewise": (
        DECAY,
        HOT | {"kind": "piecewise", "T_low": 10.0, "T_high": 1e4, "segments": 6, "gamma": 0.5},
        "width",
        1e-28,
        1e-16,
        10**4,
    ),
    "decay, custom": (DECAY, HOT | {"kind": "custom", "file": "hubble.dat"}, "width", 1e-28, 1e-16, 10**4),
    "cross_section": ({"kind": "cross_section", "file": "sigma.dat"} | ANY_MASS, HOT, "norm", 1e-6, 1e4, 200),
    "rate": (
        {"kind": "rate", "file": "rate.dat"} | ANY_MASS,
        HOT | {"kind": "gauss_bonnet", "T_t": 10.0, "b": 0.05},
        "norm",
        1.0,
        1e8,
        10**4,
    ),
}
# With the coupling fixed, the ridge must be searched for: the production, and the cosmology.
FIXED_COUPLINGS = {
    "decay": (DECAY | {"parent_mass": log_uniform(300.0, 1e4)}, HOT),
    "uv": ({"kind": "uv", "scale": 1e14}, HOT | {"T_reheat": log_uniform(1e2, 1e8)}),
    "higgs_portal": ({"kind": "higgs_portal", "lambda_hs": 2e-11}, HOT | {"T_reheat": log_uniform(20.0, 1e5)}),
}
IN_PYTHON = """
import json, sys, time, bayes_freezein as bf
verb, arguments, options = json.loads(sys.argv[1])
for _ in range(2):
    start = time.perf_counter()
    bf.enable_cache()
    getattr(bf, verb)(*arguments, **options)
    print(time.perf_counter() - start)
"""


def masses(n):
    return {"grid": "log", "low": 70.0, "high": 300.0, "n": n}


def superwimp(mass=100.0, sigma_v=2e-10):
    return {
        "dark_matter": {"mass": mass},
        "species": [{"name": "parent", "mass": 1e3}],
        "production": [
            {"name": "bath", "kind": "constant_sigma_v", "makes": "parent", "sigma_v": sigma_v},
            {"name": "late", "kind": "decay", "parent": "parent", "width": 2e-23},
        ],
        "cosmology": HOT,
    }


def example(name):
    """One of the project's cards, with the default method and settings."""
    tables = tomllib.loads((CARDS / f"{name}.toml").read_text(encoding="utf-8"))
    return {key: table for key, table in tables.items() if key != "inference"}


def posterior(title, card):
    return f"infer: {title}", "infer", card, {"out": "run"}, (card, {"draws": 12_500})


def jobs():
    """Each row: its title, the verb, the card's tables, the options, and the changes for ten times the size."""
    for title, (production, cosmology, coupling, low, high, points) in MODELS.items():

        def card(mass=100.0, production=production, cosmology=cosmology, **keys):
            return {"dark_matter": {"mass": mass}, "production": production | keys, "cosmology": cosmology}

        free = card(log_uniform(70.0, 300.0), **{coupling: log_uniform(low, high)})
        yield f"relic: {title}", "relic", card(), {}, None
        yield f"solve: {title}", "solve", card(), {"for_": coupling}, None
        yield (
            f"scan: {title}, {points:,} points",
            "scan",
            card(masses(points)),
            {"out": "scan.nc"},
            (card(masses(10 * points)), {}),
        )
        yield posterior(f"{title}, 2 parameters", free)
        if title == "paper":
            yield "relic: paper, by PINN", "relic", card(), {"solver": "pinn"}, None
            yield "train: paper, 2 parameters", "train", free, {"out": "net"}, None
        if title == "higgs_portal":
            curve = {"for_": coupling, "out": "scan.csv"}
            yield ("scan --for: higgs_portal, 200 masses", "scan", card(masses(200)), curve, (card(masses(2000)), {}))
            three = card(
                log_uniform(10.0, 1e3),
                cosmology=HOT | {"T_reheat": log_uniform(100.0, 1e6)},
                lambda_hs=log_uniform(low, high),
            )
            yield posterior("higgs_portal, 3 parameters", three)
    yield "relic: two species", "relic", superwimp(), {}, None
    yield "solve: two species", "solve", superwimp(), {"for_": "bath.sigma_v"}, None
    tenfold = (superwimp(masses(10**4)), {})
    yield "scan: two species, 1,000 points", "scan", superwimp(masses(10**3)), {"out": "scan.nc"}, tenfold
    free = superwimp(log_uniform(70.0, 300.0), log_uniform(1e-11, 1e-7))
    yield posterior("two species, 2 parameters", free)
    for title, (production, cosmology) in FIXED_COUPLINGS.items():
        free = {"dark_matter": {"mass": log_uniform(1.0, 100.0)}, "production": production, "cosmology": cosmology}
        yield posterior(f"{title}, coupling fixed", free)
    for name in ("five_parameters", "cold_higgs_portal"):
        yield posterior(name, example(name))
    slopes = example("expansion_history")
    yield posterior("24 slopes of piecewise", slopes | {"cosmology": slopes["cosmology"] | {"segments": 24}})
    yield "infer: no card", "infer", None, {}, None
    yield "compare: no card, with its report", "compare", None, {"out": "runs"}, None
    yield "report: that comparison", "report", "runs", {}, None
    yield "init", "init", "starter", {}, None


def process(cache, *command):
    """Seconds, peak memory in GB, and the output."""
    start, environment = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    with subprocess.Popen([sys.executable, *command], env=environment, stdout=subprocess.PIPE, text=True) as child:
        output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1e6, output


def arguments(card):
    if isinstance(card, dict):
        Path("card.toml").write_text(tomli_w.dumps(card))
        return ["card.toml"]
    return [card] if card else []


def command(cache, verb, card, options):
    flags = [part for key, value in options.items() for part in (f"--{key.rstrip('_')}", str(value))]
    return process(cache, "-m", "bayes_freezein", verb, *arguments(card), *flags, "--overwrite")


def write_tables():
    grid = np.geomspace(1.0, 1e7, 400)
    np.savetxt("sigma.dat", np.stack([grid, 1e-23 / (grid**2 + 1e5)], axis=1), header="sqrt_s sigma")
    np.savetxt("rate.dat", np.stack([grid, 1e-26 * grid**2 * np.exp(-200 / grid)], axis=1), header="T rate")
    hubble = np.geomspace(1e-6, 1e6, 400)
    np.savetxt("hubble.dat", np.stack([hubble, np.hypot(1, hubble / 100)], axis=1), header="T hubble_ratio")


def main():
    write_tables()
    print(
        "| Seconds | Command, cold | Command, warm | Python, cold | Python, warm | GB | 10 times, warm | GB |\n"
        + "|---" * 8
        + "|"
    )
    for index, (title, verb, card, options, larger) in enumerate(jobs()):
        if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
            continue
        cache = Path(f"cache{index}").absolute()
        cold, memory, _ = command(cache, verb, card, options)
        warm, _, _ = command(cache, verb, card, options)
        call = json.dumps([verb, arguments(card), options | {"overwrite": True}])
        first, second = map(float, process(Path(f"python{index}").absolute(), "-c", IN_PYTHON, call)[2].split())
        cells = [f"{cold:.1f}", f"{warm:.1f}", f"{first:.1f}", f"{second:.3g}", f"{memory:.2f}", NO_SIZE, NO_SIZE]
        if larger:
            seconds, memory, _ = command(cache, verb, larger[0], options | larger[1])
            cells[5:] = f"{seconds:.1f}", f"{memory:.2f}"
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
