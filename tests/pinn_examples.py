"""What the tests of the PINNs share."""

from contextlib import contextmanager

import jax
import numpy as np
from scipy import special

import bayes_freezein as bf

TARGET = np.log(0.12)


def paper_model(C=-11.0, gamma=0.0, x_t=10.0, beta=None):
    return bf.Model(bf.DarkMatter(100.0), bf.Paper(C=C), bf.PowerLaw(gamma=gamma, x_t=x_t, beta=beta))


def exact_W(z, C, gamma, x_t):
    """The solution of Eq. 18 in incomplete gamma functions, with its initial condition, for gamma > -2."""

    def made(x):
        early = special.gamma(2 + gamma) * special.gammainc(2 + gamma, 2 * np.minimum(x, x_t)) / (2 * x_t) ** gamma
        late = special.gammainc(2, 2 * np.maximum(x, x_t)) - special.gammainc(2, 2 * x_t)
        return np.exp(C) * 45**2 / (32 * np.pi**7 * 100**2) * (early + late) / 4

    return np.log(1e-25 + made(np.exp(z)) - made(1e-14))


@contextmanager
def compilations():
    """The programs that are compiled, or fetched from the cache, within the block."""
    names = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
