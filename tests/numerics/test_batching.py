"""Evaluating many points. A GPU's layout of them is run on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from numpy.testing import assert_allclose

import bayes_freezein as bf
from bayes_freezein.numerics import batching
from bayes_freezein.numerics.batching import map_in_blocks


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(batching, "on_gpu", lambda: True)


def lanes_of(function, points, lanes):
    """How many points reach the function together."""

    def with_lanes(x):
        def count(xs):
            return np.full(xs.shape, float(xs.size))

        return function(x), jax.pure_callback(count, x, x, vmap_method="expand_dims")

    return set(map_in_blocks(Partial(with_lanes), np.ones(points), lanes)[1])


@pytest.mark.parametrize("points", [1, 300, 2 * batching._LARGE_BLOCK + 1])
def test_each_point_gets_its_own_result(as_on_a_gpu, points):
    x = np.arange(1.0, points + 1)
    assert_allclose(map_in_blocks(Partial(jnp.multiply, 3.0), x), 3 * x)


@pytest.mark.parametrize(("asked", "given"), [(None, batching._LARGE_BLOCK), (1, batching._LARGE_BLOCK), (16, 16)])
def test_a_cheap_function_takes_a_whole_block_unless_several_lanes_are_asked_for(as_on_a_gpu, asked, given):
    assert lanes_of(jnp.sin, 10, asked) == {given}


@pytest.mark.parametrize(("entries", "lanes"), [(100, 8), (2000, 1)])
def test_a_large_array_within_a_loop_narrows_the_lanes(as_on_a_gpu, monkeypatch, entries, lanes):
    def dear(x):
        return jax.lax.fori_loop(0, 2, lambda _, x: jnp.sin(x * np.arange(entries)).sum(), x)

    monkeypatch.setattr(batching, "_GPU_ARRAY", 1000)
    assert lanes_of(dear, 10, None) == {lanes}


def test_a_model_gives_the_same_densities_as_in_the_cpus_layout(as_on_a_gpu, monkeypatch):
    decay = {"kind": "decay", "parent_mass": 1e3, "width": 1e-22, "statistics": "bose"}
    card = {"dark_matter": {"mass": 100.0}, "production": decay, "cosmology": {"kind": "standard", "T_reheat": 1e5}}
    points = {"mass": [1.0, 10.0, 100.0]}
    wide = bf.relic_points(card, points)
    monkeypatch.setattr(batching, "on_gpu", lambda: False)
    assert not wide.failed.any()
    assert_allclose(wide.log_omega_h2, bf.relic_points(card, points).log_omega_h2, rtol=1e-12)


def test_distinct_points_restore_all_the_points():
    columns = {"a": np.array([2.0, 1.0, 2.0, 2.0]), "b": np.array([[0, 1], [0, 1], [0, 1], [0, 2]])}
    firsts, each = batching.distinct(columns)
    assert sorted(firsts) == [0, 1, 3] and firsts[each].tolist() == [0, 1, 0, 3]
