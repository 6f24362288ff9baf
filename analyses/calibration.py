"""Simulation-based calibration: the truth's rank among the posterior's draws must be uniform.

Each replicate draws C and gamma from the paper's priors, and a datum with a relative error of 0.83%. The ranks of
omega_h2 test the width across the ridge, and those of C and gamma the width along it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import CARDS, save
from scipy import stats

import bayes_freezein as bf

CARD, ERROR, BINS = CARDS / "paper_gamma_free.toml", 0.0083, 10
replicates, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 200, np.random.default_rng(0)
ranks = {}
for seed in range(replicates):
    truth = {"C": rng.normal(-11.5, 1.25), "gamma": rng.normal(2 / 3, 2 / 3)}
    truth["omega_h2"] = bf.relic(CARD, set=truth).omega_h2
    datum = truth["omega_h2"] * (1 + ERROR * rng.normal())
    run = bf.infer(CARD, set={"omega_h2": {"value": datum, "error": ERROR * datum}}, solver="auto", seed=seed)
    for method, posterior in run.methods.items():
        for name, value in truth.items():
            ranks.setdefault((method, name), []).append(np.mean(posterior[name] < value))

figure, grid = plt.subplots(2, 3, figsize=(9, 5), sharex=True, sharey=True, layout="constrained")
rows = []
for axes, ((method, name), found) in zip(grid.flat, ranks.items(), strict=True):
    axes.axhspan(*stats.binom.interval(0.99, replicates, 1 / BINS), color="0.88")
    axes.hist(found, BINS, range=(0, 1), histtype="step", linewidth=2)
    axes.set_title(f"{method}: {name}")
    rows.append({"method": method, "quantity": name, "ks_p_value": stats.kstest(found, "uniform").pvalue})
figure.supxlabel("rank of the truth (grey: 99% of uniform histograms' bins)")
save("calibration", figure, pd.DataFrame(rows))
