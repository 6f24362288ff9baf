"""The folder in which a long job keeps its progress, so that running it again carries on."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from bayes_freezein.errors import FreezeInError, InputError, InterruptedJobError
from bayes_freezein.files import read_arrays, write_arrays, write_text
from bayes_freezein.physics.fingerprint import difference

FORMAT_VERSION = 1


class Checkpoint:
    """Named sets of arrays that belong to one job. `job` describes it; another job may not take over."""

    def __init__(self, folder: Path, job: Mapping[str, Any], overwrite: bool = False) -> None:
        self.folder, manifest = folder, folder / "job.json"
        job = json.loads(json.dumps({"format_version": FORMAT_VERSION, **job}))
        try:
            changes = difference(json.loads(manifest.read_bytes()), job) if manifest.exists() else ""
        except ValueError:
            changes = "its description is damaged"
        if changes and not overwrite:
            raise InputError(
                f"{folder} holds an interrupted run that differs from this one: {changes}.\n"
                "Undo the change to resume it, or pass --overwrite to start again."
            )
        if changes:
            self.remove()
        write_text(manifest, json.dumps(job, indent=1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """A job that was refused would be refused again, so only an interrupted one is worth resuming."""
        if isinstance(error, FreezeInError) and not isinstance(error, InterruptedJobError):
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
        """Delete the folder, once its work is stored elsewhere."""
        shutil.rmtree(self.folder, ignore_errors=True)
