"""The plots of one run, as Matplotlib figures. Each takes a run, and shows its best posterior unless told."""

from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bayes_freezein.bayes.posterior import Posterior
from bayes_freezein.bayes.results import Run
from bayes_freezein.errors import InputError
from bayes_freezein.report.quantities import Quantity
from bayes_freezein.report.style import COLOURS, GREY, METHOD_COLOURS, axis_label, few_ticks, literal, panels

_MOST_POINTS = 2000
_MOST_CHAINS = 8


def _pick(run: Run, method: str | None) -> tuple[Posterior, list[Quantity]]:
    posterior = run.chosen(method)
    return posterior, [Quantity.of(name, [posterior]) for name in posterior.facts["free"]]


def _marginal(axes: Axes, quantity: Quantity, posterior: Posterior, prior: bool = True) -> None:
    x, density = quantity.density(posterior.draws)
    colour = METHOD_COLOURS[posterior.method]
    axes.plot(x, density, color=colour, label=posterior.method, linestyle="-" if posterior.calibrated else "-.")
    axes.fill_between(x, density, color=colour, alpha=0.12)
    if prior and quantity.name in posterior.group("prior"):
        axes.plot(*quantity.density(posterior.group("prior")), color=GREY, linestyle="--", label="prior")
    few_ticks(axes)
    axes.set(xlim=quantity.limits, yticks=[])
    axes.spines["left"].set_visible(False)


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)


def plot_trace(run: Run, method: str | None = None) -> Figure:
    """Each free parameter's density against its prior, and its draws in order."""
    posterior, quantities = _pick(run, method)
    figure, grid = panels(len(quantities), 2, (6.4, 0.6 + 1.7 * len(quantities)))
    for (left, right), quantity in zip(grid, quantities, strict=True):
        _marginal(left, quantity, posterior)
        left.set(xlabel=quantity.label, ylim=0)
        colours = COLOURS if posterior.markov else [METHOD_COLOURS[posterior.method]]
        for chain, colour in zip(quantity.values(posterior.draws), colours, strict=False):
            shown = np.arange(0, len(chain), len(chain) // _MOST_POINTS + 1)
            right.plot(shown, chain[shown], color=colour, linewidth=0.4, alpha=0.6)
        right.set_xlabel("draw")
        few_ticks(right)
    _legend(figure, grid[0, 0])
    return figure


def plot_rank(run: Run, method: str | None = None) -> Figure:
    """Each chain's histogram of ranks among all draws. Chains that have mixed are flat at the dashed line."""
    posterior, quantities = _pick(run, method)
    figure, grid = panels(len(quantities), 1, (6.4, 0.6 + 1.7 * len(quantities)), sharex=True)
    for (axes,), quantity in zip(grid, quantities, strict=True):
        draws = quantity.values(posterior.draws)
        ranks = draws.ravel().argsort().argsort().reshape(draws.shape)[:_MOST_CHAINS] / draws.size
        for chain, (row, colour) in enumerate(zip(ranks, COLOURS, strict=False)):
            heights, edges = np.histogram(row, 20, (0, 1), density=True)
            axes.stairs(chain + 0.6 * heights, edges, baseline=chain, fill=True, color=colour, alpha=0.7)
            axes.axhline(chain + 0.6, color="black", linestyle="--", linewidth=0.6)
        axes.set(ylabel="chain", yticks=np.arange(len(ranks)) + 0.3, yticklabels=range(len(ranks)), xlim=(0, 1))
        axes.set_title(quantity.label, fontsize="medium", loc="left")
    grid[-1, 0].set_xlabel("rank among all draws")
    return figure


def plot_methods(run: Run) -> Figure:
    """Each free parameter's posterior by every method, overlaid."""
    posteriors = list(run.methods.values())
    quantities = [Quantity.of(name, posteriors) for name in run.best.facts["free"]]
    figure, grid = panels(len(quantities), 1, (6.4, 1.6 + 1.6 * len(quantities)))
    for (axes,), quantity in zip(grid, quantities, strict=True):
        for posterior in posteriors:
            _marginal(axes, quantity, posterior, prior=posterior is posteriors[-1])
        tallest = max(
            quantity.density(posterior.draws)[1].max()
            for posterior in posteriors
            if posterior.calibrated or posterior is run.best
        )
        axes.set(xlabel=quantity.label, ylim=(0, min(axes.get_ylim()[1], 3 * tallest)))
    _legend(figure, grid[0, 0])
    return figure


def plot_yield_band(run: Run, method: str | None = None) -> Figure:
    """The yield's median and 95% band, as the density that it would give today, against the observed one.

    Below that come each species' own yield, if there are several, and the expansion rate, if it is not standard.
    """
    posterior = _pick(run, method)[0]
    bands, colour = posterior.group("yield_band"), METHOD_COLOURS[posterior.method]
    datum = posterior.facts["data"]["omega_h2"]
    observed, error = datum["value"], np.hypot(datum["error"], datum["value"] * posterior.facts["theory_error"])
    x, (low, median, high) = np.exp(bands["z"].values), np.exp(np.minimum(bands["log_omega_h2"].values, 600))
    more = [_draw_species] * (bands.sizes.get("species", 1) > 1)
    more += [_draw_expansion] * bool(np.any(np.abs(bands.get("log_hubble_ratio", 0.0)) > 0.01))
    size, heights = (6.4, 4.6 + 1.7 * len(more)), (2, 1, *[1.4] * len(more))
    figure, grid = panels(2 + len(more), 1, size, sharex=True, height_ratios=heights)
    for draw, (axes,) in zip(more, grid[2:], strict=True):
        draw(axes, x, bands)
    for (axes,) in grid[:2]:
        axes.axhspan(
            observed - error, observed + error, color=GREY, alpha=0.35, linewidth=0, label=r"observed, $\pm 1\sigma$"
        )
        axes.axhline(observed, color="black", linewidth=0.6)
        axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0, label="central 95% of the curves")
        axes.plot(x, median, color=colour, label="median")
    limits = (max(min(median[-1], observed) * 1e-5, 1e-300), 4 * max(high.max(), observed))
    grid[0, 0].set(xscale="log", yscale="log", ylim=limits, ylabel=r"$Y$, as today's $\Omega h^2$")
    grid[1, 0].set(ylabel="close up", ylim=(max(observed - 5 * error, 0), observed + 5 * error))
    grid[-1, 0].set(xlabel="$m/T$", xlim=(x[0], x[-1]))
    _legend(figure, grid[0, 0])
    return figure


def _draw_species(axes: Axes, x: NDArray, bands: xr.Dataset) -> None:
    logs = bands["log_yield"].values / np.log(10)
    for index, (name, colour) in enumerate(zip(bands["species"].values, cycle(COLOURS[3:]), strict=False)):
        low, median, high = logs[..., index]
        axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0)
        axes.plot(x, median, color=colour, label=literal(str(name)))
    axes.set(ylabel=r"$\log_{10} Y$", ylim=(logs[1].max(axis=0).min() - 4, logs.max() + 0.5))
    axes.legend(frameon=False, fontsize="small", ncols=2)


def _draw_expansion(axes: Axes, x: NDArray, bands: xr.Dataset) -> None:
    low, median, high = bands["log_hubble_ratio"].values / np.log(10)
    axes.fill_between(x, low, high, color=GREY, alpha=0.3, linewidth=0)
    axes.plot(x, median, color="black")
    axes.set_ylabel(r"$\log_{10}(H/H_\mathrm{standard})$")


def plot_history(run: Run, method: str = "bayesian-pinn") -> Figure:
    """How a variational method's loss, mu and sigma moved as it was optimised."""
    posterior = run.chosen(method)
    if "history" not in posterior.data.children:
        raise InputError(f"{method} optimises nothing, so it has no history.")
    history, names = posterior.group("history"), posterior.facts["free"]
    figure, grid = panels(1 + len(names), 2, (6.4, 1.7 * (1 + len(names))), sharex=True)
    titles = {"loss": "loss"}
    for name in names:
        symbol = axis_label(name, *posterior.facts["labels"][name])
        titles |= {f"mu_{name}": rf"$\mu$ of {symbol}", f"sigma_{name}": rf"$\sigma$ of {symbol}"}
    grid[0, 1].remove()
    grid[0, 0].set_subplotspec(grid[0, 0].get_gridspec()[0, :])
    for axes, (key, title) in zip([grid[0, 0], *grid[1:].flat], titles.items(), strict=True):
        values = history[key].values
        axes.plot(history["step"], values, color=METHOD_COLOURS[method])
        axes.set_ylabel(title)
        few_ticks(axes)
        if values.min() > 0 and values.max() > 20 * values.min():
            axes.set_yscale("log")
    for axes in grid[-1]:
        axes.set_xlabel("step")
    return figure


def constraint_shares(run: Run) -> dict[str, float]:
    """The share of the relic density's own posterior that each constraint removes."""
    before = run.best.group("before_constraints")
    return {
        str(name): 1 - float(np.exp(before[name].values).mean())
        for name in before
        if name not in run.best.facts["free"]
    }


def plot_constraints(run: Run) -> Figure:
    """The posterior from the relic density alone, what each constraint removes from it, and what remains."""
    posterior, shares = run.best, constraint_shares(run)
    if not shares:
        raise InputError("this run has no constraint besides the relic density.")
    before = posterior.group("before_constraints")
    quantities = [
        Quantity.of(name, [posterior], ("posterior", "before_constraints")) for name in posterior.facts["free"]
    ]
    figure, grid = panels(len(quantities), 1, (6.4, 1.2 + 1.6 * len(quantities)))
    remaining = np.exp(sum(before[name].values for name in shares)).mean()
    for (axes,), quantity in zip(grid, quantities, strict=True):
        axes.plot(*quantity.density(before), color="black", linewidth=1, label="relic density alone")
        x, density = quantity.density(posterior.draws)
        axes.fill_between(x, remaining * density, color=COLOURS[0], alpha=0.35, linewidth=0, label="remains")
        for name, colour in zip(shares, COLOURS[1:], strict=False):
            removed = quantity.density(before, -np.expm1(before[name].values.ravel()))
            axes.plot(*removed, color=colour, linestyle="--", label=f"removed by {name}")
        axes.set(xlabel=quantity.label, xlim=quantity.limits, ylim=0, yticks=[])
        axes.spines["left"].set_visible(False)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure
