"""Inference: priors, the posterior density, and the three methods that explore it."""
