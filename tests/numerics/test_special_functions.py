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
from bayes_freezein.numerics.spline import Spline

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
        running = kronrod.NODES ** (degree + 1) / (degree + 1)
        np.testing.assert_allclose(kronrod.NODES**degree @ kronrod.RUNNING, running, atol=1e-13)
        assert abs(kronrod.NODES**degree @ kronrod.NULL) < 1e-13


def test_a_spline_follows_its_table_and_holds_its_ends():
    x, y = np.array([0.0, 0.3, 1.0, 2.5, 3.0]), np.array([1.0, 1.0, 4.0, 4.5, 9.0])
    at = np.linspace(-1, 4, 101)
    value, slope = jax.vmap(Spline.monotone(x, y).with_slope)(at)
    np.testing.assert_allclose(value, PchipInterpolator(x, y)(np.clip(at, 0, 3)), atol=1e-13)
    assert not slope[(at < 0) | (at > 3)].any()
