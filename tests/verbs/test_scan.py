import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from comparing import approx
from examples import constant_sigma_v, decay, paper, paper_log_omega_h2, write

import bayes_freezein as bf
from bayes_freezein.io.job import Job
from bayes_freezein.report.scan_map import plot_map


def grid(low, high, n, kind="linear"):
    return {"grid": kind, "low": low, "high": high, "n": n}


MAP = paper(grid(-14, -7, 30), gamma=grid(-0.8, 2.3, 20))


def test_both_formats_hold_the_same_right_table(command):
    for name in ("scan.csv", "scan.nc"):
        assert command.json("scan", write(MAP), "--out", name) == {"points": 600, "failed": 0, "path": name}
    table, dataset = pd.read_csv("scan.csv"), xr.load_dataset("scan.nc")
    assert list(table.columns[:5]) == ["C", "gamma", "omega_h2", "error", "flags"]
    np.testing.assert_allclose(np.log(table["omega_h2"]), paper_log_omega_h2(table["C"], table["gamma"]), atol=1e-9)
    np.testing.assert_allclose(dataset["omega_h2"], table["omega_h2"], rtol=1e-12)
    assert dataset.attrs["format_version"] == 1 and sorted(path.name for path in Path().glob("scan*")) == [
        "scan.csv",
        "scan.nc",
    ]
    assert "already exists" in command.error(2, "scan", "card.toml", "--out", "scan.csv")


def test_a_large_scan_is_right_too():
    table = bf.scan(paper(grid(-14, -7, 200), gamma=grid(-0.8, 2.3, 101)), chunk=20_200).table()
    np.testing.assert_allclose(table["log_omega_h2"], paper_log_omega_h2(table["C"], table["gamma"]), atol=1e-9)


@pytest.mark.parametrize("suffix", [".csv", ".nc"])
def test_a_failed_point_is_recorded_with_its_reason(tmp_path, suffix):
    scan = bf.scan(
        decay(mass=[1e-8, 1e-5, 1.0, 200.0]), tmp_path / f"scan{suffix}", for_="width", plot=tmp_path / "scan.png"
    )
    table = scan.table()
    assert (scan.points, scan.failed) == (4, 2)
    assert "no value of width" in table["reason"][0] and "decay is closed" in table["reason"][3]
    assert table["flags"].tolist() == ["", "lyman_alpha", "", ""]
    assert table["width"][2] == approx(bf.solve(decay(), "width").value, rel=1e-6)
    assert table["width"][[0, 3]].isna().all() and table["omega_h2"][[0, 3]].isna().all()


@pytest.mark.parametrize("options", [[], ["--for", "width"]])
def test_bad_input_at_every_point_is_an_error_and_blocks_nothing(command, options):
    arguments = ("scan", "card.toml", "--out", "new/scan.csv", "--chunk", 2, *options)
    write(decay(mass=[200.0, 300.0, 400.0, 500.0]))
    assert "decay is closed" in command.error(2, *arguments)
    assert not Path("new").exists()
    write(decay(mass=[200.0, 300.0, 1.0, 2.0]))
    assert command.json(*arguments)["failed"] == 2


def test_a_scan_with_no_root_anywhere_is_still_a_table():
    scan = bf.scan(decay(mass=[1e-8, 2e-8]), for_="width")
    assert scan.failed == 2 and "no value of width" in scan.table()["reason"][1]


@pytest.mark.parametrize("name", ["error", "flags", "reason", "omega_h2", "log_omega_h2", "point"])
def test_a_parameter_may_not_take_a_name_that_the_table_uses(name):
    card = bf.load_card(MAP)
    with pytest.raises(bf.InputError, match=f"uses the name '{name}'"):
        bf.scan(dataclasses.replace(card, grids={name: card.grids["C"]}))


def test_a_scan_crosses_from_freeze_in_to_freeze_out():
    scan = bf.scan(constant_sigma_v([1e-30, 1e-22, 1e-20, 2e-9], T_reheat=[1e4, 2e4]))
    table = scan.table()[::2]
    np.testing.assert_allclose(table["omega_h2"], [0.043976, 4389730.0, 57053000.0, 0.105159], rtol=2e-4)
    assert table["flags"].str.contains("thermalised").tolist() == [False, False, True, True]
    assert "thermalised" in [text.get_text() for text in scan.plot().legends[0].texts]


@pytest.mark.slow
def test_a_lone_point_that_a_solver_refuses_does_not_end_the_scan():
    scan = bf.scan(constant_sigma_v([2e-9, 1e-30]), solver="quadrature", chunk=1)
    assert (scan.points, scan.failed) == (2, 1)


def test_solving_for_a_parameter_that_is_not_a_coupling():
    table = bf.scan(paper([-14, -11, -7]), for_="gamma").table()
    np.testing.assert_allclose(table["gamma"], [-0.7976737803, 0.2799661183, 2.2923214412], atol=1e-8)


def test_a_grid_past_the_limit_is_refused_at_once(command):
    assert "limit" in command.error(
        2, "scan", write(paper(grid(0, 1, 10**6), gamma=grid(0, 1, 10**6))), "--out", "a.nc"
    )


def test_an_interrupted_scan_resumes_but_not_with_another_card(tmp_path, monkeypatch):
    out, saved, save = tmp_path / "scan.csv", [], Job.save

    def interrupt_the_fourth(self, name, arrays):
        saved.append(name)
        if len(saved) == 4:
            raise KeyboardInterrupt
        save(self, name, arrays)

    monkeypatch.setattr(Job, "save", interrupt_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        bf.scan(MAP, out, chunk=100)
    assert not out.exists()
    with pytest.raises(bf.InputError, match=r"x_t was 10.0 and is now 3.0"):
        bf.scan(MAP, out, chunk=100, set={"x_t": 3})
    resumed = bf.scan(MAP, out, chunk=100).table()
    assert saved == list("0123345")
    pd.testing.assert_frame_equal(resumed, bf.scan(MAP, tmp_path / "whole.csv", chunk=100).table(), check_exact=True)


def test_a_maps_contour_lies_on_the_solution_between_the_points_of_a_coarse_logarithmic_grid():
    card = paper() | {"production": {"kind": "paper", "sigma_v": np.geomspace(1e-31, 1e-23, 5)}}
    figure = bf.scan(card, set={"mass": np.geomspace(1, 1e4, 3)}).plot()
    (contour,) = figure.axes[0].collections[1].get_paths()
    mass, sigma_v = contour.vertices.T
    assert np.ptp(np.log10(mass)) > 1
    assert bf.paper_omega_h2(mass, sigma_v) == approx(np.full(len(mass), 0.12), rel=0.01)


def test_a_maps_contour_ends_where_the_points_fail():
    card = paper() | {"production": {"kind": "paper", "sigma_v": np.geomspace(1e-31, 1e-23, 5)}}
    card = bf.load_card(card, {"mass": np.geomspace(1, 1e4, 3)})
    table = bf.scan(card).table()
    table.loc[table["mass"] > 1e3, ["log_omega_h2", "reason"]] = [np.nan, "failed"]
    (contour,) = plot_map(table, card, None).axes[0].collections[1].get_paths()
    mass, sigma_v = contour.vertices.T
    assert mass.max() == approx(100, rel=0.05)
    assert bf.paper_omega_h2(mass, sigma_v) == approx(np.full(len(mass), 0.12), rel=0.01)
