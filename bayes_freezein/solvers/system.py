"""The Boltzmann equation and the background as one initial value problem, for the two step-by-step solvers.

Time runs from 0 to 1 over the model's span of z. That keeps the parameters out of the limits, and leaves room
in float64 for the tiny first steps that a yield starting near zero needs.
"""

import jax.numpy as jnp
from jax import Array

from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics import boltzmann
from bayes_freezein.physics.model import Model

LONGEST_STEP = 0.5
"""In z. With longer steps a solver can pass over the whole source while Y is still flat, and report success."""
RELATIVE_TOLERANCE = 3e-14
"""W is a logarithm, so its tolerance is absolute; this only admits rounding where |W| is huge."""


def first(model: Model) -> Array:
    """The unknowns, W and then the cosmology's state, at time 0."""
    start = boltzmann.initial(model)
    return jnp.append(start.W, start.state)


def slope(time: Scalar, unknowns: Array, model: Model) -> Array:
    """Their derivative."""
    start, end = boltzmann.span(model)
    terms = boltzmann.terms(model, start + time * (end - start), unknowns[1:])
    return (end - start) * jnp.append(boltzmann.growth(terms, unknowns[0]), terms.expansion.flow)


def today(unknowns: Array, model: Model) -> Array:
    """Today's ln Y from the unknowns at time 1."""
    return boltzmann.log_yield_today(model, unknowns[0], unknowns[1:])


def steps(model: Model) -> tuple[Array, Array]:
    """A safe first step, and the longest."""
    start, end = boltzmann.span(model)
    initial = boltzmann.initial(model)
    return 1e-3 / (end - start) / (1 + jnp.exp(initial.log_source - initial.W)), LONGEST_STEP / (end - start)
