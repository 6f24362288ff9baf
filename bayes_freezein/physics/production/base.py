"""What a production rate provides."""

from abc import abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Component
from bayes_freezein.physics.constants import OMEGA_H2_PER_MASS_YIELD, PLANCK_MASS

if TYPE_CHECKING:
    from bayes_freezein.physics.model import Model


class Window(NamedTuple):
    """A fixed range of x = m/T, and the yield at its start."""

    x_start: float
    x_end: float
    initial_yield: float


class Conventions(NamedTuple):
    """The constants that a rate is defined with."""

    planck_mass: float = PLANCK_MASS
    omega_h2_per_mass_yield: float = OMEGA_H2_PER_MASS_YIELD
    eos: str | float = "saikawa_shirai"
    window: Window | None = None
    """Set for a rate that fixes its own thermal history: it takes no `eos`, `T_reheat` or other channel."""
    tolerance: float = 1e-4
    """The default tolerance on ln omega_h2."""

    @property
    def network_tolerance(self) -> float:
        """The same for a parametric network, which must hold everywhere in its ranges."""
        return max(self.tolerance, 1e-5)


class Production(Component):
    """A channel that makes dark matter. A subclass needs its fields and `log_rate`; the rest is optional."""

    conventions: ClassVar[Conventions] = Conventions()
    revision: ClassVar[int] = 1
    """Rises when a release changes the rate, so that a network trained on the former one is not taken for it."""

    @abstractmethod
    def log_rate(self, T: Array, model: "Model") -> Array:
        """ln R at one temperature, with R the particles made per volume and time, in GeV^4."""

    @property
    def inverse_order(self) -> int | None:
        """The dark matter particles that the inverse process consumes: back-reaction is 1 - (Y/Y_eq)^order.

        None unless the rate obeys detailed balance. The model is then refused if Y nears Y_eq.
        """
        return None

    def threshold(self, model: "Model") -> Scalar:
        """The least energy that the process needs: R falls as exp(-threshold/T) at most."""
        return 2 * model.mass

    def scales(self, model: "Model") -> tuple[Scalar, ...]:
        """The energies around which R changes shape. They guide the solvers' points."""
        return (self.threshold(model),)

    def cutoff(self, model: "Model") -> Scalar | None:
        """The energy above which the rate, as an effective theory, is not valid."""
        return None

    def doubts(self, T: Array, model: "Model") -> dict[str, Scalar]:
        """The shares of R at this temperature that its sources do not cover, each under a message for the user.

        A model is refused with that message if such a share comes to 1% of its yield.
        """
        return {}

    def varying(self, names: Collection[str], model: "Model") -> Self:
        """The channel to use when the named parameters of the model vary. It raises InputError if there is none."""
        return self

    def mean_square_momentum(self, T: Array, model: "Model") -> Array | None:
        """The mean p^2 of the particles made at this temperature, or None if the kind defines no spectrum."""
        return None

    def momentum_distribution(self, p: Array, T: Array, model: "Model") -> Array | None:
        """The share per unit ln p of the particles made at this temperature, at one momentum p; or None."""
        return None
