"""Importing the package gives this process float64, and leaves the processes that it starts alone."""

import os
import subprocess
import sys

import pytest

REPORT = "import jax.numpy; print(jax.numpy.ones(1).dtype)"


def printed_by(code, **environment):
    """What a new interpreter prints. It inherits none of the variables that this one's libraries have set."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH", "PYTHONPATH") if name in os.environ}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=kept | environment, capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("imports", ["import bayes_freezein, jax", "import jax, bayes_freezein"])
def test_jax_is_in_float64_whichever_is_imported_first(imports):
    assert printed_by(f"{imports}; {REPORT}", JAX_ENABLE_X64="0") == ["float64"]


def test_importing_sets_no_environment_variable():
    code = "import os; before = dict(os.environ); import bayes_freezein.cli; print(dict(os.environ) == before)"
    assert printed_by(code) == ["True"]


@pytest.mark.slow
def test_a_child_process_keeps_float32_after_the_package_is_used():
    use = "import subprocess, sys, bayes_freezein as bf; bf.enable_cache(); bf.relic()"
    assert printed_by(f"{use}; subprocess.run([sys.executable, '-c', {REPORT!r}])") == ["float32"]
