"""Classical solvers of the Boltzmann equation, and root finding on top of them."""
