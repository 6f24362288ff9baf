"""The Boltzmann system as the networks see it: W = ln Y for every species, in a background that is already solved.

Across a piece, t is linear in ln a. That absorbs the derivative of g_s, the roughest factor of every coefficient.
"""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.numerics.batching import take
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import boltzmann, logarithmic
from bayes_freezein.physics.background import Background, Track
from bayes_freezein.physics.boltzmann import Terms
from bayes_freezein.physics.cosmology.base import Cosmology, Standard
from bayes_freezein.physics.eos import ConstantEos
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.wiring import Wiring
from bayes_freezein.pinn import ansatz
from bayes_freezein.pinn.ansatz import Rates
from bayes_freezein.pinn.expansion import Expansion
from bayes_freezein.pinn.pieces import Equations, ends
from bayes_freezein.pinn.problem import Case, Problem

_FREEZE_OUT = np.array([0.02, 0.3, 2, 7, 16, 20, 29, 35, 45, 130, 250, 500, 1e3, 3e3, 1e4, 1e5])
"""Edges in m/T for a species that annihilates: ln Y_eq falls by a few between two, and then comes the long tail."""
TIGHT_COUPLING = 1e9
"""The fastest two-way rate per tick. Rounding leaves six digits of its residual."""
_INSET = 1e-12  # in ticks: a rate may jump at an edge
_NARROW = 1e-4  # in ticks: across less, differences of ln a are mostly rounding, and t is linear in the clock
_NEWTON_STEPS = 6
_LOG_RANGE = 25.0  # of one yield within a piece
_LOG_PARENTS_FALL = 6.0  # a polynomial follows a daughter's source across this much
_LOG_RARE = 8.0  # a parent that is rarer than the dark matter by more than this has a curve that hardly matters
_REGIME_WIDTH = 5.0  # in the logarithm of a ratio: beyond, one term of the trial function is all that counts
_STEEP = 30.0


class Interval(NamedTuple):
    """One piece for one case."""

    anchors: Rates
    """At its two ends."""
    inputs: Array
    """Those of a network's that do not depend on the yields."""


class YieldEquations(Equations):
    """They hold numbers only, so models of every kind with the same wiring share their compiled programs."""

    wiring: Wiring = eqx.field(static=True)

    @property
    def tolerable(self) -> float:
        """The trial function adapts to the values at its left end, unless coupled species start out of balance."""
        return 0.03 if self.wiring.coupled else 1.0

    @property
    def outputs(self) -> int:
        has_losses = self.wiring.coupled or any(reaction.order for reaction in self.wiring.reactions)
        return len(self.wiring.names) * (3 if has_losses else 1)

    def slope(self, coefficients: Rates, unknowns: Array) -> Array:
        return logarithmic.net_growth(coefficients.log_forward, coefficients.log_backward, self.wiring, unknowns)

    def trial(self, interval: Interval, left: Array, outputs: Array, t: Array) -> Array:
        return ansatz.log_yields(self.wiring, interval.anchors, left, outputs.reshape(len(left), -1), t)

    def inputs(self, interval: Interval, left: Array) -> Array:
        balances = ansatz.balances(self.wiring, interval.anchors, left, jnp.zeros((len(left), 3)), jnp.ones(()))
        regimes = jnp.array([ratio for balance in balances for ratio in balance.regime])
        return jnp.concatenate([interval.inputs, jnp.tanh(regimes / _REGIME_WIDTH)])

    def log_units(self, left: NDArray, values: NDArray) -> tuple[NDArray, NDArray]:
        """A unit falls with its yield, and never rises, since a yield may start from nothing."""
        last = np.maximum(values[:, -1], np.maximum(values.max(axis=1), left) - _LOG_RANGE)
        last = np.where(self._is_parent, np.maximum(last, last[:, :1] - _LOG_RANGE), last)
        return last + np.clip(left - last, 0, np.where(self._is_parent, _LOG_PARENTS_FALL, _LOG_RANGE)), last

    def relevance(self, unknowns: NDArray) -> NDArray:
        return np.exp(np.minimum(unknowns - unknowns[:, :1] + _LOG_RARE, 0) * self._is_parent)

    @property
    def _is_parent(self) -> NDArray:
        return np.isin(self.wiring.species, self.wiring.unstable)


class Today(NamedTuple):
    """What a case keeps of its background, and what turns its last W into results."""

    track: Track | None
    log_entropy: Array
    log_omega_h2: Array
    """For each species, at n/s = 1."""

    def log_yields(self, W: Any) -> Any:
        """ln(n/s) today from the last W, for one case or a row for each. It means nothing for a parent."""
        return W - self.log_entropy[..., None]


class Yields(Problem):
    """The yields of a model over a box."""

    expansion: Expansion | None = None
    """The networks for the background's state, if it has one."""

    @property
    def equations(self) -> YieldEquations:
        return YieldEquations(self.model.wiring)

    @property
    def results(self) -> list[int]:
        return self.model.wiring.stable

    def case(self, u: Array) -> Case:
        model = self.box.place(self.model, u)
        return self.case_of(model, u)

    def case_of(self, model: Model, u: Array) -> Case:
        """The same, given the model at that point."""
        background = boltzmann.background_of(model) if self.expansion is None else self.expansion.solved(model)
        edges, start = self._edges(model, background), boltzmann.initial(model, background)
        requirements = {message: holds for holds, message in model.requirements()}
        requirements["the yield diverges as the history starts ever hotter; set T_reheat."] = start.converges
        log_entropy = background.at(edges[-1], background.state(edges[-1])).log_entropy
        units = jnp.array([model.log_omega_h2(0.0, species) for species in model.wiring.species])
        today = Today(background.track, jnp.asarray(log_entropy, float), units)
        return Case(u, edges, jnp.asarray(start.W, float), requirements, today)

    def table(self, case: Case, span: Array, t: Array) -> tuple[Interval, Rates]:
        model = self.box.place(self.model, case.u)
        stretch = Stretch.of(model, case, span)
        rates, anchors_t = stretch.rates(jnp.concatenate([stretch.anchors, stretch.clocks(t)]))
        return self._interval(case, stretch, take(rates, slice(3)), anchors_t), take(rates, slice(3, None))

    def interval(self, model: Model, case: Case, span: Array) -> Interval:
        """The first part of `table` alone, given the case's model."""
        stretch = Stretch.of(model, case, span)
        return self._interval(case, stretch, *stretch.rates(stretch.anchors))

    def _interval(self, case: Case, stretch: "Stretch", anchors: Rates, t: Array) -> Interval:
        """A network sees the parameters, the piece's place, and each rate's slope and curvature across it."""
        inputs = jnp.zeros(0)
        if self.box.inputs:
            left, right, middle = jnp.array(jax.tree.leaves((anchors.log_forward, anchors.log_backward))).T
            shapes = jnp.concatenate([right - left, 10 * (middle - left - t[2] * (right - left))])
            place = jnp.array([stretch.left, jnp.log1p(stretch.width)])
            inputs = jnp.hstack([case.u[np.array(self.box.inputs)], place, jnp.arcsinh(shapes.clip(-_STEEP, _STEEP))])
        return Interval(take(anchors, slice(2)), inputs)

    def _edges(self, model: Model, background: Background) -> Array:
        """Edges that pass each other within the box slow the training, so those of mild features are left out.

        `eos_pull` adds none either, so that the same pieces serve a model with it and without.
        """
        plain = model.unpulled()
        if self.box.inputs and background.track is None:
            cosmology = plain.cosmology
            if self.box.gentle and isinstance(cosmology, Cosmology):
                cosmology = Standard(T_reheat=cosmology.T_reheat)
            plain = dataclasses.replace(model, cosmology=cosmology).with_eos(ConstantEos(1.0))
        plain_background = dataclasses.replace(boltzmann.background_of(plain), track=background.track)
        inner = boltzmann.edges(plain, plain_background)[1:-1]
        edges = boltzmann.with_edges(jnp.stack(boltzmann.span(model, background)), inner)
        annihilating = sorted({r.product for r in model.wiring.reactions if r.parent is None and r.order == 2})
        if not annihilating:
            return edges
        T = jnp.concatenate([model.particles[species].mass / _FREEZE_OUT for species in annihilating])
        return boltzmann.with_edges(edges, jax.vmap(background.clock)(T))


@dataclasses.dataclass(frozen=True)
class Stretch:
    """The background across one piece, for one case."""

    model: Model
    background: Background
    left: Array
    width: Array

    @classmethod
    def of(cls, model: Model, case: Case, span: Array) -> "Stretch":
        """For a span of the case's panels."""
        left, right = ends(span, case.edges)
        background = dataclasses.replace(boltzmann.background_of(model), track=case.facts.track)
        return cls(model, background, left, jnp.maximum(right - left, 0.0))

    @property
    def anchors(self) -> Array:
        """The ticks of its two ends and of its middle."""
        return self._inside(self.left + self.width * np.array([0.0, 1.0, 0.5]))

    def clocks(self, t: Array) -> Array:
        """The tick at each t, by Newton's method."""

        def correct(_: int, clock: Array) -> Array:
            found, speed = self.coordinate(clock)
            return self._inside(clock + (t - found) / speed)

        return jax.lax.fori_loop(0, _NEWTON_STEPS, correct, self._inside(self.left + self.width * t))

    def coordinate(self, clock: Array) -> tuple[Array, Array]:
        """t and dt/d clock at each tick."""
        clock = jnp.concatenate([self.anchors[:2], clock])
        moments = jax.vmap(lambda clock: self.background.at(clock, self.background.state(clock)))(clock)
        t, speed = self._coordinate(clock, moments.log_volume, moments.log_e_folds)
        return t[2:], speed[2:]

    def rates(self, clock: Array) -> tuple[Rates, Array]:
        """The rates and t at each tick. The first two must be its ends."""

        def terms_at(clock: Array) -> Terms:
            terms = boltzmann.terms(self.model, self.background.at(clock, self.background.state(clock)))
            return boltzmann.slowed(terms, self.model.wiring, TIGHT_COUPLING)

        terms = jax.vmap(terms_at)(clock)
        t, speed = self._coordinate(clock, terms.moment.log_volume, terms.moment.log_e_folds)
        terms = terms.shifted([-jnp.log(speed)] * len(terms.log_forward))
        return Rates(terms.log_forward, terms.log_backward, terms.log_equilibrium), t

    def _coordinate(self, clock: Array, log_volume: Array, log_e_folds: Scalar) -> tuple[Array, Array]:
        # While an empty plasma fills, the universe hardly grows, and the clock must carry the coordinate.
        by_clock = 0.0 if self.background.only_cools else 1.0
        place, speed = log_volume + by_clock * clock, 3 * jnp.exp(log_e_folds) + by_clock
        is_wide, width = self.width > _NARROW, jnp.maximum(self.width, 1e-100)
        growth = jnp.where(is_wide, place[1] - place[0], 1.0)
        t = jnp.where(is_wide, (place - place[0]) / growth, (clock - self.left) / width)
        return t, jnp.where(is_wide, speed / growth, 1 / width)

    def _inside(self, clock: Array) -> Array:
        inset = jnp.minimum(_INSET, 1e-6 * self.width)
        return jnp.clip(clock, self.left + inset, self.left + self.width - inset)
