"""The production rate from any cross section for dark matter annihilation, integrated over panels in sqrt(s).

sigma is sampled once, on panels that serve every temperature. Each temperature then needs only a window of them. Above
it the Boltzmann factor leaves nothing. Below it the energies differ by so much less than T that they count as one.
"""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_freezein.numerics import panels
from bayes_freezein.numerics.fusion import running, stored
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.background import HOT_E_FOLDS
from bayes_freezein.physics.component import Requirement, positive
from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.parents import Parents
from bayes_freezein.physics.production.scattering import Energies, Scattering, strength
from bayes_freezein.physics.thermal import Equilibrium

_LADDER = np.exp(np.arange(-30.0, 106.0))
"""Panel edges above a threshold, in its units. One e-fold each resolves exp(-sqrt(s)/T) at any T."""
_LUMPED = 1e-3
"""Energies within this many T of the threshold are replaced by their mean, which changes their part by about 1e-7."""
_WINDOW = 14
"""In steps of the ladder. It reaches from there to beyond 400 T."""
_AT_THRESHOLD = np.append(1.0, 1 + _LADDER[18:31])
"""Edges that close in on any further threshold, in its units."""
_RUNGS = np.linspace(0, 1, 28)
_PIECES = 32
_LEAST_STRENGTH = 1e-300  # of a panel whose edges coincide
_LOG_NOTHING = 10 * LOG_ZERO


class CrossSectionRate(Scattering):
    """R = norm dof^2 T/(32 pi^4) int sigma (s - 4m^2) sqrt(s) K1(sqrt(s)/T) ds, with Boltzmann statistics.

    It is half that if the dark matter is not `self_conjugate`, and sigma is then for a particle on an antiparticle.
    """

    norm: Scalar = positive(1.0, kw_only=True, label=r"\mathrm{norm}", power=1.0)

    smoothness: ClassVar[float] = 1e-7
    """On a piece of a panel, sigma must be a polynomial to this precision, or it may hide a resonance."""

    cites = ("gondolo_gelmini",)

    @abstractmethod
    def sigma(self, sqrt_s: Array, model: Model) -> Array:
        """The cross section in GeV^-2 at one energy, averaged over the dark matter's states."""

    def resonances(self, model: Model) -> Sequence[tuple[Scalar, Scalar]]:
        """The mass and the width of each resonance."""
        return ()

    def thresholds(self, model: Model) -> Sequence[Scalar]:
        """The energies above 2m at which a final state opens, or sigma has a step or a kink."""
        return ()

    def parents(self, T: Array, model: Model) -> list[Parents]:
        start, edges = 2 * model.mass, self._edges(model)
        widths = jnp.diff(edges)[:, None]
        nodes = Energies(start, edges[:-1, None] + widths * panels.NODES, widths * panels.WEIGHTS)
        at, log_sigma = self._sample(nodes, model)
        log_weights = stored(self._log_weights(at, log_sigma, model))
        log_totals, means = _running(log_weights, at.excess)

        size = len(widths) - len(_LADDER) + _WINDOW  # any of the other edges may lie in the window
        first = jnp.minimum(jnp.sum(edges[1:] <= edges[1] + _LUMPED * T), len(widths) - size)
        in_window = partial(jax.lax.dynamic_slice_in_dim, start_index=first, slice_size=size)
        return [
            self._colliding(in_window(at.excess).ravel(), in_window(log_weights).ravel(), T, model),
            self._colliding(means[first - 1], log_totals[first - 1], T, model),
        ]

    def varying(self, names: Collection[str], model: Model) -> Self:
        model.dark_matter.require_conjugacy(names)
        return self

    def threshold(self, model: Model) -> Scalar:
        starts = jnp.maximum(self._starts(model), 2 * model.mass)
        is_open = self._sigma(starts * (1 + 1e-9), model) > 0
        return jnp.where(is_open.any(), jnp.where(is_open, starts, jnp.inf).min(), 2 * model.mass)

    def scales(self, model: Model) -> tuple[Scalar, ...]:
        threshold = self.threshold(model)
        return threshold, *(jnp.maximum(scale, threshold) for scale in self._landmarks(model))

    def requirements(self, model: Model) -> list[Requirement]:
        """A much finer rule must agree with the one in use, at every temperature of the history."""
        start, edges = 2 * model.mass, self._edges(model)
        low, width = edges[:-1, None, None], jnp.diff(edges)[:, None, None]

        def integrate(pieces: int) -> tuple[Array, Array, Array]:
            excess = low + width * (np.arange(pieces)[:, None] + panels.PROBES) / pieces
            sigma = self._sigma(start + excess, model)
            defined = (sigma >= 0) & (sigma < jnp.inf)
            G = jnp.where(defined, sigma, 0.0) * excess * (excess + 2 * start)
            rough = jnp.any(panels.roughness(G) > self.smoothness * G.max(axis=-1), axis=1)
            return ((width * G[..., :-2] @ panels.WEIGHTS).mean(axis=1), rough, defined[..., :-2].all(axis=(1, 2)))

        coarse, (fine, rough, defined) = integrate(1)[0], integrate(_PIECES)
        resolved = jnp.diff(edges) > 1e-5 * (start + edges[1:])  # in narrower panels, rounding is rough
        error = jnp.where(rough & resolved, fine, jnp.abs(coarse - fine))
        threshold, T_start = self.threshold(model), boltzmann.background_of(model).T_hottest()
        if T_start is None:
            T_start = jnp.max(jnp.array(self.scales(model))) * np.exp(HOT_E_FOLDS)
        T = jnp.geomspace(threshold / 1e3, jnp.maximum(T_start, threshold / 1e3), 48)[:, None]
        suppression = jnp.exp(-jnp.maximum(start - threshold + edges[:-1], 0) / T)
        return [
            Requirement(
                jnp.all(defined | (edges[1:] < 1e-9 * start) | (suppression[-1] < 1e-20)),
                "sigma is negative or not a number somewhere above sqrt(s) = 2 mass; return 0 for a closed "
                "channel, and expand the formula where its terms cancel.",
            ),
            Requirement(
                jnp.all(suppression @ error <= 1e-4 * (suppression @ fine)),
                "sigma has a resonance, a threshold or noise that the integral does not resolve; "
                "a subclass must list them in `resonances` and `thresholds`, "
                "and a width below 1e-11 of its mass needs a `decay` channel.",
            ),
        ]

    def _log_weights(self, at: Energies, log_sigma: Array, model: Model) -> Array:
        """ln of the part of each energy's `Parents` that does not depend on T."""
        particle = model.dark_matter
        G = particle.annihilating_share() * (particle.dof * at.sqrt_s * at.velocity(model.mass)) ** 2
        return jnp.log(self.norm) + log_sigma + jnp.log(jnp.maximum(strength(at, G), _LEAST_STRENGTH))

    def _colliding(self, excess: Array, log_weights: Array, T: Array, model: Model) -> Parents:
        """The pairs at the energies 2m + excess."""
        at = Energies(2 * model.mass, excess, jnp.ones(()))
        log_scale = log_weights - (excess + (at.start - self.threshold(model))) / T
        return Parents(Equilibrium("boltzmann"), at.sqrt_s, at.momentum(model.mass), 1.0, log_scale)

    def _sigma(self, sqrt_s: Array, model: Model) -> Array:
        return jnp.vectorize(lambda energy: jnp.asarray(self.sigma(energy, model), dtype=float))(sqrt_s)

    def _sample(self, at: Energies, model: Model) -> tuple[Energies, Array]:
        """The points and ln sigma. Where it has no logarithm it is asked elsewhere, for finite gradients."""
        trial = self._sigma(at.sqrt_s, model)
        valid = _has_logarithm(trial)
        sigma = self._sigma(jnp.where(valid, at.sqrt_s, at.sqrt_s.ravel()[jnp.where(valid, trial, 0).argmax()]), model)
        return at, log_or_nothing(jnp.where(valid, sigma, 0.0))

    def _starts(self, model: Model) -> Array:
        """The energies at which sigma may begin."""
        return jnp.array([2 * model.mass, *self.thresholds(model)])

    def _landmarks(self, model: Model) -> list[Scalar]:
        return [*self.thresholds(model), *(mass for mass, _ in self.resonances(model))]

    def _features(self, model: Model) -> list[Array]:
        """Panel edges that close in on each threshold and resonance."""
        edges = [threshold * jnp.asarray(_AT_THRESHOLD) for threshold in self.thresholds(model)]
        for mass, width in self.resonances(model):
            distance = width / 4 * jnp.power(4 * mass / width, _RUNGS)
            edges += [mass - distance, mass + distance]
        return edges

    def _opening(self, model: Model) -> Scalar:
        """Where sigma begins. `threshold` passes over an opening at which rounding has made sigma vanish."""
        start, threshold = 2 * model.mass, self.threshold(model)
        opens_earlier = jnp.any(self._sigma(start + (threshold - start) * jnp.asarray(panels.NODES), model) > 0)
        return jnp.where(opens_earlier, start, threshold)

    def _edges(self, model: Model) -> Array:
        """The panels' edges in sqrt(s) - 2m, ascending. The first panel ends where sigma begins."""
        start, opening = 2 * model.mass, self._opening(model)
        ladder = opening - start + opening * _LADDER
        inner = [jnp.maximum(edges - start, ladder[0]) for edges in self._features(model)]
        return jnp.sort(jnp.concatenate([jnp.zeros(1), ladder, *inner]))


def log_or_nothing(sigma: Array) -> Array:
    """ln sigma, or a number far below any other where it has no logarithm."""
    valid = _has_logarithm(sigma)
    return jnp.where(valid, jnp.log(jnp.where(valid, sigma, 1.0)), _LOG_NOTHING)


def _has_logarithm(sigma: Array) -> Array:
    return (sigma > 0) & (sigma < jnp.inf)


def _running(log_weights: Array, values: Array) -> tuple[Array, Array]:
    """For each panel with all before it: ln of the nodes' total weight, and the weighted mean of a positive value."""
    log_terms = jnp.stack([log_weights, log_weights + jnp.log(values)], axis=1)
    log_totals, log_sums = running(jnp.logaddexp, jax.nn.logsumexp(log_terms, axis=2)).T
    return log_totals, jnp.exp(log_sums - log_totals)
