"""Effective samples per second on the (C, gamma) posterior, whole process, each sampler with both cores.

The peers get the paper's priors, a start on the ridge and a proposal that knows its slope. They run for a fixed
budget, since 100,000 draws would take them hours. It needs the `bench` extra.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from math import exp
from pathlib import Path

import numpy as np

CARD = Path(__file__).parents[2] / "inference" / "paper_gamma_free.toml"
MEAN, COVARIANCE = (np.array([-10.9, 0.303]), 1e-3 * np.array([[2.47**2, 2.47], [2.47, 1.0]]) + np.diag([7e-5, 0]))


def log_likelihood(C, gamma):
    import lsoda

    return -(((exp(min(lsoda.log_omega_h2(C, gamma), 50)) - 0.12) / 0.001) ** 2) / 2


def log_posterior(point):
    return log_likelihood(*point) - (((point[0] + 11.5) / 1.25) ** 2 + (1.5 * point[1] - 1) ** 2) / 2


def cobaya_chain(seed):
    import cobaya

    priors = {"C": (-11.5, 1.25), "gamma": (2 / 3, 2 / 3)}
    parameters = {
        name: {"prior": {"dist": "norm", "loc": loc, "scale": scale}, "ref": start}
        for (name, (loc, scale)), start in zip(priors.items(), MEAN, strict=True)
    }
    settings = {
        "covmat": COVARIANCE,
        "covmat_params": list(priors),
        "max_samples": 3000,
        "Rminus1_stop": 0,
        "max_tries": 1e6,
        "seed": seed,
    }
    info = {"likelihood": {"relic": log_likelihood}, "params": parameters, "sampler": {"mcmc": settings}}
    sample = cobaya.run(info)[1].products()["sample"].data
    return np.repeat(sample[list(priors)].to_numpy(), sample["weight"].to_numpy(int), axis=0)


def run_cobaya():
    with ProcessPoolExecutor(2) as pool:
        chains = list(pool.map(cobaya_chain, [1, 2]))
    return np.stack([chain[-int(0.9 * min(map(len, chains))) :] for chain in chains])


def run_emcee():
    import emcee

    np.random.seed(0)
    with ProcessPoolExecutor(2) as pool:
        sampler = emcee.EnsembleSampler(16, 2, log_posterior, pool=pool)
        sampler.run_mcmc(np.random.default_rng(0).multivariate_normal(MEAN, COVARIANCE, 16), 2500)
    return sampler.get_chain(discard=250).swapaxes(0, 1)


def run_numpyro():
    import numpyro

    numpyro.set_host_device_count(2)
    numpyro.enable_x64()
    import diffrax
    import jax
    import jax.numpy as jnp
    import numpyro.distributions as dist
    from lsoda import W_EQ

    def slope(z, W, args):
        return jnp.exp(
            jnp.minimum(args[0] - args[1] * jax.nn.relu(np.log(10) - z) + 2 * (W_EQ + z - jnp.exp(z)) - W, 300)
        )

    def model():
        args = (numpyro.sample("C", dist.Normal(-11.5, 1.25)), numpyro.sample("gamma", dist.Normal(2 / 3, 2 / 3)))
        control = {
            "stepsize_controller": diffrax.PIDController(1e-8, 1e-8, dtmax=1.0),
            "adjoint": diffrax.ForwardMode(),
            "throw": False,
        }
        W = diffrax.diffeqsolve(
            diffrax.ODETerm(slope), diffrax.Tsit5(), np.log(1e-14), np.log(100), 1e-3, np.log(1e-25), args, **control
        )
        numpyro.sample("datum", dist.Normal(jnp.exp(W.ys[-1]) * 100 * 2.89e3 / 1.05e-5, 0.001), obs=0.12)

    start = numpyro.infer.init_to_value(values={"C": MEAN[0], "gamma": MEAN[1]})
    kernel = numpyro.infer.NUTS(model, dense_mass=True, forward_mode_differentiation=True, init_strategy=start)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=400, num_samples=1500, num_chains=2, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return np.stack(list(mcmc.get_samples(group_by_chain=True).values()), axis=-1)


PEERS = {"cobaya + LSODA": run_cobaya, "emcee + LSODA": run_emcee, "NumPyro + diffrax": run_numpyro}


def timed(*command, **environment):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def main(folder):
    import arviz

    import bayes_freezein as bf

    results = {}
    for index, peer in enumerate(PEERS):
        results[peer] = timed(__file__, peer, folder / f"{index}.npy"), np.load(folder / f"{index}.npy")
    for state in ("cold", "warm"):
        options = ("--method", "nuts", "--draws", 25_000, "--out", folder / state)
        seconds = timed(
            "-m", "bayes_freezein", "infer", CARD, *options, JAX_COMPILATION_CACHE_DIR=str(folder / "cache")
        )
        draws = bf.load_run(folder / state)["nuts"].draws
        results[f"bayes-freezein, {state}"] = seconds, np.stack([draws["C"], draws["gamma"]], axis=-1)
    print(
        "| Sampler | Draws | Seconds | Bulk ESS | ESS a second | Against cobaya | sd of C (exact 0.995) |\n"
        + "|---" * 7
        + "|"
    )
    baseline = None
    for name, (seconds, chains) in results.items():
        ess = min(float(arviz.ess(chains[..., index])) for index in (0, 1))
        baseline = baseline or ess / seconds
        rates = f"{ess:,.0f} | {ess / seconds:,.1f} | {ess / seconds / baseline:,.1f}"
        print(f"| {name} | {chains[..., 0].size:,} | {seconds:.0f} | {rates} | {chains[..., 0].std():.3f} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        np.save(sys.argv[2], PEERS[sys.argv[1]]())
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
