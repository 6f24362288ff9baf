import json
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from bayes_freezein import cli, progress
from bayes_freezein.cache import folder as cache_folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_compilation_cache(tmp_path_factory):
    """Keep compiled programs out of the user's cache, and share them with this worker's subprocesses."""
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("jax")))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


@pytest.fixture(autouse=True)
def forget_earlier_commands(monkeypatch):
    """A program that an earlier test stored would hide this one's patches, and a slow machine would add to stderr."""
    monkeypatch.setattr(cache_folder, "_folder", None)
    monkeypatch.setattr(progress, "FIRST_LINE", 1e6)


@pytest.fixture(autouse=True)
def release_compiled_programs():
    """Each compiled program holds memory maps, and XLA crashes once a process reaches Linux's limit of 65,530."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()


class Command:
    """The command line, run in this process and in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        status = cli.run([str(argument) for argument in arguments])
        return (status, *self.capsys.readouterr())

    def json(self, *arguments):
        status, out, err = self(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    def error(self, status, *arguments):
        found, out, err = self(*arguments)
        assert (found, out) == (status, ""), err
        assert 1 <= len(err.splitlines()) <= 2
        return err


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
