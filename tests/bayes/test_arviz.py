"""`posterior.data` in ArviZ, and as the tree that programs index."""

import pickle
import subprocess
import sys

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from comparing import approx
from examples import ROOT

import bayes_freezein as bf
from bayes_freezein.bayes import arviz_boundary

STORED = ROOT / "tests" / "stored" / "run_format_1"


def assert_arviz_reads(posterior):
    draws, data = posterior["C"], posterior.data
    row = az.summary(data, round_to="none").loc["C"]
    assert [row["mean"], row["sd"]] == approx([draws.mean(), draws.std(ddof=1)])
    low, high = az.hdi(data)["C"].values
    assert 0.88 < np.mean((low <= draws) & (draws <= high)) < 0.95  # the default is 89%
    assert float(az.ess(data)["C"]) == approx(arviz_boundary.diagnose(posterior.draws)["C"]["ess_bulk"])
    if posterior.markov:
        assert float(az.rhat(data)["C"]) == approx(posterior.summary.loc["C", "r_hat"])


def assert_arviz_plots(posterior):
    az.plot_trace(posterior.data, var_names=["C"])
    lines = [line.get_ydata() for axes in plt.gcf().axes for line in axes.lines]
    plt.close("all")
    assert any(np.array_equal(line, posterior.draws["C"][0]) for line in lines)


@pytest.fixture(scope="module")
def stored():
    return bf.load_run(STORED)["nuts"]


def test_arviz_reads_a_stored_posterior(stored):
    assert_arviz_reads(stored)


def test_arviz_reads_a_new_posterior_of_one_chain(stored):
    draws = arviz_boundary.dataset({"C": stored["C"][None]})
    assert_arviz_reads(bf.Posterior.new({"posterior": draws}, method="svi", card="", seed=0))


def test_arviz_reads_a_posterior_that_a_worker_sent(stored):
    assert_arviz_reads(pickle.loads(pickle.dumps(stored)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # ArviZ's own use of Matplotlib
def test_arviz_draws_a_trace(stored):
    assert_arviz_plots(stored)


def test_the_data_answers_as_a_tree(stored, tmp_path):
    data = stored.data
    with xr.open_datatree(STORED / "nuts.nc", engine="h5netcdf") as tree:
        expected = tree["posterior"].to_dataset()
        for group in (data.posterior, data["posterior"], data.children["posterior"]):
            xr.testing.assert_identical(group.to_dataset(), expected)
        xr.testing.assert_identical(data["posterior/C"], expected["C"])
        assert data.attrs == tree.attrs
        data.to_netcdf(tmp_path / "copy.nc", engine="h5netcdf")
        with xr.open_datatree(tmp_path / "copy.nc", engine="h5netcdf") as copy:
            xr.testing.assert_identical(copy, tree)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # ArviZ's own use of Matplotlib
def test_arviz_reads_every_method_fresh_and_loaded(tmp_path):
    methods = ["bayesian-pinn", "svi", "nuts"]
    for run in (bf.infer(out=tmp_path, methods=methods), bf.load_run(tmp_path)):
        for method in methods:
            assert_arviz_reads(run[method])
            assert_arviz_plots(run[method])


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["arviz, numpyro.distributions, bayes_freezein", "bayes_freezein, arviz"])
def test_inference_works_in_a_program_that_imports_arviz_first(imports):
    """ArviZ 1.x loads JAX and NumPyro lazily, which must neither break NumPyro nor leave JAX in float32."""
    code = f"import {imports}; print(bayes_freezein.infer(methods='svi', solver='auto')['svi']['C'].mean())"
    code += "; import jax; print(jax.numpy.ones(1).dtype)"
    mean, dtype = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()
    assert float(mean) == approx(-11.6965, abs=2e-3)
    assert dtype == b"float64"
