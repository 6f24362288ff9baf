"""The paper's Eq. 18 as a physicist would hand it to SciPy: the peer in the other benchmarks."""

from math import exp, log, pi, sqrt

from scipy.integrate import solve_ivp

W_EQ = log(45 / sqrt(32 * pi**7) / 100)


def log_omega_h2(C, gamma, x_t=10.0, mass=100.0):
    z_t = log(x_t)

    def slope(z, W):
        return [exp(min(C - gamma * max(z_t - z, 0.0) + 2 * (W_EQ + z - exp(z)) - W[0], 300.0))]

    span = log(1e-14), log(100.0)
    result = solve_ivp(slope, span, [log(1e-25)], method="LSODA", rtol=1e-8, atol=1e-8, max_step=1.0)
    return result.y[0, -1] + log(mass * 2.89e3 / 1.05e-5)
