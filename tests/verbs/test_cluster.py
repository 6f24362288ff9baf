"""Scans and comparisons on a Dask cluster."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from examples import log_uniform, paper, reheating, two_species

import bayes_freezein as bf
from bayes_freezein.cache.folder import cache_folder
from bayes_freezein.verbs.cluster import run_tasks

DARK_PHOTON = {"dark_matter": {"mass": 1.0}, "production": {"kind": "dark_photon", "kappa": 2e-11}}
FROM_FIELD = {"kind": "field_decay", "field_mass": 1e7, "branching": 1e-6}


def test_an_adaptive_cluster_starts_from_no_worker_and_grows():
    from distributed import LocalCluster, get_worker

    def who(task):
        time.sleep(0.1)
        return get_worker().address

    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as adaptive:
        adaptive.adapt(minimum=0, maximum=2, interval="100ms")
        workers = set()
        for _, worker in run_tasks(who, range(600), adaptive.scheduler_address):
            workers.add(worker)
            if len(workers) == 2:
                break
    assert len(workers) == 2


@pytest.mark.parametrize("with_cache", [False, True])
def test_a_worker_keeps_its_programs_only_if_the_command_does(cluster, with_cache):
    def has_cache(task):
        return cache_folder() is not None

    if with_cache:
        bf.enable_cache()
    assert list(run_tasks(has_cache, ["task"], cluster[0])) == [("task", with_cache)]


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes on loopback."""
    address_file, quiet = (tmp_path / "scheduler.json", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL})

    def start(role, *options):
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", str(address_file)]
        return subprocess.Popen([sys.executable, "-m", f"distributed.cli.dask_{role}", *shared, *options], **quiet)

    processes = [start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")]
    processes += [
        start("worker", "--no-nanny", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0") for _ in range(2)
    ]
    try:
        from distributed import Client

        with Client(scheduler_file=str(address_file), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@contextmanager
def killing(worker, is_midway):
    """Kill a worker at some moment within the block."""
    finished = threading.Event()

    def kill():
        while not finished.wait(0.005):
            if is_midway():
                return worker.kill()

    killer = threading.Thread(target=kill)
    killer.start()
    try:
        yield
    finally:
        finished.set()
        killer.join()
    assert worker.wait(timeout=10) == -signal.SIGKILL


def assert_a_scan_survives(cluster, card, folder):
    address, workers = cluster
    with killing(workers[0], lambda: len(list(folder.glob("far.csv.resume/*.npz"))) >= 10):
        bf.scan(card, folder / "far.csv", chunk=6, scheduler=address)
    bf.scan(card, folder / "near.csv", chunk=6)
    assert (folder / "far.csv").read_bytes() == (folder / "near.csv").read_bytes()


def test_a_cluster_gives_identical_results_though_a_worker_is_killed(cluster, tmp_path):
    assert_a_scan_survives(cluster, paper(np.linspace(-14, -7, 30), gamma=np.linspace(-0.8, 2.3, 20)), tmp_path)
    far, near = (bf.compare(methods="svi", solver="auto", scheduler=where) for where in (cluster[0], None))
    assert far.to_dict() == near.to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("card", [DARK_PHOTON, reheating(FROM_FIELD), two_species()], ids=["photon", "field", "parent"])
def test_a_scan_of_a_real_model_survives_a_killed_worker(cluster, tmp_path, card):
    assert_a_scan_survives(cluster, card | {"dark_matter": {"mass": np.geomspace(0.01, 10, 300)}}, tmp_path)


@pytest.mark.slow
def test_a_comparison_of_real_models_survives_a_killed_worker(cluster):
    from distributed import Client

    address, workers = cluster
    cards = {
        "photon": DARK_PHOTON | {"production": {"kind": "dark_photon", "kappa": log_uniform(1e-13, 1e-9)}},
        "field": reheating(FROM_FIELD | {"branching": log_uniform(1e-12, 1e-3)}, mass=1.0),
    }
    with Client(address, set_as_default=False) as client:

        def both_are_at_work():
            return sum(map(bool, client.processing().values())) == 2

        with killing(workers[0], both_are_at_work):
            far = bf.compare(cards, methods="importance", scheduler=address)
    assert far.to_dict() == bf.compare(cards, methods="importance").to_dict()
