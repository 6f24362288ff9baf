"""The paper's figures, one function each."""

from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import problems
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.stats import norm

import bayes_freezein as bf
from bayes_freezein import pinn

STYLE = {"font.size": 10, "legend.frameon": False, "legend.fontsize": 9, "axes.titlesize": 10}
STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "figure.constrained_layout.use": True}
COLOURS, GREY = ("#0072B2", "#D55E00", "#009E73", "#E69F00"), "#777777"
COLOUR = dict(zip(problems.COSMOLOGIES, COLOURS, strict=False))
C_RANGE = (-14.0, -9.0)
Z = np.linspace(np.log(1e-14), np.log(100.0), 600)
W_0, W_OBSERVED = np.log(1e-25), -26.15858080
Models = dict[str, bf.Model]
Run = dict[str, Any]


def forward_losses(run: Run, ladders: dict[str, list[pinn.Fit]]) -> Figure:
    """Figure 2, beside the bound that the fast path reaches at each tolerance."""
    figure, ours = _beside_recipe(run, "loss", r"$\mathcal{L}_\mathrm{Fwd}$", "log")
    for label, fits in ladders.items():
        ours.plot([fit.steps for fit in fits], [fit.error for fit in fits], "o-", c=COLOUR[label], label=label)
    ours.set(ylabel=r"bound on $\ln\Omega h^2$", yscale="log")
    ours.legend()
    return figure


def parametric_yields(models: Models, networks: dict[str, pinn.Network]) -> Figure:
    """Figure 3."""
    figure, row = plt.subplots(1, 3, figsize=(10.0, 3.3), sharey=True)
    colours = ScalarMappable(Normalize(*C_RANGE), colormaps["viridis"])
    for axes, (label, model) in zip(row, models.items(), strict=True):
        for C in np.linspace(*C_RANGE, 41):
            axes.plot(Z, networks[label].W(model.replace({"C": C}), Z) / -W_0, c=colours.to_rgba(C), lw=1.2)
        for C, name in zip(C_RANGE, ("BDF, at both limits", None), strict=True):
            z, W = bf.relic(model, set={"C": C}).curve()
            axes.plot(z, W / -W_0, "--", c="red", lw=1, label=name)
        _mark_observed(axes)
        axes.set(title=label, xlabel="$z$")
    row[0].set_ylabel("$W_n$")
    row[1].legend(loc="center left")
    figure.colorbar(colours, ax=row, label="$C$", pad=0.01)
    return figure


def final_yields(models: Models, networks: dict[str, pinn.Network]) -> Figure:
    """Figure 4."""
    figure, axes = plt.subplots(figsize=(5.0, 3.6))
    C = np.linspace(*C_RANGE, 51)
    final = jax.jit(jax.vmap(lambda net, model, C: net.solution(model.replace({"C": C})), (None, None, 0)))
    for label, model in models.items():
        axes.plot(C, final(networks[label], model, C).log_yield / -W_0, c=COLOUR[label], label=label)
    _mark_observed(axes)
    axes.set(xlabel="$C$", ylabel="$W_n(z_f)$")
    axes.legend()
    return figure


def inverse_losses(run: Run, fits: dict[str, pinn.Fit]) -> Figure:
    """Figure 6."""
    figure, ours = _beside_recipe(run, "loss", r"$\mathcal{L}_\mathrm{Inv}$", "log")
    _histories(ours, fits, "loss")
    ours.set(ylabel=r"bound plus distance from $\ln 0.12$", yscale="log")
    return figure


def unknowns(run: Run, fits: dict[str, pinn.Fit]) -> Figure:
    """Figure 7."""
    figure, ours = _beside_recipe(run, "C", "$C$", "linear")
    _histories(ours, fits, "C")
    ours.set_ylabel("$C$")
    return figure


def inverse_yields(fits: dict[str, pinn.Fit]) -> Figure:
    """Figure 8, with the difference from BDF below."""
    figure, (top, bottom) = plt.subplots(2, figsize=(5.5, 5.0), sharex=True, height_ratios=(2.5, 1))
    for label, fit in fits.items():
        z, W = bf.relic(fit.model).curve(1e-7)
        top.plot(Z, fit.W(Z) / -W_0, c=COLOUR[label], lw=2.5, label=f"{label}, $C = {fit.value:.6f}$")
        (dashes,) = top.plot(z, W / -W_0, "k--", lw=0.8)
        bottom.semilogy(z, np.abs(fit.W(z) - W), c=COLOUR[label], lw=0.8)
    dashes.set_label("BDF")
    _mark_observed(top)
    top.set(ylabel="$W_n$", ylim=(-1.02, -0.25))
    top.legend(loc="upper left", ncols=2, fontsize=8, columnspacing=1)
    bottom.set(xlabel="$z$", ylabel=r"$|W - W_\mathrm{BDF}|$", ylim=(1e-10, 1e-3))
    return figure


def exponents(rows: pd.DataFrame) -> Figure:
    """Figure 9, with the errors below."""
    table = rows[rows.table == 2]
    figure, top, bottom = _curve_and_errors("$C$", r"$\gamma$")
    _table(top, bottom, table, "k", "switch, $x_t = 10$")
    for label, gamma in problems.COSMOLOGIES.items():
        row = table.loc[(table.ours - gamma).abs().idxmin()]
        top.plot(row.given, row.ours, "o", ms=8, c=COLOUR[label], label=label)
    top.legend()
    return figure


def transitions(rows: pd.DataFrame) -> Figure:
    """Figure 10, with the given gamma along the horizontal axis, and the errors below."""
    figure, top, bottom = _curve_and_errors(r"$\gamma$", "$C$")
    _table(top, bottom, rows[rows.table == 3], "k", "switch, $x_t = 1$")
    _table(top, bottom, rows[rows.table == 4], COLOURS[3], r"smooth, $x_t = 1$, $\beta = 2$")
    for label, gamma in problems.COSMOLOGIES.items():
        named = rows[(rows.table > 2) & np.isclose(rows.given, gamma)]
        top.plot(named.given, named.ours, "o", ms=8, c=COLOUR[label], label=label)
    top.legend()
    return figure


def bayesian(run: Run, ours: bf.Run) -> Figure:
    """Figure 11, with the posterior that Planck's error gives."""
    figure, (density, mu, sigma) = plt.subplots(1, 3, figsize=(10.0, 3.3))
    C = np.linspace(-11.77, -11.62, 400)
    fit, history, planck = ours["bayesian-pinn"].diagnostics, ours["bayesian-pinn"].group("history"), ours["svi"]["C"]
    curves = {"paper's recipe": (run["mu"], run["sigma"]), "fast path": (fit["mu"]["C"], fit["sigma"]["C"])}
    for (label, moments), colour in zip(curves.items(), (GREY, COLOURS[0]), strict=True):
        density.plot(C, norm.pdf(C, *moments), c=colour, label=f"{label}: {moments[1]:.4f}")
    density.plot(C, norm.pdf(C, planck.mean(), planck.std()), "k:", label=f"Planck's error: {planck.std():.4f}")
    density.set(xlabel="$C$", ylabel="density", ylim=(0, 72))
    density.locator_params(axis="x", nbins=4)
    density.legend(title=r"$\sigma_C$", loc="upper left", alignment="left")
    for axes, key, name in ((mu, "mu_C", r"$\mu_C$"), (sigma, "sigma_C", r"$\sigma_C$")):
        axes.semilogx(run["history"]["step"], run["history"][key], c=GREY, label="paper's recipe")
        axes.semilogx(history["step"] + 1, history[key], c=COLOURS[0], label="fast path")
        axes.set(xlabel="step", ylabel=name)
    sigma.set_yscale("log")
    sigma.legend(loc="upper left", bbox_to_anchor=(0, 0.85))
    return figure


def _beside_recipe(run: Run, key: str, label: str, scale: str) -> tuple[Figure, Axes]:
    """A figure with the recipe's history on the left, and the axes on the right."""
    figure, (theirs, ours) = plt.subplots(1, 2, figsize=(8.0, 3.3))
    theirs.plot(run["history"]["step"], run["history"][key], c=COLOUR["Standard"])
    theirs.set(title="The paper's recipe, Standard", xlabel="Adam epoch", ylabel=label, yscale=scale)
    theirs.ticklabel_format(axis="x", scilimits=(0, 3), useMathText=True)
    ours.set(title="The fast path", xlabel="Levenberg-Marquardt step")
    return figure, ours


def _histories(axes: Axes, fits: dict[str, pinn.Fit], key: str) -> None:
    for label, fit in fits.items():
        axes.plot(fit.history["step"], fit.history[key], "o-", c=COLOUR[label], label=label)
    axes.legend()


def _mark_observed(axes: Axes) -> None:
    axes.axhline(W_OBSERVED / -W_0, c="k", ls=":", lw=1, label=r"$\Omega h^2 = 0.12$")


def _curve_and_errors(given: str, unknown: str) -> tuple[Figure, Axes, Axes]:
    figure, (top, bottom) = plt.subplots(2, figsize=(5.0, 5.0), sharex=True, height_ratios=(2, 1))
    top.set_ylabel(unknown)
    bottom.set(xlabel=given, ylabel=f"error in {unknown}", yscale="log", ylim=(1e-11, 10.0))
    bottom.plot([], [], "x", c=GREY, label="published")
    bottom.plot([], [], ".", c=GREY, label="here")
    bottom.legend(ncols=2, loc="upper left", borderaxespad=0)
    return figure, top, bottom


def _table(top: Axes, bottom: Axes, table: pd.DataFrame, colour: str, label: str) -> None:
    top.plot(table.given, table.ours, "o--", c=colour, ms=4, lw=1, label=label)
    bottom.plot(table.given, table.published_error.abs(), "x", c=colour)
    bottom.plot(table.given, table.ours_error.abs(), ".", c=colour)
