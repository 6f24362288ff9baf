"""The root searches, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from hypothesis import given
from hypothesis import strategies as st

from bayes_freezein.numerics.roots import crossings, newton, refine, search, secant

GRID = np.linspace(-10, 10, 21) + 1 / np.pi


def square_minus(*constants):
    return lambda x, rows: x**2 - np.array(constants)[rows]


def test_a_root_on_an_edge_counts_once_and_rounding_or_nan_not_at_all():
    values = np.array([[-1, 0, 1], [0, 1, -1], [1e-15, -1e-15, 0], [-1, np.nan, 1]])
    assert crossings(values).tolist() == [[True, False], [True, True], [False, False], [False, False]]


def test_each_bracket_is_refined_for_its_own_row():
    roots = refine(square_minus(2, 3, 5), np.array([0.0, -3.0]), np.array([3.0, 0.0]), np.array([2, 0]))
    assert roots == approx([5**0.5, -(2**0.5)], rel=1e-10)


@given(st.floats(-5, 5), st.floats(0.01, 4))
def test_search_finds_both_roots_of_a_parabola_even_within_one_cell(centre, half_gap):
    found = search(lambda x, rows: (x - centre) ** 2 - half_gap**2, GRID, np.zeros(1, int), rank=np.negative)
    assert [*found.first, *found.second] == approx([centre + half_gap, centre - half_gap], abs=1e-9)


def test_a_row_without_a_root_gives_its_nearest_value():
    found = search(square_minus(7, 2, -3, np.nan), GRID, np.array([2, 3, 1]), rank=np.positive)
    np.testing.assert_allclose(found.first, [np.nan, np.nan, -(2**0.5)])
    np.testing.assert_allclose(found.nearest[:2], [3, np.nan], rtol=1e-5)


def test_newton_converges_or_gives_up_row_by_row():
    function = square_minus(2, np.nan, 50, 2)
    start = np.array([1.5, 1.5, 1.5, 200.0])
    limits = {"tolerance": 1e-12, "max_residual": 1.0, "max_x": 100.0}
    x, converged = newton(function, start, np.full(4, 3.0), np.arange(4), steps=20, **limits)
    assert converged.tolist() == [True, False, False, False]
    assert x == approx([2**0.5, 1.5, 1.5 + (50 - 1.5**2) / 3, 200.0], rel=1e-12)


@pytest.mark.parametrize("slope", [0.1, 1.0, 30.0])
@pytest.mark.parametrize(
    ("target", "expected", "found"), [(2.0, np.log(2), True), (0.2, np.log(0.2), True), (1e3, 4.0, False)]
)
def test_the_secant_method_finds_a_root_or_the_nearer_end_from_a_poor_slope(slope, target, expected, found):
    def solve(slope):
        return secant(lambda x: jnp.arcsinh(jnp.exp(x) - target), slope, limits=(-4.0, 4.0), tolerance=1e-6)

    root, measured, converged, *_ = jax.jit(solve)(jnp.asarray(slope, float))
    assert not found or float(measured) == approx(target, rel=0.02)
    assert (float(root), bool(converged)) == (approx(expected, rel=1e-7), found)


@pytest.mark.parametrize("height", [6.0, 1.0, 0.8])
def test_the_secant_method_does_not_leap_over_a_hill_beyond_a_plateau(height):
    def hill(x):
        return jnp.maximum(height - jnp.logaddexp(2 * (x - 10), 2 * (10 - x)), -5.0)

    root = secant(hill, jnp.asarray(2.0), limits=(0.0, 20.0), tolerance=1e-6, steepest=2.0)
    assert root.found and float(root.x) == approx(10 - np.arccosh(np.exp(height) / 2) / 2, abs=1e-6)


def test_the_secant_method_remembers_the_top_of_a_hill_that_is_too_low():
    root = secant(lambda x: -0.01 - (x - 3) ** 2, jnp.asarray(6.0), limits=(0.0, 20.0), tolerance=1e-6, steepest=6.0)
    assert not root.found and float(root.nearest) == approx(3, abs=0.1)


@pytest.mark.parametrize("root", [-4e-4, 0.0, 1e-4, 0.3])
def test_the_secant_method_corrects_a_poor_slope_even_if_it_starts_within_its_tolerance(root):
    found = secant(lambda x: 2 * (x - root), jnp.asarray(1.5), limits=(-1.0, 1.0), tolerance=1e-3)
    assert found.found
    assert float(found.x) == approx(root, abs=1e-12)
