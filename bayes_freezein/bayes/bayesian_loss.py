"""The paper's Eq. 35 as a NumPyro model and guide: it is lambda_KL times minus their ELBO."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.tree_util import Partial
from numpyro.distributions.transforms import ComposeTransform, IdentityTransform, Transform, biject_to
from numpyro.infer import TraceMeanField_ELBO

from bayes_freezein.bayes.priors import Family
from bayes_freezein.physics.boltzmann import background_of
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import equation, paper, perceptron
from bayes_freezein.pinn.fit import Unknowns
from bayes_freezein.pinn.training import Objective

type Priors = dict[str, Family]


def to_support(prior: dist.Distribution) -> Transform:
    """From the real line to the prior's support, through the logarithm if the prior is defined in that."""
    if isinstance(prior, dist.TransformedDistribution):
        return ComposeTransform([biject_to(prior.base_dist.support), *prior.transforms])
    return biject_to(prior.support)


def constrain(priors: Priors, u: Array) -> dict[str, Array]:
    """The parameters at unconstrained coordinates, whose last axis runs over the sorted names."""
    return {name: to_support(priors[name]())(u[..., i]) for i, name in enumerate(sorted(priors))}


class BayesianLoss(Objective):
    """The guide is Normal in unconstrained coordinates, with mean `origin + unit params["mu"]`.

    `held` is a network fitted beforehand, as its values and slopes on the paper's points. The
    `normalisers` there keep a stiff equation's residual in proportion to the error that it stands for.
    `params["weights"]`, if present, train with the guide: they are a correction to the held network, or
    without one the whole network.
    """

    model: Model
    priors: Priors
    target: Any
    lambda_kl: Any
    origin: Any
    unit: Any
    held: Any
    normalisers: Any
    seed: Any
    particles: int = eqx.field(static=True)

    def normal(self, params: Any) -> tuple[Array, Array]:
        """The guide's means and widths."""
        return self.origin + self.unit * params["mu"], jnp.exp(params["log_sigma"])

    def trained(self, params: Any) -> Unknowns:
        """The part of the network that trains with the guide."""
        if self.held is None:
            return Partial(paper.unknowns, self.model, params["weights"], np.zeros(0))
        return Partial(_correction, self.model, params["weights"])

    def guide(self, params: Any) -> None:
        """Eq. 34, for each parameter."""
        for name, mu, sigma in zip(sorted(self.priors), *self.normal(params), strict=True):
            normal, transform = dist.Normal(mu, sigma), to_support(self.priors[name]())
            plain = isinstance(transform, IdentityTransform)  # which keeps the KL term in closed form
            numpyro.sample(name, normal if plain else dist.TransformedDistribution(normal, transform))

    def posterior(self, values: tuple[Array, Array], slopes: tuple[Array, Array]) -> None:
        """The priors, tilted by the inverse loss of a network with these values and slopes."""
        model = self.model.replace({name: numpyro.sample(name, self.priors[name]()) for name in sorted(self.priors)})
        # A parameter may move the history's ends. The network, whose input is scaled to those, moves with them.
        clock, stretch = paper.points(model, paper.INVERSE_POINTS), _length(self.model) / _length(model)
        slopes = (stretch * slopes[0], stretch * slopes[1])
        loss = paper.inverse_loss(model, clock, values, slopes, self.target, self.normalisers)
        numpyro.factor("inverse_loss", -loss / self.lambda_kl)

    def loss(self, params: Any, step: Array) -> Array:
        on_points = self.held
        if "weights" in params:
            trained = paper.with_slopes(self.trained(params), paper.points(self.model, paper.INVERSE_POINTS))
            on_points = trained if self.held is None else jax.tree.map(jnp.add, self.held, trained)
        key = jax.random.fold_in(jax.random.key(self.seed), step)
        elbo = TraceMeanField_ELBO(self.particles)
        return self.lambda_kl * elbo.loss(key, {}, partial(self.posterior, *on_points), partial(self.guide, params))

    def watch(self, params: Any) -> dict[str, Array]:
        """mu and sigma in each parameter's own units: the median, and the width there."""
        mean, width = self.normal(params)
        mu, sigma = jax.jvp(partial(constrain, self.priors), (mean,), (width,))
        return {f"mu_{name}": mu[name] for name in mu} | {f"sigma_{name}": jnp.abs(sigma[name]) for name in mu}


def _length(model: Model) -> Array:
    start, end = equation.span(model)
    return end - start


def _correction(model: Model, weights: perceptron.Weights, clock: Array) -> tuple[Array, Array]:
    x, z = (clock - equation.span(model)[0]) / _length(model), clock + jnp.log(model.mass)
    W = perceptron.apply(weights, jnp.stack([2 * x - 1, jnp.tanh(z / 3)]))
    return W, jnp.zeros_like(background_of(model).initial_state())
