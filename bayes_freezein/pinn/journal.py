"""Resuming a training. It is deterministic, so a resumed run replays the finished fits and goes on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from bayes_freezein.errors import InputError
from bayes_freezein.io.files import PathLike
from bayes_freezein.io.job import Job, open_job
from bayes_freezein.io.lock import hold_folder
from bayes_freezein.pinn.perceptron import Weights

RESUME = "network.resume"


@dataclass
class Journal:
    """Numbers the fits of a training, and saves each in `job`. Without a job it keeps nothing."""

    job: Job | None = None
    count: int = 0

    def recall(self, fit: Callable[[], tuple[Weights, int]], like: Weights) -> tuple[Weights, int]:
        """The next fit's weights, in the structure of `like`, and its steps: as saved, or else from calling `fit`."""
        self.count += 1
        name = f"fit-{self.count}"
        if self.job and self.job.has(name):
            *leaves, saved_steps = self.job.load(name).values()
            return jax.tree.unflatten(jax.tree.structure(like), leaves), int(saved_steps)
        weights, steps = fit()
        if self.job and steps:  # a fit without steps costs nothing to repeat
            numbered = {str(index): leaf for index, leaf in enumerate(jax.tree.leaves(weights))}
            self.job.save(name, numbered | {"steps": steps})
        return weights, steps


@contextmanager
def open_journal(checkpoint: PathLike | Job | None, description: Mapping[str, Any]) -> Iterator[Journal]:
    """The journal for `train`'s `checkpoint`. A path is a folder for the training with this `description` alone."""
    if checkpoint is None or isinstance(checkpoint, Job):
        yield Journal(checkpoint)
    elif Path(checkpoint).is_file():
        raise InputError(f"{checkpoint} is a file, but a checkpoint is a folder; delete it, or choose another name.")
    else:
        with open_job(hold_folder(checkpoint), RESUME, description, overwrite=False, keep=True) as (_, job):
            yield Journal(job)
