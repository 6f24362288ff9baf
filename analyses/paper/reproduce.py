"""Reproduce Tables 1-4 and Figures 2-4 and 6-11 of the paper.

    python analyses/paper/reproduce.py [FOLDER]

Every number comes from a trained PINN, and is checked by SciPy's BDF. Curves of the paper's own recipe are
those that recipe.py recorded. The output goes to results/paper by default.
"""

import sys
import time
from pathlib import Path

import figures
import matplotlib
import pandas as pd
import problems
import recipe

import bayes_freezein as bf
from bayes_freezein import pinn


def tables(folder: Path) -> tuple[pd.DataFrame, list[pinn.Fit]]:
    """Solve the rows, check them by BDF as the paper does, and write one CSV file for each table."""
    started = time.perf_counter()
    rows, fits = problems.solve_tables()
    seconds = time.perf_counter() - started
    checks = [bf.relic(fit.model, solver="bdf") for fit in fits]
    rows["sigma_v"] = [check.parameters["sigma_v"] for check in checks]
    rows["W_bdf"] = [check.log_yield for check in checks]
    rows["omega_h2_bdf"] = [check.omega_h2 for check in checks]
    formats = dict.fromkeys(("ours", "exact", "W_bdf", "omega_h2_bdf"), "{:.8f}".format)
    formats |= dict.fromkeys(("published_error", "ours_error", "bound"), "{:.1e}".format)
    for number, table in rows.groupby("table"):
        table.to_csv(folder / f"table_{number}.csv", index=False)
        print(f"\nTable {number}: {table.unknown.iloc[0]}")
        print(table.iloc[:, [2, *range(5, table.shape[1])]].to_string(index=False, formatters=formats))
    print(
        f"\n{len(rows)} rows in {seconds:.1f} s. Largest error: {rows.ours_error.abs().max():.1e} here, "
        f"{rows.published_error.abs().max():.1e} as published."
    )
    return rows, fits


def main(folder: Path) -> None:
    """Write the tables, then each figure as PDF and PNG."""
    folder.mkdir(parents=True, exist_ok=True)
    rows, fits = tables(folder)
    runs = recipe.recorded()
    models = {label: problems.model(gamma=gamma) for label, gamma in problems.COSMOLOGIES.items()}
    networks = {
        label: pinn.train(model, {"C": figures.C_RANGE}, tolerance=problems.TOLERANCE)
        for label, model in models.items()
    }
    ladders = {
        label: [pinn.forward(model, tolerance=10.0**-digits) for digits in range(4, 9)]
        for label, model in models.items()
    }
    table_1 = dict(zip(("Gauss-Bonnet", "Standard", "Randall-Sundrum"), fits, strict=False))
    print(bayesian := bf.infer())
    with matplotlib.rc_context(figures.STYLE):
        drawn = {
            2: figures.forward_losses(runs["forward"], ladders),
            3: figures.parametric_yields(models, networks),
            4: figures.final_yields(models, networks),
            6: figures.inverse_losses(runs["inverse_C"], table_1),
            7: figures.unknowns(runs["inverse_C"], table_1),
            8: figures.inverse_yields(table_1),
            9: figures.exponents(rows),
            10: figures.transitions(rows),
            11: figures.bayesian(runs["bayesian"], bayesian),
        }
        for number, figure in drawn.items():
            for suffix in ("pdf", "png"):
                figure.savefig(folder / f"figure_{number:02}.{suffix}", dpi=130)
    print(f"Tables and figures are in {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results/paper"))
