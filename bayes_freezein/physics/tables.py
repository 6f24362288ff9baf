"""The one reader of users' tables: rows of numbers, with the columns named in a header or by the user."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.errors import InputError
from bayes_freezein.files import PathLike, read_text
from bayes_freezein.physics.columns import locate

MAX_ROWS = 100_000

_COMMENT = re.compile(r'^"?(?:#(?!N/A|[A-Z/0]+[!?]|#+[,;\t])|%|!|//)+')  # but not a spreadsheet's #REF!
_NUMBER = re.compile(r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:(?:[ed]|\*\^)[+-]?\d+)?|[+-]?(?:nan|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DELIMITERS = (",", ";", "|", "\t", " ")


class _Line(NamedTuple):
    number: int
    text: str
    comment: bool


def read_table(
    path: PathLike, wanted: Sequence[str], columns: Sequence[str] | None = None, key: str = "columns"
) -> list[NDArray]:
    """The wanted columns in GeV, finite, with the first strictly ascending. `key` is the card's for `columns`."""
    lines = _lines(read_text(path))
    first, delimiter = _first_row(lines, path)
    rows = [line for line in lines[first:] if not line.comment]
    if not 2 <= len(rows) <= MAX_ROWS:
        raise InputError(f"{path} has {len(rows):,} rows of numbers; a table needs 2 to {MAX_ROWS:,}.")
    cells = [_split(row.text, delimiter) for row in rows]
    width = len(cells[0])
    try:
        preamble = "\n".join(line.text for line in lines[:first])
        located = locate(_headers(lines[:first], width), preamble, width, wanted, columns, key)
        needed = 1 + max(index for index, _ in located)
        for row, found in zip(rows, cells, strict=True):
            if len(found) < needed or (delimiter == " " and len(found) != width):
                raise InputError(f"line {row.number} has {len(found)} values where {max(width, needed)} are expected.")
            if len(found) > width and _is_number(found[width]):
                raise InputError(f"line {row.number} has more than the first row's {width} values.")
        table = _numbers([[row[index] for index, _ in located] for row in cells], rows)
        return list(_ascending(table * [unit for _, unit in located], rows, wanted[0]).T)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _lines(text: str) -> list[_Line]:
    """The lines that hold anything, without comment marks or trailing comments."""
    lines = []
    for number, line in enumerate(text.replace("\N{MINUS SIGN}", "-").split("\n"), start=1):
        content, comment = _COMMENT.subn("", line.strip())
        if content.strip(' \t,;|"-=_:`\x1a'):
            lines.append(
                _Line(number, content if comment else re.split(r"\s#(?!N/A|[A-Z/0]+[!?])", line)[0], bool(comment))
            )
    return lines


def _split(text: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [cell.strip("\"'") for cell in text.split()]
    try:
        cells = [
            cell.strip().strip("'") for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:
        return [text]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _first_row(lines: list[_Line], path: PathLike) -> tuple[int, str]:
    """Where the numbers begin, and what separates them. A damaged first row is not taken for a title."""
    rows = ((index, _delimiter(line.text)) for index, line in enumerate(lines) if not line.comment)
    first, delimiter = next(((index, delimiter) for index, delimiter in rows if delimiter), (0, ""))
    if not delimiter:
        raise InputError(f"{path} holds no rows of two or more plain numbers.")
    for line in lines[:first]:
        cells = [] if line.comment else _split(line.text, delimiter)
        numbers = sum(map(_is_number, cells))
        fits = len(cells) == len(_split(lines[first].text, delimiter))
        if numbers and (_is_number(cells[0]) or (fits and (delimiter != " " or line is lines[first - 1]))):
            raise InputError(f"{path}: line {line.number} is not a row of numbers: {line.text.strip()[:60]!r}.")
    return first, delimiter


def _delimiter(text: str) -> str:
    """What separates a line's cells, if most of them are numbers."""
    if "\t\t" in text.strip() and all(map(_is_number, text.split())):
        return " "  # tabs that only align
    for delimiter in _DELIMITERS:
        cells = [cell for cell in _split(text, delimiter) if cell]
        words = [cell for cell in cells if not _is_number(cell)]
        prose = delimiter == " " and words and not _is_number(cells[0])
        merged = any(_is_number(re.split(r"[\s;|]", word)[0]) for word in words)
        if len(cells) - len(words) >= max(2, len(words) + 1) and not (prose or merged):
            return delimiter
    return ""


def _headers(lines: list[_Line], width: int) -> list[list[str]]:
    """The lines above the numbers that have a cell for each column, nearest first."""
    headers = []
    for line in reversed(lines):
        text = re.sub(r"(?i)^\s*columns?\s*:", "", line.text)
        text = re.sub(r"(?:^|(?<=[\s,;]))(?:\d+[.:)]|[\[(]\d+[\])])(?!\d)\s*", "", text)  # "1. T  2. g_s"
        glued = re.sub(r"\s+(?=[\[(])|\s*(?=/)|(?<=/)\s+", "", text)  # "T [GeV]" is one name
        ways = [*(_split(text, delimiter) for delimiter in _DELIMITERS[:-1]), _split(glued, " "), _split(text, " ")]
        if cells := next((cells for cells in ways if len(cells) == width), None):
            headers.append(cells)
        elif not line.comment:  # a spreadsheet drops the empty cells that end a row of units
            cells = max(ways[:-2], key=len)
            headers.append(cells + [""] * (width - len(cells)))
    return headers


def _numbers(cells: list[list[str]], rows: list[_Line]) -> NDArray:
    """The cells as floats. A mark is a decimal one only where it cannot be a thousands separator."""
    flat = [cell for row in cells for cell in row]
    clear = {mark for mark in ".," if any(mark in cell and not _THOUSANDS.fullmatch(cell) for cell in flat)}
    decimal = "." if "," not in clear else "" if "." in clear else ","
    table = np.empty((len(cells), len(cells[0])))
    for i, (row, line) in enumerate(zip(cells, rows, strict=True)):
        for j, cell in enumerate(row):
            marks = re.findall("[.,]", cell) if _is_number(cell) else []
            if len(marks) > 1 or (_THOUSANDS.fullmatch(cell) and marks[0] not in decimal):
                raise InputError(
                    f"line {line.number}: {cell!r} is ambiguous; use a decimal point and no thousands separator."
                )
            table[i, j] = float(re.sub(r"[dD]|\*\^", "e", cell.replace(",", "."))) if _is_number(cell) else np.nan
            if not np.isfinite(table[i, j]):
                raise InputError(f"line {line.number}: {cell[:40]!r} is not a finite number.")
    return table


def _ascending(table: NDArray, rows: list[_Line], name: str) -> NDArray:
    """Sorted by the first column, with repeated rows dropped."""
    if (negative := table[:, 0] < 0).any():
        raise InputError(f"line {rows[negative.argmax()].number}: {name} is negative; give {name}, not its logarithm.")
    table, origin = np.unique(table, axis=0, return_index=True)
    if (repeated := np.diff(table[:, 0]) == 0).any():
        one, other = sorted(rows[origin[repeated.argmax() + k]].number for k in (0, 1))
        raise InputError(f"lines {one} and {other} give different values at the same {name}.")
    if len(table) < 2:
        raise InputError("a table needs at least two different rows.")
    return table
