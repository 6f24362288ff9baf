"""`train`: a parametric PINN over the ranges of a card."""

from pathlib import Path
from typing import TYPE_CHECKING

from bayes_freezein.cards import CardLike, load_card
from bayes_freezein.errors import InputError
from bayes_freezein.files import PathLike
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
    """Train one network for all values of the card's priors and grids. An interrupted run resumes."""
    raise NotImplementedError
