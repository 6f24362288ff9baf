"""The one reader of users' tables: rows of numbers, with the columns named in a header or by the user.

`layout` finds the rows, `columns` decides which column is which, and `remarks` which of the `units` it is in.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.io.files import PathLike, read_text
from bayes_freezein.io.tables.columns import find_headers, given_header, locate
from bayes_freezein.io.tables.layout import Layout, Line, cut, decimal_mark, to_float
from bayes_freezein.io.tables.remarks import unit_size


def read_table(
    path: PathLike, wanted: Sequence[str], columns: Sequence[str] | None = None, key: str = "columns"
) -> list[NDArray]:
    """Read some columns of a table, in powers of GeV.

    Args:
        path: A UTF-8 text file.
        wanted: The roles of the columns to return, as keys of `columns.ROLES`.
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
    headers = find_headers(layout, wanted)
    if columns is not None:
        headers.insert(0, given_header(columns, layout, wanted, key))
    positions = [locate(role, headers, layout, key) for role in wanted]
    sizes = [unit_size(role, index, headers, layout, key) for role, index in zip(wanted, positions, strict=True)]

    cells = [[row[index] if index < len(row) else "" for index in positions] for row in layout.cells]
    decimal = decimal_mark([cell for row in cells for cell in row])
    table = [[to_float(cell, decimal, line) for cell in row] for row, line in zip(cells, layout.rows, strict=True)]
    return list(_ascending(np.array(table) * sizes, layout.rows, wanted[0]).T)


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
