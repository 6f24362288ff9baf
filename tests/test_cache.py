"""What one process leaves on disk serves the next, and never serves another program."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import decay, paper, write
from jax.tree_util import Partial

import bayes_freezein as bf
from bayes_freezein.cache import folder, signature
from bayes_freezein.cache.signature import UnknownCodeError
from bayes_freezein.cache.traced import cached_jit
from bayes_freezein.solvers.interface import Solution
from bayes_freezein.solvers.quadrature import Gauss, Quadrature

RESULTS = {(1, "a key"): [Solution(0, None), (0,)], (2, ""): {}}


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Runs a function as a new process would, and counts how often it is traced."""
    monkeypatch.setattr(folder, "_folder", tmp_path)

    def multiples(x, settings):
        run.traces += 1
        return jax.tree.map(lambda _: x * len(settings), RESULTS)

    def run(x, settings="ab"):
        return cached_jit(multiples, static_argnums=1)(x, settings)

    run.traces = 0
    return run


def test_a_program_is_traced_once_for_each_signature(program):
    for _ in range(2):
        assert program(2.0) == jax.tree.map(lambda _: 4.0, RESULTS)
        assert program(2.0, "abc") == jax.tree.map(lambda _: 6.0, RESULTS)
        assert program(np.ones(3))[1, "a key"][0].log_yields.tolist() == [2, 2, 2]
    assert program.traces == 3


@pytest.mark.parametrize("damage", [lambda _: b"", lambda old: old[:-9], lambda old: old[:-20] + bytes(4) + old[-16:]])
def test_a_damaged_program_is_replaced(program, tmp_path, damage):
    expected = program(2.0)
    [entry] = (tmp_path / "traced").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert program(2.0) == expected and program(2.0) == expected and program.traces == 2


def test_a_folder_that_cannot_be_written_costs_only_time(program, tmp_path):
    (tmp_path / "traced").write_text("a file")
    assert program(2.0) == program(2.0) and program.traces == 2


def test_nothing_is_kept_once_the_source_has_been_edited(program, tmp_path, monkeypatch):
    monkeypatch.setattr(signature, "IMPORTED", 0.0)
    program(2.0)
    assert not list(tmp_path.iterdir())


def test_other_source_or_settings_get_other_programs(program, monkeypatch):
    program(2.0)
    with jax.threefry_partitionable(False):
        program(2.0)
    monkeypatch.setattr(signature, "_software", lambda: "another release")
    program(2.0)
    assert program.traces == 3


def signature_of(arguments):
    found = []
    jax.eval_shape(lambda traced: found.append(signature.signature(signature_of, traced)), arguments)
    return found[0]


def test_a_signature_follows_all_that_is_static_and_no_value():
    def model(card):
        return bf.load_card(card).model

    assert signature_of(model(decay())) == signature_of(model(decay(mass=2.0, width=1e-20)))
    different = [
        *map(model, [decay(), decay(statistics="bose"), decay({"T_reheat": 1e3}), decay({"eos": 100.0}), paper()]),
        *[Quadrature(0), Quadrature(1), Gauss(0)],
        *[Partial(bf.Model.derived), Partial(bf.Model.observables), Partial(partial(bf.Model.replace, values={}))],
        *[1.0, 1, np.ones(1), np.ones(2), {"a": 1.0}, {"b": 1.0}, [1.0], (1.0,), None],
    ]
    assert len(set(map(signature_of, different))) == len(different)


class OwnCosmology(bf.Cosmology):
    def log_hubble_ratio(self, T, model):
        return 0.0


@pytest.mark.parametrize("own", [OwnCosmology(), Partial(lambda T: T), Partial(jax.grad(jnp.sin)), Partial(decay)])
def test_a_users_code_has_no_signature(own):
    with pytest.raises(UnknownCodeError):
        signature_of(own)


def test_a_command_repairs_a_damaged_cache(tmp_path):
    def run():
        command = [sys.executable, "-m", "bayes_freezein", "relic", write(paper(), tmp_path / "card.toml"), "--json"]
        settings = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
        return done.stdout, done.stderr

    def entries():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*") if path.is_file()}

    first, written = run(), entries()
    assert {path.parent.name for path in written} == {"cache", "traced"}
    for path in written:
        path.write_bytes(path.read_bytes()[:100])
    assert run() == first
    repaired = entries()
    assert repaired.keys() == written.keys() and all(path.stat().st_size > 100 for path in repaired)
    assert run() == first and entries() == repaired
