"""The warm cost of one point, each at new parameter values, and the paper's model beside SciPy's LSODA."""

import tempfile
import time
from contextlib import chdir

import lsoda
import numpy as np
from models import DECAY, HIGGS_PORTAL, HOT, KINDS, write_tables

import bayes_freezein as bf

rng = np.random.default_rng(0)
EARLY_MATTER = {"kind": "early_matter", "T_end": 0.01, "T_reheat": 1e7, "density_ratio": 0.01}
MODELS = {
    "higgs_portal": (HIGGS_PORTAL, {"kind": "standard", "T_reheat": 1e6}),
    "dark_photon": ({"kind": "dark_photon", "kappa": 2e-11}, {"kind": "standard"}),
    "decay": (DECAY, {"kind": "standard"}),
    "decay in early_matter": (DECAY, EARLY_MATTER),
}


class Mediator(bf.CrossSection):
    g: float = bf.positive(power=2.0)
    M: float = bf.positive()

    def sigma(self, sqrt_s, model):
        s = sqrt_s**2
        return self.g**2 * s / ((s - self.M**2) ** 2 + (0.01 * self.M**2) ** 2)

    def resonances(self, model):
        return [(self.M, 0.01 * self.M)]


def seconds(work):
    """The median of five runs, after one to compile."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.median(times[1:])


def real_model(name, production, cosmology):
    card = {"dark_matter": {"mass": 1.0}, "production": production, "cosmology": cosmology}
    lightest = -4 if name == "dark_photon" else 0  # so that plasmons matter
    masses, density = 10 ** rng.uniform(lightest, 2.9, 200), bf.relic_density(card, level=0)
    assert np.isfinite([density(mass=mass) for mass in masses]).all()
    single = seconds(lambda: [float(density(mass=mass)) for mass in masses]) / len(masses)
    verb = seconds(lambda: [bf.relic(card, set={"mass": mass}) for mass in masses[:10]]) / 10
    many = np.tile(masses, 10)
    scanned = seconds(lambda: bf.scan(card, set={"mass": many}, chunk=len(many))) / len(many)
    print(f"| {name} | {1e3 * single:.3f} | {1e3 * scanned:.3f} | {1e3 * verb:.1f} |")


def papers_model(form, **beta):
    count = 500_000
    points = {
        "C": rng.uniform(-14, -7, count),
        "gamma": rng.uniform(-0.8, 2.3, count),
        "x_t": rng.uniform(1, 10, count),
    }
    card = {
        "dark_matter": {"mass": 100.0},
        "production": {"kind": "paper", "C": -11.0},
        "cosmology": {"kind": "power_law", "gamma": 0.0, "x_t": 10.0, **beta},
    }
    ours = seconds(lambda: bf.relic_points(card, points)) / count
    print(f"{form}: {1e6 * ours:.2f} us a point")
    if not beta:
        few = [{name: float(column[index]) for name, column in points.items()} for index in range(200)]
        peer = seconds(lambda: [lsoda.log_omega_h2(**point) for point in few]) / len(few)
        exact = np.array([bf.relic(card, set=point, solver="bdf", tolerance=1e-9).log_omega_h2 for point in few[:40]])
        errors = (
            bf.relic_points(card, points).log_omega_h2[:40] - exact,
            [lsoda.log_omega_h2(**p) for p in few[:40]] - exact,
        )
        print(f"LSODA: {1e6 * peer:.0f} us a point on one core, {peer / ours:.0f} times ours")
        print(
            "largest difference from a tight BDF solve: ours {:.1e}, LSODA {:.1e}".format(*np.abs(errors).max(axis=1))
        )


print("| ms a point | `relic_density` | `scan` | `relic` |\n|---|---|---|---|")
for name, tables in MODELS.items():
    real_model(name, *tables)
real_model("a subclass with a resonance", Mediator(g=1e-12, M=3e3), HOT)
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    write_tables()
    real_model("cross_section", KINDS["cross_section"].production, HOT)
papers_model("paper, switch")
papers_model("paper, smooth", beta=2.0)
