"""The size of the networks and the effort spent on them, by the number of parameters that they see."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.numerics import radau
from bayes_freezein.pinn.box import Box


class Plan(NamedTuple):
    """The defaults are those for a box."""

    hidden: tuple[int, ...]
    cases: int
    """In each round."""
    nodes: int = 12
    """Of the Radau rule on which a piece is judged."""
    training_t: NDArray = np.zeros(0)
    """If there are none, a piece is trained on those nodes too, since each round's cases are new."""
    rows: int = 5
    """Collocation points for each weight."""
    damping: float = 1.0
    chunk: int = 10
    """The steps on one set of collocation points."""
    chunks: int = 3
    """A piece has stalled when this many chunks have not halved its error."""
    slack: float = 0.75
    """A stalled piece is halved unless its error has fallen by this factor."""
    most_pieces: int = 96
    curve_weight: float = 0.004
    """The most by which an error counts if it never reaches a result."""
    ambition: float = 0.4
    """A round's goal for each piece, as a share of the worst piece's error."""
    share: float = 0.02
    """The least goal, as a share of the tolerance."""
    patience: int = 25
    """The rounds without progress after which training ends."""
    checks: int = 3
    """The rounds in a row that must meet the tolerance."""

    @property
    def t(self) -> NDArray:
        """The nodes, followed by any training points."""
        return np.concatenate([radau.rule(self.nodes).nodes, self.training_t])

    def has_stalled(self, errors: list[float]) -> bool:
        """For a piece's errors at the start and after each chunk."""
        return len(errors) > self.chunks and not errors[-1] < errors[-1 - self.chunks] / 2


_CHEBYSHEV = (1 - np.cos(np.pi * (np.arange(45) + 0.5) / 45)) / 2
_SINGLE = Plan(
    hidden=(18,),
    cases=1,
    nodes=24,
    training_t=_CHEBYSHEV,
    damping=1e4,
    chunk=4,
    slack=0.0,
    most_pieces=300,
    curve_weight=0.02,
    ambition=0.0,
    share=0.05,
    patience=5,
    checks=1,
)
_BY_INPUTS = (_SINGLE, Plan((8, 8), 256), Plan((10, 10), 768), Plan((12, 12), 2048), Plan((14, 14), 3072))


def plan_for(box: Box) -> Plan:
    """The plan for a box."""
    return _BY_INPUTS[min(len(box.inputs), len(_BY_INPUTS) - 1)]
