"""The type of a number that may be traced."""

from typing import TypeAlias

from jax import Array

Scalar: TypeAlias = float | Array
