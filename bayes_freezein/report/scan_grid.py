"""A scan's table as the arrays that its figures draw."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from bayes_freezein.cards import Card
from bayes_freezein.physics.component import Parameter
from bayes_freezein.physics.constraints.built_in import in_order
from bayes_freezein.report.style import axis_label

if TYPE_CHECKING:
    import pandas as pd

MOST_PER_AXIS = 400
MOST_SIGMAS = 5.0
"""A profile is shown up to this root of delta chi^2."""
_LOGARITHMIC = 20.0  # a scale whose values span more than this factor gets a logarithmic axis


@dataclass(frozen=True)
class Grid:
    """One cosmology's rows, with each grid ascending, and thinned to what a figure can show."""

    rows: "pd.DataFrame"
    coordinates: dict[str, NDArray]

    @classmethod
    def of(cls, table: "pd.DataFrame", card: Card) -> Self:
        """From that cosmology's part of the table."""
        grids = card.varied_grids()
        most = MOST_PER_AXIS ** (2 / len(grids))
        picks = [np.unique(grid, return_index=True)[1][:: int(len(grid) // most) + 1] for grid in grids.values()]
        rows = table.iloc[np.ravel_multi_index(np.ix_(*picks), [len(grid) for grid in grids.values()]).ravel()]
        return cls(rows, {name: grid[pick] for (name, grid), pick in zip(grids.items(), picks, strict=True)})

    @property
    def shape(self) -> list[int]:
        """The number of values of each grid."""
        return [len(values) for values in self.coordinates.values()]

    def shaped(self, column: "pd.Series") -> NDArray:
        """A column with an axis for each grid."""
        return column.to_numpy().reshape(self.shape)


class Height(NamedTuple):
    """What a scan finds at each point, on a scale in which it is nearly linear between them."""

    values: NDArray
    title: str
    level: float | None = None
    """The value that marks the result, if one does."""
    level_label: str = ""

    @classmethod
    def of(cls, grid: Grid, card: Card, solved_for: str | None) -> "Height":
        """A profile's delta_chi2, the solved parameter, or else omega_h2."""
        rows, observed = grid.rows, card.data.omega_h2.value
        if "delta_chi2" in rows:
            level = chdtri(len(grid.shape), 0.05)
            label = rf"$\Delta\chi^2 = {level:.2f}$ (95%)"
            return cls(np.sqrt(grid.shaped(rows["delta_chi2"])), r"$\sqrt{\Delta\chi^2}$", np.sqrt(level), label)
        if solved_for is None:
            title, label = axis_label("", r"\Omega h^2", log10=True), rf"$\Omega h^2 = {observed:g}$"
            return cls(grid.shaped(rows["log_omega_h2"]) / np.log(10), title, np.log10(observed), label)
        facts, values = card.model.parameters()[solved_for], grid.shaped(rows[solved_for])
        title = axis_label(solved_for, facts.label, facts.unit, facts.positive)
        return cls(np.log10(values) if facts.positive else values, title)


def flag_masks(column: "pd.Series") -> dict[str, NDArray]:
    """For each flag that occurs in a column of them, the rows that have it."""
    flags = in_order({flag for joined in column.unique() for flag in joined.split(";") if flag})
    delimited = ";" + column + ";"
    return {flag: delimited.str.contains(f";{flag};", regex=False).to_numpy(bool) for flag in flags}


def scale_of(values: NDArray, facts: Parameter) -> str:
    """Matplotlib's name for the scale that suits these values of a quantity."""
    positive = values[values > 0]
    is_scale = facts.positive and len(positive) > 0 and not (values < 0).any()
    return "log" if is_scale and positive.max() > _LOGARITHMIC * positive.min() else "linear"
