"""Classical solvers of the Boltzmann equation, and the inverse problem on top of them."""
