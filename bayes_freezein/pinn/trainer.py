"""The training loop of the fast path, for any `Problem`.

Each round surveys the networks' errors on fresh cases. It then trains the pieces that contribute most, each from the
values that the survey found at its left end, and halves those that stall. The error of a single problem is bounded.
Over a box it is estimated for thousands of cases, and the largest counts.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.numerics.batching import in_threads, take
from bayes_freezein.physics.constants import ROUNDING
from bayes_freezein.pinn.journal import Journal
from bayes_freezein.pinn.levenberg_marquardt import minimise, on_the_host
from bayes_freezein.pinn.losses import PieceLoss
from bayes_freezein.pinn.perceptron import flatten, silent
from bayes_freezein.pinn.pieces import Equations, Piece
from bayes_freezein.pinn.probe import Points
from bayes_freezein.pinn.problem import Case
from bayes_freezein.pinn.programs import Programs
from bayes_freezein.pinn.residual import Importance, judge
from bayes_freezein.pinn.survey import MARGIN, Stage, Survey
from bayes_freezein.progress import progress

_CURVE_WEIGHT = 100.0  # an error that never reaches a result still counts, by this many times the tolerance
_LEAST_SPREAD = 0.3  # an input that varies less is not magnified
_SHORTEST = 2.0**-14  # in panels
_HALVINGS = 3  # of one piece in one round
_SETBACK = 2.0  # a chunk that raises the error by this factor is undone
_CAUTION = 1e3  # and the damping then rises by this one
_PROGRESS = 0.8  # a round must lower the error by this factor to count
_HARD_SHARE = 0.15  # of the cases, for the worst of the last round; as many again are neighbours
_NEIGHBOURS, _NEARBY = 12, 0.1  # their number for each case, and their spread in the cube


class Outcome(NamedTuple):
    """The bound on the results, after so many Levenberg-Marquardt steps."""

    error: float
    steps: int


@dataclass
class Trainer:
    """The networks in training. Each call starts from the weights that the last one left."""

    programs: Programs
    seed: int
    journal: Journal = field(default_factory=Journal)
    is_exacting: bool = True
    """If not, cases in which the model is invalid are left out."""
    pieces: list[Piece] = field(default_factory=list)
    steps: int = 0
    rounds: int = 0
    outcomes: list[Outcome] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.plan = self.programs.plan
        if self.programs.is_single:
            self.programs.compile(self._untrained(np.array([0.0, 1.0]), np.zeros((1, 0)), self._rng()))

    def train(self, tolerance: float) -> tuple[Survey, float]:
        """The last survey and the error, which misses the tolerance if the rounds have stopped helping."""
        passes: list[float] = []
        hard, least, farthest, idle = None, np.inf, 0.0, 0
        with progress("training"), on_the_host():
            while True:
                survey = self.survey(hard)
                error = self.error(survey)
                passes = [*passes, error] if error <= attainable(tolerance, survey.last) else []
                self.outcomes.append(Outcome(max(passes, default=error), self.steps))
                reach = survey.stages[-1].piece.span[0]
                level = _stressed(np.abs(survey.errors)) if len(survey.last) > 1 else error
                if level < _PROGRESS * least or reach > farthest:
                    least, farthest, idle = min(level, least), max(reach, farthest), 0
                else:
                    idle += 1
                if len(passes) == self.plan.checks or (not passes and idle > self.plan.patience):
                    return survey, self.outcomes[-1].error
                if not passes:
                    self.improve(survey, tolerance)
                hard = self._hard(survey)

    def forget_unless(self, tolerance: float) -> None:
        """Drop the pieces if they no longer meet the tolerance. For another background, new ones train more surely."""
        with on_the_host():
            if not self.error(self.survey()) <= tolerance:
                self.pieces = []

    def _hard(self, survey: Survey) -> NDArray:
        """The worst cases, and new ones near the very worst. Those may lie in a spot that random cases seldom hit."""
        ranked = survey.cases.u[np.argsort(-np.abs(survey.errors).max(axis=1))]
        count = int(_HARD_SHARE * len(ranked))
        centres = np.repeat(ranked[: count // _NEIGHBOURS], _NEIGHBOURS, axis=0)
        neighbours = centres + _NEARBY * self._rng(len(self.pieces) + 1).normal(size=centres.shape)
        return np.concatenate([ranked[:count], neighbours.clip(-1, 1)])

    def survey(self, hard: NDArray | None = None) -> Survey:
        """The networks' errors on fresh cases, some of which may be given."""
        self.rounds += 1
        rng = self._rng()
        u = self.programs.problem.box.sample(self.plan.cases, rng)
        if hard is not None:
            u[len(u) - len(hard) :] = hard
        cases = self._checked(self.programs.cases(u))
        spans = [piece.span for piece in self.pieces] + self._spans_to_come(cases)
        all_points = self._each(lambda span: self.programs.points(cases, span, cases.first), spans)

        stages, left = [], cases.first
        for index, points in enumerate(all_points):
            points = points._replace(left=left)
            if index == len(self.pieces):
                self.pieces.append(self._new(spans[index], points, rng))
            stages.append(self._stage(self.pieces[index], points))
            if stages[-1].is_lost(self.programs.equations.tolerable):
                return Survey(cases, stages, self.programs.problem.results, is_complete=False)
            left = stages[-1].verdict.right
        return Survey(cases, stages, self.programs.problem.results, is_complete=True)

    def error(self, survey: Survey) -> float:
        """The bound on the results of every case."""
        errors = survey.bounds if self.programs.is_single else np.abs(survey.errors)
        return float(MARGIN * errors.max() + ROUNDING * np.abs(survey.last[:, survey.results]).max())

    def importances(self, survey: Survey, tolerance: float) -> list[Importance]:
        """One for each stage."""
        for_curve, found = min(_CURVE_WEIGHT * tolerance, self.plan.curve_weight), []
        for influence, stage in zip(survey.influences, survey.stages, strict=True):
            inside = for_curve * stage.relevance
            found.append(Importance(np.abs(influence).max(axis=1) + inside, inside))
        return found

    def improve(self, survey: Survey, tolerance: float) -> None:
        """Train the pieces whose errors matter most."""
        importances = self.importances(survey, tolerance)
        sizes = np.array([self._size(*pair) for pair in zip(survey.stages, importances, strict=True)])
        worst = min(sizes.max(), 1.0)
        goal = max(self.plan.ambition * worst, min(self.plan.share * attainable(tolerance, survey.last), worst / 3))

        def visit(index: int) -> tuple[list[Piece], int]:
            return self._visit(
                survey.cases, survey.stages[index], importances[index], goal, self._rng(index + 1), _HALVINGS
            )

        def visit_all() -> tuple[list[Piece], int]:
            chosen = [int(index) for index in np.argsort(-sizes) if sizes[index] > goal]
            visits = dict(zip(chosen, self._each(visit, chosen), strict=True))
            parts = [visits.get(index, ([piece], 0)) for index, piece in enumerate(self.pieces)]
            return [piece for pieces, _ in parts for piece in pieces], sum(steps for _, steps in parts)

        self.pieces, steps = self.journal.recall(visit_all, like=self.pieces[0])
        self.steps += steps

    def _visit(
        self, cases: Case, stage: Stage, importance: Importance, goal: float, rng: np.random.Generator, halvings: int
    ) -> tuple[list[Piece], int]:
        """Train a piece until it meets the goal. If it stalls, its two halves take its place."""
        sizes, damping, steps = [self._size(stage, importance)], self.plan.damping, 0
        while sizes[-1] > goal and not self.plan.has_stalled(sizes):
            loss = self._loss(stage, importance, rng)
            params, damping = minimise(loss, loss.start(), damping, self.plan.chunk)
            trained = self._stage(loss.trained(params.own[0]), stage.points)
            if (size := self._size(trained, importance)) < _SETBACK * sizes[-1]:
                stage = trained
            else:  # the loss fell, but between its points the network has gone astray
                size, damping = sizes[-1], _CAUTION * max(damping, self.plan.damping)
            sizes.append(size)
            steps += self.plan.chunk
        start, end = stage.piece.span
        is_divisible = halvings and end - start > _SHORTEST and len(self.pieces) < self.plan.most_pieces
        if sizes[-1] <= max(goal, self.plan.slack * sizes[0]) or not is_divisible:
            return [stage.piece], steps

        pieces: list[Piece] = []
        left = stage.points.left
        for span in _halves(stage.piece.span, np.mean(cases.edges, axis=0)):
            points = self.programs.points(cases, span, left)
            half = self._stage(self._new(span, points, rng), points)
            parts, more = self._visit(cases, half, importance, goal, rng, halvings - 1)
            for piece in parts:
                left = self._stage(piece, self.programs.points(cases, piece.span, left)).verdict.right
            pieces, steps = pieces + parts, steps + more
        return pieces, steps

    def _loss(self, stage: Stage, importance: Importance, rng: np.random.Generator) -> PieceLoss:
        """Over a box the collocation points are drawn at random, most of them where the errors matter."""
        if self.programs.is_single:
            points = stage.points.only(slice(self.plan.nodes, None))
            return PieceLoss(self.programs, stage.piece, points, stage.verdict.right, importance)
        errors, weights = self._case_errors(stage, importance), importance.at_end.max(axis=1)
        odds = errors / errors.sum() + 0.7 * weights / weights.sum() + 0.3 / len(weights)
        count = self.plan.rows * len(flatten(stage.piece.weights)) // importance.at_end.shape[1]
        cases = rng.choice(len(odds), count, p=odds / odds.sum())
        nodes = rng.integers(len(self.plan.t), size=(count, 1))
        points = Points(*take(stage.points[:2], cases), *take(stage.points[2:], (cases[:, None], nodes)))
        return PieceLoss(self.programs, stage.piece, points, stage.verdict.right[cases], take(importance, cases))

    def _case_errors(self, stage: Stage, importance: Importance) -> NDArray:
        errors = stage.verdict.bound if self.programs.is_single else np.abs(stage.verdict.error)
        weighted = importance.at_end * errors + importance.inside * stage.verdict.inside
        return np.nan_to_num(weighted.sum(axis=1), nan=np.inf).clip(1e-100, 1e50)

    def _size(self, stage: Stage, importance: Importance) -> float:
        """What a piece adds to the errors."""
        return _stressed(self._case_errors(stage, importance))

    def _stage(self, piece: Piece, points: Points) -> Stage:
        equations, at_nodes = self.programs.equations, points.only(slice(self.plan.nodes))
        verdict = judge(equations, points.left, self.programs.probe(piece, at_nodes))
        return Stage(piece, points, verdict, equations.relevance(verdict.right))

    def _new(self, span: NDArray, points: Points, rng: np.random.Generator) -> Piece:
        inputs = np.zeros((1, 0))
        if not self.programs.is_single:
            inputs = np.nan_to_num(np.asarray(_inputs(self.programs.equations, points.interval, points.left)))
        return self._untrained(span, inputs, rng)

    def _untrained(self, span: NDArray, inputs: NDArray, rng: np.random.Generator) -> Piece:
        """A piece whose inputs are scaled to the range that they have in these cases."""
        low, high = inputs.min(axis=0), inputs.max(axis=0)
        weights = silent((1 + len(low), *self.plan.hidden, self.programs.equations.outputs), rng)
        return Piece(span, (low + high) / 2, np.maximum((high - low) / 2, _LEAST_SPREAD), weights)

    def _spans_to_come(self, cases: Case) -> list[NDArray]:
        """One for each panel that has no piece yet. A panel that is empty in every case joins the next."""
        widths, start = np.diff(cases.edges).max(axis=0), self.pieces[-1].span[1] if self.pieces else 0.0
        ends = np.append(np.flatnonzero(widths > 0)[:-1] + 1.0, len(widths))
        return [np.array(span) for span in pairwise([start, *ends[ends > start]])]

    def _checked(self, cases: Case) -> Case:
        if not self.is_exacting and len(valid := np.flatnonzero(cases.is_valid)):
            cases = Case(*take(tuple(cases), np.resize(valid, len(cases.u))))
        for message, holds in cases.requirements.items():
            if not np.asarray(holds).all():
                raise InputError(f"in part of the ranges, {message}" if self.programs.problem.box.names else message)
        if not (np.isfinite(cases.edges).all() and np.isfinite(cases.first).all()):
            raise NoResultError("the equation's coefficients are not finite; check the model's parameters.")
        return cases

    def _each(self, function: Any, items: list[Any]) -> list[Any]:
        """Threads pay only for the long calls over many cases."""
        if items and not self.programs.is_single:
            return in_threads(np.errstate(all="ignore")(function), items)
        return [function(each) for each in items]

    def _rng(self, task: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.rounds, task])


def _halves(span: NDArray, edges: NDArray) -> NDArray:
    """The two spans that are equally long between these edges."""
    panels = np.arange(len(edges))
    middle = np.interp(np.interp(span, panels, edges).mean(), edges, panels)
    return np.array([[span[0], middle], [middle, span[1]]])


def _stressed(errors: NDArray) -> float:
    """A mean of many cases' errors that stresses the worst, without resting on one."""
    return float(np.mean(errors**4) ** 0.25)


def attainable(tolerance: float, unknowns: NDArray) -> float:
    """The tolerance, or the rounding error of a huge logarithm if that is larger."""
    return max(tolerance, 4 * ROUNDING * float(np.nan_to_num(np.abs(unknowns[:, 0]).max(), posinf=0)))


@jax.jit
def _inputs(equations: Equations, interval: Any, left: Array) -> Array:
    return jax.vmap(equations.inputs)(interval, left)
