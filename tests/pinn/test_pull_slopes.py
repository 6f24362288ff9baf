"""A network that is trained without `eos_pull` knows each yield's slope in it."""

import jax.numpy as jnp
import numpy as np
import pytest
from examples import constant_sigma_v, decay, reheating, two_species

import bayes_freezein as bf
from bayes_freezein import pinn

RATE = bf.Rate.from_function(lambda T: 1e-26 * T**2 * jnp.exp(-1 / T))
CASES = {
    "one network for all couplings": (bf.Model(bf.DarkMatter(1.0), RATE), {"norm": (0.1, 10.0)}),
    "a decay": (decay(mass=50.0), {"width": (5e-24, 2e-22)}),
    "across the QCD crossover": (decay(mass=1e-3), {"width": (1e-26, 1e-24), "parent_mass": (0.1, 10.0)}),
    "freeze-out": (constant_sigma_v(1e-9), {"sigma_v": (1e-10, 1e-8)}),
    "a parent": (two_species(), {"late.width": (1e-20, 1e-18)}),
    "a decaying field": (reheating(decay()["production"], H_start=1e-3, T_end=10.0), {"parent_mass": (100.0, 200.0)}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_slopes_are_the_classical_ones(case):
    card, ranges = CASES[case]
    model, rng = bf.load_card(card).model, np.random.default_rng(1)
    network = pinn.train(model, ranges, tolerance=1e-3)
    values = network.box.values(rng.uniform(-1, 1, (len(ranges), 8)))
    down, up = (bf.relic_points(card, values | {"eos_pull": np.full(8, pull)}).log_omega_h2 for pull in (-1.0, 1.0))
    points = (model.replace(dict(zip(values, point, strict=True))) for point in zip(*values.values(), strict=True))
    slopes = [network.pull_slopes(point)[0] for point in points]
    assert np.abs(up - down).max() > 0.01
    np.testing.assert_allclose(slopes, (up - down) / 2, atol=1e-3)
