"""`infer`: the posterior of a card's free parameters."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_freezein.bayes import folders
from bayes_freezein.bayes.analysis import Analysis
from bayes_freezein.bayes.likelihood import ExtraTerm, everything
from bayes_freezein.bayes.priors import draw
from bayes_freezein.bayes.results import Run
from bayes_freezein.cards import Card, CardLike
from bayes_freezein.errors import InputError
from bayes_freezein.io.checkpoint import Checkpoint
from bayes_freezein.io.files import PathLike, together
from bayes_freezein.physics.fingerprint import digest
from bayes_freezein.verbs import options
from bayes_freezein.verbs.jobs import Job, run_jobs, store_finished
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
    If a method fails, the others still run and are stored in `out` before its error is raised.
    """
    defaults = {"methods": ["bayesian-pinn", "svi"]} if card is None else {}
    settings = merge(defaults, set, methods=methods, solver=solver, chains=chains, draws=draws)
    job = Job(prepare(card, settings, network, likelihood, tolerance, seed, preset))
    if out is None:
        run_jobs([job])
        return job.run()

    with ExitStack() as stack:
        folder = stack.enter_context(folders.hold_results(out))
        checkpoint = stack.enter_context(Checkpoint(folder / folders.RESUME, {"the command": "infer"}, overwrite))
        job.resume(checkpoint.folder, identity(job.analysis), overwrite, stack)
        folders.check_results_replaceable(job.earlier_results(folder), overwrite)
        if failure := run_jobs([job]):
            raise store_finished([job], folder, failure, job.earlier_results(folder))
        with together(folders.outdated([folder], overwrite)):
            job.write(folder)
        checkpoint.remove()
    return job.run()


def merge(defaults: dict[str, Any], set: Settings, **given: Any) -> dict[str, Any]:
    """The settings for a card: an option that was given wins over `set`, and that over the verb's defaults.

    `defaults` and `given` are keys of [inference]. They get its name in front, since a bare name may be that of a
    model's own parameter. Settings are applied in order, so the last spelling of a key wins.
    """
    layers = (
        {f"inference.{key}": value for key, value in defaults.items()},
        set or {},
        {f"inference.{key}": value for key, value in given.items() if value is not None},
    )
    settings: dict[str, Any] = {}
    for layer in layers:
        settings = {key: value for key, value in settings.items() if key not in layer} | dict(layer)
    return settings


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
    if (stored := options.open_network(network, card.inference.solver, card.model)) is not None:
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
