"""`infer`: the posterior of a card's free parameters."""

from collections.abc import Sequence
from typing import Any

from bayes_freezein.bayes.analysis import Analysis
from bayes_freezein.bayes.model import OwnLikelihood
from bayes_freezein.bayes.problem import Problem, with_eos_error
from bayes_freezein.bayes.results import Run
from bayes_freezein.cards import CardLike
from bayes_freezein.errors import InputError
from bayes_freezein.io.files import PathLike
from bayes_freezein.verbs import options
from bayes_freezein.verbs.methods import PendingRun, finish
from bayes_freezein.verbs.options import NetworkLike, Settings

MAX_FREE = 64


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
    likelihood: OwnLikelihood | None = None,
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
    run = PendingRun(prepare(card, settings, network, likelihood, tolerance, seed, preset))
    finish([run], out, overwrite, reference=None, scheduler=None)
    return run.result()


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
    likelihood: OwnLikelihood | None,
    tolerance: float | None,
    seed: int,
    preset: str,
) -> Analysis:
    """Check everything that can be checked without solving."""
    card = options.card_or_paper(card, settings)
    card.require_fixed("infer", priors=False)
    if not card.priors or len(card.priors | card.nuisance.priors) > MAX_FREE:
        raise InputError(
            f"infer needs a prior on 1 to {MAX_FREE} parameters, as in "
            'mass = { prior = "log_uniform", low = 1, high = 1000 }.'
        )
    if card.nuisance.priors and likelihood is None:
        raise InputError(
            "[nuisance] is for a likelihood of your own; pass that as likelihood= in Python, or remove the table."
        )
    data, papers_method = card.data, "bayesian-pinn" in card.inference.methods
    if papers_method and (data.omega_h2.upper_limit or data.constraints or likelihood):
        raise InputError(
            "bayesian-pinn fits the observed density alone, and would ignore the other data; use svi or nuts."
        )
    stored = options.open_network(network, card.inference.solver, card.model)
    card = with_eos_error(card)
    if stored is not None:
        from bayes_freezein.bayes.surrogate import check

        check(stored, card.model, list(card.priors))
    if tolerance is not None:
        tolerance = options.check_tolerance(tolerance, card.model)
    problem = Problem(card, likelihood, tolerance, options.check_seed(seed))
    return Analysis(problem, stored, options.check_preset(preset, papers_method))
