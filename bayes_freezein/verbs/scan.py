"""`scan`: `relic` or `solve` over a card's grids, in chunks that bound the memory and survive an interruption."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.cards import Card, CardLike, load_cards
from bayes_freezein.cards.card import joint_toml
from bayes_freezein.errors import InputError, unknown
from bayes_freezein.formatting import Printable
from bayes_freezein.io.files import PathLike, together
from bayes_freezein.io.job import Job, open_job
from bayes_freezein.io.lock import hold_file
from bayes_freezein.physics.constraints.built_in import in_order, meanings
from bayes_freezein.progress import progress
from bayes_freezein.report import scan_files
from bayes_freezein.report.figure_files import check_axes, hold_figure, save_figure
from bayes_freezein.report.scan_view import View
from bayes_freezein.verbs import options
from bayes_freezein.verbs.cluster import run_tasks
from bayes_freezein.verbs.options import NetworkLike, Settings
from bayes_freezein.verbs.scan_work import BAD_INPUT, BRANCHES, Work, column_names, flag_lists

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_POINTS = 100_000_000
MAX_CHUNK = 65_536
_PROFILE_CHUNK = 256  # each point takes some thousand solves
_SLOW_CHUNK = 8


@dataclass(frozen=True, repr=False)
class Scan(Printable):
    """A finished scan."""

    points: int
    failed: int
    path: Path | None
    cards: dict[str, Card]
    """By the name of their cosmology, which is empty for a single [cosmology]."""
    solved_for: str | None
    everywhere: tuple[str, ...]
    """The flags that are raised at every point that was solved."""
    has_second: bool
    """Whether the table holds a second solution."""
    least_chi2: float | None
    """Of a profile."""
    _table: "pd.DataFrame | None"

    def table(self) -> "pd.DataFrame":
        """One row per point, with the last grid varying fastest."""
        return scan_files.read(self.path) if self.path else self._table

    def plot(self, x: str | None = None, y: str | None = None) -> "Figure":
        """Lines over what experiments exclude, or the map over two grids. `x` and `y` are as for `scan`."""
        return View.of(self.cards, self.solved_for, x, y).plot(self.table())

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"points": self.points, "failed": self.failed, "path": self.path and str(self.path)}

    def __str__(self) -> str:
        failures = f"{self.failed:,} failed; the reason column says why" if self.failed else "none failed"
        best = "" if self.least_chi2 is None else f" The best has chi2 = {self.least_chi2:.2f}."
        meaning = meanings(next(iter(self.cards.values())).data.constraints)
        meaning["uv_sensitive"] += "; see the column uv_slope"
        meaning["second_solution"] += (
            f"; see the column second_{self.solved_for}" if self.has_second else "; --branches both finds it"
        )
        lines = [f"{self.points:,} points{f' in {self.path}' if self.path else ''}: {failures}.{best}"]
        return "\n".join(lines + [f"At every solved point, {flag}: {meaning[flag]}." for flag in self.everywhere])


def scan(
    card: CardLike,
    out: PathLike | None = None,
    *,
    for_: str | None = None,
    branches: str = "auto",
    profile: bool = False,
    set: Settings = None,
    solver: str = "auto",
    network: NetworkLike = None,
    tolerance: float | None = None,
    seed: int = 0,
    chunk: int | None = None,
    scheduler: str | None = None,
    plot: PathLike | None = None,
    x: str | None = None,
    y: str | None = None,
    overwrite: bool = False,
) -> Scan:
    """Solve at every combination of the card's grids, in each of its cosmologies.

    Args:
        card: A card with a list or a grid on at least one parameter.
        out: A .csv or .nc file. Without it the table stays in memory. Run an interrupted scan again to resume.
        for_: A parameter to set, at each point, to the value that gives the observed density.
        branches: Whether to find its second value too: "both", "first", or "auto" for where that is of interest.
        profile: Whether the parameters that have priors take their best fit, within the priors' ranges.
        set: Values that replace the card's, by name.
        solver: "auto", "quadrature", "ode", "bdf" or "pinn".
        network: A stored PINN, to use as the solver.
        tolerance: On ln omega_h2.
        seed: For a PINN's training and a profile's starts.
        chunk: The points between saves.
        scheduler: The address of a Dask scheduler to send the chunks to.
        plot: A .png, .pdf or .svg file to draw the result in.
        x: The quantity along that plot: a parameter that varies, or anything derived. By default, the first grid.
        y: The quantity up it. By default the solved parameter, or else omega_h2.
        overwrite: Whether to replace existing files.

    Returns:
        The scan. A point that failed has a reason in its table.

    Raises:
        InputError: If the card or an option is bad, or all points fail for the same bad input.
    """
    cards = load_cards(card, set, for_)
    card = next(iter(cards.values()))
    if profile:
        _check_profile(cards, for_, solver, network)
    _check_grids(cards, for_, profile)
    if out is not None and Path(out).suffix.lower() not in scan_files.SUFFIXES:
        raise InputError(f"{out} must end in {' or '.join(scan_files.SUFFIXES)}.")
    if branches not in BRANCHES:
        raise unknown("branches", branches, BRANCHES)
    if branches == "both" and not for_:
        raise InputError("--branches concerns the solutions of --for; name a parameter with that.")
    check_axes(plot, x, y)
    stored = options.open_network(network, solver, card.model)
    if stored is not None:
        for each in cards.values():
            stored.check(each.model, free=[*card.grids, for_] if for_ else card.grids)
    tolerance = options.check_tolerance(tolerance, card.model, stored)
    options.choose_solver(solver, stored)
    size = _chunk_size(chunk, card, is_slow=solver in ("bdf", "pinn") and network is None, is_solved=bool(for_))
    work = Work(cards, for_, branches, profile, solver, stored, tolerance, options.check_seed(seed), size)
    if work.points > MAX_POINTS:
        raise InputError(f"the grid has {work.points:,} points, above the limit of {MAX_POINTS:,}; split it.")
    view = None if plot is None else View.of(cards, for_, x, y)

    lock = nullcontext() if out is None else hold_file(out, overwrite)
    figure_lock = hold_figure(plot, overwrite)
    with figure_lock as figure_file, open_job(lock, ".resume", work.identity(), overwrite) as (file, job):
        tally = _compute(work, job, scheduler)
        load = partial(_load_chunk, work, job, tally.names(), tally.least_chi2)
        table = _write(work, load, file, figure_file, view if tally.failed < work.points else None)
    return Scan(
        points=work.points,
        failed=tally.failed,
        path=None if out is None else Path(out),
        cards=cards,
        solved_for=for_,
        everywhere=in_order(tally.everywhere or ()),
        has_second=scan_files.SECOND + "flags" in tally.names(),
        least_chi2=float(tally.least_chi2) if np.isfinite(tally.least_chi2) else None,
        _table=table if out is None else None,
    )


@dataclass
class _Tally:
    """What is known of a whole scan once each chunk has been seen."""

    failed: int = 0
    least_chi2: float = np.inf
    everywhere: set[str] | None = None
    bad_inputs: set[str] = field(default_factory=set)
    columns: dict[int, list[str]] = field(default_factory=dict)

    def add(self, chunk: int, saved: dict[str, NDArray]) -> None:
        """Count one chunk in."""
        self.failed += int(np.count_nonzero(saved["reason"]))
        self.least_chi2 = float(np.fmin.reduce(saved.get("chi2", []), initial=self.least_chi2))
        for flags in flag_lists(saved):
            self.everywhere = flags if self.everywhere is None else self.everywhere & flags
        self.bad_inputs.add(str(saved[BAD_INPUT]))
        self.columns[chunk] = column_names(saved)

    def names(self) -> list[str]:
        """The columns of any chunk, with those of a second solution and the reason last."""
        names = dict.fromkeys(name for chunk in sorted(self.columns) for name in self.columns[chunk])
        return sorted(names, key=lambda name: (name == "reason", name.startswith(scan_files.SECOND)))


def _compute(work: Work, job: Job, scheduler: str | None) -> _Tally:
    """Save the chunks that are missing. A scan whose points all fail for the same bad input is refused."""
    saved = [chunk for chunk in range(work.chunks) if job.has(str(chunk))]
    missing = sorted(set(range(work.chunks)) - set(saved))

    def chunks() -> Iterator[tuple[int, dict[str, NDArray]]]:
        yield from ((chunk, job.load(str(chunk))) for chunk in saved)
        for chunk, arrays in run_tasks(work, missing, scheduler):
            job.save(str(chunk), arrays)
            yield chunk, arrays

    tally = _Tally()
    with progress("scanning", work.chunks) as advance:
        for chunk, arrays in chunks():
            tally.add(chunk, arrays)
            advance(1)
    if len(tally.bad_inputs) == 1 and (message := tally.bad_inputs.pop()):
        job.remove()
        raise InputError(message)
    return tally


def _write(
    work: Work, load: Callable[[int], scan_files.Chunk], file: Path | None, figure_file: Path | None, view: View | None
) -> "pd.DataFrame | None":
    """Write the table and the plot, where named. Returns the table if it was built."""
    table = scan_files.table(map(load, range(work.chunks))) if figure_file or not file else None
    # An earlier plot would pass for this table's, even if there is nothing to draw.
    with together(replacing=[figure_file] if figure_file else []):
        if figure_file and view:
            save_figure(view.plot(table), figure_file)
        if file:
            scan_files.write(file, load, work.chunks, work.points, joint_toml(work.cards))
    return table


def _load_chunk(work: Work, job: Job, names: list[str], least_chi2: float, chunk: int) -> scan_files.Chunk:
    saved = job.load(str(chunk))
    if work.profile:
        saved["delta_chi2"] = saved["chi2"] - least_chi2
        names = [*names[:-1], "delta_chi2", names[-1]]
    return work.table(chunk, saved, names)


def _chunk_size(chunk: int | None, card: Card, is_slow: bool, is_solved: bool) -> int:
    if chunk is None:
        largest = MAX_CHUNK // 8 if is_solved else _PROFILE_CHUNK if card.priors else MAX_CHUNK
        points = math.prod(map(len, card.grids.values()))
        return _SLOW_CHUNK if is_slow else min(max(points // 16, 64), largest)
    if not 1 <= chunk <= 16 * MAX_CHUNK:
        raise InputError(f"a chunk must have 1 to {16 * MAX_CHUNK:,} points.")
    return chunk


def _check_grids(cards: dict[str, Card], for_: str | None, profile: bool) -> None:
    first = next(iter(cards.values()))
    for label, card in cards.items():
        if not profile:
            card.require_fixed("scan", grids=False, but=for_)
        if card.grid_digests() != first.grid_digests():
            raise InputError(
                f"the cosmologies of one scan need the same grids, but those of {label} differ; "
                "scan it alone, with --set cosmology=NAME."
            )
    if for_ in first.grids or not first.grids:
        raise InputError(f"a scan needs a list or grid on a parameter{f', and none on {for_}' if for_ else ''}.")
    for name in [*first.grids, *first.priors, for_]:
        if name in scan_files.RESERVED:
            raise InputError(f"a scan's table uses the name {name!r} itself; give the parameter another.")


def _check_profile(cards: dict[str, Card], for_: str | None, solver: str, network: NetworkLike) -> None:
    card, *others = cards.values()
    if for_ or solver != "auto" or network is not None:
        raise InputError(
            "--profile chooses the best fit and its solver itself; leave out --for, --solver and --network."
        )
    if others:
        raise InputError("--profile fits one cosmology; choose it with --set cosmology=NAME.")
    if not card.priors:
        raise InputError(
            '--profile needs a prior for each parameter to be fitted, as in mass = { prior = "log_uniform", low = 1, '
            "high = 1000 }. Its range is what counts."
        )
