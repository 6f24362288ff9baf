"""A user's own cross section for dark matter annihilation, from a subclass, a function or a table."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.io.files import PathLike
from bayes_freezein.io.tables import read_table
from bayes_freezein.numerics import panels
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.component import Requirement, consent, positive
from bayes_freezein.physics.constants import LOG_ZERO
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.production.mass_blind import MassBlind
from bayes_freezein.physics.production.parents import Parents, total
from bayes_freezein.physics.production.scattering import Energies, Scattering, colliding, panel_energies, velocity
from bayes_freezein.physics.production.sigma_table import SigmaTable
from bayes_freezein.physics.thermal import Equilibrium

_LADDER = np.exp(np.arange(-30.0, 106.0))
"""Panel edges above a threshold, in its units. One e-fold each resolves exp(-sqrt(s)/T) at any T."""
_RUNGS = np.linspace(0, 1, 28)
_PIECES = 32
_LOG_NOTHING = 10 * LOG_ZERO
_ROUNDED_THRESHOLD = 0.99
"""A table's first energy may be rounded, and so fall below 2m by this factor."""
_ABOVE_TABLE = (
    "more than 1% of the yield would come from beyond the production table; "
    "extend it to higher energies, or lower T_reheat."
)
_BELOW_TABLE = (
    "the sigma table starts above the threshold sqrt(s) = 2 mass, and the energies between could add more than 1% to "
    "the yield; extend it down to the threshold, or set zero_below = true in [production] if sigma is zero there."
)


class CrossSection(Scattering):
    """R = norm dof^2 T/(32 pi^4) int sigma (s - 4m^2) sqrt(s) K1(sqrt(s)/T) ds, with Boltzmann statistics.

    It is half that if the dark matter is not `self_conjugate`, and sigma is then for a particle on an antiparticle.

    Use `read` or `from_function`. To give sigma parameters of its own, subclass: add fields, `sigma`, and
    its `resonances` and `thresholds`. A model whose sigma has others that matter is refused.
    """

    norm: Scalar = positive(1.0, kw_only=True, label=r"\mathrm{norm}", power=1.0)

    smoothness: ClassVar[float] = 1e-7
    """On a piece of a panel, sigma must be a polynomial to this precision, or it may hide a resonance."""

    @abstractmethod
    def sigma(self, sqrt_s: Array, model: Model) -> Array:
        """The cross section in GeV^-2 at one energy, averaged over the dark matter's states."""

    def resonances(self, model: Model) -> Sequence[tuple[Scalar, Scalar]]:
        """The mass and the width of each resonance."""
        return ()

    def thresholds(self, model: Model) -> Sequence[Scalar]:
        """The energies above 2m at which a final state opens, or sigma has a step or a kink."""
        return ()

    @staticmethod
    def read(path: PathLike, columns: list[str] | None = None) -> "CrossSection":
        """From a table of `sqrt_s` and `sigma`."""
        sqrt_s, sigma = read_table(path, ("sqrt_s", "sigma"), columns)
        if sqrt_s[0] < 0 or (sigma < 0).any() or np.sum((sqrt_s > 0) & (sigma > 0)) < 2:
            raise InputError(f"{path}: sqrt_s and sigma must not be negative, and be positive in two rows or more.")
        table = SigmaTable.of(sqrt_s[sqrt_s > 0], sigma[sqrt_s > 0])
        found = panels.survey(table, sqrt_s)
        if len(found.jagged):
            raise InputError(f"{path}: sigma is too jagged to integrate above {found.jagged[0]:.3g} GeV; smooth it.")
        return TabulatedCrossSection(panel_edges=found.edges, bends=found.scales, table=table)

    @staticmethod
    def from_function(function: Callable[[Array], Array]) -> "CrossSection":
        """From a JAX function of one sqrt(s). Its resonances and thresholds are found here, once."""
        try:
            samples = np.asarray(jax.jit(jax.vmap(function))(np.geomspace(1e-6, 1e22, 1000)), dtype=float)
        except jax.errors.JAXTypeError:
            raise InputError("the cross section must be written with jax.numpy, and jnp.where for `if`.") from None
        if samples.shape != (1000,):
            raise InputError("the cross section must be a function of sqrt(s) that returns one number.")
        found = panels.survey(function)
        return FunctionCrossSection(panel_edges=found.edges, bends=found.scales, function=function)

    def parents(self, T: Array, model: Model) -> list[Parents]:
        edges = self._edges(model)
        widths = jnp.diff(edges)[:, None]
        excess = (edges[:-1, None] + widths * panels.NODES).ravel()
        at, log_sigma = self._sample(Energies(2 * model.mass, excess, (widths * panels.WEIGHTS).ravel()), model)
        return [self._colliding(at, log_sigma - at.excess / T, T, model)]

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
        T_start, threshold = boltzmann.temperature(model, boltzmann.span(model)[0]), self.threshold(model)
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

    def _colliding(self, at: Energies, log_sigma: Array, T: Array, model: Model) -> Parents:
        """The pairs at some energies. Either their weights or `log_sigma` hold the factor exp(-excess/T)."""
        particle = model.dark_matter
        G = particle.annihilating_share() * (particle.dof * at.sqrt_s * at.velocity(model.mass)) ** 2
        log_scale = jnp.log(self.norm) + log_sigma - (at.start - self.threshold(model)) / T
        return colliding(Equilibrium("boltzmann"), at, G, log_scale, model)

    def _sigma(self, sqrt_s: Array, model: Model) -> Array:
        return jnp.vectorize(lambda energy: jnp.asarray(self.sigma(energy, model), dtype=float))(sqrt_s)

    def _sample(self, at: Energies, model: Model) -> tuple[Energies, Array]:
        """The points and ln sigma. Where it has no logarithm it is asked elsewhere, for finite gradients."""
        trial = self._sigma(at.sqrt_s, model)
        valid = (trial > 0) & (trial < jnp.inf)
        sigma = self._sigma(jnp.where(valid, at.sqrt_s, at.sqrt_s[jnp.where(valid, trial, 0).argmax()]), model)
        return at, jnp.where(valid, jnp.log(jnp.where(valid, sigma, 1.0)), _LOG_NOTHING)

    def _starts(self, model: Model) -> Array:
        """The energies at which sigma may begin."""
        return jnp.array([2 * model.mass, *self.thresholds(model)])

    def _landmarks(self, model: Model) -> list[Scalar]:
        return [*self.thresholds(model), *(mass for mass, _ in self.resonances(model))]

    def _features(self, model: Model) -> list[Array]:
        """Panel edges that close in on each threshold and resonance."""
        edges = [threshold * jnp.array([1.0, *(1 + _LADDER[:31])]) for threshold in self.thresholds(model)]
        for mass, width in self.resonances(model):
            distance = width / 4 * jnp.power(4 * mass / width, _RUNGS)
            edges += [mass - distance, mass + distance]
        return edges

    def _edges(self, model: Model) -> Array:
        """The panels' edges in sqrt(s) - 2m, ascending. One sample of sigma then serves every T."""
        start = 2 * model.mass
        inner = [jnp.maximum(edges - start, start * _LADDER[0]) for edges in self._features(model)]
        return jnp.sort(jnp.concatenate([jnp.zeros(1), start * _LADDER, *inner]))


class FixedCrossSection(MassBlind, CrossSection):
    """A sigma without parameters, with the panels that a survey of it found."""

    panel_edges: NDArray = eqx.field(kw_only=True)
    bends: NDArray = eqx.field(kw_only=True)
    zero_below: bool = consent()
    """The user's word that sigma is zero below a table's first row."""

    smoothness = np.inf

    def doubts(self, T: Array, model: Model) -> dict[str, Scalar]:
        mass_effect = self._mean(lambda sqrt_s: (2 * model.mass / sqrt_s) ** 2, T, model)
        return self.other_mass_doubt(mass_effect, self._is_for_lighter_mass(model))

    def _is_for_lighter_mass(self, model: Model) -> Array | bool:
        """Whether the curve shows that. A formula is often left to go on below the threshold, so it does not."""
        return False

    def _mean(self, function: Callable[[Array], Array], T: Array, model: Model) -> Array:
        """The mean of a function of sqrt(s) over the collisions at one temperature."""
        _, [(parents, weight)] = self.weighted_parents(T, model)
        return total([(parents, weight * function(parents.mass))], T) / total([(parents, weight)], T)

    def _sample(self, at: Energies, model: Model) -> tuple[Energies, Array]:
        """A change of mass leaves the points where they are, so sigma's slope is never needed."""
        held, log_sigma = jax.lax.stop_gradient(super()._sample(at, model))
        return Energies(at.start, held.excess + (held.start - at.start), held.weight), log_sigma

    def _starts(self, model: Model) -> Array:
        return jnp.append(super()._starts(model), self.panel_edges)

    def _landmarks(self, model: Model) -> list[Scalar]:
        return list(self.bends)

    def _features(self, model: Model) -> list[Array]:
        return [*super()._features(model), jnp.asarray(self.panel_edges)]


class FunctionCrossSection(FixedCrossSection):
    """What `CrossSection.from_function` returns."""

    function: Callable[[Array], Array] = eqx.field(kw_only=True, static=True)

    def sigma(self, sqrt_s: Array, model: Model) -> Array:
        return self.function(sqrt_s)


class TabulatedCrossSection(FixedCrossSection):
    """What `CrossSection.read` returns."""

    table: SigmaTable = eqx.field(kw_only=True)

    def sigma(self, sqrt_s: Array, model: Model) -> Array:
        return self.table(sqrt_s)

    def thresholds(self, model: Model) -> list[Scalar]:
        first = jnp.argmax(jnp.asarray(self.table.sigma) > 0)
        return [jnp.asarray(self.table.sqrt_s)[jnp.maximum(first - 1, 0)]]

    def doubts(self, T: Array, model: Model) -> dict[str, Scalar]:
        doubts = super().doubts(T, model)
        doubts[_ABOVE_TABLE] = self._mean(lambda sqrt_s: sqrt_s > self.table.sqrt_s[-1], T, model)
        if not self.zero_below:
            doubts[_BELOW_TABLE] = self._missing_below(T, model)
        return doubts

    def _is_for_lighter_mass(self, model: Model) -> Array:
        """Nothing annihilates below its own threshold."""
        return jnp.any((self.table.sigma > 0) & (self.table.sqrt_s < _ROUNDED_THRESHOLD * 2 * model.mass))

    def _missing_below(self, T: Array, model: Model) -> Array:
        """A generous estimate of what the energies below the first row would add to R, as a share of it.

        It assumes an s wave, for which sigma grows as one over the velocity.
        """
        first_energy, first_sigma = self.table.sqrt_s[0], self.table.sigma[0]
        at = panel_energies(2 * model.mass, first_energy, T, points=12)
        s_wave = velocity(first_energy, model.mass) / at.velocity(model.mass)
        log_sigma = jnp.log(first_sigma * s_wave) + self.table.log_growth_below(at.sqrt_s)
        missing = self._colliding(at, log_sigma, T, model)
        log_unit, present = self.weighted_parents(T, model)
        weight = missing.strength * jnp.exp(jnp.minimum(missing.log_scale - log_unit, 300))
        return total([(missing, weight)], T) / total(present, T)

    def _features(self, model: Model) -> list[Array]:
        return [*super()._features(model), jnp.asarray(self.table.sqrt_s[-1:])]

    def requirements(self, model: Model) -> list[Requirement]:
        """None: the survey has compared the rule with every row."""
        return []
