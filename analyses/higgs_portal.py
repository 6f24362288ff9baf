"""The Higgs-portal coupling that gives the observed density, against mass, in each cosmology.

Lines are scans. Bands hold 95% of the posterior at each mass, with the error of the equation of state.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import CARDS, log_uniform, save

import bayes_freezein as bf

CARD = CARDS / "higgs_portal_curve.toml"
COSMOLOGIES = {
    "standard": {},
    "randall_sundrum": {"T_t": 10.0},
    "gauss_bonnet": {"T_t": 1.0, "b": 0.05},
    "fast_expansion": {"T_t": 0.1, "n": 2},
    "early_matter": {"T_end": 1.0, "density_ratio": 1e-3},
}
PRIORS = {"mass": log_uniform(1.0, 1e4), "lambda_hs": log_uniform(1e-14, 1e-6)}

figure, (curves, bands) = plt.subplots(2, figsize=(7, 6.5), sharex=True, height_ratios=(3, 1), layout="constrained")
tables = []
for index, (kind, keys) in enumerate(COSMOLOGIES.items()):
    cosmology = {"cosmology.kind": kind} | keys
    curve = bf.scan(CARD, for_="lambda_hs", set=cosmology).table()
    draws = bf.infer(CARD, set=cosmology | PRIORS, methods="importance").best
    log_mass, line = np.log(curve["mass"]), curve["lambda_hs"]
    # The density goes as the coupling squared, which gives each draw's offset from the line. Offsets hardly depend
    # on the mass, so they are pooled a decade at a time.
    unpulled = bf.relic_points(CARD, {name: draws[name] for name in PRIORS}, set=cosmology)
    offset = np.sqrt(np.exp(unpulled.log_omega_h2) / 0.12)
    low, high = np.array(
        [np.quantile(offset[abs(np.log(draws["mass"]) - at) < 1.15], [0.025, 0.975]) for at in log_mass]
    ).T
    label = ", ".join([kind, *(f"{key} = {value:g}" for key, value in keys.items())])
    curves.loglog(curve["mass"], line, color=f"C{index}", linewidth=1, label=label)
    curves.fill_between(curve["mass"], low * line, high * line, color=f"C{index}", alpha=0.3, linewidth=0)
    bands.plot(curve["mass"], np.stack([low, high], axis=1), color=f"C{index}", linewidth=1)
    tables.append(
        pd.DataFrame(
            {"cosmology": kind, "mass": curve["mass"], "lambda_hs": line, "low": low * line, "high": high * line}
        )
    )
curves.set_ylabel(r"$\lambda_{hs}$")
figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize="small")
bands.set(xlabel="mass [GeV]", ylabel="95% band over line")
save("higgs_portal", figure, pd.concat(tables))
