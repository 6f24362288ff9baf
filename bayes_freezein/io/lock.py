"""One writer for each output.

A command holds an output by the operating system's lock (flock) on a hidden file beside it or in it. The system
drops the lock when its holder dies, so a lock file that was left behind stops nobody. The holder deletes the file
before it lets go. A newcomer may have opened the file just before that, so it checks that the file it has locked
still has the name.
"""

import errno
import glob
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor

from bayes_freezein.errors import InputError
from bayes_freezein.io.files import PathLike, remove_scratch, writing

FOLDER_LOCK = ".bayes-freezein.lock"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""How a file system says that it has no locks, as Lustre and NFS do under some mount options."""


@contextmanager
def hold_file(path: PathLike, overwrite: bool) -> Iterator[Path]:
    """Be the only writer of a file, and yield the path to write: that of the file itself, if `path` is a link.

    Raises InputError if another writer holds it, if it cannot be written, or if it exists and not `overwrite`.
    """
    file = _located(path)
    if file.suffix.lower() != Path(path).suffix.lower():
        raise InputError(f"{path} leads to {file}, which has another ending; name that file, or another.")
    if not file.name:
        raise InputError(f"{path} is a folder; name a file.")
    with _locked(file.with_name(f".{file.name}.lock"), path):
        check_replaceable(file, overwrite)
        remove_scratch(file.parent, glob.escape(file.name))
        yield file


@contextmanager
def hold_folder(path: PathLike, files: Sequence[str] = (), subfolders: Iterable[str] = ()) -> Iterator[Path]:
    """Be the only writer of a folder's results, and yield its path. A new folder that stays empty is removed.

    What a killed writer left of `files`, which are glob patterns, is deleted. Each of `subfolders` is held likewise.
    Raises InputError if another writer holds it, or if it cannot be written.
    """
    folder = _located(path)
    with _locked(folder / FOLDER_LOCK, path), ExitStack() as held:
        for pattern in files:
            remove_scratch(folder, pattern)
        for name in subfolders:
            held.enter_context(hold_folder(folder / name, files))
        yield folder


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Refuse to replace a folder by a file, or a file unasked. Hold the file or its folder first."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; choose another name, or pass --overwrite.")


def _located(path: PathLike) -> Path:
    """The path without links or `..`. One that has none stays as the user spelt it, for messages."""
    real = Path(os.path.realpath(path))
    return Path(path) if real == Path(path).absolute() else real


@contextmanager
def _locked(lock_file: Path, output: PathLike) -> Iterator[None]:
    lock_file = lock_file.absolute()
    with ExitStack() as cleanup:
        with writing(output):
            new_folders = [folder for folder in lock_file.parents if not folder.exists()]
            cleanup.callback(_remove_empty, new_folders)
            nearest = lock_file.parents[len(new_folders)]
            if nearest.is_file():
                raise InputError(f"cannot write {output}: {nearest} is not a writable folder.")
            descriptor = None
            while descriptor is None:
                descriptor = _try_lock(lock_file, output)
        cleanup.callback(os.close, descriptor)
        cleanup.callback(_remove_lock_file, lock_file)
        yield


def _try_lock(lock_file: Path, output: PathLike) -> int | None:
    """The descriptor that holds the lock, or None if the last holder removed the file or its folder meanwhile."""
    with ExitStack() as cleanup:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(lock_file, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:
            if lock_file.parent.exists():
                raise
            return None
        cleanup.callback(os.close, descriptor)
        if not _lock(descriptor, output):
            raise InputError(f"{output} is being written by another command; wait for it, or choose another name.")
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), lock_file.stat()):
                cleanup.pop_all()
                return descriptor
    return None


def _lock(descriptor: int, output: PathLike) -> bool:
    """Whether the caller may go on. Without locks it may: a marker file in their place would outlive a killed job."""
    try:
        return lock_descriptor(descriptor, blocking=False)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    warnings.warn(f"the file system of {output} has no locks; start no other command on it meanwhile.", stacklevel=1)
    return True


def _remove_lock_file(lock_file: Path) -> None:
    with suppress(OSError):  # one that stays does no harm
        lock_file.unlink()


def _remove_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
