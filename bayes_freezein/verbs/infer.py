"""`infer`: the posterior of a card's free parameters."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_freezein.bayes.analysis import Analysis
from bayes_freezein.bayes.likelihood import ExtraTerm, everything
from bayes_freezein.bayes.posterior import Posterior
from bayes_freezein.bayes.priors import draw
from bayes_freezein.bayes.results import Run
from bayes_freezein.cards import Card, CardLike
from bayes_freezein.checkpoint import Checkpoint
from bayes_freezein.errors import InputError
from bayes_freezein.files import PathLike
from bayes_freezein.physics.fingerprint import digest
from bayes_freezein.verbs import options
from bayes_freezein.verbs.folders import RESUME, claim_folder, remove_stale
from bayes_freezein.verbs.options import NetworkLike, Settings

MAX_FREE = 16


def infer(
    card: CardLike | None = None,
    out: PathLike | None = None,
    *,
    set: Settings = None,
    methods: str | Sequence[str] | None = None,
    solver: str | None = None,
    network: NetworkLike = None,
    chains: int | None = None,
    draws: int | None = None,
    likelihood: ExtraTerm | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    preset: str = "fast",
    overwrite: bool = False,
) -> Run:
    """Run each method, and with `out` write METHOD.nc there. Run an interrupted job again to resume it.

    `likelihood` adds a term: a JAX function from a dict of the parameters and `omega_h2` to a log likelihood.
    With no card, `bayesian-pinn` and `svi` run on the paper's Standard cosmology.
    """
    defaults = {"methods": ["bayesian-pinn", "svi"]} if card is None else {}
    settings = merge(defaults, set, methods=methods, solver=solver, chains=chains, draws=draws)
    analysis = prepare(card, settings, network, likelihood, tolerance, seed, preset)
    if out is None:
        return run_methods(analysis)
    folder = claim_folder(out, overwrite)
    with Checkpoint(folder / RESUME, identity(analysis), overwrite) as checkpoint:
        run = run_methods(analysis, checkpoint)
    run.save(folder)
    if overwrite:
        remove_stale(folder, run.files)
    checkpoint.remove()
    return run


def merge(defaults: dict[str, Any], set: Settings, **given: Any) -> dict[str, Any]:
    """The settings for a card: an option that was given wins over `set`, and that over the verb's defaults."""
    return defaults | dict(set or {}) | {key: value for key, value in given.items() if value is not None}


def prepare(
    card: CardLike | None,
    settings: Settings,
    network: NetworkLike,
    likelihood: ExtraTerm | None,
    tolerance: float | None,
    seed: int,
    preset: str,
) -> Analysis:
    """Check everything that can be checked without solving."""
    card = options.card_or_paper(card, settings)
    card.require_fixed("infer", priors=False)
    if not 1 <= len(card.priors) <= MAX_FREE:
        raise InputError(
            f"infer needs a prior on 1 to {MAX_FREE} parameters, as in "
            'mass = { prior = "log_uniform", low = 1, high = 1000 }.'
        )
    data, papers_method = card.data, "bayesian-pinn" in card.inference.methods
    if papers_method and (data.omega_h2.upper_limit or data.lyman_alpha or data.bbn or likelihood):
        raise InputError(
            "bayesian-pinn fits the observed density alone, and would ignore the other data; use svi or nuts."
        )
    if (stored := options.open_network(network, card.inference.solver)) is not None:
        stored.check(card.model, free=card.priors)
    if tolerance is not None:
        tolerance = options.check_tolerance(tolerance, card.model)
    return Analysis(
        card, tolerance, options.check_seed(seed), stored, likelihood, options.check_preset(preset, papers_method)
    )


def identity(analysis: Analysis) -> dict[str, Any]:
    """All that decides the draws, for a resumed job to be compared with."""
    others = {"tolerance": analysis.tolerance, "seed": analysis.seed, "preset": analysis.preset}
    code = {
        "network": options.network_identity(analysis.network),
        "likelihood": analysis.extra and _term_identity(analysis.card, analysis.extra),
    }
    return analysis.card.fingerprint() | analysis.card.inference.model_dump() | others | code


def _term_identity(card: Card, term: ExtraTerm) -> str:
    """A user's likelihood is known by its values at some draws from the priors."""

    def at(values: dict[str, Any]) -> Any:
        return jnp.sum(term(everything(card.model.replace(values), card.log_observed)))

    rng = np.random.default_rng(0)
    logs = jax.jit(jax.vmap(at))({name: draw(prior, 64, rng) for name, prior in card.priors.items()})
    return digest(np.arcsinh(np.nan_to_num(logs)))


def run_methods(analysis: Analysis, checkpoint: Checkpoint | None = None) -> Run:
    """Each method's posterior, taken from the checkpoint if it finished before an interruption."""
    posteriors: dict[str, Posterior] = {}
    for method in analysis.card.inference.methods:
        path = checkpoint and checkpoint.folder / f"{method}.nc"
        if path and path.exists():
            posteriors[method] = Posterior.load(path)
            continue
        posteriors[method] = analysis.run(method, checkpoint)
        if path and method != analysis.card.inference.methods[-1]:
            posteriors[method].save(path)
    return Run(posteriors)
