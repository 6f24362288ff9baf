"""What a production rate provides.

A channel's methods are given the model as that channel sees it. `model.dark_matter` and `model.mass` are those of the
species that it makes. In the methods that take a temperature, `model.background` is the universe at that moment.
"""

from abc import abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple, Self

from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.background import Background, Moment
from bayes_freezein.physics.component import AnyModel, Component, species_name
from bayes_freezein.physics.constants import OMEGA_H2_PER_MASS_YIELD, PLANCK_MASS
from bayes_freezein.physics.eos import DEFAULT_EOS

FINAL_X = 1e7
"""Threshold over T at the end. Annihilations after that change a thermal relic by a few parts in 1e6."""


class Conventions(NamedTuple):
    """The constants that a rate is defined with."""

    planck_mass: float = PLANCK_MASS
    omega_h2_per_mass_yield: float = OMEGA_H2_PER_MASS_YIELD
    eos: str | float = DEFAULT_EOS
    tolerance: float = 1e-4
    """The default tolerance on ln omega_h2."""

    @property
    def network_tolerance(self) -> float:
        """The same for a parametric network, which must hold everywhere in its ranges."""
        return max(self.tolerance, 1e-5)


class Line(NamedTuple):
    """The momenta of the particles from decays that are nearly at rest."""

    momentum: Array
    width: Array
    """Roughly, their spread in ln p."""


class Production(Component):
    """A channel that makes a species. A subclass needs its fields and `log_rate`; the rest is optional."""

    makes: str | None = species_name(default=None, kw_only=True)
    """The species' name. By default it is the dark matter."""

    role = "production"
    conventions: ClassVar[Conventions] = Conventions()
    makes_line: ClassVar[bool] = False
    """Whether it goes on when the momenta at birth have become a narrow line. It then needs `spectral_line`."""
    product_defaults: ClassVar[dict[str, Any]] = {}
    """The keys that the model fixes for the species that it makes, so that a card may leave them out."""
    revision: ClassVar[int] = 1
    """Rises when a release changes the rate, so that a network trained on the former one is not taken for it."""

    @abstractmethod
    def log_rate(self, T: Array, model: AnyModel) -> Array:
        """ln R at one temperature, with R the particles made per volume and time, in GeV^4.

        For a channel with a `parent_species`, R is the particles made per parent and time, in GeV.
        """

    @property
    def inverse_order(self) -> int | None:
        """The particles that the inverse process consumes: back-reaction is 1 - (Y/Y_eq)^order.

        None unless the rate obeys detailed balance.
        """
        return None

    @property
    def neglects_inverse(self) -> bool:
        """Whether there is an inverse process that the channel leaves out. The model is then refused near Y_eq."""
        return self.inverse_order is None

    @property
    def parent_species(self) -> str | None:
        """The name of the species that the channel consumes, or None if the plasma supplies all that it needs."""
        return None

    def parent_width(self) -> Scalar:
        """The rate in GeV at which the channel consumes a `parent_species` that is at rest."""
        return 0.0

    def background_equations(self, model: AnyModel) -> Background:
        """The background that the rate is defined in."""
        return model.cosmology.background_equations(model)

    def threshold(self, model: AnyModel) -> Scalar:
        """The least energy that the process needs: R falls as exp(-threshold/T) at most."""
        return 2 * model.mass

    def scales(self, model: AnyModel) -> tuple[Scalar, ...]:
        """The energies around which R changes shape. They guide the solvers' points."""
        return (self.threshold(model),)

    def breaks(self, model: AnyModel) -> tuple[Scalar, ...]:
        """The temperatures at which R jumps or bends. The solvers' panels end there."""
        return ()

    def T_last(self, model: AnyModel) -> Scalar:
        """The temperature below which neither the process nor its inverse matters."""
        return self.threshold(model) / FINAL_X

    def cutoff(self, model: AnyModel) -> Scalar | None:
        """The energy above which the rate, as an effective theory, is not valid."""
        return None

    def doubts(self, T: Array, model: AnyModel) -> dict[str, Scalar]:
        """The shares of R at this temperature that its sources do not cover, each under a message for the user.

        A model is refused with that message if such a share comes to 1% of its yield.
        """
        return {}

    def log_late_yield(self, moments: Moment, model: AnyModel) -> Array | None:
        """For a rate that takes a parent to stay in equilibrium: a rough ln Y that its freeze-out could add."""
        return None

    def field_share(self) -> Scalar | None:
        """For a channel that the cosmology's field supplies: the share of the field's energy that it takes."""
        return None

    def varying(self, names: Collection[str], model: AnyModel) -> Self:
        """The channel to use when the named parameters of the model vary. It raises InputError if there is none."""
        return self

    def mean_square_momentum(self, T: Array, model: AnyModel) -> Array | None:
        """The mean p^2 of the particles made at this temperature, or None if the kind defines no spectrum."""
        return None

    def momentum_distribution(self, p: Array, T: Array, model: AnyModel) -> Array | None:
        """The share per unit ln p of the particles made at this temperature, at one momentum p; or None."""
        return None

    def spectral_line(self, T: Array, model: AnyModel) -> Line:
        """Where that distribution lies, for a channel that `makes_line`."""
        raise NotImplementedError
