"""The optimiser on its own, against SciPy's."""

import numpy as np
import pytest
from scipy.optimize import least_squares

from bayes_freezein.pinn.levenberg_marquardt import Grouped, Jacobian, LeastSquares, minimise

X = np.linspace(0, 4, 40)
Y = np.array([[3.0], [1.0]]) * np.exp(-1.3 * X) + np.random.default_rng(0).normal(0, 0.05, (2, 40))


class Decays(LeastSquares):
    """Two curves with heights of their own and one rate, which is drawn towards 1."""

    def __init__(self, reach=np.inf):
        self.reach = np.array([reach])

    def residuals(self, params):
        return Grouped(params.own * np.exp(-params.shared * X) - Y, params.shared - 1)

    def linearised(self, params):
        shape = np.tile(np.exp(-params.shared * X), (2, 1))
        return self.residuals(params), Jacobian(shape[..., None], (-X * params.own * shape)[..., None], np.eye(1))


START = Grouped(np.full((2, 1), 0.1), np.array([6.0]))


def test_it_never_climbs_and_finds_the_minimum_that_scipy_finds():
    def flat(vector):
        return np.concatenate(Decays().residuals(Grouped(vector[:2, None], vector[2:])), axis=None)

    params, damping, losses = START, 1.0, []
    for _ in range(60):
        params, damping = minimise(Decays(), params, damping, steps=1)
        losses.append(Decays().residuals(params).squares())
    reference = least_squares(flat, np.ones(3), xtol=1e-15, ftol=1e-15).x
    np.testing.assert_allclose(np.concatenate(params, axis=None), reference, rtol=1e-7)
    assert np.all(np.diff(losses) <= 0)


@pytest.mark.parametrize("reach", [0.01, 0.1])
def test_a_shared_parameter_stays_within_its_reach(reach):
    params, _ = minimise(Decays(reach), START, 1e-3, steps=1)
    assert 0 < abs(params.shared[0] - START.shared[0]) <= 2 * reach  # the acceleration has that reach too
