"""Reading users' text, and writing results so that nothing is lost or half written."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.errors import InputError

PathLike = str | os.PathLike[str]
MAX_TEXT_BYTES = 64 * 2**20


def read_text(path: PathLike) -> str:
    """A card or a table as text."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB.")
    return text


def claim(path: PathLike, overwrite: bool = False) -> Path:
    """Check, before any work is done, that a file can be written at `path` and replaces nothing unasked."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; choose another name, or pass --overwrite.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder.")
    return path


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A scratch path, with the same suffix, that becomes `path` only if the block succeeds."""
    path = Path(path)
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from None
    finally:
        if scratch.exists():
            scratch.unlink()


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode())


def check_format(path: PathLike, version: int, newest: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if version > newest:
        raise InputError(f"{path} has format version {version}, from a newer release; upgrade bayes-freezein.")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an npz file atomically, without pickles."""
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
