"""The versioned description of stored weights."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayes_freezein.errors import InputError
from bayes_freezein.io.files import check_format

FORMAT = 1
"""Raise it whenever the ansatz or `boltzmann.edges` changes: stored weights mean nothing without both."""


def describe(facts: Mapping[str, Any]) -> str:
    """The facts as JSON, with the format's version."""
    return json.dumps({"format": FORMAT, **facts}, indent=1) + "\n"


def description(text: str, path: Path, remedy: str) -> dict[str, Any]:
    """The facts that `describe` wrote, if this version understands them."""
    try:
        facts = json.loads(text)
        version = int(facts.pop("format"))
    except ValueError, TypeError, KeyError, AttributeError, OverflowError:
        raise InputError(f"{path} is damaged; {remedy}.") from None
    check_format(path, version, FORMAT)
    return facts
