"""keV-scale dark matter from a TeV-scale decay: what Lyman-alpha and nucleosynthesis add to the relic density."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import CARDS, RESULTS, log_uniform, save

import bayes_freezein as bf

CARD = CARDS / "kev_early_matter.toml"
CARDS_BY_COSMOLOGY = {
    "standard": bf.load_card(CARD, {"kind": "standard"}),
    "kination": bf.load_card(CARD, {"kind": "fast_expansion", "n": 2, "T_t": log_uniform(1e-3, 1e4)}),
    "early_matter": bf.load_card(CARD),
}

alone = bf.compare(CARDS_BY_COSMOLOGY, set={"lyman_alpha": False, "bbn": False}, methods="importance")
together = bf.compare(CARDS_BY_COSMOLOGY, RESULTS / "kev_dark_matter", methods="importance", overwrite=True)

figure, (masses, *planes) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
rows = []
for data, comparison, colour in (("relic density alone", alone, "0.75"), ("all three", together, "C0")):
    for index, (label, run) in enumerate(comparison.runs.items()):
        keV = 1e6 * run.best["mass"]
        line = {"linestyle": "-" if comparison is together else ":", "label": label if comparison is together else None}
        masses.ecdf(keV, color=f"C{index}", **line)
        rows.append(
            {"data": data, "cosmology": label, "mass_keV_5%": np.quantile(keV, 0.05)}
            | comparison.bayes_factors()[label]
        )
    for axes, (label, name) in zip(planes, {"kination": "T_t", "early_matter": "T_end"}.items(), strict=True):
        draws = comparison[label].best
        axes.loglog(1e6 * draws["mass"], draws[name], ".", color=colour, markersize=2, label=data)
        axes.set(xlabel="mass [keV]", ylabel=f"{name} [GeV]", title=label)
masses.set(xscale="log", xlabel="mass [keV]", ylabel="posterior share below", title="dotted: relic density alone")
masses.legend(frameon=False)
figure.legend(*planes[0].get_legend_handles_labels(), markerscale=5, loc="outside upper right", ncols=2, frameon=False)
save("kev_dark_matter", figure, pd.DataFrame(rows))
