"""The type of a number that may be traced."""

from jax import Array

type Scalar = float | Array
