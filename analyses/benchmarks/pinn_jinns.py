"""The paper's forward problem in jinns, with natural gradient: the peer of pinn.py, which runs this file.

    python pinn_jinns.py GAMMA STEPS SEED [RIDGE] [WIDTH]

It needs jinns but not this package. It prints today's W and the seconds taken after the imports, as JSON.
jinns gets what helps a single network on this equation: float64, an exact initial condition, features of
z, a residual through asinh, and fresh points at every step, crowded where the yield is made.
"""

import json
import sys
import time

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax

jax.config.update("jax_enable_x64", True)

C, Z_T = -11.5, np.log(10.0)
Z_FIRST, Z_LAST, W_FIRST = np.log(1e-14), np.log(100.0), np.log(1e-25)
POINTS, POOL = 300, 60_000
RIDGE, WIDTH = 1e-6, 16


def clock(t: jax.Array) -> jax.Array:
    """z for t in [0, 1], with about half of the points above z = -4."""
    return Z_LAST - (Z_LAST - Z_FIRST) * (0.35 * (1 - t) + 0.65 * (1 - t) ** 3)


def features(t: jax.Array, params: object) -> jax.Array:
    z = clock(t)
    return jnp.concatenate([z / 18 + 0.75, jnp.tanh(z / 3), jnp.exp(-jnp.exp(z))])


def with_initial_condition(t: jax.Array, output: jax.Array, params: object) -> jax.Array:
    return W_FIRST + (clock(t) - Z_FIRST) * (output + 0.85)


class Boltzmann(jinns.loss.ODE):
    """Eq. 18."""

    def equation(self, t: jax.Array, u: jinns.nn.PINN, params: jinns.parameters.Params) -> jax.Array:
        (z, W), (dz, dW) = jax.jvp(lambda t: (clock(t), u(t, params)), (t,), (jnp.ones_like(t),))
        W_eq = np.log(45 / np.sqrt(32 * np.pi**7) / 100) + 1.5 * z - jnp.exp(z)
        log_growth = C - params.eq_params.gamma * jax.nn.relu(Z_T - z) - z + 2 * W_eq - W
        return jnp.arcsinh(dW / dz) - jnp.arcsinh(jnp.exp(log_growth))


def solve(gamma: float, steps: int, seed: int, ridge: float = RIDGE, width: int = WIDTH) -> float:
    """Today's W."""
    first, second = jax.random.split(jax.random.key(seed))
    linear, tanh = eqx.nn.Linear, (jnp.tanh,)
    u, weights = jinns.nn.PINN_MLP.create(
        key=first,
        eq_type="ODE",
        eqx_list=((linear, 3, width), tanh, (linear, width, width), tanh, (linear, width, 1)),
        input_transform=features,
        output_transform=with_initial_condition,
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={"gamma": jnp.asarray(gamma)})
    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15)
    params = jinns.solve(
        n_iter=steps,
        init_params=params,
        data=jinns.data.DataGeneratorODE(key=second, nt=POOL, tmin=0.0, tmax=1.0, temporal_batch_size=POINTS),
        loss=jinns.loss.LossODE(
            u=u, dynamic_loss=Boltzmann(), loss_weights=jinns.loss.LossWeightsODE(dyn_loss=1.0), params=params
        ),
        optimizer=jinns.optimizers.vanilla_ngd(gram_reg=ridge, linesearch=search),
        verbose=False,
    )[0]
    return float(u(jnp.ones(1), params)[0])


if __name__ == "__main__":
    wall, cpu = time.perf_counter(), time.process_time()
    W = solve(*(kind(text) for kind, text in zip((float, int, int, float, int), sys.argv[1:], strict=False)))
    print(json.dumps({"W": W, "seconds": time.perf_counter() - wall, "cpu": time.process_time() - cpu}))
