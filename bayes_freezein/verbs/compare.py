"""`compare`: `infer` for several models or cosmologies, side by side."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, cast

from bayes_freezein.bayes.analysis import Analysis
from bayes_freezein.bayes.likelihood import ExtraTerm
from bayes_freezein.bayes.results import COMPARISON_FILE, Comparison, Run, load_run
from bayes_freezein.cards import CardLike, load_card
from bayes_freezein.cards.schema import METHODS
from bayes_freezein.checkpoint import Checkpoint
from bayes_freezein.errors import FreezeInError, InputError
from bayes_freezein.files import PathLike
from bayes_freezein.progress import progress
from bayes_freezein.report.page import write_report
from bayes_freezein.verbs.cluster import run_tasks
from bayes_freezein.verbs.folders import RESUME, claim_folder, remove_stale
from bayes_freezein.verbs.infer import identity, merge, prepare, run_methods
from bayes_freezein.verbs.init import starter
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
    methods, against the Standard one.
    """
    defaults = {} if cards else {"methods": list(METHODS)}
    settings = merge(defaults, set, methods=methods, solver=solver, chains=chains, draws=draws)
    labelled = _labelled(cards) if cards else _paper_cards(settings)
    analyses = {}
    for label, card in labelled.items():
        with _blaming(label):
            analyses[label] = prepare(card, settings, None, likelihood, tolerance, seed, preset)

    reference = next(iter(analyses)) if cards else "Standard"
    if out is None:
        return Comparison(_run_all(analyses, {}, scheduler), reference)

    folder = claim_folder(out, overwrite)
    for label in analyses:
        claim_folder(folder / label, overwrite)
    kept = {label: Checkpoint(folder / RESUME / label, identity(each), overwrite) for label, each in analyses.items()}
    comparison = Comparison(_run_all(analyses, kept, scheduler), reference)
    comparison.save(folder)
    if overwrite:
        remove_stale(folder, [COMPARISON_FILE])
        for label, run in comparison.runs.items():
            remove_stale(folder / label, run.files)
    shutil.rmtree(folder / RESUME)
    write_report(folder)
    return comparison


def _run_all(analyses: dict[str, Analysis], kept: dict[str, Checkpoint], scheduler: str | None) -> dict[str, Run]:
    """Each label's run. Those that finish are kept, even if another fails and its card is then mended."""
    runs = {label: load_run(checkpoint.folder) for label, checkpoint in kept.items() if checkpoint.has("finished")}
    missing = [item for item in analyses.items() if item[0] not in runs]
    try:
        with progress("comparing", len(missing)) as advance:
            for (label, _), run in run_tasks(_run, missing, scheduler):
                if kept:
                    run.save(kept[label].folder)
                    kept[label].save("finished", {})
                runs[label] = run
                advance(1)
    except FreezeInError:
        for label in kept.keys() - runs.keys():
            kept[label].remove()
        raise
    return {label: cast(Run, runs[label]) for label in analyses}


def _run(item: tuple[str, Analysis]) -> Run:
    with _blaming(item[0]):
        return run_methods(item[1])


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    """Say which card a failure belongs to."""
    try:
        yield
    except FreezeInError as error:
        raise type(error)(f"{label}: {error}") from None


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
