"""The verbs, each a Python function and, through `bayes_freezein.cli`, a command."""
