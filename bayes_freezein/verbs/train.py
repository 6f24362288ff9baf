"""`train`: a parametric PINN over the ranges of a card."""

from pathlib import Path
from typing import TYPE_CHECKING

from bayes_freezein.cards import CardLike, load_card
from bayes_freezein.errors import NoResultError
from bayes_freezein.files import PathLike, claim
from bayes_freezein.verbs import options
from bayes_freezein.verbs.options import Settings

if TYPE_CHECKING:
    from bayes_freezein.pinn import Network


def train(
    card: CardLike,
    out: PathLike | None = None,
    *,
    set: Settings = None,
    tolerance: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> "Network":
    """Train one network for all values of the card's priors and grids. Run an interrupted job again to resume."""
    card = load_card(card, set)
    ranges, seed = card.ranges(), options.check_seed(seed)
    tolerance = options.check_tolerance(tolerance, card.model, parametric=True)
    from bayes_freezein.pinn import network as networks

    if out is None:
        return networks.train(card.model, ranges, tolerance=tolerance, seed=seed)
    journal = claim(Path(out, networks.DESCRIPTION), overwrite).with_name("resume.npz")
    if overwrite:
        journal.unlink(missing_ok=True)
    elif not journal.exists():
        claim(Path(out, networks.WEIGHTS))
    try:
        network = networks.train(card.model, ranges, tolerance=tolerance, seed=seed, checkpoint=journal)
    except NoResultError:
        journal.unlink(missing_ok=True)
        raise
    network.save(out)
    journal.unlink(missing_ok=True)
    return network
