"""A trained network's slopes in `eos_pull`, so that inference can marginalise g(T)'s error without training on it.

The chain follows a pull roughly, through the rates that its trial functions are made of. Its residual tells by how much
it misses. That costs many times as much as the chain itself, so it is taken at fewer points, and interpolated.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.numerics.batching import distinct
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn.box import uniform
from bayes_freezein.pinn.curve import Trained, log_yields_at
from bayes_freezein.pinn.pieces import Piece
from bayes_freezein.pinn.programs import Programs
from bayes_freezein.pinn.readout import Readout, fit_readout, read
from bayes_freezein.pinn.survey import Survey, stages_of
from bayes_freezein.pinn.system import System

_TOLERANCE = 5e-3  # of the slopes' readout, which mostly misses by ten times less; inference corrects for that
_ERRORS_TOLERANCE, _ERRORS_NODES = 1e-3, 31  # for the readout of the chain's errors; the cap bounds its cost
_BACKGROUNDS_TOLERANCE = 1e-3  # a decaying field's networks are trained on, since the yields' residual cannot see them
_BLOCK = 64  # the points at which the residual is taken together


def pull_slopes(model: Model, system: System) -> Readout | None:
    """d ln Y/d eos_pull over the box of a trained system, or None if inference would not add that parameter."""
    if model.cosmology.eos_pull is not None or not model.has_default_eos:
        return None
    up, down = _Pulled.of(model, system, 1.0), _Pulled.of(model, system, -1.0)
    box, seed = system.box, system.settings.seed

    def slope_errors(u: NDArray) -> NDArray:
        # A coupling that only scales the yield leaves them as they are.
        firsts, each = distinct(u[:, list(box.inputs)])
        with np.errstate(all="ignore"):
            return (up.errors(u[firsts]) - down.errors(u[firsts]))[each] / 2

    errors = fit_readout(slope_errors, len(box.names), _ERRORS_TOLERANCE, seed, most_nodes=_ERRORS_NODES)

    def slopes(u: NDArray) -> NDArray:
        return (up.log_yields(u) - down.log_yields(u)) / 2 - np.asarray(read(errors, u))

    return fit_readout(slopes, len(box.names), _TOLERANCE, seed)


@dataclass(frozen=True)
class _Pulled:
    """The chain at another `eos_pull`. Its methods take rows of points, and give a column for each stable species."""

    model: Model
    trained: Trained
    programs: Programs
    pieces: list[Piece]

    @classmethod
    def of(cls, model: Model, system: System, pull: float) -> Self:
        model = uniform(model.replace({"eos_pull": pull}))
        trainer = system.trainer(model, _BACKGROUNDS_TOLERANCE)
        return cls(model, system.trained(), Programs(trainer.programs.problem), trainer.pieces)

    def log_yields(self, u: NDArray) -> NDArray:
        return log_yields_at(self.model, self.trained, u)

    def errors(self, u: NDArray) -> NDArray:
        """They are not finite where the model is invalid."""
        block, found = min(self.programs.plan.cases, _BLOCK), []
        for start in range(0, len(u), block):
            cases = self.programs.cases(np.resize(u[start : start + block], (block, u.shape[1])))
            stages = stages_of(self.programs, self.pieces, cases, cases.first)
            survey = Survey(cases, stages, self.programs.problem.results, is_complete=True)
            found.append(np.where(np.reshape(cases.is_valid, (-1, 1)), survey.errors, np.nan))
        return np.concatenate(found)[: len(u)]
