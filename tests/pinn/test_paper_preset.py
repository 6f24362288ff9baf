"""The paper's recipe, in short runs, and the bound on an arbitrary function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import approx
from jax.tree_util import Partial
from pinn_examples import TARGET, exact_W, paper_model
from scipy.special import expit
from scipy.stats import norm

import bayes_freezein as bf
from bayes_freezein import pinn
from bayes_freezein.pinn import paper


def test_the_first_loss_is_eq_22_and_the_first_step_is_adams_rate():
    fit = pinn.inverse(paper_model(gamma=2), "C", TARGET, start=-11, tolerance=np.inf, preset="paper", epochs=500)
    weights = paper.first_weights(paper_model(), 1, np.random.default_rng(0))
    assert [layer["kernel"].shape for layer in weights.values()] == [(1, 30), *[(30, 30)] * 3, (30, 1)]

    def W(z):
        x = z[:, None] / np.log(100)
        for layer in weights.values():
            output = x @ layer["kernel"] + layer["bias"]
            x = output * norm.cdf(output)
        return np.log(1e-25) * expit(output[:, 0])

    z = np.linspace(np.log(1e-14), np.log(100), 500)
    W_eq = np.log(45 / np.sqrt(32 * np.pi**7) / 100) + 1.5 * z - np.exp(z)
    source = np.exp(-11 - 2 * np.maximum(np.log(10) - z, 0) - z + 2 * W_eq - W(z))
    equation = np.abs((W(z + 1e-5) - W(z - 1e-5)) / 2e-5 - source).mean()
    conditions = abs(W(z)[0] - np.log(1e-25)) + abs(W(z)[-1] + 26.15858080)
    assert fit.history["loss"][0] == approx(equation + 10 * conditions, rel=1e-5)
    assert abs(fit.history["C"][1] + 11) == approx(1e-3, rel=1e-3)
    assert fit.value == fit.history["C"][np.argmin(fit.history["loss"])]
    assert fit.history["loss"].min() < fit.history["loss"][0] / 30


def test_a_short_run_yields_no_result():
    with pytest.raises(bf.NoResultError, match="after 10 epochs the error bound"):
        pinn.forward(paper_model(), tolerance=1e-6, preset="paper", epochs=10)


@pytest.mark.parametrize("rate", [0, -1e-3, np.nan, np.inf])
def test_the_unknowns_learning_rate_must_be_positive(rate):
    with pytest.raises(bf.InputError, match="unknown_rate"):
        pinn.inverse(paper_model(), "C", TARGET, start=-11, tolerance=0.1, preset="paper", unknown_rate=rate)


def test_a_real_model_is_refused():
    with pytest.raises(bf.InputError, match="use the fast preset"):
        pinn.forward(bf.Model(bf.DarkMatter(1.0), bf.Decay(10.0, 1e-20, "bose")), tolerance=1e-4, preset="paper")


@pytest.mark.parametrize("height", [1e-3, -0.02, 0.1])
def test_the_bound_sees_a_step_that_hides_between_the_papers_points(height):
    def stepped(height, clock):
        z = clock + np.log(100.0)
        x = jnp.exp(z)
        made = jnp.where(x < 1e-4, 2 * x**2 * (1 - 4 * x / 3 + x**2), -jnp.expm1(-2 * x) - 2 * x * jnp.exp(-2 * x))
        W = jnp.log(1e-25 + np.exp(-11) * 45**2 / (128 * np.pi**7 * 100**2) * made)
        return (W + height * jax.nn.sigmoid((z - 2.07) / 0.004))[None], jnp.zeros(0)

    log_yield, _, bound = paper.judge(paper_model(), Partial(stepped, height))
    assert log_yield - exact_W(np.log(100), -11.0, 0.0, 10.0) == approx(height, rel=1e-6)
    assert abs(height) <= bound <= 1.5 * abs(height)


@pytest.mark.slow
def test_the_full_recipe_reaches_the_papers_accuracy():
    fit = pinn.inverse(paper_model(), "C", TARGET, start=-11.3428, tolerance=1e-6, preset="paper")
    assert abs(fit.value + 11.6964259468) <= min(5.5e-3, fit.error)
