"""What a flag and a constraint provide."""

from abc import abstractmethod
from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from bayes_freezein.errors import InputError
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.component import Component, Requirement
from bayes_freezein.physics.prediction import Prediction


class Flag(Component):
    """A warning that every result carries where it holds."""

    meaning: ClassVar[str] = "the model is beyond this limit"
    """What it tells the user, as a clause."""

    role = "flag"

    @abstractmethod
    def raised(self, prediction: Prediction) -> Array | None:
        """Whether it holds, or None if it has nothing to say about this kind of model."""

    def quantities(self, prediction: Prediction) -> dict[str, Array]:
        """The numbers behind it that results report, by name."""
        return {}


class Constraint(Flag):
    """A 95% limit: a flag in every result, and a term of the likelihood where a card's [data] names it.

    A subclass needs its fields, which are its keys in [data], and `ratio`.
    """

    source: ClassVar[str] = ""
    """Where the limit comes from and how it is read, for the report. It may name the fields in braces."""
    needs: ClassVar[str] = "a quantity that this model does not define"
    """What is missing when `ratio` is None."""

    @abstractmethod
    def ratio(self, prediction: Prediction) -> Array | None:
        """The limited quantity over its limit, so that above 1 is excluded; or an array of several such ratios."""

    def raised(self, prediction: Prediction) -> Array | None:
        ratio = self.ratio(prediction)
        return None if ratio is None else jnp.any(ratio > 1)

    def log_likelihood(self, prediction: Prediction) -> Array:
        """By default a half-Gaussian in each ratio, which reaches the limit at its confidence. It is 0 at 0."""
        ratio = self.ratio(prediction)
        assert ratio is not None
        sigmas = ndtri((1 + self.confidence_level()) / 2)
        return -jnp.sum(jnp.clip(sigmas * ratio, 0, 1e100) ** 2) / 2

    def confidence_level(self) -> Scalar:
        """The limit's confidence level."""
        return 0.95

    def applies(self, prediction: Prediction) -> Requirement:
        """Whether `ratio` can be trusted here. A posterior in which it often cannot is refused with the message."""
        return Requirement(True, "")

    def unmet(self, name: str) -> InputError:
        """The error for a card that turns it on under this name, with a model that it cannot judge."""
        return InputError(f"{name} needs {self.needs}.")

    def method(self) -> str:
        """Its source, with its own limits."""
        return self.source.format(**vars(self))
