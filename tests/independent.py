"""A reference solver in NumPy and SciPy, written from the equations without sight of the package's code.

`solve(card, g, rtol)` takes a run card's tables and g(T) -> (g_rho, g_s). Units are GeV, and statistics Boltzmann's.
Every cosmology but `reheating` needs `T_reheat`. `uv` and `field_decay` have no inverse process.
The background is solved first, as eras: smooth tables against a clock x that counts e-folds. The unknowns are then
N = n V, with V the comoving volume that holds unit entropy today, so that N ends as the yield.
"""

import math
from bisect import bisect
from functools import cache, cached_property, lru_cache, partial
from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline
from scipy.special import k0e, k1e

FRIEDMANN = 8 * math.pi / (3 * 1.22091e19**2)  # H^2/rho
LN_S0 = math.log(2891.2 * 1.973269804e-14**3)  # the entropy density today
EXCESS = np.exp(np.arange(-14, 4.6, 0.2))  # (sqrt(s) - 2m)/T, for the trapezoidal rule in its logarithm
RADAU = [((4 - 6**0.5) / 10, (16 - 6**0.5) / 36), ((4 + 6**0.5) / 10, (16 + 6**0.5) / 36), (1, 1 / 9)]


class Table:
    """Cubic splines of several columns: `spline` is for arrays, and a call is quick for one number."""

    def __init__(self, x, *columns):
        self.x, self.spline = x.tolist(), CubicSpline(x, np.transpose(columns))

    def __call__(self, x):
        i = bisect(self.x, x, 1, len(self.x) - 1) - 1
        h = float(x) - self.x[i]
        return [((a * h + b) * h + c) * h + d for a, b, c, d in self.spline.c[:, i].T.tolist()]


@cache
def plasma(g):
    """Tables of (ln s, ln rho) by ln T and of (ln T, ln rho) by ln s. Above 1e16 GeV, g is held fixed."""
    ln_T = np.arange(-36, 52, 0.004)
    g_rho, g_s = (np.asarray(column, float) for column in g(np.clip(np.exp(ln_T), 1e-13, 1e16)))
    ln_s, ln_rho = np.log(2 * np.pi**2 / 45 * g_s) + 3 * ln_T, np.log(np.pi**2 / 30 * g_rho) + 4 * ln_T
    return Table(ln_T, ln_s, ln_rho), Table(ln_s, ln_T, ln_rho)


def adiabatic_eras(c, g, hottest, rtol):
    """Eras of (ln T, ln V, ln dt/dx, 0) against x = ln a, from ln s = hottest to today, cut at the kinks of H."""
    by_T, by_s = plasma(g)
    knots = np.log(np.geomspace(c["T_low"], c["T_high"], c["segments"] + 1)[:-1]) if c["kind"] == "piecewise" else []
    kinks = [ln_s for ln_s, _ in map(by_T, knots[::-1]) if LN_S0 < ln_s < hottest - 1e-9]
    for hot, cold in pairwise([hottest, *kinks, LN_S0]):
        x = np.linspace(0, (hot - cold) / 3, 5 + int((hot - cold) / max(rtol, 1e-8) ** 0.25))
        ln_T, ln_rho = by_s.spline(ln_s := hot - 3 * x).T
        if c["kind"] == "fast_expansion":  # a fluid that redshifts as a^-(4 + n), and equals the plasma at T_t
            ln_s_t, ln_rho_t = by_T(math.log(c["T_t"]))
            ln_rho = np.logaddexp(ln_rho, ln_rho_t + (4 + c["n"]) / 3 * (ln_s - ln_s_t))
        ln_H = (ln_rho + math.log(FRIEDMANN)) / 2
        for i, (low, high) in enumerate(pairwise([*knots, math.inf]), 1):
            ln_H += c.get(f"gamma_{i}", c.get("gamma")) * (np.clip(ln_T, low, high) - low)
        yield Table(x, ln_T, -ln_s, -ln_H, 0 * x)


def field_eras(c, g, rtol):
    """T_max and the eras of a decaying field. The last column is the energy that it gives up per V and x.

    The clock is dx = (H + Gamma/4 + heating/3) dt, with heating = Gamma rho_phi/(T s). In it all is smooth, even the
    plasma's start from nothing and the field's end at a finite time. The state is ln a, ln s and depth = int Gamma dt.
    """
    by_T, by_s = plasma(g)
    dilution, power, ln_rho_end = 3 * (1 + c.get("w", 0)), c.get("width_power", 0), by_T(math.log(c["T_end"]))[1]

    def width(ln_field):
        return FRIEDMANN**0.5 * math.e ** (ln_rho_end / 2 + power * (ln_field - ln_rho_end))

    if c["kind"] == "early_matter":
        ln_s, ln_rho = by_T(math.log(c["T_reheat"]))
        ln_start = ln_rho + math.log(c["density_ratio"])
    else:  # start after 1e-12 of an e-fold, with the energy given up by then
        ln_start = math.log(c["H_start"] ** 2 / FRIEDMANN)
        ln_rho = ln_start + math.log(1e-12 / (1 + c["H_start"] / width(ln_start)))
        ln_s = np.interp(ln_rho, by_s.spline.c[-1, :, 1], by_s.spline.x[:-1])

    def rates(ln_a, ln_s, depth, ln_T, ln_rho, exp=math.exp):
        ln_field = ln_start - dilution * ln_a - depth
        H, Gamma = (FRIEDMANN * (exp(ln_rho) + exp(ln_field))) ** 0.5, width(ln_field)
        heating = Gamma * exp(ln_field - ln_T - ln_s)
        dt = 1 / (H + Gamma / 4 + heating / 3)
        return H * dt, (heating - 3 * H) * dt, Gamma * dt, dt, heating * dt

    def slopes(x, y):
        return rates(*y.tolist(), *by_s(y[1]))[:3]

    def over(x, y):  # the field is gone, or it is a little past today
        return min(60 - y[2], y[1] - LN_S0 + 1)

    over.terminal = True
    options = {"rtol": 1e-13, "atol": rtol / 100, "max_step": 4, "events": [over, lambda x, y: slopes(x, y)[1]]}
    run = solve_ivp(slopes, (0, 1e3), np.array([0, ln_s, 0]), "DOP853", dense_output=True, **options)
    if run.status != 1:
        raise RuntimeError(f"The background failed: {run.message}")
    x = np.linspace(0, run.t[-1], 5 + int(2 * run.t[-1] / max(rtol, 1e-8) ** 0.25))
    ln_a, ln_s, depth = run.sol(x)
    ln_T, ln_rho = by_s.spline(ln_s).T
    *_, dt, heat = rates(ln_a, ln_s, depth, ln_T, ln_rho, np.exp)
    ln_V = 3 * (ln_a - ln_a[-1]) - ln_s[-1]
    era = Table(x, ln_T, ln_V, np.log(dt), heat * np.exp(ln_T + ln_s + ln_V))
    T_max = math.exp(by_s(max([ln_s[0], *(y[1] for y in run.y_events[1])]))[0])
    return T_max, [era, *(adiabatic_eras(c, g, ln_s[-1], rtol) if ln_s[-1] > LN_S0 else [])]


def equilibrium(mass, dof, T):
    """n_eq exp(m/T) and K1/K2."""
    k1 = float(k1e(mass / T))
    k2 = float(k0e(mass / T)) + 2 * k1 * T / mass
    return dof * mass * mass * T * k2 / (2 * math.pi**2), k1 / k2


class Channel:
    """Events happen at the rate forward N[parent] - backward N[made]^count, and each makes `count` particles."""

    def __init__(self, table, species):
        names = [s["name"] for s in species]
        self.table, self.kind, self.made = table, table["kind"], names.index(table.get("makes", "dark_matter"))
        self.parent = names.index(table["parent"]) if "parent" in table else None
        self.count = 2 if self.kind == "constant_sigma_v" else table.get("multiplicity", 1)
        made, parent = species[self.made], {} if self.parent is None else species[self.parent]
        self.mass, self.dof, self.pairs = made["mass"], made.get("dof", 1), 1 if made.get("self_conjugate", 1) else 0.5
        self.rates = getattr(self, self.kind)  # of (T, V, dt/dx, the field's energy): (forward, backward)
        self.M = parent.get("mass", table.get("parent_mass", table.get("field_mass", math.nan)))
        self.parent_dof = parent.get("dof", table.get("parent_dof", 1))
        self.twins = self.count == 2 or self.kind == "field_decay"
        if (1 + self.twins) * self.mass >= self.M or table.get("statistics", "boltzmann") != "boltzmann":
            raise ValueError(f"A decay must be open, with Boltzmann statistics: {table}")

    def constant_sigma_v(self, T, V, dt, energy):
        backward = self.pairs * self.table["sigma_v"] / 2 * dt / V
        return backward * (equilibrium(self.mass, self.dof, T)[0] * V) ** 2 * math.exp(-2 * self.mass / T), backward

    def decay(self, T, V, dt, energy):
        n_B, slowing = equilibrium(self.M, self.parent_dof, T)
        rate, N_eq = self.table["width"] * slowing * dt, equilibrium(self.mass, self.dof, T)[0] * V
        backward = rate * n_B * V / N_eq**self.count * math.exp((self.count * self.mass - self.M) / T)
        return rate * (n_B * V * math.exp(-self.M / T) if self.parent is None else 1), backward

    def uv(self, T, V, dt, energy):
        z0, n = 2 * self.mass / T, 2 * self.table.get("power", 0) + 2
        z = z0 + EXCESS
        integrand = z * np.sqrt(EXCESS * (z + z0)) * k1e(z) * np.exp(n * np.log(z * T / self.table["scale"]) - z)
        return T**4 / (256 * math.pi**5) * 0.2 * float(integrand @ EXCESS) * V * dt, 0.0

    def field_decay(self, T, V, dt, energy):
        return self.table["branching"] * energy / self.M, 0.0

    def mean_p2(self, T):
        """A daughter's mean p^2 at birth, nan for collisions. Thermal parents decay at mean (p/M)^2 = 3T K2/(M K1)."""
        M, m = self.M, self.mass
        p2 = M * M / 4 - m * m if self.twins else ((M * M - m * m) / (2 * M)) ** 2
        return p2 + (4 * p2 + 3 * m * m) * T / M / equilibrium(M, 1, T)[1] if self.kind == "decay" else p2


class Solution:
    """`yields` and `rms_velocity` by species' name, and `T_max`. The velocities are worked out when first read."""

    def __init__(self, species, channels, T_max, eras, rtol):
        self.species, self.channels, self.T_max, self.runs = species, channels, T_max, []
        self.stable = np.array([all(c.parent != i for c in channels) for i in range(len(species))])
        N, (self.atol, last_era, last_x) = np.zeros(len(species)), self.survey(eras, rtol)
        options = {"jac": lambda *a: self.tangent(*a)[0], "rtol": rtol, "atol": self.atol, "max_step": 2}
        for i, era in enumerate(eras[: last_era + 1]):
            rates = lru_cache(8)(partial(self.rates, era))  # Newton's iterations return to the same three times
            end = last_x if i == last_era else era.x[-1]
            run = solve_ivp(self.slopes, (0, end), N, "Radau", args=(rates,), dense_output=True, **options)
            if not run.success:
                raise RuntimeError(f"The Boltzmann equations failed: {run.message}")
            N, self.runs = run.y[:, -1], [*self.runs, (era, run)]
        self.yields = {s["name"]: float(N[i]) if N[i] > self.atol[i] else 0.0 for i, s in enumerate(species)}

    def rates(self, era, x):
        ln_T, ln_V, ln_dt, energy = era(x)
        state = math.exp(ln_T), math.exp(ln_V), math.exp(ln_dt), energy
        return [(c, *c.rates(*state)) for c in self.channels]

    def slopes(self, x, N, rates):
        N, change = N.tolist(), [0.0] * len(N)
        for c, forward, backward in rates(x):
            inverse = backward * N[c.made] * abs(N[c.made]) ** (c.count - 1)  # restores an N that dips below zero
            net = (forward if c.parent is None else forward * N[c.parent]) - inverse
            change[c.made] += c.count * net
            if c.parent is not None:
                change[c.parent] -= net
        return change

    def tangent(self, x, N, rates):
        """The Jacobian J, the source for which the slopes are J N + source, and each species' rate of decay."""
        J, source, decay = np.zeros((len(N), len(N))), np.zeros(len(N)), np.zeros(len(N))
        for c, forward, backward in rates(x):
            inverse = c.count * backward * abs(N[c.made]) ** (c.count - 1)
            offset = inverse * N[c.made] * (1 - 1 / c.count)
            J[c.made, c.made] -= c.count * inverse
            source[c.made] += c.count * (offset + forward * (c.parent is None))
            if c.parent is not None:
                J[c.made, c.parent] += c.count * forward
                J[c.parent, c.made] += inverse
                J[c.parent, c.parent] -= forward
                source[c.parent] -= offset
                decay[c.parent] += forward
        return J, source, decay

    def survey(self, eras, rtol):
        """Each species' atol, and the era and x by which all has settled, from crude implicit Euler steps."""
        N, identity, rows = np.zeros(len(self.species)), np.eye(len(self.species)), []
        for k, era in enumerate(eras):
            for a, b in pairwise(np.linspace(0, era.x[-1], 2 + int(era.x[-1] / 0.5)).tolist()):
                rates, old, x = lru_cache(1)(partial(self.rates, era)), N, (a + b) / 2
                for _ in range(60):  # Newton's method, arranged so that no large terms cancel
                    J, source, decay = self.tangent(x, N, rates)
                    guess, N = N, np.linalg.solve(identity - (b - a) * J, old + (b - a) * source)
                    if all(c.count == 1 or abs(N[c.made] - guess[c.made]) <= abs(N[c.made]) / 4 for c in self.channels):
                        break
                rows.append((k, b, abs(N), (b - a) * decay * math.exp(2 * era(x)[1] / 3)))
        ks, xs, history, loss = map(np.array, zip(*rows, strict=True))
        weight = history * loss  # a parent is followed while its decays count, by a^2 for its daughters' momenta
        negligible = rtol * weight.sum(0)
        atol = np.where(self.stable, rtol / 10 * abs(N), negligible / ((loss * (weight > negligible)).max(0) + 1e-300))
        atol += 1e-35 * history.max(0) + 1e-100
        field = any(c.kind == "field_decay" for c in self.channels)  # its last few daughters are the fastest
        busy = (abs(history - self.stable * N) > atol).any(1) | ((ks == 0) & field)
        last = min(np.flatnonzero(busy).max(initial=0) + 3, len(rows) - 1)
        return atol, ks[last], xs[last]

    @cached_property
    def rms_velocity(self):
        """Of each stable species, from the forward rates at the solver's own nodes; None unless only decays make it."""
        number, moment = np.zeros((2, len(self.species)))
        for era, run in self.runs:
            for x, dx in ((a + t * (b - a), w * (b - a)) for a, b in pairwise(run.t) for t, w in RADAU):
                (ln_T, ln_V, *_), N = era(x), run.sol(x)
                N[self.atol > N] = 0  # unresolved, and a large width would magnify the noise
                for c, forward, _ in self.rates(era, x):
                    made = dx * c.count * forward * (1 if c.parent is None else N[c.parent])
                    number[c.made] += made
                    moment[c.made] += made * c.mean_p2(math.exp(ln_T)) * math.exp(2 * (ln_V + LN_S0) / 3)
        rows = zip(self.species, self.stable, moment, number, strict=True)
        return {s["name"]: math.sqrt(p2 / n) / s["mass"] if p2 > 0 else None for s, stable, p2, n in rows if stable}


def solve(card, g, rtol=1e-8):
    """The `Solution` of a card, with the equation of state g(T) -> (g_rho, g_s)."""
    species = [card["dark_matter"] | {"name": "dark_matter"}, *card.get("species", [])]
    production, c = card["production"], {"kind": "standard"} | card["cosmology"]
    channels = [Channel(table, species) for table in ([production] if isinstance(production, dict) else production)]
    if c["kind"] in ("early_matter", "reheating"):
        return Solution(species, channels, *field_eras(c, g, rtol), rtol)
    if c["kind"] not in ("standard", "fast_expansion", "piecewise"):
        raise ValueError(f"Unsupported cosmology: {c['kind']}")
    eras = list(adiabatic_eras(c, g, plasma(g)[0](math.log(c["T_reheat"]))[0], rtol))
    return Solution(species, channels, c["T_reheat"], eras, rtol)
