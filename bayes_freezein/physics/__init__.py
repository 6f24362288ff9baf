"""The physics, as pure JAX functions of immutable pytrees. Units are powers of GeV."""
