"""The one reader of users' tables: rows of numbers, with the columns named in a header or by the user.

`layout` finds the rows and `header` their titles. `columns` decides which column has which of the `roles`.
`column_units` decides which of the `units` it is in, after `remarks` has searched the rest of the text for them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.files import PathLike, read_text
from bayes_freezein.physics.tables.column_units import stated_units, unit_size
from bayes_freezein.physics.tables.columns import given_header, locate
from bayes_freezein.physics.tables.header import find_header
from bayes_freezein.physics.tables.layout import Layout, Line, cut, decimal_mark, number_and_unit, to_float
from bayes_freezein.physics.tables.remarks import Statement, Weight


def read_table(
    path: PathLike, wanted: Sequence[str], columns: Sequence[str] | None = None, key: str = "columns"
) -> list[NDArray]:
    """Read some columns of a table, in powers of GeV.

    Args:
        path: A UTF-8 text file.
        wanted: The roles of the columns to return, as keys of `roles.ROLES`.
        columns: A name for each of the file's columns, in its order, or None to rely on its header.
        key: What the card calls `columns`, for error messages.

    Returns:
        An array of finite numbers for each of `wanted`. The first ascends strictly.

    Raises:
        InputError: If the file is damaged, or leaves a column or its unit in doubt.
    """
    text = read_text(path)
    try:
        return _read(cut(text), wanted, columns, key)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read(layout: Layout, wanted: Sequence[str], columns: Sequence[str] | None, key: str) -> list[NDArray]:
    header = find_header(layout, wanted)
    given = None if columns is None else given_header(columns, layout, wanted, key)
    located = locate(header, given, layout, wanted, key)
    statements = list(stated_units(header, given, layout, located, key))

    numbers = {}
    for role, index in located.items():
        numbers[role], own_units = _column(layout, role, index)
        statements += own_units
    decimal = decimal_mark([cell for column in numbers.values() for cell in column])
    table = []
    for role, column in numbers.items():
        values = [to_float(cell, decimal, row) for cell, row in zip(column, layout.rows, strict=True)]
        size = unit_size(role, [statement for statement in statements if statement.role == role], key)
        table.append(size * np.array(values))
    return list(_ascending(np.column_stack(table), layout.rows, wanted[0]).T)


def _column(layout: Layout, role: str, index: int) -> tuple[list[str], list[Statement]]:
    """A column's cells without their own units, and what those state."""
    measures = [number_and_unit(cells[index] if index < len(cells) else "") for cells in layout.cells]
    first_rows: dict[str, Line] = {}
    for row, (_, unit) in zip(layout.rows, measures, strict=True):
        first_rows.setdefault(unit, row)
    weight = Weight.CLAIM if "" in first_rows else Weight.DECLARATION
    statements = [Statement(role, unit, f"line {row.number}", weight) for unit, row in first_rows.items() if unit]
    return [number for number, _ in measures], statements


def _ascending(table: NDArray, rows: list[Line], name: str) -> NDArray:
    """The table sorted by its first column, which is called `name`, with repeated rows dropped."""
    negative = table[:, 0] < 0
    if negative.any():
        raise InputError(f"line {rows[negative.argmax()].number}: {name} is negative; give {name}, not its logarithm.")
    table, origin = np.unique(table, axis=0, return_index=True)
    repeated = np.diff(table[:, 0]) == 0
    if repeated.any():
        one, other = sorted(rows[origin[repeated.argmax() + k]].number for k in (0, 1))
        raise InputError(
            f"lines {one} and {other} give different values at the same {name}; "
            "keep one of them, or replace them by their mean."
        )
    if len(table) < 2:
        raise InputError("a table needs at least two different rows.")
    return table
