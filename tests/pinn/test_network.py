"""The parametric PINN: its accuracy, its refusals, its files and its checkpoints."""

import dataclasses
import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from comparing import approx
from examples import log_uniform, paper_log_omega_h2
from pinn_examples import exact_W, paper_model

import bayes_freezein as bf
from bayes_freezein import pinn
from bayes_freezein.io import job
from bayes_freezein.pinn import journal

RANGES = {"C": (-15.0, -5.0), "gamma": (-1.5, 3.0)}
Z_END = np.log(100.0)


@pytest.fixture(scope="module")
def network():
    return pinn.train(paper_model(), RANGES, tolerance=1e-5)


@pytest.fixture
def folder(network, tmp_path):
    network.save(tmp_path)
    return tmp_path


@jax.jit
def solve(network, model, values):
    return jax.vmap(lambda values: network.solution(model.replace(values)))(values)


def unseen(ranges, count=2000):
    rng = np.random.default_rng(1)
    return {name: rng.uniform(*limits, count) for name, limits in ranges.items()}


def test_unseen_points_are_within_the_bound(network):
    values = unseen(RANGES)
    solved = solve(network, paper_model(), values)
    assert np.all(np.abs(solved.log_yield - exact_W(Z_END, x_t=10.0, **values)) <= solved.error)
    assert network.error <= 1e-5
    assert network.ranges == RANGES


def test_the_error_is_infinite_outside_the_ranges_and_finite_on_their_ends(network):
    values = {"C": np.resize([-15.0, -5.0, -4.99, -10.0], 2000), "gamma": np.resize([-1.5, 3.0, 0.0, -1.51], 2000)}
    assert np.isinf(solve(network, paper_model(), values).error[:4]).tolist() == [False, False, True, True]


def test_the_curve_and_the_gradient(network):
    z = np.linspace(-32.2, 4.6, 300)
    np.testing.assert_allclose(network.W(paper_model(-8.0, 2.0), z), exact_W(z, -8.0, 2.0, 10.0), atol=1e-2)
    gradient = jax.jit(jax.grad(lambda values: network.solution(paper_model(**values)).log_yield))
    slope = (exact_W(Z_END, -8.0, 1 + 1e-5, 10.0) - exact_W(Z_END, -8.0, 1 - 1e-5, 10.0)) / 2e-5
    assert gradient({"C": -8.0, "gamma": 1.0}) == approx({"C": 1.0, "gamma": slope}, abs=1e-3)


def test_other_words_for_the_same_model_are_served(network):
    model = paper_model(gamma=1.0).replace({"sigma_v": 3e-27, "T_t": 10.0})
    network.check(model)
    exact = exact_W(Z_END, model.derived()["C"], 1.0, 10.0)
    assert abs(jax.jit(pinn.Network.solution)(network, model).log_yield - exact) <= network.error


@pytest.mark.parametrize(
    ("model", "free", "message"),
    [
        (paper_model(x_t=3.0), (), "x_t was 10.0 and is now 3.0"),
        (paper_model(beta=2.0), (), "beta was absent"),
        (bf.Model(bf.DarkMatter(100.0), bf.Paper(C=-11.0)), (), "cosmology was PowerLaw and is now Standard"),
        (paper_model(gamma=3.5), ("C",), r"gamma = 3.5 is outside the network's range \[-1.5, 3\]"),
        (paper_model(), ("mass",), "trained with mass fixed"),
    ],
)
def test_another_model_or_point_is_refused(network, model, free, message):
    with pytest.raises(bf.InputError, match=message):
        network.check(model, free)


@pytest.mark.parametrize("changed", [{"x_t": 3.0}, {"T_t": 30.0}, {"mass": 99.0}, {"beta": 2.0}])
def test_no_traced_route_serves_another_value_of_a_fixed_parameter(network, changed):
    assert np.isinf(jax.jit(pinn.Network.solution)(network, paper_model().replace(changed)).error)
    with pytest.raises(bf.InputError, match=f"trained with {min(changed)} fixed"):
        bf.relic_density(paper_model(), network=network)(**changed)


def test_the_traced_density_by_a_network(network):
    density = bf.relic_density(paper_model(), solver="pinn", network=network)
    assert density(C=-9.0, gamma=1.1) == approx(paper_log_omega_h2(-9.0, 1.1), abs=1e-5)
    assert np.isnan(density(C=-4.0, gamma=1.1))
    with pytest.raises(bf.InputError, match="train one"):
        bf.relic_density(paper_model(), solver="pinn")


def test_a_range_of_many_decades_is_not_stretched_by_rounding():
    network = pinn.train(paper_model(), {"sigma_v": (2.582e-27, 1e-15)}, tolerance=1e-5)
    with pytest.raises(bf.InputError, match="outside the network's range"):
        network.check(paper_model().replace({"sigma_v": 2.5e-27}))
    with pytest.raises(bf.InputError, match=r"% of the posterior lies outside"):
        bf.infer(paper_model(), set={"sigma_v": log_uniform(1e-30, 1e-15)}, network=network, methods="svi")


def test_a_fixed_T_t_is_not_a_fixed_x_t_when_the_mass_varies():
    network = pinn.train(paper_model(gamma=1.0), {"mass": (50.0, 200.0)}, tolerance=1e-4)
    model = paper_model(gamma=1.0).replace({"T_t": 10.0})
    network.check(model)
    with pytest.raises(bf.InputError, match=r"x_t was 10\.0"):
        network.check(model, free=["mass"])


def test_a_free_parameter_is_not_compared_with_its_range(network):
    network.check(paper_model(gamma=3.5), free=["gamma"])


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({}, "needs a range"),
        ({"C": (-np.inf, 0.0)}, "finite limits"),
        ({"C": (1.0, 1.0)}, "the lower first"),
        ({"x_t": (0.0, 1.0)}, "must be positive"),
        ({"gama": (0.0, 1.0)}, "did you mean"),
        ({"x_t": (1.0, 2.0), "T_t": (1.0, 2.0)}, "keep one"),
    ],
)
def test_bad_ranges(ranges, message):
    with pytest.raises(bf.InputError, match=message):
        pinn.train(paper_model(), ranges, tolerance=1e-5)


def test_a_saved_network_gives_the_same_numbers(network, folder):
    loaded, values = pinn.Network.load(folder), unseen(RANGES)
    jax.tree.map(np.testing.assert_array_equal, *(solve(each, paper_model(), values) for each in (loaded, network)))
    assert (loaded.ranges, loaded.error, loaded.seconds) == (network.ranges, network.error, network.seconds)


def test_a_saved_network_is_replaced_only_when_asked(network, folder):
    other = dataclasses.replace(network, seconds=123.0)
    with pytest.raises(bf.InputError, match="already exists"):
        other.save(folder)
    assert pinn.Network.load(folder).seconds == network.seconds
    other.save(folder, overwrite=True)
    assert pinn.Network.load(folder).seconds == 123.0


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("network.json", lambda path: path.unlink(), "holds no network"),
        ("weights.npz", lambda path: path.unlink(), "cannot read"),
        ("network.json", lambda path: path.write_text("[1"), "is damaged"),
        ("network.json", lambda path: path.write_text('{"format": 1}'), "is damaged"),
        ("weights.npz", lambda path: path.write_bytes(path.read_bytes()[:500]), "is damaged"),
        ("weights.npz", lambda path: np.savez(path, panel=np.zeros(3)), "does not belong"),
        ("network.json", lambda path: path.write_text(json.dumps({"format": 99})), "version 99.*upgrade"),
    ],
)
def test_bad_files(folder, name, spoil, message):
    spoil(folder / name)
    with pytest.raises(bf.InputError, match=message):
        pinn.Network.load(folder)


def test_an_interrupted_run_resumes_to_the_same_weights(network, tmp_path, monkeypatch):
    path, write, written = tmp_path / "resume.npz", job.write_arrays, []

    def write_until_interrupted(*arguments):
        written.append(write(*arguments))
        if len(written) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(job, "write_arrays", write_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        pinn.train(paper_model(), RANGES, tolerance=1e-5, checkpoint=path)
    for model, ranges, seed, message in [
        (paper_model(x_t=3.0), RANGES, 0, "x_t was 10.0 and is now 3.0"),
        (paper_model(), RANGES | {"C": (-14, -5)}, 0, "the range of C was"),
        (paper_model(), RANGES, 1, "seed was 0 and is now 1"),
    ]:
        with pytest.raises(bf.InputError, match=message):
            pinn.train(model, ranges, tolerance=1e-5, seed=seed, checkpoint=path)
    resumed = pinn.train(paper_model(), RANGES, tolerance=1e-5, checkpoint=path)
    jax.tree.map(np.testing.assert_array_equal, resumed.parts, network.parts)
    assert (resumed.error, resumed.steps) == (network.error, network.steps)
    written.clear()
    pinn.train(paper_model(), RANGES, tolerance=1e-5, checkpoint=path)
    assert not written


def test_a_checkpoint_harms_no_file_that_is_there_and_has_one_writer(tmp_path):
    path = tmp_path / "progress.npz"
    path.write_text("stale")
    with pytest.raises(bf.InputError, match=r"progress\.npz is a file, but a checkpoint is a folder"):
        pinn.train(paper_model(), RANGES, tolerance=1e-5, checkpoint=path)
    with journal.open_journal(tmp_path, {}), pytest.raises(bf.InputError, match="is being written by another"):
        pinn.train(paper_model(), RANGES, tolerance=1e-5, checkpoint=tmp_path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "stale"


@pytest.mark.slow
def test_a_new_process_loads_it(network, folder):
    script = "import sys, bayes_freezein as bf; print(bf.Network.load(sys.argv[1]).error)"
    assert float(subprocess.check_output([sys.executable, "-c", script, folder])) == network.error


@pytest.mark.slow
def test_three_parameters():
    ranges = {"C": (-14.0, -7.0), "gamma": (-0.8, 2.3), "x_t": (1.0, 10.0)}
    network, values = pinn.train(paper_model(), ranges, tolerance=1e-5), unseen(ranges, 10_000)
    error = np.abs(solve(network, paper_model(), values).log_yield - exact_W(Z_END, **values))
    assert error.max() <= network.error <= 1e-5


@pytest.mark.slow
def test_the_other_parameters_of_the_paper():
    ranges = {"sigma_v": (1e-28, 1e-25), "mass": (30.0, 300.0), "beta": (1.0, 4.0)}
    model = paper_model(gamma=2.0).replace({"T_t": 30.0})
    network, values = pinn.train(model, ranges, tolerance=1e-5), unseen(ranges, 20)
    exact = [bf.relic(model.replace({name: v[i] for name, v in values.items()})).log_yield for i in range(20)]
    assert np.abs(solve(network, model, values).log_yield - np.array(exact)).max() <= network.error <= 1e-5
