import csv
import io
import os
import re
import shutil
import subprocess

import pytest
from comparing import approx
from examples import C_PRIOR, paper, uniform
from getdist import loadMCSamples

import bayes_freezein as bf

HOSTILE = "=<b>&$x^_%"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("comparison")
    bf.compare(out=out)
    return out


def test_compare_gives_the_papers_three_cosmologies_by_all_methods(folder):
    comparison = bf.load_run(folder)
    roots = {"Gauss-Bonnet": -13.58039, "Standard": -11.69643, "Randall-Sundrum": -7.49672}
    for label, run in comparison.to_dict()["runs"].items():
        assert list(run["methods"]) == ["bayesian-pinn", "svi", "nuts"]
        assert [method["C"]["mean"] for method in run["methods"].values()] == approx([roots[label]] * 3, abs=2e-3)
    factor = comparison.bayes_factors()["Randall-Sundrum"]
    assert factor["log_bayes_factor"] == approx(-5.116, abs=0.03)
    assert factor["wider_prior"] == approx(-5.116 / 100, abs=0.03)
    assert "restates the coupling's prior" in str(comparison)


def test_the_page_is_self_contained_with_the_verdict_first(folder):
    page = (folder / "report.html").read_text()
    assert page.index("Converged") < page.index("<table") < page.index("<img") < page.index("Card and versions")
    assert page.count("<img") == 1 + 3 * 7
    assert not re.search(r"""(src|href)=["'](?!data:|#)|<script|<link""", page)


def test_exports_and_a_report_that_was_edited(folder, command):
    shutil.copytree(folder / "Standard", "run")
    assert command.json("report", "run", "--export", "csv", "--export", "latex", "--export", "getdist") == {
        "path": "run/report.html"
    }
    nuts = bf.load_run("run")["nuts"]
    assert loadMCSamples("run/getdist/nuts", no_cache=True).mean("C") == approx(nuts["C"].mean(), abs=1e-9)
    command.capsys.readouterr()
    with open("run/report.html", "a") as page:  # noqa: PTH123
        page.write("my notes")
    assert "already exists" in command.error(2, "report", "run")


def test_a_users_text_stays_text_and_bounds_reach_getdist(tmp_path):
    cards = {HOSTILE: paper(C_PRIOR), "other": paper(uniform(-12.0, -11.0)) | {"data": {"omega_h2": 0.11}}}
    comparison = bf.compare(cards, tmp_path, methods="svi", solver="auto")
    page = (tmp_path / "report.html").read_text()
    assert HOSTILE not in page and "=&lt;b&gt;&amp;" in page
    assert next(csv.DictReader(io.StringIO(bf.report.to_csv(comparison))))["run"] == "'" + HOSTILE
    assert r"=\textless{}b\textgreater{}\&\$x\textasciicircum{}\_\%" in bf.report.to_latex(comparison)
    assert list(comparison.bayes_factors()) == [HOSTILE]
    samples = bf.report.to_getdist(comparison["other"])
    assert (samples.ranges.getLower("C"), samples.ranges.getUpper("C")) == (-12.0, -11.0)
    assert samples.paramNames.parWithName("sigma_v").label == r"\langle\sigma v\rangle"


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_fits_the_screen_in_chromium(folder, tmp_path, width):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    measure = "const d = this.contentDocument.documentElement; document.title = d.scrollWidth - d.clientWidth"
    frame = tmp_path / "frame.html"
    frame.write_text(f'<iframe width="{width}" src="{(folder / "report.html").as_uri()}" onload="{measure}"></iframe>')
    quiet = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    quiet += " disable-component-update disable-sync"
    flags = [*quiet.split(), "allow-file-access-from-files", "dump-dom", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    result = subprocess.run(
        [chromium, *(f"--{flag}" for flag in flags), frame.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert "<title>0</title>" in result.stdout
