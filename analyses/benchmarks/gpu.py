"""Scans, training and posteriors on a GPU and on the CPU: both times, and the difference of the results.

Each row runs in one new process for each device, side by side, with an empty compilation cache. Cold is the first
call and warm the second. The CPU's process is pinned to two cores, and the GPU's gets the others, so this needs Linux.
Words on the command line select the rows that contain them.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import numpy as np
from models import KINDS, masses

import bayes_freezein as bf

CPU_CORES = 2
CHECKS = 30  # the values of each parameter at which two networks are compared


def jobs():
    """Each row: its title, the verb, the card's tables and the options."""
    scans = {"paper": 10**6, "decay": 10**5, "decay, early_matter": 10**4, "higgs_portal": 10**4, "two species": 10**4}
    for kind, points in scans.items():
        yield f"scan: {kind}, {points:,} points", "scan", KINDS[kind].card(masses(points)), {}
    curve = KINDS["higgs_portal"].card(masses(200))
    yield "scan --for: higgs_portal, 200 masses", "scan", curve, {"for_": "lambda_hs"}
    yield "relic: higgs_portal", "relic", KINDS["higgs_portal"].card(), {}
    for kind in ("paper", "two species"):
        yield f"relic: {kind}, by PINN", "relic", KINDS[kind].card(), {"solver": "pinn"}
    for kind in ("paper", "decay"):
        yield f"train: {kind}", "train", KINDS[kind].free(), {}
    for kind in ("paper", "decay"):
        for chains in (4, 256):
            yield f"nuts: {kind}, {chains} chains", "infer", KINDS[kind].free(), {"chains": chains}
    for kind in ("decay", "higgs_portal"):
        yield f"importance: {kind}", "infer", KINDS[kind].free(), {"methods": "importance"}


def numbers(verb, card, result):
    """What the devices should agree on: ln omega_h2 or a solved coupling's logarithm, or the logarithms of draws."""
    match verb:
        case "relic":
            return np.log([result.omega_h2])
        case "scan":
            return np.log(result.table()[result.solved_for or "omega_h2"].to_numpy())
        case "train":
            grids = {name: np.geomspace(*ends, CHECKS) for name, ends in result.ranges.items()}
            return numbers("scan", card, bf.scan(card, set=grids, network=result))
    return np.log([result.best[name] for name in [*bf.load_card(card).priors, "omega_h2"]])


def difference(verb, on_cpu, on_gpu):
    """The largest. Rounding can send chains different ways, so posteriors are compared by their means."""
    if verb != "infer":
        return f"{np.abs(on_gpu - on_cpu).max():.0e}"
    shifts = (on_gpu.mean(axis=1) - on_cpu.mean(axis=1)) / on_cpu.std(axis=1)
    return f"{np.abs(shifts).max():.0e} sd"


def measure(backend, verb, card, options):
    """In a process that has not yet imported JAX: the cold and the warm call's seconds, and the numbers."""
    if backend == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    if jax.default_backend() != backend:
        raise RuntimeError("JAX finds no GPU; see GPUs in docs/commands.md.")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        bf.enable_cache()
        function, seconds = getattr(bf, verb), []
        for _ in range(2):
            start = time.perf_counter()
            result = function(card, **options)
            seconds.append(time.perf_counter() - start)
        return *seconds, numbers(verb, card, result)


def side_by_side(shares, *job):
    """What `measure` returns for each back end, which runs on its share of the cores."""
    with ExitStack() as pools:
        runs = []
        for backend, cores in shares.items():
            os.sched_setaffinity(0, cores)  # the new process inherits this, with all its libraries' threads
            pool = pools.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            runs.append(pool.submit(measure, backend, *job))
        return [run.result() for run in runs]


def main():
    cores = sorted(os.sched_getaffinity(0))
    shares = {"cpu": cores[:CPU_CORES], "gpu": cores[CPU_CORES:] or cores}
    print("| Seconds | CPU, cold | GPU, cold | CPU, warm | GPU, warm | Difference |\n" + "|---" * 6 + "|")
    for title, verb, card, options in jobs():
        if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
            continue
        cold, warm, results = zip(*side_by_side(shares, verb, card, options), strict=True)
        cells = [title, *(f"{seconds:.3g}" for seconds in (*cold, *warm)), difference(verb, *results)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
