"""Run the paper's recipe at full length on its four problems, and record the results in recipe.json.

    python analyses/paper/recipe.py [PROBLEM]...

Each run takes minutes. Problems that are not named keep their recorded results.
"""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import problems

import bayes_freezein as bf
from bayes_freezein import pinn

RECORD = Path(__file__).with_name("recipe.json")
SETTINGS: dict[str, Any] = {"preset": "paper", "tolerance": math.inf}  # record whatever the recipe reaches
BLOCKS = 200


def forward() -> tuple[dict[str, float], dict]:
    """Section 4 in the Standard cosmology, read at C = -11."""
    fit = pinn.forward(problems.model(), **SETTINGS)
    return {"log_yield": fit.log_yield, "bound": fit.error}, fit.history


def inverse(name: str) -> tuple[dict[str, float], dict]:
    """Section 5.1 in the Standard cosmology, or section 5.2 at C = -11, from a draw of the prior."""
    fit = problems.inverse(problems.model(), name, **SETTINGS)
    return {"value": fit.value, "bound": fit.error}, fit.history


def bayesian() -> tuple[dict[str, float], dict]:
    """Section 5.4."""
    posterior = bf.infer(methods="bayesian-pinn", preset="paper").best
    fit, history = posterior.diagnostics, posterior.group("history")
    result = {"mu": fit["mu"]["C"], "sigma": fit["sigma"]["C"], "offset": fit["offset"], "bound": fit["network_error"]}
    return result, {key: history[key].values for key in history.variables}


PROBLEMS = {
    "forward": forward,
    "inverse_C": lambda: inverse("C"),
    "inverse_gamma": lambda: inverse("gamma"),
    "bayesian": bayesian,
}


def recorded() -> dict[str, Any]:
    """The results so far, by problem."""
    return json.loads(RECORD.read_text()) if RECORD.exists() else {}


def record(problem: str) -> None:
    """Run one problem. Its history is kept as the medians of blocks of epochs."""
    wall, cpu = time.perf_counter(), time.process_time()
    result, history = PROBLEMS[problem]()
    result |= {"seconds": round(time.perf_counter() - wall, 1), "cpu_seconds": round(time.process_time() - cpu, 1)}
    result["best_epoch"] = int(np.argmin(history["loss"]))
    print(problem, result, flush=True)
    medians = {key: np.median(values.reshape(BLOCKS, -1), axis=1) for key, values in history.items()}
    thinned = {key: [float(f"{value:.7g}") for value in values] for key, values in medians.items()}
    runs = recorded() | {problem: result | {"history": thinned}}
    RECORD.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(run)}' for name, run in runs.items()) + "\n}\n")


if __name__ == "__main__":
    for problem in sys.argv[1:] or PROBLEMS:
        record(problem)
