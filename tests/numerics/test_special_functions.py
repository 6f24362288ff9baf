import jax
import numpy as np
import pytest
from comparing import approx
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.interpolate import PchipInterpolator

from bayes_freezein.numerics import kronrod
from bayes_freezein.numerics.bessel import k1e, k2e
from bayes_freezein.numerics.fusion import running
from bayes_freezein.numerics.spline import Spline, interval

X = np.append(np.geomspace(1e-12, 1e3, 2000), [2.0, np.nextafter(2, 0), 1e8])


@pytest.mark.parametrize(("ours", "order"), [(k1e, 1), (k2e, 2)])
def test_bessel_functions_and_their_derivatives_match_scipy(ours, order):
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(ours)))(X)
    np.testing.assert_allclose(value, special.kve(order, X), rtol=1e-13)
    expected = special.kve(order, X) - (special.kve(order - 1, X) + special.kve(order + 1, X)) / 2
    np.testing.assert_allclose(slope[:-1], expected[:-1], rtol=1e-10)


@given(st.integers(0, 22))
def test_the_kronrod_rule_is_exact_for_polynomials(degree):
    assert kronrod.NODES**degree @ kronrod.WEIGHTS == approx(1 / (degree + 1), rel=1e-13)
    if degree < 14:
        integrals = kronrod.NODES ** (degree + 1) / (degree + 1)
        np.testing.assert_allclose(kronrod.NODES**degree @ kronrod.RUNNING, integrals, atol=1e-13)
        assert abs(kronrod.NODES**degree @ kronrod.NULL) < 1e-13


@pytest.mark.parametrize("columns", [1, slice(1, None)])
@given(st.lists(st.tuples(st.floats(0.01, 10), st.integers(-5, 5), st.integers(-5, 5)), min_size=2, max_size=8))
def test_a_monotone_spline_is_scipys(columns, rows):
    table = np.array(rows)
    x, y = table[:, 0].cumsum(), table[:, columns]
    expected = PchipInterpolator(x, y).c[::-1].swapaxes(0, 1)
    np.testing.assert_allclose(Spline.monotone(x, y).coefficients, expected, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("size", [2, 3, 4, 5, 9, 33])
def test_bisection_finds_the_interval_or_the_nearest(size):
    knots = np.arange(size) ** 2.0
    x = np.concatenate([knots - 0.5, knots, knots + 0.5])
    assert jax.jit(interval)(knots, x).tolist() == np.clip(np.searchsorted(knots, x) - 1, 0, size - 2).tolist()


@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_sum_of_exponentials(reverse):
    logs = np.array([-np.inf, -900.0, 3.0, -1e30, 800.0, 799.0, -np.inf])
    order = slice(None, None, -1 if reverse else 1)
    expected = np.logaddexp.accumulate(logs[order])[order]
    np.testing.assert_allclose(running(jax.numpy.logaddexp, logs, reverse), expected, rtol=1e-15)


def test_a_spline_follows_its_table_and_holds_its_ends():
    x, y = np.array([0.0, 0.3, 1.0, 2.5, 3.0]), np.array([1.0, 1.0, 4.0, 4.5, 9.0])
    at = np.linspace(-1, 4, 101)
    value, slope = jax.vmap(Spline.monotone(x, y).with_slope)(at)
    np.testing.assert_allclose(value, PchipInterpolator(x, y)(np.clip(at, 0, 3)), atol=1e-13)
    assert not slope[(at < 0) | (at > 3)].any()
