"""The paper's switch and smooth forms against the exact braneworlds, at the same transition temperature."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import CARDS, save

import bayes_freezein as bf

CARD, T_t = CARDS / "paper_standard.toml", np.geomspace(0.1, 1e4, 101)
EXACT = [("randall_sundrum", {}, 2.0), ("gauss_bonnet", {"b": 0.05}, -2 / 3), ("gauss_bonnet", {"b": 1.0}, -2 / 3)]
FORMS = {"switch": {}, "smooth, beta = 2": {"beta": 2.0}, "smooth, beta = 4": {"beta": 4.0}}


def sigma_v(**cosmology):
    return bf.scan(CARD, for_="sigma_v", set=cosmology | {"T_t": T_t}).table()["sigma_v"]


figure, grid = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
rows = []
for axes, (kind, keys, gamma) in zip(grid, EXACT, strict=True):
    exact, title = sigma_v(kind=kind, **keys), ", ".join([kind, *(f"b = {b:g}" for b in keys.values())])
    for form, beta in FORMS.items():
        ratio = sigma_v(gamma=gamma, **beta) / exact
        axes.semilogx(100 / T_t, ratio, label=form)
        rows.append({"exact": title, "form": form, "least_ratio": ratio.min(), "greatest_ratio": ratio.max()})
    axes.set(xlabel="$x_t$", title=title)
grid[0].set_ylabel("required cross section over the exact one")
grid[1].legend(frameon=False)
save("braneworlds", figure, pd.DataFrame(rows))
