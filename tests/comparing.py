"""The one way in which tests compare floats."""

import pytest


def approx(expected, rel=None, abs=None):
    """`pytest.approx` without its hidden absolute tolerance of 1e-12, under which any small yield equals zero.

    With neither tolerance given, the relative one is 1e-6.
    """
    if rel is None and abs is None:
        rel = 1e-6
    return pytest.approx(expected, rel=rel or 0, abs=abs or 0)  # noqa: TID251
