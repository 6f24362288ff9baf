"""Training the pieces in the order of time, until the error bound meets a tolerance."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.physics.constants import ROUNDING
from bayes_freezein.physics.model import Model
from bayes_freezein.pinn import ansatz
from bayes_freezein.pinn.ansatz import Piece
from bayes_freezein.pinn.box import Box, uniform
from bayes_freezein.pinn.collocation import Boundary, Grid
from bayes_freezein.pinn.journal import Journal
from bayes_freezein.pinn.levenberg_marquardt import Damping, levenberg_marquardt, serial_lapack
from bayes_freezein.pinn.perceptron import Weights, silent
from bayes_freezein.pinn.programs import programs
from bayes_freezein.pinn.training import begin
from bayes_freezein.pinn.yield_problem import Goal
from bayes_freezein.progress import progress

OPTIMISER = levenberg_marquardt()
SWEEPS = 5
MOST_PIECES = 300
STATE_SHARE = 0.1
"""The state's goal over the yield's: the yield depends on the state exponentially."""
HOPELESS = 100.0
"""A piece that misses its goal by this factor, and cannot be halved again, ends the training."""


class Plan(NamedTuple):
    """The size of the subnetworks, and the effort spent on each."""

    hidden: tuple[int, ...]
    cases: int
    damping: float
    chunk: int
    """Steps between two looks at the fresh points."""
    patience: int
    """A piece has stalled when this many chunks have not halved its error."""
    halvings: int
    local: float
    share: float
    """The part of the tolerance that one piece may use at first."""


PLANS = (
    Plan(hidden=(18,), cases=1, damping=1e-10, chunk=3, patience=5, halvings=12, local=1e-4, share=0.05),
    Plan(hidden=(10, 10), cases=192, damping=1e-4, chunk=10, patience=6, halvings=4, local=3e-3, share=0.2),
    Plan(hidden=(14, 14), cases=512, damping=1e-4, chunk=10, patience=10, halvings=4, local=3e-3, share=0.2),
    Plan(hidden=(18, 18), cases=1024, damping=1e-4, chunk=10, patience=12, halvings=2, local=3e-3, share=0.2),
)
"""By the number of parameters that the subnetworks see."""


class Outcome(NamedTuple):
    """Today's ln Y and ln omega_h2 and the bound on both, in the fresh case whose bound is the worst."""

    log_yield: float
    log_omega_h2: float
    error: float
    steps: int
    """The Levenberg-Marquardt steps taken so far."""

    def meets(self, tolerance: float) -> bool:
        """Whether the bound is within the tolerance, or within what float64 can hold of such a logarithm."""
        return self.error <= attainable(tolerance, self.log_yield)

    def require(self, tolerance: float) -> None:
        """Refuse an outcome that misses the tolerance."""
        if not self.meets(tolerance):
            raise NoResultError(
                f"the network's error bound stopped falling at {self.error:.1e} after {self.steps} steps, "
                f"above the tolerance {tolerance:g}; raise that, narrow any ranges, or use another solver."
            )


def attainable(tolerance: float, log_yield: Any) -> float:
    """The tolerance, or the rounding error of a huge logarithm if that is larger."""
    return max(tolerance, 2 * ROUNDING * float(np.abs(log_yield).max()))


@dataclass
class Marcher:
    """The subnetworks in training. Each call starts from the weights that the last one left."""

    box: Box
    seed: int
    journal: Journal = field(default_factory=Journal)
    pieces: list[Piece] = field(default_factory=list)
    steps: int = 0
    outcomes: list[Outcome] = field(default_factory=list)
    W_final: Any = None

    def __post_init__(self) -> None:
        self.plan = PLANS[min(len(self.box.inputs), len(PLANS) - 1)]
        self.programs = programs(small=not self.box.inputs)
        self.rng = np.random.default_rng(self.seed)
        self.grid = jax.device_put(Grid.of(self.box, self.plan.cases, self.rng))

    def restart(self) -> None:
        """Forget the weights and the halvings, which only hinder once the model has changed much."""
        self.pieces, self.W_final = [], None

    def solve(self, model: Model, tolerance: float) -> Outcome:
        """Sweep with ever tighter goals. The outcome misses the tolerance if they stop helping."""
        goal = self.plan.share * tolerance
        outcome = self.sweep(model, goal)
        for sweep in range(SWEEPS):
            if outcome.meets(tolerance):
                break
            before = outcome.error
            goal *= np.clip(0.7 * tolerance / before, 0.1, 0.7) if sweep else 1.0
            outcome = self.sweep(model, goal)
            if sweep > 1 and not outcome.error < 0.9 * before:
                break
        return outcome

    def sweep(self, model: Model, goal: float) -> Outcome:
        """Train each piece from the left, and halve those that stall."""
        model = uniform(model)
        edges, left, requirements = self.programs.survey(model, self.box, self.grid.u)
        for message, holds in requirements.items():
            if not np.asarray(holds).all():
                raise InputError(f"in part of the ranges, {message}" if self.box.names else message)
        edges, has_state = np.asarray(edges), left.state.shape[1]
        if not (np.isfinite(edges).all() and np.isfinite(left.W).all()):
            raise NoResultError("the equation's coefficients are not finite; check the model's parameters.")
        whole = np.array([0.0, 1.0])
        waiting = self.pieces[::-1] or [self._new(k, whole, edges, has_state) for k in range(edges.shape[1] - 1)][::-1]
        rough = self.W_final is None
        goals = Goal(
            attainable(self.plan.local, left.W),
            attainable(goal, left.W),
            np.full(len(edges), np.inf) if rough else self.W_final,
        )
        done: list[Piece] = []
        with serial_lapack(), progress("training", edges.shape[1] - 1) as show:
            while waiting:
                piece = waiting.pop()
                divisible = np.ptp(piece.part) > 0.5**self.plan.halvings and len(done + waiting) < MOST_PIECES
                piece, score, right = self._train(model, edges, piece, left, goals, rough)
                if not score <= 1 and divisible:
                    low, middle, high = np.linspace(piece.part[0], piece.part[1], 3)
                    waiting += [
                        self._new(piece.panel, np.array(p), edges, has_state) for p in ((middle, high), (low, middle))
                    ]
                    continue
                if not score <= HOPELESS:
                    z = ansatz.ends(piece.panel, piece.part, edges).mean()
                    raise NoResultError(
                        f"the network cannot follow the equation near m/T = {np.exp(z):.3g}, as when the "
                        "dark matter thermalises; use the ode solver, or a larger tolerance."
                    )
                done.append(piece)
                left = right
                show(np.ptp(piece.part))
        self.pieces, self.W_final = done, np.asarray(left.W)
        results = np.asarray(self.programs.today(model, self.box, self.grid.u, left))[self.grid.training_cases :]
        log_yield, log_omega_h2, error = results[np.argmax(results[:, -1])].tolist()
        self.outcomes.append(Outcome(log_yield, log_omega_h2, error, self.steps))
        return self.outcomes[-1]

    def _new(self, panel: int, part: NDArray, edges: NDArray, states: int) -> Piece:
        z, sizes = ansatz.ends(panel, part, edges), (ansatz.input_count(self.box), *self.plan.hidden)
        state_weights = silent((*sizes, states), self.rng) if states else None
        centre, spread = (z.max(axis=0) + z.min(axis=0)) / 2, np.ptp(z, axis=0) / 2 + 1e-6
        return Piece(np.int64(panel), part, centre, spread, silent((*sizes, 1), self.rng), state_weights)

    def _train(
        self, model: Model, edges: NDArray, piece: Piece, left: Boundary, goal: Goal, rough: bool
    ) -> tuple[Piece, float, Boundary]:
        """The trained piece, its error in units of the goal, and the unknowns at its right end."""
        score, right, drift = 0.0, left, np.zeros((*self.grid.x.shape, 0))
        if piece.state_weights is not None:
            state_goal = np.float64(goal.local if rough else STATE_SHARE * min(goal.final, goal.local))
            problem = self.programs.background_problem(model, self.box, self.grid, edges, piece, left, state_goal)
            weights, score, (right, drift) = self._fit(problem, piece.state_weights, self.plan.damping)
            piece = piece._replace(state_weights=weights)
            if not score <= HOPELESS:
                return piece, score, left
        problem = self.programs.yield_problem(model, self.box, self.grid, edges, piece, left, drift, goal)
        # With one hidden layer the yield is nearly a linear fit, and needs almost no damping.
        damping = (1e-3 * min(goal.final, goal.local)) ** 2 if len(self.plan.hidden) == 1 else self.plan.damping
        weights, own_score, (W, error) = self._fit(problem, piece.weights, damping)
        return piece._replace(weights=weights), np.maximum(score, own_score), right._replace(W=W, error=error)

    def _fit(self, problem: Any, weights: Weights, damping: float) -> tuple[Weights, float, Any]:
        """Take steps until the fresh points meet the goal, or stop improving."""

        def descend() -> tuple[Weights, int]:
            training = begin(weights, Damping(np.float64(damping)))
            scores, patience = [float(self.programs.inspect(problem, weights)[0])], self.plan.patience
            while not scores[-1] <= 1 and (len(scores) <= patience or scores[-1] < scores[-1 - patience] / 2):
                training = self.programs.advance(problem, OPTIMISER, training, self.plan.chunk)[0]
                scores.append(
                    np.nan_to_num(float(self.programs.inspect(problem, training.params)[0]), nan=np.inf, posinf=np.inf)
                )
            return training.params, int(training.step)

        weights, steps = self.journal.recall(descend, like=weights)
        self.steps += steps
        score, right = self.programs.inspect(problem, weights)
        return weights, float(score), right
