"""The training of a parametric network: the chain of pieces over the box, its readout, and the check of both."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpy.typing import NDArray

from bayes_freezein.numerics.batching import map_in_blocks
from bayes_freezein.physics.eos import DEFAULT_EOS, is_built_in
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn.box import uniform
from bayes_freezein.pinn.curve import Curve, Trained
from bayes_freezein.pinn.levenberg_marquardt import on_the_host
from bayes_freezein.pinn.programs import Programs
from bayes_freezein.pinn.readout import Function, Readout, fit_readout
from bayes_freezein.pinn.survey import MARGIN, Survey, stages_of
from bayes_freezein.pinn.system import System

_CHAINS_SHARE, _READOUTS_SHARE = 0.9, 0.55
"""Of the tolerance. They add up to more than 1, because the two errors are seldom large at the same point."""
_TIGHTER = 0.7  # on both shares, each time that the check fails
_ATTEMPTS = 4
_CHECKS, _LEAST_CHECKS = 5, 32  # surveys of fresh points, and the fewest points in all
_MORE_NODES = 12  # for each check; the first has twice those of training
_SLOPES_TOLERANCE = 5e-3  # at worst, and mostly ten times less; inference corrects for that
_PULLED_BACKGROUND = 1e-3  # the tolerance to which a decaying field's networks are trained on at another eos_pull
_BLOCK = 64  # the points at which the residual is taken together, for those slopes
_LANES = 32  # the points at which the chain is evaluated together


@dataclass(frozen=True)
class Parametric:
    """A model over the box of a `system`."""

    model: Model
    system: System

    def train(self, tolerance: float) -> tuple[Trained, Readout, float]:
        """The chain, its readout, and the bound on that. Raises NoResultError if the system demands more."""
        seed, dimensions = self.system.settings.seed, len(self.system.box.names)
        for attempt in range(_ATTEMPTS if self.system.settings.is_exacting else 1):
            goal = _TIGHTER**attempt * tolerance
            self.system.train(self.model, _CHAINS_SHARE * goal, acceptable=tolerance)
            trained = self.system.trained()
            chain = partial(_at_points, uniform(self.model), trained)
            readout = fit_readout(chain, dimensions, _READOUTS_SHARE * goal, seed)
            if (error := self._error(readout)) <= tolerance:
                break
        self.system.require(error, tolerance)
        return trained, readout, error

    def pull_slopes(self) -> Readout | None:
        """d ln Y/d eos_pull, for a trained model that inference would give that parameter."""
        if self.model.cosmology.eos_pull is not None or not is_built_in(self.model.unpulled_eos, DEFAULT_EOS):
            return None
        up, down, box = self._pulled(1.0), self._pulled(-1.0), self.system.box

        def slopes(u: NDArray) -> NDArray:
            # A coupling that only scales the yield leaves its slope as it is.
            _, distinct, each = np.unique(u[:, list(box.inputs)], axis=0, return_index=True, return_inverse=True)
            return ((up(u[distinct]) - down(u[distinct])) / 2)[each]

        return fit_readout(slopes, len(box.names), _SLOPES_TOLERANCE, self.system.settings.seed)

    def _pulled(self, pull: float) -> Function:
        """Today's ln Y at another `eos_pull`.

        The yields' chain was not trained there, and follows it only roughly, through the rates that its trial
        functions are made of. Its residual tells by how much it misses, and that is taken off.
        """
        trainer = self.system.trainer(self.model.replace({"eos_pull": pull}), _PULLED_BACKGROUND)
        programs = Programs(trainer.programs.problem)
        block = min(programs.plan.cases, _BLOCK)

        def log_yields(u: NDArray) -> NDArray:
            found = []
            for start in range(0, len(u), block):
                cases = programs.cases(np.resize(u[start : start + block], (block, u.shape[1])))
                stages = stages_of(programs, trainer.pieces, cases, cases.first)
                survey = Survey(cases, stages, programs.problem.results, is_complete=True)
                found.append(np.where(np.reshape(cases.is_valid, (-1, 1)), _by_chain(survey) - survey.errors, np.nan))
            return np.concatenate(found)[: len(u)]

        return np.errstate(all="ignore")(log_yields)

    def _error(self, readout: Readout) -> float:
        """The largest at fresh points and the corners: the chain's error by its residual, plus the readout's miss.

        The residual is taken on more nodes than any training has seen, since a kink in a rate may hide between those.
        Any further training keeps them.
        """
        trainer, box = self.system.yields, self.system.box
        assert trainer is not None
        trainer.add_nodes(_MORE_NODES)
        surveys = max(_CHECKS, _LEAST_CHECKS // trainer.plan.cases)
        corners, errors = np.array_split(box.corners(), surveys), []
        for some_corners in corners:
            with on_the_host():
                survey = trainer.survey(some_corners[: trainer.plan.cases])
                errors.append(np.abs(survey.errors + _read(readout, survey.cases.u) - _by_chain(survey)).max())
        return float(MARGIN * np.max(errors)) + self.system.track_error


def _by_chain(survey: Survey) -> NDArray:
    """The stable species' ln Y today, for each of a survey's cases."""
    return survey.cases.facts.log_yields(survey.last)[:, survey.results]


def _at_points(model: Model, trained: Trained, u: NDArray) -> NDArray:
    """The stable species' ln Y today, by the chain. It is NaN where the model is invalid."""
    return map_in_blocks(Partial(_at_point, model, trained), u, _LANES)


def _at_point(model: Model, trained: Trained, u: Array) -> Array:
    curve = Curve.of(trained.box.place(model, u), trained)
    return jnp.where(curve.case.is_valid, curve.log_yields(), jnp.nan)


_read = jax.jit(jax.vmap(Readout.__call__, (None, 0)))
