"""A scan as a curve or a map, with the flagged and the failed regions."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates
from scipy.special import chdtri

from bayes_freezein.cards import Card
from bayes_freezein.physics.constraints.built_in import in_order
from bayes_freezein.report.style import COLOURS, GREY, axis_label, panels

if TYPE_CHECKING:
    import pandas as pd

_HATCHES = ("//", "\\\\", "..", "xx", "||", "--", "++", "oo", "**")
_MOST_PER_AXIS = 400
_MOST_SIGMAS = 5.0


def plot_scan(table: "pd.DataFrame", card: Card, solved_for: str | None) -> Figure:
    """A profile's delta_chi2, the solved parameter, or else omega_h2, over the one or two grids."""
    facts, observed = card.model.parameters(), card.data.omega_h2.value
    grids = {name: grid for name, grid in card.grids.items() if len(grid) > 1}
    most = _MOST_PER_AXIS ** (2 / len(grids))
    picks = [np.unique(grid, return_index=True)[1][:: int(len(grid) // most) + 1] for grid in grids.values()]
    rows = table.iloc[np.ravel_multi_index(np.ix_(*picks), [len(grid) for grid in grids.values()]).ravel()]
    shape = [len(pick) for pick in picks]

    level: float | None = None
    if "delta_chi2" in rows:
        # The root is nearly linear between the grid's points, so its contour lies where it should.
        height, title = np.sqrt(rows["delta_chi2"]), r"$\sqrt{\Delta\chi^2}$"
        level = np.sqrt(chdtri(len(grids), 0.05))
        level_label = rf"$\Delta\chi^2 = {level**2:.2f}$ (95%)"
    elif solved_for is None:
        height, title = rows["log_omega_h2"] / np.log(10), axis_label("", r"\Omega h^2", log10=True)
        level, level_label = np.log10(observed), rf"$\Omega h^2 = {observed:g}$"
    else:
        log10 = facts[solved_for].positive
        height = np.log10(rows[solved_for]) if log10 else rows[solved_for]
        title = axis_label(solved_for, facts[solved_for].label, facts[solved_for].unit, log10)
    flags = in_order({flag for joined in rows["flags"].unique() for flag in joined.split(";") if flag})
    delimited = ";" + rows["flags"] + ";"
    regions = {flag: delimited.str.contains(f";{flag};") for flag in flags} | {"failed": rows["reason"] != ""}
    masks = {name: where.to_numpy(bool).reshape(shape) for name, where in regions.items() if where.any()}
    everywhere = [flag for flag in flags if (regions[flag] | regions["failed"]).all()]
    masks = {name: mask for name, mask in masks.items() if name not in everywhere}

    figure, ((axes,),) = panels(size=(6.4, 4.6))
    coordinates = [grid[pick] for grid, pick in zip(grids.values(), picks, strict=True)]
    for name, values, axis, set_scale in zip(
        grids, coordinates, (axes.xaxis, axes.yaxis), (axes.set_xscale, axes.set_yscale), strict=False
    ):
        axis.set_label_text(axis_label(name, facts[name].label, facts[name].unit))
        set_scale("log" if values[0] > 0 and facts[name].positive and values[-1] > 20 * values[0] else "linear")
    draw = _curve if len(grids) == 1 else _map
    draw(axes, coordinates, height.to_numpy().reshape(shape), title, level, masks)
    if "delta_chi2" in rows:
        show_range = axes.set_ylim if len(grids) == 1 else axes.collections[0].set_clim
        show_range(0, _MOST_SIGMAS)

    handles: list[Line2D | Patch] = [] if level is None else [Line2D([], [], color="black", label=level_label)]
    handles += [Patch(edgecolor=GREY, label=name, **style) for name, style in zip(masks, _styles(masks), strict=True)]
    handles += [Patch(visible=False, label=f"everywhere: {flag}") for flag in everywhere]
    if handles:
        figure.legend(handles=handles, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _curve(
    axes: Axes, coordinates: list[NDArray], height: NDArray, title: str, level: float | None, masks: dict[str, NDArray]
) -> None:
    (x,) = coordinates
    axes.plot(x, height, color=COLOURS[0], linewidth=2, marker="o" if len(x) < 30 else "")
    axes.set_ylabel(title)
    if level is not None:
        axes.axhline(level, color="black", linewidth=1)
        axes.set_ylim(bottom=max(axes.get_ylim()[0], min(level, np.nanmax(height)) - 30))
    middles = np.sqrt(x[1:] * x[:-1]) if axes.get_xscale() == "log" else (x[1:] + x[:-1]) / 2
    cells = np.repeat(np.concatenate([x[:1], middles, x[-1:]]), 2)[1:-1]
    for mask, style in zip(masks.values(), _styles(masks), strict=True):
        style = style | {"edgecolor": "#bbbbbb", "linewidth": 0}
        axes.fill_between(cells, 0, 1, np.repeat(mask, 2), transform=axes.get_xaxis_transform(), **style)  # type: ignore[arg-type]


def _map(
    axes: Axes, coordinates: list[NDArray], height: NDArray, title: str, level: float | None, masks: dict[str, NDArray]
) -> None:
    (x, rows), (y, columns) = map(_finer, coordinates, (axes.get_xscale(), axes.get_yscale()), strict=True)
    places = np.meshgrid(rows, columns, indexing="ij")
    nearest = tuple(np.rint(places).astype(int))
    between = map_coordinates(height, places, order=1, mode="nearest")
    height = np.where(np.isnan(between), height[nearest], between)
    masks = {name: mask[nearest] for name, mask in masks.items()}
    low, high = np.nanmin(height), np.nanmax(height)
    reach = min(max(level - low, high - level), 10) if level is not None else 0
    colours = (
        {"cmap": "YlGnBu_r"} if level is None else {"cmap": "RdBu_r", "vmin": level - reach, "vmax": level + reach}
    )
    mesh = axes.pcolormesh(x, y, height.T, shading="nearest", rasterized=True, **colours)  # type: ignore[arg-type]
    axes.figure.colorbar(mesh, label=title)
    if level is not None and np.any(between < level) and np.any(between > level):
        # It ends at a cell with a failed corner, where the colours are only the nearest point's.
        axes.contour(x, y, between.T, [level], colors="black", linestyles="solid")
    for mask, style in zip(masks.values(), _styles(masks), strict=True):
        region = axes.contourf(x, y, mask.T, [0.5, 1.5], colors=style["facecolor"], hatches=[style["hatch"]])
        region.set(edgecolor=GREY, linewidth=0.6)


def _finer(values: NDArray, scale: str) -> tuple[NDArray, NDArray]:
    """Values between a grid's, evenly spaced on the axis' own scale, and their fractional indices.

    Matplotlib interpolates linearly in the values, which on a logarithmic axis would misplace every contour.
    """
    indices = np.linspace(0, len(values) - 1, (len(values) - 1) * (_MOST_PER_AXIS // len(values) or 1) + 1)
    if scale == "log":
        return np.exp(np.interp(indices, np.arange(len(values)), np.log(values))), indices
    return np.interp(indices, np.arange(len(values)), values), indices


def _styles(masks: dict[str, NDArray]) -> list[dict[str, Any]]:
    """A hatching for each flag, and plain grey where points failed."""
    hatches = cycle(_HATCHES)
    failed = {"facecolor": "#d0d0d0", "hatch": None}
    return [failed if name == "failed" else {"facecolor": "none", "hatch": next(hatches)} for name in masks]
