"""Production rates, one kind to a file."""
