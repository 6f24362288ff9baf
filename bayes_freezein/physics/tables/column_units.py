"""The unit of each column: every place where one can be stated, and the rule that they must all agree."""

import math
import re
from collections.abc import Iterator

from bayes_freezein.errors import InputError
from bayes_freezein.physics.tables import remarks, roles, units
from bayes_freezein.physics.tables.header import Header, find_unit_rows
from bayes_freezein.physics.tables.layout import Layout, Line, is_text
from bayes_freezein.physics.tables.remarks import Statement, Weight
from bayes_freezein.physics.tables.units import Quantity


def stated_units(
    header: Header, given: Header | None, layout: Layout, located: dict[str, int], key: str
) -> Iterator[Statement]:
    """Everything that the user's names and the file's text state about the units of the `located` columns."""
    unit_rows = dict(find_unit_rows(layout, header))
    for role, index in located.items():
        if given and given.titles[index].unit:
            yield Statement(role, given.titles[index].unit, key)
        if index < len(header.titles):
            yield from _stated_in_title(header, index, role)
        for line, stated in unit_rows.items():
            if index < len(stated) and stated[index]:
                yield Statement(role, stated[index], f"line {line.number}")
    for text, (number, limit) in _remarks(header, list(unit_rows), layout, located).items():
        for statement in remarks.statements(text, f"line {number}", list(located)):
            yield statement._replace(weight=min(statement.weight, limit))


def _remarks(
    header: Header, unit_rows: list[Line], layout: Layout, located: dict[str, int]
) -> dict[str, tuple[int, Weight]]:
    """All other text in the file, each piece with its line and the most that it can weigh.

    A note on one row, or on an error column, may not hold for the whole column.
    """
    understood = [*unit_rows, *(header.lines if header.is_certain() else [])]
    free = [line for line in layout.above + layout.below if line not in understood]
    texts = {line.text: (line.number, Weight.DECLARATION) for line in free}
    texts |= {line.text: (line.number, Weight.CLAIM) for line in layout.among}
    for row, cells in zip(layout.rows, layout.cells, strict=True):
        texts.setdefault(" ".join(filter(is_text, cells)), (row.number, Weight.CLAIM))
    for index, title in enumerate(header.titles if header.is_certain() else []):
        if title.is_error or (index in located.values() and not title.unit):
            texts.setdefault(title.text, (header.lines[0].number, Weight.HINT))
    return texts


def _stated_in_title(header: Header, index: int, role: str) -> Iterator[Statement]:
    """What the title of column `index` states. In a line that may be no header, only a fitting unit counts."""
    title = header.titles[index]
    source = f"line {header.lines[0].number}"
    unit = units.parse(title.unit)
    if not title.unit:
        if title.name == "cross":
            yield Statement(role, "pb", f"MadGraph's name 'cross' in {source}", Weight.HINT)
    elif not re.search(rf"\d|%|{units.UNIT}", title.unit, re.I):  # "(LO)" may be a label, or an unknown unit
        if header.is_certain() or "[" in title.text:
            yield Statement(role, title.unit, source, Weight.HINT)
    elif header.is_certain():
        yield Statement(role, title.unit, source)
    elif unit and unit.quantity is roles.ROLES[role].quantity and len(title.unit) > 1:  # "x [MeV]  y"
        yield Statement(role, title.unit, source, Weight.HINT if "mass" in title.name else Weight.DECLARATION)


def unit_size(role: str, statements: list[Statement], key: str) -> float:
    """The size in powers of GeV of the unit that the `statements` about one column agree on. Without any it is 1."""
    quantity = roles.ROLES[role].quantity
    if quantity is Quantity.NUMBER:  # the note in "g_s (lattice)" is no unit
        statements = [found for found in statements if units.parse(found.unit) or re.match("%|percent", found.unit)]
    statements = sorted(statements, key=lambda found: -found.weight)
    declared = next((found for found in statements if found.weight is Weight.DECLARATION), None)
    size = _size(declared, quantity) if declared else 1.0
    for found in statements:
        if (declared and found.weight is Weight.HINT) or math.isclose(_size(found, quantity), size):
            continue
        if declared:
            raise InputError(
                f"{declared.source} gives {role} in {declared.unit}, but {found.source} in {found.unit}; "
                "use one unit in every row, and correct or delete the other."
            )
        raise InputError(
            f"{found.source} suggests {found.unit}, but {role} has no unit in its name. If every row is in that unit, "
            f'name the column "{role} [{found.unit}]" in the header or in {key}; if not, delete those words.'
        )
    return size


def _size(statement: Statement, quantity: Quantity) -> float:
    unit = units.parse(statement.unit)
    if unit is None or unit.quantity is not quantity or not 0 < unit.size < math.inf:
        raise InputError(
            f"{statement.source} says {statement.unit!r}, which is not a known unit of {statement.role}; "
            f"give {statement.role} in units of {quantity.value}, and delete those words."
        )
    return unit.size
