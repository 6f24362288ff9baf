"""Arrays with a JSON description, on disk: atomic, versioned, and without pickles."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.files import atomic

FORMAT = 1
"""Raise it whenever the ansatz or `boltzmann.edges` changes: stored weights mean nothing without both."""


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an npz file."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, remedy: str) -> dict[str, NDArray]:
    """Read an npz file."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; {remedy}.") from None
    except (ValueError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged; {remedy}.") from None


def describe(facts: Mapping[str, Any]) -> str:
    """The facts as JSON, with the format's version."""
    return json.dumps({"format": FORMAT, **facts}, indent=1) + "\n"


def description(text: str, path: Path, remedy: str) -> dict[str, Any]:
    """The facts that `describe` wrote, if this version understands them."""
    try:
        facts = json.loads(text)
        version = int(facts.pop("format"))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        raise InputError(f"{path} is damaged; {remedy}.") from None
    if version != FORMAT:
        remedy = f"upgrade bayes-freezein, or {remedy}" if version > FORMAT else remedy
        raise InputError(f"{path} has format {version}, and this version reads format {FORMAT}; {remedy}.")
    return facts
