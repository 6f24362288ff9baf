"""Running the methods of `infer` and `compare` so that none that has finished is lost.

Each method of each card has a checkpoint of its own, which receives its posterior. The output folder is written
from the checkpoints in one step, when all methods have been tried. If some failed, it receives those that
finished, unless they would replace an earlier run. The checkpoints then stay: they tell the next command that
these results are its own, and what they depend on.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bayes_freezein.bayes import folders
from bayes_freezein.bayes.analysis import Analysis
from bayes_freezein.bayes.posterior import Posterior
from bayes_freezein.bayes.results import Run
from bayes_freezein.cards.schema import METHODS
from bayes_freezein.errors import FreezeInError
from bayes_freezein.io.checkpoint import Checkpoint
from bayes_freezein.io.files import WriteError, holds, together, write_bytes, write_text
from bayes_freezein.progress import progress
from bayes_freezein.verbs.cluster import run_tasks

_FREE_TO_CHANGE = {
    "bayesian-pinn": {"methods", "max_draws", "ess", "solver", "network"},
    "svi": {"methods", "max_draws", "lambda_kl", "joint", "preset"},
    "nuts": {"methods", "max_draws", "lambda_kl", "joint", "preset"},
}
"""The settings that each method does not read, and `max_draws`, which says when NUTS gives up."""


@dataclass
class Job:
    """One card's methods. `label` names it in a comparison."""

    analysis: Analysis
    label: str = ""
    posteriors: dict[str, Posterior] = field(default_factory=dict)
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    """Empty if the job has no output folder."""

    def resume(self, resume: Path, identity: Mapping[str, Any], overwrite: bool, stack: ExitStack) -> None:
        """Open the checkpoints under `resume` until `stack` closes, and load the posteriors that they hold.

        `identity` describes all that decides the draws. A method that finished earlier stays part of the run even
        if it is no longer asked for, unless `overwrite`.
        """
        for method in METHODS:
            kept = resume / (f"{self.label}.{method}" if self.label else method) / f"{method}.nc"
            if method not in self.analysis.card.inference.methods and (overwrite or not kept.exists()):
                continue
            description = {key: value for key, value in identity.items() if key not in _FREE_TO_CHANGE[method]}
            self.checkpoints[method] = stack.enter_context(Checkpoint(kept.parent, description, overwrite))
            if kept.exists():
                self.posteriors[method] = Posterior.load(kept)

    def keep(self, method: str, posterior: Posterior) -> None:
        """Take a finished method's posterior."""
        if self.checkpoints:
            posterior.save(self._kept_file(method))
        self.posteriors[method] = posterior

    def run(self) -> Run:
        """The posteriors, in the card's order."""
        order = [*self.analysis.card.inference.methods, *self.posteriors]
        return Run({method: self.posteriors[method] for method in order})

    def write(self, out: Path) -> None:
        """Copy the finished methods into this job's part of the output folder, and add the card."""
        for method in self.posteriors:
            kept = self._kept_file(method)
            write_bytes(out / self.label / kept.name, kept.read_bytes())
        write_text(out / self.label / folders.CARD_FILE, self.analysis.card.toml())

    def earlier_results(self, out: Path) -> list[Path]:
        """The results in this job's part of the output folder that are not its own."""
        folder = out / self.label
        kept = [self._kept_file(method) for method in self.posteriors]
        own = [path.name for path in kept if holds(folder / path.name, path.read_bytes())]
        if own:
            own += [folders.CARD_FILE, folders.REPORT_FILE]
        return [path for path in folders.results_in(folder) if path.name not in own]

    def _kept_file(self, method: str) -> Path:
        return self.checkpoints[method].folder / f"{method}.nc"


def run_jobs(jobs: Sequence[Job], scheduler: str | None = None) -> FreezeInError | None:
    """Run the methods that have not finished, here or at the Dask `scheduler`, and return the first failure.

    Jobs with checkpoints go on after a failure, since what finishes can be stored. Others raise it at once.
    """
    by_label = {job.label: job for job in jobs}
    tasks = [
        # Workers need no shared file system, so only a local method saves its steps.
        _Task(job.label, job.analysis, method, None if scheduler else job.checkpoints.get(method))
        for job in jobs
        for method in job.analysis.card.inference.methods
        if method not in job.posteriors
    ]
    failures = []
    with progress("inferring", len(tasks)) as advance:
        for task, outcome in run_tasks(_attempt, tasks, scheduler):
            job = by_label[task.label]
            if isinstance(outcome, Posterior):
                job.keep(task.method, outcome)
            elif job.checkpoints:
                # The same settings would fail again, and the checkpoint would refuse mended ones.
                job.checkpoints[task.method].remove()
                failures.append(outcome)
            else:
                raise outcome
            advance(1)
    return failures[0] if failures else None


def store_finished(jobs: Sequence[Job], out: Path, failure: FreezeInError, earlier: Sequence[Path]) -> FreezeInError:
    """After a `failure`, store what did finish unless `out` holds `earlier` results. Returns the error to raise."""
    jobs = [job for job in jobs if job.posteriors]
    if not jobs:
        return failure
    if earlier:
        kept = ", ".join(str(job.checkpoints[method].folder) for job in jobs for method in job.posteriors)
        note = f"What finished is kept in {kept}, and the earlier results are untouched. Mend this and run again."
        return type(failure)(f"{failure}\n{note}")
    with together(folders.outdated([out / job.label for job in jobs], overwrite=False)):
        for job in jobs:
            job.write(out)
    stored = ", ".join(str(out / job.label / f"{method}.nc") for job in jobs for method in job.posteriors)
    note = (
        f"What finished is stored in {stored}. Mend this and run again; "
        "a change that alters a stored result, such as another prior, needs another --out or --overwrite."
    )
    return type(failure)(f"{failure}\n{note}")


def blamed(label: str, error: FreezeInError) -> FreezeInError:
    """The error, with the label of the card that it belongs to."""
    return type(error)(f"{label}: {error}") if label else error


class _Task(NamedTuple):
    label: str
    analysis: Analysis
    method: str
    checkpoint: Checkpoint | None


def _attempt(task: _Task) -> Posterior | FreezeInError:
    """One method's posterior, or why there is none. A failure to write is not the method's, and stops the job."""
    try:
        return task.analysis.run(task.method, task.checkpoint)
    except WriteError:
        raise
    except FreezeInError as error:
        return blamed(task.label, error)
