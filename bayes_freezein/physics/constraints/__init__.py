"""Flags and constraints, one kind to a file. `built_in` lists those that every result is checked against."""
