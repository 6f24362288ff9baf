"""Simulation-based calibration: the truth's rank among the posterior's draws must be uniform.

The model is dark matter from a 1 TeV parent's decays during kination. Each replicate draws the width, the end of
kination and eos_pull from their priors, and a datum with a relative error of 0.83%. The ranks of omega_h2 test the
posterior's width across the ridge, and the others its shape along it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import log_uniform, save
from scipy import stats

import bayes_freezein as bf

ERROR, BINS = 0.0083, 10
WIDTH = {"prior": "log_normal", "loc": np.log(3e-20), "scale": 1.5}
CARD = {
    "dark_matter": {"mass": 1.0},
    "production": {"kind": "decay", "parent_mass": 1000.0, "width": WIDTH, "statistics": "bose"},
    "cosmology": {"kind": "fast_expansion", "n": 2, "T_t": log_uniform(1.0, 1e3)},
    "inference": {"methods": ["nuts", "svi", "importance"], "chains": 2, "draws": 250, "ess": 300},
}

replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 100
rng = np.random.default_rng(0)
ranks = {}
for seed in range(replicates):
    truth = {
        "width": rng.lognormal(WIDTH["loc"], WIDTH["scale"]),
        "T_t": 1e3 ** rng.uniform(),
        "eos_pull": rng.normal(),
    }
    truth["omega_h2"] = bf.relic(CARD, set=truth).omega_h2
    datum = truth["omega_h2"] * (1 + ERROR * rng.normal())
    run = bf.infer(CARD, set={"omega_h2": {"value": datum, "error": ERROR * datum}}, seed=seed)
    for method, posterior in run.methods.items():
        for name, value in truth.items():
            ranks.setdefault((method, name), []).append(np.mean(posterior[name] < value))

figure, grid = plt.subplots(3, 4, figsize=(11, 7), sharex=True, sharey=True, layout="constrained")
rows = []
for axes, ((method, name), found) in zip(grid.flat, ranks.items(), strict=True):
    axes.axhspan(*stats.binom.interval(0.99, replicates, 1 / BINS), color="0.88")
    axes.hist(found, BINS, range=(0, 1), histtype="step", linewidth=2)
    axes.set_title(f"{method}: {name}")
    rows.append({"method": method, "quantity": name, "ks_p_value": stats.kstest(found, "uniform").pvalue})
figure.supxlabel("rank of the truth (grey: 99% of uniform histograms' bins)")
save("calibration", figure, pd.DataFrame(rows))
