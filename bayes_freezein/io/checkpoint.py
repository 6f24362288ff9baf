"""The folder in which a long job keeps its progress, so that running it again carries on."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.formatting import difference
from bayes_freezein.io.files import read_arrays, write_arrays, write_text, writing
from bayes_freezein.provenance import versions

FORMAT_VERSION = 1


class Checkpoint:
    """Named sets of arrays that belong to one job. Whoever opens one must hold the lock on the job's output.

    `job` is a flat description of all that decides the result. The progress of another job, or of another release,
    is refused with an InputError, or with `overwrite` discarded. No failure removes progress: only `remove` does.
    """

    def __init__(self, folder: Path, job: Mapping[str, Any], overwrite: bool = False) -> None:
        self.folder = folder
        self._manifest = folder / "job.json"
        self._description = json.dumps(
            {"format_version": FORMAT_VERSION, "bayes-freezein": versions()["bayes-freezein"], **job}, indent=1
        )
        if self._manifest.exists():
            changes = self._changes()
            if not changes:
                return
            if not overwrite:
                raise InputError(
                    f"{folder} holds an interrupted run that differs from this one: {changes}.\n"
                    "Undo the change to resume it, or pass --overwrite to start again."
                )
        self.remove()
        try:
            write_text(self._manifest, self._description)
        except InputError:
            self.remove()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """A description with no progress would only stand in the way of the next job."""
        with suppress(OSError):
            if list(self.folder.iterdir()) == [self._manifest]:
                self.remove()

    def has(self, name: str) -> bool:
        """Whether arrays were saved under this name."""
        return (self.folder / f"{name}.npz").exists()

    def save(self, name: str, arrays: Mapping[str, Any]) -> None:
        """Save atomically."""
        write_arrays(self.folder / f"{name}.npz", arrays)

    def load(self, name: str) -> dict[str, NDArray]:
        """What was saved."""
        return read_arrays(self.folder / f"{name}.npz", "delete it and run again")

    def remove(self) -> None:
        """Delete the folder. The description goes first, and what is found without one is never used."""
        with writing(self.folder), suppress(FileNotFoundError):
            self._manifest.unlink(missing_ok=True)
            shutil.rmtree(self.folder)

    def _changes(self) -> str:
        """How this job differs from the stored one, in words; empty if it does not."""
        current = json.loads(self._description)
        try:
            stored = dict(json.loads(self._manifest.read_bytes()))
        except (ValueError, TypeError):
            return "its description is damaged"
        release = stored.get("bayes-freezein", "an earlier release")
        if release != current["bayes-freezein"]:
            return f"bayes-freezein was {release} and is now {current['bayes-freezein']}"
        return difference(stored, current)
