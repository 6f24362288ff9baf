"""`compare`: `infer` for several models or cosmologies, side by side."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

from bayes_freezein.bayes import folders
from bayes_freezein.bayes.likelihood import ExtraTerm
from bayes_freezein.bayes.results import Comparison, comparison_index
from bayes_freezein.cards import CardLike, load_card
from bayes_freezein.cards.schema import METHODS
from bayes_freezein.errors import FreezeInError, InputError
from bayes_freezein.io.checkpoint import Checkpoint
from bayes_freezein.io.files import PathLike, holds, together, write_text
from bayes_freezein.report.page import write_held_report
from bayes_freezein.verbs.infer import identity, merge, prepare
from bayes_freezein.verbs.init import starter
from bayes_freezein.verbs.jobs import Job, blamed, run_jobs, store_finished
from bayes_freezein.verbs.options import Settings

PAPER_COSMOLOGIES = {"Gauss-Bonnet": -2 / 3, "Standard": 0.0, "Randall-Sundrum": 2.0}


def compare(
    cards: Sequence[CardLike] | Mapping[str, CardLike] | None = None,
    out: PathLike | None = None,
    *,
    set: Settings = None,
    methods: str | Sequence[str] | None = None,
    solver: str | None = None,
    chains: int | None = None,
    draws: int | None = None,
    likelihood: ExtraTerm | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    preset: str = "fast",
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Infer each card, given as a list or by label, and with `out` write each run and a report there.

    Bayes factors are against the first card. With no cards, the paper's three cosmologies run by all three
    methods, against the Standard one. If a card or a method fails, the others still run and are stored in `out`
    before its error is raised.
    """
    defaults = {} if cards else {"methods": list(METHODS)}
    settings = merge(defaults, set, methods=methods, solver=solver, chains=chains, draws=draws)
    labelled = _labelled(cards) if cards else _paper_cards(settings)
    jobs = []
    for label, card in labelled.items():
        try:
            jobs.append(Job(prepare(card, settings, None, likelihood, tolerance, seed, preset), label))
        except FreezeInError as error:
            raise blamed(label, error) from None

    reference = jobs[0].label if cards else "Standard"
    if out is None:
        run_jobs(jobs, scheduler)
    else:
        _run_in_folder(jobs, reference, out, scheduler, overwrite)
    return Comparison({job.label: job.run() for job in jobs}, reference)


def _run_in_folder(jobs: list[Job], reference: str, out: PathLike, scheduler: str | None, overwrite: bool) -> None:
    """Finish the jobs, and write their runs, the list of them and the report."""
    labels = [job.label for job in jobs]
    index = comparison_index(labels, reference)
    with ExitStack() as stack:
        folder = stack.enter_context(folders.hold_results(out, labels))
        checkpoint = stack.enter_context(Checkpoint(folder / folders.RESUME, {"the command": "compare"}, overwrite))
        for job in jobs:
            job.resume(checkpoint.folder, identity(job.analysis), overwrite, stack)
        folders.check_results_replaceable(_earlier_results(jobs, folder, index), overwrite)
        if failure := run_jobs(jobs, scheduler):
            raise store_finished(jobs, folder, failure, _earlier_results(jobs, folder, index))
        with together(folders.outdated([folder, *(folder / label for label in labels)], overwrite)):
            for job in jobs:
                job.write(folder)
            write_text(folder / folders.COMPARISON_FILE, index)
        write_held_report(folder)
        checkpoint.remove()


def _earlier_results(jobs: list[Job], folder: Path, index: str) -> list[Path]:
    """The results in the folder that are not this comparison's, which may have stopped at its very last step."""
    in_runs = [path for job in jobs for path in job.earlier_results(folder)]
    own_index = holds(folder / folders.COMPARISON_FILE, index.encode())
    if own_index and all(job.posteriors for job in jobs) and not in_runs:
        return []
    return folders.results_in(folder) + in_runs


def _paper_cards(settings: Mapping[str, Any]) -> dict[str, CardLike]:
    if {"gamma", "kind"} & {name.rpartition(".")[2] for name in settings}:
        raise InputError("with no cards, compare sets the kinds and gamma itself; give cards to compare others.")
    return {label: load_card(starter("paper"), {"gamma": gamma}) for label, gamma in PAPER_COSMOLOGIES.items()}


def _labelled(cards: Any) -> dict[str, CardLike]:
    """The cards by label: their files' names, made unique by a number."""
    if isinstance(cards, Mapping):
        for label in cards:
            if not isinstance(label, str) or not label.strip(". ") or re.search(r"[/\\\0]|^\.", label):
                raise InputError(f"the label {label!r} cannot name a folder; use no slash and no leading dot.")
        return dict(cards)
    labelled: dict[str, CardLike] = {}
    for card in [cards] if isinstance(cards, str | os.PathLike) else cards:
        stem = (Path(card).stem if isinstance(card, str | os.PathLike) else getattr(card, "label", "")).lstrip(
            "."
        ) or "model"
        taken = {label.casefold() for label in labelled}
        labelled[next(label for n in count(1) if (label := stem + f"-{n}" * (n > 1)).casefold() not in taken)] = card
    return labelled
