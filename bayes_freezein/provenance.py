"""What a stored result records about the software that made it."""

import platform
from functools import cache
from importlib.metadata import version

PACKAGES = ("bayes-freezein", "jax", "numpy", "scipy", "flax", "optax", "numpyro", "arviz")


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the packages that the numbers depend on."""
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
