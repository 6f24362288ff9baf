"""Several runs side by side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_freezein.bayes.results import Comparison
from bayes_freezein.report.quantities import Quantity
from bayes_freezein.report.style import GREY, METHOD_COLOURS, few_ticks, literal, panels


def plot_forest(comparison: Comparison) -> Figure:
    """Each quantity's median and 95% interval by run and method, then the first one's width, and the Bayes factors."""
    posteriors = [posterior for run in comparison.runs.values() for posterior in run.methods.values()]
    quantities = [Quantity.of(name, posteriors) for name in comparison.quantities()]
    methods = list(dict.fromkeys(posterior.method for posterior in posteriors))
    rows = (len(quantities) + 3) // 2
    figure, grid = panels(rows, 2, (7.2, 0.5 + rows * (0.8 + 0.5 * len(comparison.runs))), sharey=True)
    *interval_axes, width_axes, factor_axes = grid.flat[: len(quantities) + 2]
    for spare in grid.flat[len(quantities) + 2 :]:
        spare.set_visible(False)

    for row, run in enumerate(comparison.runs.values()):
        for method, posterior in run.methods.items():
            y, colour = row + 0.22 * (methods.index(method) - (len(methods) - 1) / 2), METHOD_COLOURS[method]
            for axes, quantity in zip(interval_axes, quantities, strict=True):
                if quantity.name in posterior.draws:
                    draws = quantity.values(posterior.draws)
                    axes.plot(quantity.place(np.array(posterior.estimates[quantity.name].ends)), [y, y], color=colour)
                    axes.plot(np.median(draws), y, "o", color=colour, markersize=4)
                    if quantity is quantities[0]:
                        width_axes.barh(y, draws.std(), 0.18, color=colour)
    for axes, label in zip(
        [*interval_axes, width_axes], [*(q.label for q in quantities), f"sd of {quantities[0].label}"], strict=True
    ):
        few_ticks(axes)
        axes.set_xlabel(label)
    _bayes_factors(factor_axes, comparison)
    grid[0, 0].set(
        yticks=range(len(comparison.runs)),
        yticklabels=map(literal, comparison.runs),
        ylim=(len(comparison.runs) - 0.5, -0.5),
    )
    handles = [
        Line2D([], [], color=METHOD_COLOURS[method], marker="o", markersize=4, label=method) for method in methods
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _bayes_factors(axes: Axes, comparison: Comparison) -> None:
    factors = comparison.bayes_factors()
    axes.axvline(0, color=GREY, linewidth=0.6)
    for key, label, face in (("log_bayes_factor", "given prior", "black"), ("wider_prior", "10 times wider", "none")):
        values = np.array([factors.get(run, {}).get(key) for run in comparison.runs], dtype=float)
        axes.plot(values, range(len(values)), "D", color="black", markerfacecolor=face, markersize=5, label=label)
    few_ticks(axes)
    axes.set_xlabel(f"ln B against {literal(comparison.reference)}")
    axes.legend(frameon=False, fontsize="small", handletextpad=0)
