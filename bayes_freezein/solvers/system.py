"""The Boltzmann system and its background as one initial value problem, in logarithms, for BDF.

Time runs from 0 to 1 over the model's span of the clock. That leaves room in float64 for the tiny first steps that a
yield starting near zero needs. The span's two numbers ride along as constant unknowns, so that they are found only
once, and their derivatives come with the others'.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import boltzmann, logarithmic
from bayes_freezein.physics.background import Moment
from bayes_freezein.physics.model import Model

LONGEST_STEP = 0.5
"""In ticks. With longer steps a solver can pass over the whole source while Y is still flat, and report success."""
RELATIVE_TOLERANCE = 3e-14
"""W is a logarithm, so its tolerance is absolute; this only admits rounding where |W| is huge."""


class Unknowns(NamedTuple):
    """The parts of the vector of unknowns."""

    first_clock: Array
    ticks: Array
    W: Array
    state: Array

    @staticmethod
    def of(vector: Array, model: Model) -> "Unknowns":
        """Take the vector apart."""
        species = len(model.particles)
        return Unknowns(vector[0], vector[1], vector[2 : 2 + species], vector[2 + species :])

    def moment(self, time: Scalar, model: Model) -> Moment:
        """The universe at a time from 0 to 1."""
        return boltzmann.background_of(model).at(self.first_clock + time * self.ticks, self.state)


def first(model: Model) -> Array:
    """The unknowns at time 0."""
    background = boltzmann.background_of(model).solved(0)
    start, end = boltzmann.span(model, background)
    return jnp.hstack([start, end - start, boltzmann.initial(model, background).W, background.initial_state()])


def slope(time: Scalar, vector: Array, model: Model) -> Array:
    """Their derivative."""
    unknowns = Unknowns.of(vector, model)
    moment = unknowns.moment(time, model)
    growth = logarithmic.growth(boltzmann.terms(model, moment), model.wiring, unknowns.W)
    return unknowns.ticks * jnp.hstack([jnp.zeros(2), growth, moment.flow])


def today(vector: Array, model: Model) -> Array:
    """Each species' ln(n/s) today, from the unknowns at time 1."""
    unknowns = Unknowns.of(vector, model)
    return boltzmann.today(model.wiring, unknowns.W, unknowns.moment(1.0, model))


def steps(vector: Array, model: Model) -> tuple[Array, Array]:
    """A safe first step from the unknowns at time 0, and the longest step."""
    ticks = Unknowns.of(vector, model).ticks
    return 1e-3 / (ticks + jnp.abs(slope(0.0, vector, model)).max()), LONGEST_STEP / ticks
