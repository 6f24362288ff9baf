"""Intervals, limits and credible regions, on draws from distributions whose answers are known."""

import shutil

import numpy as np
import pytest
from comparing import approx
from examples import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.interpolate import RegularGridInterpolator

import bayes_freezein as bf
from bayes_freezein.bayes import arviz_boundary
from bayes_freezein.bayes.estimate import Marginal
from bayes_freezein.report.contours import regions

STORED = ROOT / "tests" / "stored" / "run_format_1"
DRAWS = 20_000


def quantiles(distribution):
    """Draws without noise, in random order."""
    return np.random.default_rng(0).permutation(distribution.ppf((np.arange(DRAWS) + 0.5) / DRAWS))


def run_of(columns, bounds, logarithmic_priors=()):
    """The stored run with other draws. Those in `bounds` are free."""
    stored = bf.load_run(STORED)["nuts"]
    columns = columns | {"omega_h2": quantiles(stats.norm(0.12, 0.001))}
    groups = {name: stored.group(name) for name in ("yield_band", "observed_data")}
    groups["posterior"] = arviz_boundary.dataset({name: column[None] for name, column in columns.items()})
    facts = stored.facts | {
        "free": list(bounds),
        "bounds": bounds,
        "labels": dict.fromkeys(columns, ("", "")),
        "logarithmic": [name for name, column in columns.items() if column.min() > 0],
        "logarithmic_priors": list(logarithmic_priors),
        "diagnostics": {"pareto_k": 0.0, "importance_ess": DRAWS},
    }
    return bf.Run({"svi": bf.Posterior.new(groups, method="svi", card="", seed=0, **facts)})


@pytest.mark.parametrize(
    ("distribution", "bounds", "ends", "limit", "piles_up"),
    [
        (stats.norm(), (None, None), (-1.96, 1.96), None, False),
        (stats.truncnorm(-4, 4), (-4, 4), (-1.96, 1.96), None, False),
        (stats.gamma(3), (0, None), (0.304, 6.401), None, False),  # the density is the same at these ends
        (stats.halfnorm(), (0, 10), (0, 1.96), "upper", True),
        (stats.weibull_max(1), (None, 0), (-2.996, 0), "lower", True),
        (stats.truncnorm(-1, 10), (-1, 10), (-1, 1.727), "upper", False),
        (stats.uniform(2, 3), (0, 5), (2.15, 5), "lower", False),
        (stats.uniform(0, 5), (0, 5), (0.125, 4.875), None, False),
    ],
)
def test_the_interval_of_a_known_distribution(distribution, bounds, ends, limit, piles_up):
    marginal = Marginal.of(quantiles(distribution), bounds, log10=False)
    estimate = marginal.estimate()
    assert estimate.ends == approx(ends, abs=3e-3)
    assert (estimate.limit, marginal.piles_up()) == (limit, piles_up)


@given(st.integers(0, 2**32 - 1), st.floats(-3, 1), st.floats(0.1, 6), st.booleans())
def test_any_interval_holds_95_percent(seed, low, length, log10):
    draws = stats.truncnorm(low, low + length).rvs(2000, random_state=seed)
    scale = (lambda x: 10.0 ** (x - 20)) if log10 else (lambda x: x)
    start, end = Marginal.of(scale(draws), (scale(low), scale(low + length)), log10).estimate().ends
    assert np.mean((scale(draws) >= start) & (scale(draws) <= end)) == approx(0.95, abs=2e-3)


def test_every_output_gives_one_interval_and_a_scales_is_in_the_logarithm(tmp_path):
    logs = quantiles(stats.norm(-20, 1))
    columns = {"width": 10**logs, "lifetime": 10**-logs, "mass": 10 ** (-3 - quantiles(stats.halfnorm()))}
    run = run_of(columns, {"width": (1e-30, 1e-10), "mass": (1e-9, 1e-3)}, ["width", "mass"])
    rows = run.to_dict()["methods"]["svi"]
    assert [rows["width"][key] for key in ("hdi_2.5%", "median", "hdi_97.5%")] == approx(
        [10**-21.96, 1e-20, 10**-18.04], rel=0.01
    )
    assert [rows["lifetime"]["log10_mean"], rows["lifetime"]["log10_sd"]] == approx([20, 1], abs=1e-3)
    assert rows["width"]["mean"] == approx(columns["width"].mean())
    assert (rows["mass"]["lower_limit"], rows["mass"]["upper_limit"]) == (approx(10**-4.96, rel=1e-3), None)
    assert (run.flags, run.to_dict()["prior_edge"]) == (("prior_edge",), ["mass"])

    run.save(tmp_path)
    page, table, latex = bf.report(tmp_path).read_text(), str(run), bf.report.to_latex(run)
    assert "width = <b>1e-20 (median; 95%: 1.1e-22 to 9.1" in page and "mass &gt; <b>1.1e-05 (95%)" in page
    assert "log10(width)" in table and "[-21.960, -18.040]" in table and "> -4.960" in table
    assert r"$\log_{10}$ width & $-20.000$ & $1$ & $[-21.960, -18.040]$" in latex and "$> -4.960$" in latex


def test_a_uniform_prior_on_a_positive_parameter_is_summarised_as_it_stands():
    estimate = run_of({"mass": quantiles(stats.uniform(0, 100))}, {"mass": (0.0, 100.0)}).best.estimates["mass"]
    assert not estimate.log10 and estimate.ends == approx((2.5, 97.5), abs=0.01)


def test_a_tiny_quantity_keeps_its_width():
    normal = quantiles(stats.norm())
    run = run_of({"a": normal, "tiny": 1e-200 * (10 + normal)}, {"a": (None, None)})
    assert run.best.summary.loc["tiny", "sd"] == approx(1e-200, rel=1e-3)


def test_the_summary_says_when_a_users_likelihood_was_fitted():
    posterior = bf.load_run(STORED)["nuts"]
    assert "of your own" not in posterior.meaning()
    posterior.facts["data"]["own_likelihood"] = True
    assert "a likelihood term of your own" in posterior.meaning()


def area(mesh, level):
    """That of the region above a level. A shear leaves the mesh's cells equally large."""
    along, across = (np.array([mesh.x[end] - mesh.x[0, 0], mesh.y[end] - mesh.y[0, 0]]) for end in ((1, 0), (0, 1)))
    cell = abs(np.linalg.det([along, across]))
    return cell * np.sum(mesh.density > level)


def test_the_regions_of_a_normal():
    x, y = np.random.default_rng(1).normal(size=(2, DRAWS))
    mesh = regions(x, y)
    density = RegularGridInterpolator((mesh.x[:, 0], mesh.y[0]), mesh.density, bounds_error=False)((x, y))
    assert [np.mean(density > level) for level in mesh.levels] == approx([0.95, 0.68], abs=0.01)
    assert [area(mesh, level) for level in mesh.levels] == approx(-2 * np.pi * np.log([0.05, 0.32]), rel=0.05)


@pytest.mark.parametrize("order", [1, -1])
def test_a_thin_curved_ridge_keeps_its_area(order):
    x, offset = np.random.default_rng(2).normal(size=(2, DRAWS))
    mesh = regions(*(x, np.sin(x) + 0.02 * offset)[::order])
    assert [area(mesh, level) for level in mesh.levels] == approx(-0.04 * np.pi * np.log([0.05, 0.32]), rel=0.15)


def test_separate_peaks_keep_their_area():
    x, y = np.random.default_rng(3).normal(size=(2, DRAWS))
    mesh = regions(x, y + 20 * (np.arange(DRAWS) % 2))
    assert [area(mesh, level) for level in mesh.levels] == approx(-4 * np.pi * np.log([0.05, 0.32]), rel=0.1)


def test_a_corner_plot_of_chosen_quantities_and_several_runs():
    normal = quantiles(stats.norm())
    one = run_of({"a": normal, "b": normal[::-1]}, dict.fromkeys("ab", (None, None)))
    other = run_of({"a": normal + 3, "c": np.roll(normal, 1)}, dict.fromkeys("ac", (None, None)))
    figure = bf.report.plot_pair({"one": one, "$other": other}, parameters=["c", "a", "omega_h2"])
    assert [axes.get_xlabel() for axes in figure.axes[-3:]] == ["c", "a", "omega_h2"]
    assert [len(figure.axes[index].lines) for index in (0, 4, 8)] == [1, 2, 2]
    assert [text.get_text() for text in figure.legends[0].texts] == ["one", r"\$other"]
    with pytest.raises(bf.InputError, match="did you mean 'omega_h2'"):
        bf.report.plot_pair(one, parameters=["omega"])
    with pytest.raises(bf.InputError, match="unknown method 'nuts' in this run"):
        bf.report.plot_pair(one, "nuts")


def test_report_takes_the_corner_plots_quantities(command):
    shutil.copytree(STORED, "run")
    assert "did you mean 'sigma_v'" in command.error(2, "report", "run", "--parameter", "sigmav")
    assert command.json("report", "run", "--parameter", "C", "--parameter", "sigma_v") == {"path": "run/report.html"}
