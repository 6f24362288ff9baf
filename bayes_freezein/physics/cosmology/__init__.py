"""Expansion histories, one kind to a file."""
