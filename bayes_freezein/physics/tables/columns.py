"""Which column of a table is which. Columns are found by name, and never guessed."""

import re
from collections.abc import Sequence
from itertools import product

from bayes_freezein.errors import InputError, unknown
from bayes_freezein.physics.tables import roles, units
from bayes_freezein.physics.tables.header import Header, Title
from bayes_freezein.physics.tables.layout import Layout

# "log10(T)", "lnT" and "log_sigma", but not "analog".
_LOGARITHM = re.compile(r"(?<![a-z])(?:log|lg|ln)(?:10|[a-z]?(?![a-z])|sigma|rate|sqrt|temp)", re.IGNORECASE)
# A title such as "sigma x 1e3" does not say whether the numbers have been multiplied or must be.
_MULTIPLIER = re.compile(r"(?:(?<![a-z])x|\*|times) ?(?:10|1e|1\.0*e)|(?<![\w=.])(?:10\^|1e)[+-]?\d", re.IGNORECASE)
_COUNTS = (["0", "1"], ["1", "2"])  # how R and pandas begin to number rows


def given_header(columns: Sequence[str], layout: Layout, wanted: Sequence[str], key: str) -> Header:
    """The header that the user's `columns` amount to. `key` is the card's name for them."""
    if not isinstance(columns, list | tuple) or not all(isinstance(name, str) for name in columns):
        raise InputError(f"{key} must be a list of names.")
    if len(columns) not in layout.widths:
        raise InputError(
            f"{key} names {len(columns)} columns but the file has {layout.widths[0]}, as in {layout.rows[0]}; "
            'give each a name, with "skip" for those that are not needed.'
        )
    given = Header([], [Title.of(name) for name in columns])
    used = {index for role in wanted for index in given.positions(role)}
    for index, name in enumerate(columns):
        if index not in used and name != "skip":
            raise unknown("column", name, [*sorted(wanted, key=str.lower), "skip"], key)
    return given


def locate(header: Header, given: Header | None, layout: Layout, wanted: Sequence[str], key: str) -> dict[str, int]:
    """The position of each wanted column, from `given` if the user gave names, and otherwise from the `header`."""
    naming = given or header
    if missing := [role for role in wanted if not naming.positions(role)]:
        # Naming the columns is no remedy if one holds s, say, instead of sqrt_s.
        for role, title in product(missing, header.titles):
            if not given and header.is_certain() and roles.is_lookalike(title.name, role):
                _check_quantity(title, role, header)
        raise _missing(missing, given is not None, layout, wanted, key)
    located = {}
    for role in wanted:
        index, *others = naming.positions(role)
        if others:
            raise InputError(f'{len(others) + 1} columns are named as {role}; in {key}, call all but one "skip".')
        if index < len(header.titles):
            _check_quantity(header.titles[index], role, header)
            _check_agreement(header, index, naming, wanted, key)
        located[role] = index
    if given is None and len(header.titles) < layout.widths[0] and [row[0] for row in layout.cells[:2]] in _COUNTS:
        raise InputError(f"{header.lines[0]} has no name for the column that numbers the rows; add one in front.")
    return located


def _missing(missing: list[str], given: bool, layout: Layout, wanted: Sequence[str], key: str) -> InputError:
    """The error for columns that have no name. It shows no list, whose order a reader would be tempted to copy."""
    names = " and ".join(sorted(missing, key=str.lower))
    if "g_s" in wanted and (layout.widths[0] == 2 or (given and missing in (["g_s"], ["g_rho"]))):
        absent = names if len(missing) == 1 else "g_rho or g_s"
        return InputError(
            f"{absent} is missing. Add that column or, if g_s equals g_rho, "
            f'name the one column "{roles.BOTH_G}" in {key}.'
        )
    if given:
        return InputError(f"{key} does not name {names}; put each name in the place of its column.")
    return InputError(
        f"no header names {names} for the {layout.widths[0]} columns of {layout.rows[0]}, and they are never guessed. "
        f'Look up what each column holds, and list them in {key} in the file\'s order, with "skip" for any other.'
    )


def _check_quantity(title: Title, role: str, header: Header) -> None:
    """Refuse a column whose title says that it holds something else than `role` itself."""
    text = units.plain(title.text)
    if _LOGARITHM.search(text):
        fault = "holds logarithms"
    elif _MULTIPLIER.search(text.replace(title.unit, "") if units.parse(title.unit) else text):
        fault = "has a factor that may multiply or divide it"
    elif roles.is_lookalike(title.name, role):
        fault = f"is not {role}"
    else:
        return
    quantity = roles.ROLES[role].quantity
    name = role if quantity is units.Quantity.NUMBER else f"{role} [{quantity.value}]"
    raise InputError(
        f"column {title.text!r} in line {header.lines[0].number} {fault}; "
        f'convert it to {role} itself, and rename it "{name}".'
    )


def _check_agreement(header: Header, index: int, naming: Header, wanted: Sequence[str], key: str) -> None:
    """Refuse names that give a column another role than the file's own header does."""
    own = {role for role in wanted if index in header.positions(role)}
    given = {role for role in wanted if index in naming.positions(role)}
    if header.is_certain() and (header.titles[index].is_error or (own and not own & given)):
        raise InputError(
            f"{key} calls column {index + 1} {naming.titles[index].text!r}, but line {header.lines[0].number} calls "
            f"it {header.titles[index].text!r}; correct the one that is wrong."
        )
