"""Finding a table's header among the lines above its rows, and taking a column's title apart."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bayes_freezein.physics.tables import roles, units
from bayes_freezein.physics.tables.layout import DELIMITERS, Layout, Line, split

_LONGEST_TITLE = 200  # anything longer is prose, and slow to take apart
_BRACKETS = r"\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)"
# The mark of a column of uncertainties.
_ERROR = r"(?<![a-z])(?:err|errors?|unc|uncert\w*|stat|syst?|std\W?dev)(?![a-z])|±|\+/?-"
_ARGUMENT = r"(?<=[\w*])\((?:T|sqrt_?s|sqrt\(s\)|√s)\)|(?<=sigma)\(s\)|(?<=σ)\(s\)"  # the (T) of g_s(T)
_PART_OF_NAME = r"(sqrt|root|√|\bg_?\*?) ?\((s|rho|g\S*?)\)"  # sqrt(s), g_*(rho)
_IN_UNITS = rf" in (?:units of )?(?:{units.FACTOR} ?)?{units.UNIT}"
# T_MeV, T/MeV, T in MeV. A single letter, as in T_b, is a subscript instead.
_WITH_SUFFIX = rf"(?P<name>.*?)(?P<unit>{_IN_UNITS}|(?:^|[ _/,]+)(?:in_)?(?!(?-i:[a-z])$|b$){units.UNIT})"

# One title between spaces. The second pattern also lets it run over words that could be titles themselves.
_PIECE = rf"cross section|\s*(?:{_BRACKETS})|\s*/\s*|{_IN_UNITS}|\S"
_TITLE = rf"(?:{_PIECE})+"
_LONG_TITLE = rf"(?:{roles.TWO_WORD_NAME}| (?:{_ERROR})| {units.UNIT}|{_PIECE})+"

# One cell in a row of units, and one that stands for a pure number.
_UNIT_CELL = rf"{_BRACKETS}|(?:{units.FACTOR} (?=[a-z]))?{units.UNIT}(?!\S)|\S+"
_NO_UNIT = r"[\[(]?(?:\W*|1|none|dimensionless|unitless)[\])]?"

_LABEL = r"^\s*(?:columns?|fields?)\s*:"
_COLUMN_NUMBER = r"(?:^|(?<=[\s,;]))(?:col(?:umn|\.)? ?)?[\[(]?(\d\d?) ?[.:=)\]](?!\d)"  # "1.", "(2)", "Column 3 ="
_PROSE = r"^[\d.=]+$|:$|^[^\[(]*="  # the cells of "mass = 10" or "Units: MeV"
_SENTENCE = {"vs", "versus", "against", "and", "of", "for", "as", "channel", "wave"}  # words of titles, not of headers


class Title(NamedTuple):
    """What heads one column."""

    text: str
    name: str
    """As `roles.spelling` gives it."""
    unit: str
    """What stands in the place of a unit, which need not be one."""
    is_error: bool

    @staticmethod
    def of(text: str) -> "Title":
        """Take apart "T [MeV]", "T/MeV", "T_MeV", "T in MeV" or "g_s (err.)"."""
        rest = re.sub(_ARGUMENT, "", units.plain(text), flags=re.I)
        rest = re.sub(_PART_OF_NAME, r"\1\2", rest, flags=re.I)
        brackets = re.findall(r"\[[^\]]*\]", rest) or re.findall(_BRACKETS, rest)
        notes = [note[1:-1].strip() for note in brackets if "=" not in note]  # "(m = 10 GeV)" is no unit
        name = re.sub(_BRACKETS, " ", rest).strip()
        suffixed = re.fullmatch(_WITH_SUFFIX, name, re.I)
        divided = re.fullmatch(r"(.+?)(?:/| in units of )(.*)", name)  # T/m, or what is left of T/(100 MeV)
        if suffixed and (_is_known(suffixed["name"]) or not suffixed["name"] or " " not in name):
            name = suffixed["name"]
            notes.append(re.sub(r"^[ _/,]*(?:in[ _])?(?:units of )?", "", suffixed["unit"], flags=re.I))
        elif divided and _is_known(divided[1]) and not _is_known(name):
            name = divided[1]
            notes.append(divided[2])
        unit = " ".join([note for note in notes if units.parse(note)] or notes).strip()
        is_error = re.search(_ERROR, text, re.I) is not None
        return Title(text, "" if is_error else roles.spelling(name), unit, is_error)


class Header(NamedTuple):
    """A title for each column, and the lines that they come from."""

    lines: list[Line]
    titles: list[Title]

    def positions(self, role: str) -> list[int]:
        """The columns that it names as `role`."""
        return roles.positions(role, [title.name for title in self.titles])

    def is_certain(self) -> bool:
        """Whether it is surely a header. One known word can be chance, as in "Rate table" above two columns."""
        return sum(_is_known(title.name) + bool(units.parse(title.unit)) for title in self.titles) >= 2


def find_header(layout: Layout, wanted: Sequence[str]) -> Header:
    """The nearest header that names all of `wanted`, or else the likeliest one. It may have no titles."""
    candidates = [*_numbered_headers(layout), *(found for line in layout.above for found in _headers(line, layout))]
    candidates.sort(key=lambda header: -header.lines[-1].number)
    complete = [header for header in candidates if all(map(header.positions, wanted))]
    terse = [header for header in candidates if not any(re.search(_PROSE, title.text) for title in header.titles)]
    certain = [header for header in terse if header.is_certain()]
    return [*complete, *certain, *terse, Header([], [])][0]


def find_unit_rows(layout: Layout, header: Header) -> Iterator[tuple[Line, list[str]]]:
    """The lines below the header that give each column's unit. That is empty for a column that has none."""
    header_end = header.lines[-1].number if header.is_certain() else 0
    for line in (line for line in layout.above if line.number > header_end):
        text = units.plain(line.text)
        delimited = [split(text, delimiter) for delimiter in DELIMITERS[:-1] if delimiter in text]
        for cells in [*delimited, re.findall(_UNIT_CELL, text, re.I)]:
            stated = [_unit_in(cell) for cell in cells]
            known = [unit for unit in stated if units.parse(unit)]
            has_only_units = len(known) == len(list(filter(None, stated)))
            is_units = has_only_units or (header.is_certain() and not line.comment)
            has_symbol = any(re.search(units.UNIT, unit, re.I) for unit in known)  # "# 1 10 100" is an unused row
            if has_symbol and is_units and _fits(cells, line, layout):
                yield line, stated
                break


def _fits(cells: list[str], line: Line, layout: Layout) -> bool:
    """Whether there is a cell for each column. In a spreadsheet, any row may end in empty ones."""
    in_spreadsheet = not line.comment and layout.delimiter != " " and layout.delimiter in line.text
    return len(cells) in layout.widths or (in_spreadsheet and len(cells) == len(split(line.text, layout.delimiter)))


def _unit_in(cell: str) -> str:
    if re.fullmatch(_NO_UNIT, cell, re.I):
        return ""
    return cell[1:-1] if re.fullmatch(_BRACKETS, cell) else cell


def _is_known(name: str) -> bool:
    return roles.is_known(roles.spelling(name))


def _headers(line: Line, layout: Layout) -> Iterator[Header]:
    """Each way to cut a line into a title for every column."""
    text = re.sub(_LABEL, "", line.text, flags=re.I)
    text = re.sub(r" [\[(]\d\d?[\])]", " ", text)  # "T (1)  g_s (2)"
    delimited = [split(text, delimiter) for delimiter in DELIMITERS[:-1]]
    spaced = [re.findall(pattern, units.plain(text), re.I) for pattern in (_TITLE, _LONG_TITLE)]
    aligned = re.split(r"\s{2,}", text.strip())
    for cells in [*delimited, spaced[0], split(text, " "), aligned, spaced[1]]:
        if not _fits(cells, line, layout) or max(map(len, cells), default=0) > _LONGEST_TITLE:
            continue
        titles = [Title.of(cell.strip()) for cell in cells]
        stray_unit = any(title.unit and not title.name and not title.is_error for title in titles)
        if not stray_unit and not _SENTENCE & {title.name for title in titles}:
            yield Header([line], titles)


def _numbered_headers(layout: Layout) -> list[Header]:
    """Lists such as "1. T  2. g_s", on one line or on a line for each column."""
    headers: list[Header] = []
    expected = None
    for line in layout.above:
        before, *parts = re.split(_COLUMN_NUMBER, re.sub(_LABEL, "", line.text, flags=re.I), flags=re.I)
        if before.strip():
            continue
        for number, text in zip(map(int, parts[::2]), parts[1::2], strict=True):
            if number != expected:
                headers.append(Header([], []))
            headers[-1].lines.append(line)
            headers[-1].titles.append(Title.of(text.strip(" \t,;")))
            expected = number + 1
    return [header for header in headers if len(header.titles) in layout.widths and header.is_certain()]
