"""`svi`: a variational posterior that maximises the ELBO, checked and corrected by importance sampling."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
from jax import Array
from numpy.typing import NDArray
from numpyro.infer import SVI, Trace_ELBO

from bayes_freezein.bayes.mixture import Mixture, effective_size, normalised, resample
from bayes_freezein.bayes.outcome import Outcome
from bayes_freezein.bayes.survey import BATCH, Sample, Survey
from bayes_freezein.bayes.target import Target, log_relaxed
from bayes_freezein.cards.schema import Inference
from bayes_freezein.errors import NoResultError
from bayes_freezein.progress import progress

STEPS, CHUNK, PARTICLES = 200, 25, 8
PARETO_K = 0.7


def fit(target: Target, survey: Survey, settings: Inference, separate_peaks: bool, rng: np.random.Generator) -> Outcome:
    """Draws from the fitted guide, resampled by their importance weights.

    The guide starts from the survey's mixture. It is one Normal for a single parameter with a single peak.
    """
    start = survey.mixture
    if len(target.names) == 1 and not separate_peaks:
        mean, variance = start.moments()
        start = Mixture(np.zeros(1), mean[None], np.sqrt(variance)[None])
    guides, losses = _optimise(target, start, rng)

    count, proposal = settings.chains * settings.draws, guides[-1].defensive()
    needed = max(settings.ess, 1000)
    sample = Sample.draw(target, proposal, BATCH, rng)
    while (size := effective_size(sample.log_weights)) < max(needed, count if target.solver.compiled else 0):
        if len(sample.u) > 50 * max(needed, count):
            raise NoResultError(
                "the variational guide does not fit the posterior: too few draws count. Use --method nuts."
            )
        wanted = 1.05 * max(needed, count) / max(size, 1) - 1
        sample += Sample.draw(target, proposal, int(max(min(wanted, 8) * len(sample.u), BATCH / 2)), rng)
    if (k := pareto_k(sample.log_weights)) > PARETO_K and normalised(sample.log_weights).max() * size > 5:
        raise NoResultError(
            f"the variational guide misses part of the posterior (Pareto k = {k:.2f}). Use --method nuts."
        )

    index = resample(sample.log_weights, count, rng)[None]
    family = "Normal" if len(start.means) == 1 else f"mixture of {len(start.means)} multivariate Normals"
    return Outcome(
        values={name: column[index] for name, column in sample.at.values.items()},
        diagnostics={"guide": family, "pareto_k": k, "importance_ess": size, "elbo": -float(losses[-CHUNK:].mean())},
        log_omega_h2=sample.at.log_omega_h2[index],
        history=_history(survey, guides, losses),
    )


def pareto_k(log_weights: NDArray) -> float:
    """The shape of the weights' tail, by Zhang and Stephens's estimator. Above 0.7 they cannot be trusted."""
    weights = np.sort(normalised(log_weights))
    count = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    excess = weights[-count:] - weights[-count - 1] + 1e-300
    trials = 30 + int(np.sqrt(count))
    theta = 1 / excess[-1] + (1 - np.sqrt(trials / (np.arange(trials) + 0.5))) / (3 * excess[count // 4])
    shapes = np.log1p(-theta[:, None] * excess).mean(axis=1)
    return float(np.log1p(-normalised(count * (np.log(-theta / shapes) - shapes - 1)) @ theta * excess).mean())


def _guide_from(start: Mixture, parameters: dict[str, Any]) -> Mixture:
    """The parameters are changes from the start, in units of each component's own shape."""
    xp = parameters["shift"].__array_namespace__()
    logits = start.log_weights + parameters["logit"]
    change = xp.tril(parameters["shape"], k=-1) + xp.exp(parameters["shape"]) * xp.eye(start.means.shape[1])
    means = start.means + xp.einsum("kij,kj->ki", start.factors, parameters["shift"])
    return Mixture(logits - xp.log(xp.exp(logits).sum()), means, start.factors @ change)


def _program(target: Target, start: Mixture) -> tuple[SVI, Any]:
    """The NumPyro model and guide, and their first state. Both take standard Normal noise, which the host draws.

    Every component supplies reparameterised draws, and the choice of component is summed over exactly. So the
    ELBO's terms enter as weighted factors: ln p in the model, ln q in the guide.
    """
    components, size = start.means.shape
    shapes = {"logit": (components,), "shift": (components, size), "shape": (components, size, size)}

    def expectation(log_density: Callable[[Mixture, Array], Array], noise: Array | None) -> None:
        parameters = {name: numpyro.param(name, jnp.zeros(shape)) for name, shape in shapes.items()}
        if noise is not None:  # the first call only declares the parameters
            guide = _guide_from(start, parameters)
            u = guide.means + jnp.einsum("kij,pkj->pki", guide.factors, noise)
            numpyro.factor("log_density", log_density(guide, u).mean(axis=0) @ jnp.exp(guide.log_weights))

    def log_p(guide: Mixture, u: Array) -> Array:
        together = None if target.solver.compiled else u.size // size
        return jax.lax.map(partial(log_relaxed, target), u.reshape(-1, size), batch_size=together).reshape(u.shape[:2])

    def log_q(guide: Mixture, u: Array) -> Array:
        return jax.lax.stop_gradient(guide).log_prob(u)  # the score's mean is zero; without it, so is the noise

    optimiser = optax.adam(optax.cosine_decay_schedule(0.01, STEPS))
    svi = SVI(partial(expectation, log_p), partial(expectation, log_q), optimiser, Trace_ELBO())
    return svi, svi.init(jnp.zeros(2, jnp.uint32), None)


@jax.jit
def _advance(target: Target, start: Mixture, state: Any, noise: Array) -> tuple[Any, dict[str, Array], Array]:
    svi = _program(target, start)[0]
    state, losses = jax.lax.scan(svi.update, state, noise)
    return state, svi.get_params(state), losses


def _optimise(target: Target, start: Mixture, rng: np.random.Generator) -> tuple[list[Mixture], NDArray]:
    """The guide at the start and after each chunk, and the loss at each step."""
    shapes = jax.eval_shape(lambda: _program(target, start)[1])  # the parameters and Adam all start at zero
    state, guides, losses = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes), [start], []
    noise_shape = (CHUNK, max(PARTICLES // len(start.means), 2), *start.means.shape)
    with progress("svi", STEPS) as advance:
        for _ in range(STEPS // CHUNK):
            noise = rng.normal(size=noise_shape)
            state, parameters, chunk = jax.tree.map(np.asarray, _advance(target, start, state, noise))
            guides.append(_guide_from(start, parameters))
            losses.append(chunk)
            advance(CHUNK)
    if not np.isfinite(losses).all():
        raise NoResultError("the ELBO is not finite; check any likelihood term of your own, or use --method nuts.")
    return guides, np.concatenate(losses)


def _history(survey: Survey, guides: list[Mixture], losses: NDArray) -> dict[str, NDArray]:
    """The loss, and the guide's mean and sd of each parameter, by reweighting the survey's draws."""
    sample, rows = survey.sample, []
    inside = np.isfinite(sample.log_weights)
    for guide in guides[1:]:
        weights = normalised((guide.log_prob(sample.u) - sample.log_proposal)[inside])
        row = {}
        for name, column in sample.at.values.items():
            row[f"mu_{name}"] = weights @ column[inside]
            row[f"sigma_{name}"] = np.sqrt(weights @ (column[inside] - row[f"mu_{name}"]) ** 2)
        rows.append(row)
    history = {"step": CHUNK * np.arange(1, len(guides)), "loss": losses.reshape(-1, CHUNK).mean(axis=1)}
    return history | {name: np.array([row[name] for row in rows]) for name in rows[0]}
