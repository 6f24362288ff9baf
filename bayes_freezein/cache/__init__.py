"""What a process leaves on disk so that the next starts sooner: its traced programs, and JAX's compiled ones."""
