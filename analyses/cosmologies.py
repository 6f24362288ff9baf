"""How well C is known, as less and less is assumed about the cosmology."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import CARDS, save

import bayes_freezein as bf

CARD = CARDS / "paper_transition.toml"
FORMS = {"switch": {}, "smooth": {"beta": 2.0}}
KNOWN = {
    "both known": {"gamma": 2.0, "x_t": 10.0},
    "x_t free, gamma = 2": {"gamma": 2.0},
    "x_t free, gamma = -2/3": {"gamma": -2 / 3},
    "gamma free, x_t = 1": {"x_t": 1.0},
    "gamma free, x_t = 10": {"x_t": 10.0},
    "both free": {},
}

figure, (ridges, widths) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
rows = []
for index, (form, beta) in enumerate(FORMS.items()):
    for row, (case, known) in enumerate(KNOWN.items()):
        run = bf.infer(CARD, set=beta | known, methods="svi", solver="auto")
        C = run["svi"]["C"]
        rows.append({"form": form, "case": case, "mean": C.mean(), "sd": C.std(), "log_evidence": run.log_evidence})
        widths.barh(row + 0.36 * index - 0.18, C.std(), 0.34, color=f"C{index}", label=None if row else form)
        if case.startswith("gamma free"):
            ridges.plot(run["svi"]["gamma"], C, ".", color=f"C{index}", markersize=1)
ridges.annotate("$x_t = 10$ (the forms coincide)", (1.45, -8.3), ha="right")
ridges.annotate("$x_t = 1$", (1.8, -11.75))
ridges.set(xlabel=r"$\gamma$", ylabel="$C$", title="Posterior draws")
widths.set(xscale="log", xlabel="sd of $C$", yticks=np.arange(len(KNOWN)), yticklabels=KNOWN, title="Posterior width")
widths.invert_yaxis()
widths.legend(frameon=False)
save("cosmologies", figure, pd.DataFrame(rows))
