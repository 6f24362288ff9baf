"""Roots of a scalar function of one variable.

On the host many independent problems, called rows, are solved together, because one call of a compiled function at
many points costs little more than a call at one. `search` looks for sign changes on a grid, and `refine` closes each
such bracket by Chandrupatla's method (Adv. Eng. Softw. 28, 145). `newton` is for a slope that is known beforehand
(the chord method). In traced code, `secant` takes the secant step where it behaves, and bisects elsewhere (as in
Dekker's method).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.numerics.types import Scalar

type RowFunction = Callable[[NDArray, NDArray], NDArray]
"""`function(x, rows)` is the function of row `rows[i]` at `x[i]`, for each i. It is NaN where it is undefined."""

_FLAT = 1e-11  # a smaller change across a cell is rounding, whatever its signs
_GRIDS = 4  # the first grid and three zooms, which resolve 1/512 of a cell
_ZOOM_POINTS = 17  # across two cells, so each zoom is eightfold
_ROUNDING = 1e-12  # a little above the rounding of numbers near 100
_MAX_REFINEMENTS = 60  # enough for bisection alone to reach that
_MAX_TRACED_STEPS = 16  # a smooth function needs five or fewer
_MOST_SLOPE_FALL = 4  # in one secant step, lest a flat or falling stretch send the next one over the root's hill


class Search(NamedTuple):
    """What `search` found, with one entry per row: the `first` and the `second` root by rank, or NaN if not found."""

    first: NDArray
    second: NDArray
    nearest: NDArray
    """The function's value closest to zero on the last grid, or NaN if it is defined nowhere."""


def on_grid(function: RowFunction, grid: NDArray, rows: NDArray) -> NDArray:
    """The function's values on `grid`, which has a line of points for each of `rows`, from one call."""
    return function(grid.ravel(), np.repeat(rows, grid.shape[1])).reshape(grid.shape)


def crossings(values: NDArray) -> NDArray:
    """For each line of `values`, which cells between neighbours hold a root. A root on an edge counts once."""
    crossing = values[:, :-1] * values[:, 1:] <= 0
    crossing &= np.abs(np.diff(values)) > _FLAT
    crossing[:, 1:] &= values[:, 1:-1] != 0
    return crossing


def refine(function: RowFunction, low: NDArray, high: NDArray, rows: NDArray, tolerance: float = _ROUNDING) -> NDArray:
    """For each of `rows`, a point between `low` and `high` at which |function| < `tolerance`, or at which it jumps.

    It is NaN unless the function has opposite signs at those ends.
    """
    from scipy.optimize.elementwise import find_root  # slow to import, and often not needed

    def elementwise(x: NDArray, rows: NDArray) -> NDArray:
        return function(x.ravel(), rows.ravel().astype(int)).reshape(x.shape)

    tolerances = {"xatol": 10 * _ROUNDING, "fatol": tolerance}
    return find_root(elementwise, (low, high), args=(rows,), tolerances=tolerances, maxiter=_MAX_REFINEMENTS).x


def search(function: RowFunction, trials: NDArray, rows: NDArray, rank: Callable[[NDArray], NDArray]) -> Search:
    """For each of `rows`, the two roots with the lowest `rank(x)`, within the ascending grid `trials`.

    Two roots in one cell leave no sign change, so a row without any zooms in where its function is closest to zero.
    """
    first, second, nearest = np.full((3, len(rows)), np.nan)
    active = np.arange(len(rows))
    grid = np.tile(trials, (len(rows), 1))
    for _ in range(_GRIDS):
        values = on_grid(function, grid, rows[active])
        crossing = crossings(values)
        middle = (grid[:, :-1] + grid[:, 1:]) / 2
        ranked_cells = np.argsort(np.where(crossing, rank(middle), np.inf), axis=1)
        for place, roots in enumerate((first, second)):
            lines = np.flatnonzero(crossing.sum(axis=1) > place)
            if len(lines):
                cell = ranked_cells[lines, place]
                roots[active[lines]] = refine(function, grid[lines, cell], grid[lines, cell + 1], rows[active[lines]])
        closest = np.argmin(np.nan_to_num(np.abs(values), nan=np.inf), axis=1)
        nearest[active] = values[np.arange(len(active)), closest]
        unsolved = ~crossing.any(axis=1) & ~np.isnan(nearest[active])
        if not unsolved.any():
            break
        active = active[unsolved]
        grid = _zoom(grid[unsolved], closest[unsolved])
    return Search(first, second, nearest)


def _zoom(grid: NDArray, centre: NDArray) -> NDArray:
    """For each line of `grid`, a finer one between the neighbours of its point number `centre`."""
    lines = np.arange(len(grid))
    low = grid[lines, np.maximum(centre - 1, 0)]
    high = grid[lines, np.minimum(centre + 1, grid.shape[1] - 1)]
    return np.linspace(low, high, _ZOOM_POINTS, axis=1)


def newton(
    function: RowFunction,
    start: NDArray,
    slope: NDArray,
    rows: NDArray,
    *,
    steps: int,
    tolerance: float = 0.0,
    max_residual: float = np.inf,
    max_x: float = np.inf,
) -> tuple[NDArray, NDArray]:
    """Up to `steps` Newton steps from `start` with a fixed `slope`. Both have an entry for each of `rows`.

    Returns where each row ended, and whether it converged, which it does once |function| < `tolerance`.
    A row is given up where the function is NaN, |function| reaches `max_residual`, or |x| reaches `max_x`.
    """
    x = np.array(start, dtype=float)
    converged = np.zeros(len(x), bool)
    active = np.arange(len(x))
    for _ in range(steps):
        active = active[np.abs(x[active]) < max_x]
        if not len(active):
            break
        residual = function(x[active], rows[active])
        x[active] -= np.nan_to_num(residual / slope[active])
        converged[active] = np.abs(residual) < tolerance
        active = active[~converged[active] & (np.abs(residual) < max_residual)]
    return x, converged


class Root(NamedTuple):
    """What `secant` found."""

    x: Array
    slope: Array
    """The slope that the last step used."""
    found: Array
    nearest: Array
    """Of the points that were tried, the one at which the function is closest to zero."""
    gap: Array
    """The function's absolute value at `nearest`."""


class _Iterate(NamedTuple):
    """The state of `secant`: the next point `x`, the last one, and the bracket from `left` to `right` so far."""

    x: Array
    last_x: Array
    last_value: Array
    slope: Array
    left: Array
    right: Array
    steps: Array
    nearest: Array
    gap: Array


def secant(
    function: Callable[[Array], Array], slope: Array, *, limits: Any, tolerance: Scalar, steepest: Scalar = 0.0
) -> Root:
    """The root of a rising `function` between two `limits`, which enclose zero.

    The iteration starts at zero with the given `slope`, and ends one step after |function| < `tolerance`. If the root
    lies beyond a limit, that limit is returned. Given the function's `steepest` slope, no step is longer than one that
    would pass zero by 1 at that slope, so none leaps over a hill. It can be traced, but has no reverse derivative.
    """

    def unfinished(now: _Iterate) -> Array:
        # The last step must use a measured slope, even if the start is within the tolerance. That takes two values.
        is_close = (jnp.abs(now.last_value) < tolerance) & (now.steps >= 2)
        return ~is_close & (now.x != now.last_x) & (now.steps < _MAX_TRACED_STEPS)

    def advance(now: _Iterate) -> _Iterate:
        value = function(now.x)
        value = jnp.where(jnp.isnan(value), now.x, value)  # where it is undefined, turn back
        left = jnp.where(value > 0, now.left, now.x)
        right = jnp.where(value > 0, now.x, now.right)
        measured = (value - now.last_value) / (now.x - now.last_x)
        slope = jnp.where(now.steps == 0, now.slope, jnp.maximum(measured, now.slope / _MOST_SLOPE_FALL))
        least_slope = steepest * jnp.abs(value) / (jnp.abs(value) + 1)
        step = value / jnp.maximum(slope, least_slope)
        proposal = jnp.clip(now.x - step, *limits)
        x = jnp.where((proposal >= left) & (proposal <= right), proposal, (left + right) / 2)
        nearest = jnp.where(jnp.abs(value) < now.gap, now.x, now.nearest)
        gap = jnp.fmin(jnp.abs(value), now.gap)
        return _Iterate(x, now.x, value, slope, left, right, now.steps + 1, nearest, gap)

    zero = jnp.zeros(())
    infinity = jnp.full((), jnp.inf, float)
    first = _Iterate(
        x=zero,
        last_x=infinity,
        last_value=infinity,
        slope=slope,
        left=-infinity,
        right=infinity,
        steps=zero,
        nearest=zero,
        gap=infinity,
    )
    last = jax.lax.while_loop(unfinished, advance, first)
    return Root(last.x, last.slope, jnp.abs(last.last_value) < tolerance, last.nearest, last.gap)
