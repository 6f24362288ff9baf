"""The expansion rate before nucleosynthesis, from the relic density and a parent that a collider has measured.

With the parent's mass and lifetime known, the density measures H at the temperatures where the decays happen. Ten free
slopes of ln H against ln T leave the rest to the prior. The left panels take the card as it is. The right ones take
mock data from kination, for three parents, and show that each finds the true H where it is sensitive.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import CARDS, save
from scipy.ndimage import gaussian_filter1d

import bayes_freezein as bf

CARD = CARDS / "expansion_history.toml"
T_LOW, T_HIGH, SEGMENTS, MASS = 10.0, 1e4, 10, 1e-3  # as in the card
KINATION = {"kind": "fast_expansion", "n": 2, "T_t": 30.0, "T_reheat": T_HIGH}
MOCK_PARENTS = (300.0, 1500.0, 7000.0)
MASS_ERROR, LIFETIME_ERROR = 0.02, 0.1
T = np.geomspace(T_LOW, T_HIGH, 121)


def measured(mass, width):
    """Priors that stand for a measurement of the parent."""
    return {
        "parent_mass": {"prior": "log_normal", "loc": np.log(mass), "scale": MASS_ERROR},
        "width": {"prior": "log_normal", "loc": np.log(width), "scale": LIFETIME_ERROR},
    }


def log10_ratios(posterior):
    """log10(H/H_standard) at each T, with a row for each draw."""
    slopes = np.array([posterior[f"gamma_{segment}"] for segment in range(1, SEGMENTS + 1)])
    edges = np.linspace(np.log10(T_LOW), np.log10(T_HIGH), SEGMENTS + 1)
    lengths_below = np.clip(np.log10(T) - edges[:-1, None], 0, edges[1] - edges[0])
    return slopes.T @ lengths_below


def sensitivity(posterior):
    """-dln omega_h2/dln H(T) per unit ln T, which is the share of the dark matter that is made there."""
    band = posterior.group("yield_band")
    made = np.exp(band["log_omega_h2"].sel(quantile=0.5).values) / 0.12
    share = np.interp(np.log(MASS / T), band["z"], np.nan_to_num(np.gradient(made, band["z"])))
    return gaussian_filter1d(share, 2)  # the median of some hundred curves is a little rough


def draw(axes, posterior, colour, label):
    """The bands above and the sensitivity below. Returns the result where the band is narrowest against the prior's."""
    ratios = log10_ratios(posterior)
    for mass in (0.95, 0.68):
        low, high = np.quantile(ratios, [(1 - mass) / 2, (1 + mass) / 2], axis=0)
        axes[0].fill_between(T, 10**low, 10**high, color=colour, alpha=0.2, linewidth=0)
    axes[1].plot(T, sensitivity(posterior), color=colour, label=label)
    best = 1 + np.argmin(ratios.std(axis=0)[1:] / prior_sd[1:])
    median, sd = np.median(ratios[:, best]), ratios[:, best].std()
    axes[0].errorbar(T[best], 10**median, 10**median * np.array([[1 - 10**-sd], [10**sd - 1]]), fmt="o", color=colour)
    return {"case": label, "T": T[best], "log10_H_ratio": median, "sd": sd, "prior_sd": prior_sd[best]}


def true_log10_ratio(temperature):
    model = bf.load_card({**bf.load_card(CARD).document, "cosmology": KINATION}).model
    return float(model.cosmology.log_hubble_ratio(temperature, model)) / np.log(10)


figure, grid = plt.subplots(
    2, 2, figsize=(10, 6), sharex=True, sharey="row", height_ratios=(3, 1), layout="constrained"
)
posterior = bf.infer(CARD, set=measured(1000.0, 4e-16)).best
prior = posterior.group("prior")
prior_sd = log10_ratios({name: prior[name].values.ravel() for name in prior}).std(axis=0)
rows = [draw(grid[:, 0], posterior, "C0", "1 TeV parent, cτ = 0.49 m")]

rng = np.random.default_rng(0)
for parent, colour in zip(MOCK_PARENTS, ("C1", "C2", "C4"), strict=True):
    truth = {**bf.load_card(CARD, {"parent_mass": parent}).document, "cosmology": KINATION}
    width = bf.solve(truth, "width").value
    mock = measured(rng.lognormal(np.log(parent), MASS_ERROR), rng.lognormal(np.log(width), LIFETIME_ERROR))
    posterior = bf.infer(CARD, set=mock | {"omega_h2": rng.normal(0.12, 0.001)}).best
    rows.append(draw(grid[:, 1], posterior, colour, f"{parent / 1e3:g} TeV parent"))
    rows[-1]["truth"] = true_log10_ratio(rows[-1]["T"])

grid[0, 1].plot(T, [10 ** true_log10_ratio(each) for each in T], "k--", label="the true history: kination")
for axes in grid[0]:
    axes.plot(T, 10 ** (1.96 * prior_sd), ":", T, 10 ** (-1.96 * prior_sd), ":", color="0.4")
    axes.lines[-1].set_label("the prior's 95%")
    axes.set(xscale="log", yscale="log", xlim=(T_LOW, T_HIGH), ylim=(0.03, 1e4))
grid[0, 0].set(ylabel=r"$H/H_\mathrm{standard}$ (68% and 95%)", title="A measured parent")
grid[0, 1].set_title("Mock data")
grid[1, 0].set_ylabel(r"share made per $\ln T$")
for axes in grid[1]:
    axes.set(xlabel="T [GeV]", ylim=(0, 1.3))
for axes in grid.flat:
    axes.legend(frameon=False, loc="upper left", fontsize=8, ncols=3 if axes in grid[1] else 1, columnspacing=0.8)
save("expansion_history", figure, pd.DataFrame(rows))
