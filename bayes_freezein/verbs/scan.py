"""`scan`: `relic` or `solve` over a card's grids, in chunks that bound the memory and survive an interruption."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.cards import Card, CardLike, load_card
from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.formatting import Printable
from bayes_freezein.io.files import PathLike, together
from bayes_freezein.io.job import Job, open_job
from bayes_freezein.io.lock import hold_file
from bayes_freezein.physics.constraints.built_in import in_order
from bayes_freezein.progress import progress
from bayes_freezein.report import scan_files
from bayes_freezein.solvers.inverse import RootProblem
from bayes_freezein.solvers.points import Points
from bayes_freezein.verbs import options
from bayes_freezein.verbs.cluster import run_tasks
from bayes_freezein.verbs.options import NetworkLike, Settings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from bayes_freezein.pinn import Network

MAX_POINTS = 100_000_000
MAX_PLOTTED = 10_000_000
MAX_CHUNK = 65_536
_PROFILE_CHUNK = 256  # each point takes some thousand solves
_SLOW_CHUNK = 8
_RESULT = "result of "
"""In a saved chunk, this precedes the names of the columns that only some models have."""


@dataclass(frozen=True, repr=False)
class Scan(Printable):
    """A finished scan."""

    points: int
    failed: int
    path: Path | None
    card: Card
    solved_for: str | None
    _table: "pd.DataFrame | None" = None
    least_chi2: float | None = None
    """Of a profile."""

    def table(self) -> "pd.DataFrame":
        """One row per point, with the last grid varying fastest."""
        return scan_files.read(self.path) if self.path else self._table

    def plot(self) -> "Figure":
        """The curve over one grid, or the map over two, with the observed density and the flagged regions."""
        from bayes_freezein.report.scan_plots import plot_scan

        _check_plottable(self.card)
        return plot_scan(self.table(), self.card, self.solved_for)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"points": self.points, "failed": self.failed, "path": self.path and str(self.path)}

    def __str__(self) -> str:
        failures = f"{self.failed:,} failed; the reason column says why" if self.failed else "none failed"
        best = "" if self.least_chi2 is None else f" The best has chi2 = {self.least_chi2:.2f}."
        return f"{self.points:,} points{f' in {self.path}' if self.path else ''}: {failures}.{best}"


def scan(
    card: CardLike,
    out: PathLike | None = None,
    *,
    for_: str | None = None,
    profile: bool = False,
    set: Settings = None,
    solver: str = "auto",
    network: NetworkLike = None,
    tolerance: float | None = None,
    seed: int = 0,
    chunk: int | None = None,
    scheduler: str | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
) -> Scan:
    """Solve at every combination of the card's grids; with `for_`, for that parameter.

    With `profile`, the parameters that have priors take their best fit at each point, within the priors' ranges.
    `out` is a .csv or .nc file; without it the table stays in memory. Run an interrupted scan again to resume.
    A point that fails gets a reason in the table. If all fail for the same bad input, that InputError is raised.
    """
    card = load_card(card, set, solve_for=for_)
    if profile:
        _check_profile(card, for_, solver, network)
    else:
        card.require_fixed("scan", grids=False, but=for_)
    if for_ in card.grids or not card.grids:
        raise InputError(f"a scan needs a list or grid on a parameter{f', and none on {for_}' if for_ else ''}.")
    for name in [*card.grids, *card.priors, for_]:
        if name in scan_files.RESERVED:
            raise InputError(f"a scan's table uses the name {name!r} itself; give the parameter another.")
    if out is not None and Path(out).suffix.lower() not in scan_files.SUFFIXES:
        raise InputError(f"{out} must end in {' or '.join(scan_files.SUFFIXES)}.")
    if (points := math.prod(map(len, card.grids.values()))) > MAX_POINTS:
        raise InputError(f"the grid has {points:,} points, above the limit of {MAX_POINTS:,}; split it.")
    if chunk is None:
        is_slow = solver in ("bdf", "pinn") and network is None
        largest = _PROFILE_CHUNK if profile else MAX_CHUNK // 8 if for_ else MAX_CHUNK
        chunk = _SLOW_CHUNK if is_slow else min(max(points // 16, 64), largest)
    if not 1 <= chunk <= 16 * MAX_CHUNK:
        raise InputError(f"a chunk must have 1 to {16 * MAX_CHUNK:,} points.")
    if plot is not None:
        _check_plottable(card)
    stored = options.open_network(network, solver, card.model)
    if stored is not None:
        stored.check(card.model, free=[*card.grids, for_] if for_ else card.grids)
    tolerance = options.check_tolerance(tolerance, card.model, stored)
    options.choose_solver(solver, stored)
    work = _Work(card, for_, profile, solver, stored, tolerance, options.check_seed(seed), points, -(-points // chunk))

    lock = nullcontext() if out is None else hold_file(out, overwrite)
    figure_lock = options.hold_figure(plot, overwrite)
    with figure_lock as figure_file, open_job(lock, ".resume", work.identity(), overwrite) as (file, job):
        failed, least_chi2 = _compute(work, job, scheduler)
        table = _write(work, partial(_load_chunk, work, job, least_chi2), file, figure_file, failed)
    best = float(least_chi2) if np.isfinite(least_chi2) else None
    if out is None:
        return Scan(points, failed, None, card, for_, table, best)
    return Scan(points, failed, Path(out), card, for_, None, best)


@dataclass(frozen=True)
class _Work:
    """All that a process needs to compute any chunk."""

    card: Card
    solve_for: str | None
    profile: bool
    solver: str
    network: "Network | None"
    tolerance: float
    seed: int
    points: int
    chunks: int

    def identity(self) -> dict[str, Any]:
        """All that decides the chunks, for a resumed scan to be compared with."""
        return self.card.fingerprint() | {
            "solve_for": self.solve_for,
            "solver": self.solver,
            "network": options.network_identity(self.network),
            "tolerance": self.tolerance,
            "seed": self.seed,
            "chunks": self.chunks,
            "profile": self.profile,
        }

    def values(self, chunk: int) -> dict[str, NDArray]:
        """The grids' values in one chunk."""
        flat = np.arange(self.points * chunk // self.chunks, self.points * (chunk + 1) // self.chunks)
        indices = np.unravel_index(flat, [len(grid) for grid in self.card.grids.values()])
        return {name: grid[index] for (name, grid), index in zip(self.card.grids.items(), indices, strict=True)}

    def __call__(self, chunk: int) -> dict[str, NDArray]:
        """One chunk's results, with each point's flags and failure as indices into `flag_lists` and `reasons`.

        `bad_input` is the message of the InputError that every point fails with, or empty if there is none.
        """
        card, values = self.card, self.values(chunk)
        solver = options.choose_solver(self.solver, self.network, self.seed)
        if name := self.solve_for:
            problem = RootProblem(card.model, name, card.log_observed, dict(values), self.tolerance)
            roots = problem.roots()
            found = problem.polish(solver, roots.value)
            values[name] = np.where(np.isnan(found), card.model.values()[name], found)
        if self.profile:
            from bayes_freezein.bayes.profile import best_fits

            fits = best_fits(card, values, self.tolerance, self.seed)
            values |= fits.values
        points = solver(card.model, values, self.tolerance, card.data.flags)
        if self.profile:
            points.results |= fits.values | {"chi2": fits.chi2}
        if name:
            missed = np.isnan(found) | ~(np.abs(points.log_omega_h2 - card.log_observed) <= self.tolerance)
            unreachable = NoResultError(f"no value of {name} gives omega_h2 = {card.data.omega_h2.value:g}.")
            points.failures.insert(0, (np.isnan(found) & ~np.isnan(roots.nearest_miss), unreachable))
            points.fail(missed, unreachable)
            points.flags["second_solution"] = roots.has_second
        points.fail(points.log_omega_h2 > 700, NoResultError("omega_h2 is too large for float64."))
        reason = np.zeros(len(points.error), np.uint8)
        for code, (where, _) in reversed(list(enumerate(points.failures, start=1))):
            reason[where] = code
        errors = [error for _, error in points.failures]
        shared = errors[reason[0] - 1] if reason[0] and np.all(reason == reason[0]) else None
        numbers = {"log_omega_h2": points.log_omega_h2, "error": points.error} | ({"value": found} if name else {})
        numbers |= {_RESULT + key: column for key, column in points.results.items()}
        flag_lists, flags = _flag_lists(points)
        return {key: np.where(reason, np.nan, column) for key, column in numbers.items()} | {
            "flags": flags,
            "flag_lists": flag_lists,
            "reason": reason,
            "reasons": np.array(["", *map(str, errors)]),
            "bad_input": np.array(str(shared) if isinstance(shared, InputError) else ""),
        }


def _flag_lists(points: Points) -> tuple[NDArray, NDArray]:
    """Each combination of flags that occurs, joined by semicolons, and each point's index into them."""
    lists, index, solved = [""], np.zeros(len(points.error), np.int32), ~points.failed
    for flag in in_order(points.flags):
        if (raised := points.flags[flag] & solved).any():
            before, which = np.unique(index[raised], return_inverse=True)
            index[raised] = len(lists) + which
            lists += [f"{lists[each]};{flag}".lstrip(";") for each in before]
    return np.array(lists), index


def _compute(work: _Work, job: Job, scheduler: str | None) -> tuple[int, float]:
    """Save the chunks that are missing, and return the number of failed points and a profile's least chi^2.

    A scan whose points all fail for the same bad input is refused.
    """
    failed, least_chi2, bad_inputs = 0, np.inf, set()
    saved = [chunk for chunk in range(work.chunks) if job.has(str(chunk))]
    missing = sorted(set(range(work.chunks)) - set(saved))

    def chunks() -> Iterator[dict[str, NDArray]]:
        yield from (job.load(str(chunk)) for chunk in saved)
        for chunk, arrays in run_tasks(work, missing, scheduler):
            job.save(str(chunk), arrays)
            yield arrays

    with progress("scanning", work.chunks) as advance:
        for arrays in chunks():
            failed += int(np.count_nonzero(arrays["reason"]))
            if work.profile:
                least_chi2 = np.fmin.reduce(arrays[_RESULT + "chi2"], initial=least_chi2)
            bad_inputs.add(str(arrays["bad_input"]))
            advance(1)
    if len(bad_inputs) == 1 and (message := bad_inputs.pop()):
        job.remove()
        raise InputError(message)
    return failed, least_chi2


def _write(
    work: _Work, load: Callable[[int], scan_files.Chunk], file: Path | None, figure_file: Path | None, failed: int
) -> "pd.DataFrame | None":
    """Write the table and the plot, where named. Returns the table if it was built."""
    table = scan_files.table(map(load, range(work.chunks))) if figure_file or not file else None
    # An earlier plot would pass for this table's, even if there is nothing to draw.
    with together(replacing=[figure_file] if figure_file else []):
        if figure_file and failed < work.points:
            from bayes_freezein.report.scan_plots import plot_scan

            options.save_figure(plot_scan(table, work.card, work.solve_for), figure_file)
        if file:
            scan_files.write(file, load, work.chunks, work.points, work.card)
    return table


def _load_chunk(work: _Work, job: Job, least_chi2: float, chunk: int) -> scan_files.Chunk:
    arrays = job.load(str(chunk))
    del arrays["bad_input"]
    solved = {work.solve_for: arrays.pop("value")} if work.solve_for else {}
    results = {key.removeprefix(_RESULT): arrays.pop(key) for key in list(arrays) if key.startswith(_RESULT)}
    if work.profile:
        solved = {name: results.pop(name) for name in work.card.priors}
        results["delta_chi2"] = results["chi2"] - least_chi2
    return scan_files.Chunk(work.values(chunk) | solved, results, **arrays)


def _check_profile(card: Card, for_: str | None, solver: str, network: NetworkLike) -> None:
    if for_ or solver != "auto" or network is not None:
        raise InputError(
            "--profile chooses the best fit and its solver itself; leave out --for, --solver and --network."
        )
    if not card.priors:
        raise InputError(
            '--profile needs a prior for each parameter to be fitted, as in mass = { prior = "log_uniform", low = 1, '
            "high = 1000 }. Its range is what counts."
        )


def _check_plottable(card: Card) -> None:
    sizes = [len(grid) for grid in card.grids.values() if len(grid) > 1]
    if not 1 <= len(sizes) <= 2 or math.prod(sizes) > MAX_PLOTTED:
        raise InputError(f"a scan's plot needs one or two grids, with at most {MAX_PLOTTED:,} points in all.")
