"""A card with several [[cosmology]] tables stands for one card with each."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

from bayes_freezein.cards.document import SECTIONS, holds_tables
from bayes_freezein.errors import InputError, unknown

MAX_COSMOLOGIES = 64
_NAME = r"\w([\w +=,.()-]*[\w+)])?"  # it must serve as a folder's name, and as a cell that is no formula


class Variant(NamedTuple):
    """The tables of a card with one cosmology, and what is to be set in them."""

    tables: Mapping[str, Any]
    settings: Mapping[str, Any]


def variants(tables: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Variant]:
    """One for each cosmology, by name. The setting `cosmology` chooses one, and `NAME.KEY` is for NAME alone."""
    entry = tables.get("cosmology")
    if isinstance(entry, list | tuple):
        cosmologies = _by_name(entry)
    elif isinstance(entry, Mapping) and holds_tables(entry, "cosmology"):
        cosmologies = dict(entry)
    else:
        return {"": Variant(tables, settings)}
    _check_names(list(cosmologies))

    names, settings = list(cosmologies), dict(settings)
    if "cosmology" in settings:
        if (chosen := str(settings.pop("cosmology"))) not in names:
            raise unknown("cosmology", chosen, names)
        names = [chosen]
    owners = {key: key.rpartition(".")[0] for key in settings}
    shared = {key: value for key, value in settings.items() if owners[key] not in cosmologies}
    found = {}
    for name in names:
        own = {"cosmology" + key.removeprefix(name): value for key, value in settings.items() if owners[key] == name}
        found[name] = Variant({**tables, "cosmology": cosmologies[name]}, shared | own)
    return found


def _by_name(tables: Any) -> dict[str, Any]:
    """A table without a name goes by its kind."""
    cosmologies = {}
    for table in tables:
        if not isinstance(table, Mapping):
            raise InputError("each [[cosmology]] must be a table; in Python, give objects as a dict by name.")
        name = unicodedata.normalize("NFKC", str(table.get("name", table.get("kind"))))
        if name in cosmologies:
            raise InputError(f"two [[cosmology]] tables are called {name!r}; give each a name of its own.")
        cosmologies[name] = {key: value for key, value in table.items() if key != "name"}
    return cosmologies


def _check_names(names: list[str]) -> None:
    if not 1 <= len(names) <= MAX_COSMOLOGIES:
        raise InputError(f"a card may have 1 to {MAX_COSMOLOGIES} [[cosmology]] tables.")
    for name in names:
        if name in SECTIONS or not (isinstance(name, str) and re.fullmatch(_NAME, name)):
            raise InputError(f"{name!r} cannot name a cosmology; use letters, digits, spaces and _ + - = , . ( ).")
