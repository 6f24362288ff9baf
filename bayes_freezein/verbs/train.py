"""`train`: a parametric PINN over the ranges of a card."""

from typing import TYPE_CHECKING

from bayes_freezein.cards import CardLike, load_card
from bayes_freezein.errors import NoResultError
from bayes_freezein.io.files import PathLike
from bayes_freezein.io.job import open_job
from bayes_freezein.io.lock import check_replaceable, hold_folder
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
    from bayes_freezein.pinn import network as networks
    from bayes_freezein.pinn import storage
    from bayes_freezein.pinn.journal import RESUME

    if tolerance is None:
        tolerance = networks.default_tolerance(card.model, ranges)
    tolerance = options.check_tolerance(tolerance, card.model)
    if out is None:
        return networks.train(card.model, ranges, tolerance=tolerance, seed=seed)
    description = card.fingerprint() | {"tolerance": tolerance, "seed": seed}
    lock = hold_folder(out, files=(storage.DESCRIPTION, storage.WEIGHTS))
    with open_job(lock, RESUME, description, overwrite) as (folder, job):
        check_replaceable(folder / storage.DESCRIPTION, overwrite)
        # A job that was killed at its last step leaves weights without their description.
        check_replaceable(folder / storage.WEIGHTS, overwrite or job.has_progress())
        try:
            network = networks.train(card.model, ranges, tolerance=tolerance, seed=seed, checkpoint=job)
        except NoResultError:
            job.remove()  # the same job would fail again, and its progress would refuse a mended one
            raise
        network.write(folder)
    return network
