"""The paper's Eq. 35: the inverse loss, averaged over a Normal guide, plus lambda_KL times the guide's divergence."""

from functools import partial
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.distributions.transforms import biject_to

from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import paper
from bayes_freezein.pinn.fit import Unknowns
from bayes_freezein.pinn.training import Objective

Values: TypeAlias = dict[str, Array]
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


def guide(mu: Values, sigma: Values, noise: Values) -> Values:
    """Independent Normals, as the reparameterised sites `NAME` with `NAME_noise` behind them (Eq. 34)."""
