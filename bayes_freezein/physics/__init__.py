"""The physics, as pure JAX functions of immutable pytrees. Units are powers of GeV.

Importing this package switches JAX to float64, here and nowhere else: yields span hundreds of orders of
magnitude, and the tolerances lie below float32's resolution.
"""

import jax

jax.config.update("jax_enable_x64", True)
