"""The paper's sigma_C follows lambda_KL. The calibrated width follows Planck's error."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import CARDS, save

import bayes_freezein as bf

figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
rows, weights = [], np.geomspace(1e-3, 1e-1, 5)
for name, marker in {"gauss_bonnet": "s", "standard": "o", "randall_sundrum": "x"}.items():
    card = CARDS / f"paper_{name}.toml"
    calibrated = bf.infer(card, methods="nuts", draws=10_000)["nuts"]["C"].std()
    fits = [bf.infer(card, methods="bayesian-pinn", set={"lambda_kl": weight}).best for weight in weights]
    sigmas = [fit.diagnostics["sigma"]["C"] for fit in fits]
    axes.loglog(weights, sigmas, marker, fillstyle="none", label=f"bayesian-pinn, {name}")
    rows += [
        {"cosmology": name, "lambda_kl": weight, "sigma_C": sigma, "calibrated": calibrated}
        for weight, sigma in zip(weights, sigmas, strict=True)
    ]
axes.plot(weights, weights / 0.680, color="grey", linewidth=0.8, label=r"$\lambda_\mathrm{KL}/0.680$")
axes.axhline(calibrated, color="black", linestyle="--", label="calibrated (nuts)")
axes.set(xlabel=r"$\lambda_\mathrm{KL}$", ylabel=r"$\sigma_C$")
axes.legend(frameon=False)
save("lambda_kl", figure, pd.DataFrame(rows))
