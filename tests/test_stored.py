"""What a release stored opens whole. The samples in stored/ are never made again."""

import shutil

import jax
import pytest
import xarray as xr
from comparing import approx
from examples import ROOT, decay, paper, paper_log_omega_h2

import bayes_freezein as bf

STORED = ROOT / "tests" / "stored"


def test_a_run_of_format_1(tmp_path):
    folder = shutil.copytree(STORED / "run_format_1", tmp_path / "run")
    run = bf.load_run(folder)
    assert run["nuts"]["C"].mean() == approx(-11.6965, abs=2e-3)
    assert run.log_evidence == approx(0.966, abs=0.02)
    assert "Converged" in bf.report(folder).read_text()
    assert bf.load_card(folder / "resolved_card.toml").priors["C"].scale == 1.25


def test_a_run_that_restarted_its_chains_still_says_so():
    posterior = bf.load_run(STORED / "run_format_1")["nuts"]
    posterior.diagnostics.update(divergences=0, restarts=1, divergences_before_restarts=7)
    assert "0 divergences (7 before 1 restart(s))" in posterior.checks()


def test_a_comparison_of_format_1(tmp_path):
    shutil.copy(STORED / "comparison_format_1.json", tmp_path / "comparison.json")
    for label in ("one", "other"):
        shutil.copytree(STORED / "run_format_1", tmp_path / label)
    comparison = bf.load_run(tmp_path)
    assert comparison.reference == "other" and comparison.bayes_factors()["one"]["log_bayes_factor"] == 0


def test_a_network_of_format_1():
    result = bf.relic(paper(-9.0, gamma=1.1), network=STORED / "network_format_1")
    assert abs(result.log_omega_h2 - paper_log_omega_h2(-9.0, 1.1)) <= result.error <= 1e-5


@pytest.mark.slow
def test_a_network_of_format_1_with_a_decaying_field():
    card = decay({"kind": "early_matter", "T_reheat": 1e4, "T_end": 10.0, "density_ratio": 0.1}, mass=1.7)
    network, model = bf.Network.load(STORED / "early_matter_network_format_1"), bf.load_card(card).model
    network.check(model)
    log_yield, error = jax.jit(bf.Network.solution)(network, model)
    assert abs(log_yield - bf.relic(card).log_yield) <= error <= 1e-3


def higgs_portal(mass):
    return bf.Model(bf.DarkMatter(mass), bf.HiggsPortal(1e-11, "boltzmann"), bf.Standard(T_reheat=10.0))


def test_a_network_of_a_corrected_rate_opens_but_is_not_taken_for_todays():
    network = bf.Network.load(STORED / "higgs_network_format_1")
    assert network.ranges == {"lambda_hs": (1e-12, 1e-10)}
    with pytest.raises(bf.InputError, match="revision 2"):
        network.check(higgs_portal(70.0))
    with pytest.raises(bf.InputError, match=r"model: mass was 70\.0 and is now 71\.0\."):
        bf.relic(higgs_portal(71.0), network=network)


@pytest.mark.slow
def test_a_network_of_a_corrected_rate_is_trained_again():
    with pytest.warns(UserWarning, match="trained again"):
        result = bf.relic(higgs_portal(70.0), network=STORED / "higgs_network_format_1")
    assert result.solver == "pinn" and result.error <= 1e-4
    assert result.omega_h2 == approx(bf.relic(higgs_portal(70.0)).omega_h2, rel=result.error)


def test_a_scan_of_format_1():
    scan = xr.load_dataset(STORED / "scan_format_1.nc", engine="h5netcdf")
    assert scan.attrs["format_version"] == 1
    assert scan["log_omega_h2"][:2].values == approx(paper_log_omega_h2(-11.0, scan["gamma"][:2].values))
    assert [bool(reason) for reason in scan["reason"].values] == [False, False, True, True]


def test_a_damaged_or_newer_file_is_refused(tmp_path):
    stored = STORED / "run_format_1" / "nuts.nc"
    (tmp_path / "nuts.nc").write_bytes(stored.read_bytes()[:5000])
    with pytest.raises(bf.InputError, match="damaged"):
        bf.load_run(tmp_path)
    with xr.open_datatree(stored, engine="h5netcdf") as tree:
        tree.attrs["format_version"] = 99
        tree.to_netcdf(tmp_path / "nuts.nc", engine="h5netcdf")
    with pytest.raises(bf.InputError, match="newer release"):
        bf.load_run(tmp_path)
