"""What a table's titles, comments and notes say about the units of its columns.

Free text can mislead: "multiply by 3.9e8 for sigma in pb" is not about the numbers below it. So a remark sets a
unit only if it starts with nothing but names and units. Any other mention of a unit can only cause a refusal.
"""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from bayes_freezein.physics.tables import roles, units
from bayes_freezein.physics.tables.units import Quantity


class Weight(IntEnum):
    """How far a statement of a unit is trusted."""

    HINT = 1
    """It may be about something else. It matters only if the column's unit is not declared."""
    CLAIM = 2
    """It is about the column, and must agree with its unit."""
    DECLARATION = 3
    """It sets the column's unit."""


class Statement(NamedTuple):
    """A unit for the column that has `role`, and where it was read."""

    role: str
    unit: str
    source: str
    weight: Weight = Weight.DECLARATION


_CONTEXT = 200  # the characters on each side of a unit that may explain it

# A unit with any number before or after it, and what is a unit by its place alone: "in Planck units", "[a.u.]".
_KNOWN_UNIT = rf"(?:(?<![\d.^])(?:{units.FACTOR}|\d[\d.]*)[ *]*)?{units.UNIT}(?:[\])]? ?[x*] ?{units.FACTOR})?"
_UNKNOWN_UNIT = rf"""(?x: (?<= units\ of\ ) [^,;()]+
    | (?<= in\ ) (?: (?! natural | the | same ) [a-z]+ \ units\b | cgs\b | [a-z]+ \^ -?\d )
    | (?<= \[ ) (?-i: [a-z.]{{1,8}} | 10\^\S+? ) (?= \] )
    | (?<! be\ ) \b (?: times | (?: multiplied | divided | scaled ) \ by ) \ {units.FACTOR} )"""
_MENTION = re.compile(f"{_KNOWN_UNIT}|{_UNKNOWN_UNIT}", re.IGNORECASE)
_NOISE = (
    rf"\w+://\S+|converted from {units.UNIT}|(?<=col) \d\b|(?<=column) \d\b"  # would be misread, and states nothing
)

# These patterns look at the text just before a mention,
_UNITS_ARE = r"\bunits?(?: of| is| are|\s*[:=])?\s*$"
_OPENING = r"(?:\bin |[\[(/x*]\s*)$"
_AMOUNT = r"\d\.?\)?[ *_/-]?$"  # 125 GeV
_ROUGHLY = r"(?:\b(?:few|several|hundreds?|of|the|at|from|(?<!ted )to|above|below|around|sub|O\()|[<>~≈≳≲])[ -]*$"
# and these at the text just after it.
_CLAUSE_ENDS = r"[\])]?\s*(?:$|[;(]|[,.](?!\s*\d)|(?:and|for|at|as|vs|versus|with|from|units?|throughout)\b)"
_VALUE = r"[\])]?\s*(?:[:=]|is )\s*[\d.eE+-]+\s*(?:$|[,;]\s*[^\s\d]|\+/?-|±)|\)\^"  # "T_max [MeV]: 10", "(T/MeV)^4"
_NOUN = r"[ -](?:scale|range|region|regime|steps?|bins?|initio)"

# Quantities that are not columns, words that say nothing, and words that speak of other numbers than the table's.
_OTHER_SUBJECT = (
    r"m|m(?:[a-z]|chi|dm|phi|med)|[mt]_.*|(?:mass|width|gamma|lambda|scale|densit|lumi|coupling|cutoff|split).*"
    r"|mu|vev|delta"
)
_FILLER = r"the|all|an?|is|are|in|of|and|units?|given|measured|expressed|total|annihilation|production|vs|versus|note|"
_CONVERTED = r"converted|multiplied|divided|scaled|times"
_CONVERSION = rf"{_CONVERTED}|convert|conversion|multiply|divide|original|\bget\b|obtain|\bnot\b"


class _Mention(NamedTuple):
    """Something in a remark that looks like a unit."""

    before: str
    text: str
    after: str
    clause: list[str]
    """The words that say what it is the unit of."""

    def names(self, role: str) -> bool:
        return any(_is_name(word, role) for word in self.clause)


def statements(text: str, source: str, wanted: Sequence[str]) -> Iterator[Statement]:
    """What one remark states about the units of the `wanted` columns. `source` says where the remark is."""
    text = re.sub(_NOISE, "", units.plain(text), flags=re.I)
    text = re.sub(roles.TWO_WORD_NAME, lambda name: name[0].replace(" ", "_"), text, flags=re.I)
    text = re.sub(r"(?i)(sqrt|root)\(s\)", r"\1_s", text)
    start = 0
    for found in _MENTION.finditer(text):
        earliest = max(0, found.start() - _CONTEXT)
        mention = _Mention(
            before=text[earliest : found.start()],
            text=found[0].strip(),
            after=text[found.end() : found.end() + _CONTEXT],
            clause=_clause(text[max(start, earliest) : found.start()]),
        )
        if _states_a_unit(mention, wanted):
            start = found.end()
            for role in wanted:
                unit, weight = _reading(mention, role, wanted)
                if unit:
                    yield Statement(role, unit, source, weight)


def _words(text: str) -> list[str]:
    return [word.strip("_") for word in re.findall(r"[\w*√]+", text.lower())]


def _is_name(word: str, *wanted: str) -> bool:
    return any(roles.is_name(roles.spelling(word), role) for role in wanted)


def _is_subject(word: str) -> bool:
    return roles.is_known(roles.spelling(word)) or re.fullmatch(_OTHER_SUBJECT, word) is not None


def _clause(text: str) -> list[str]:
    """The words of the text's last clause that is about some quantity."""
    text = re.sub(r"[\w*]+\s*[=<>]\s*[\d.]+", "", text)  # "m = 10" has said all that there is about m
    clauses = [_words(clause) for clause in re.split(r"[,;]|\. ", text)]
    return next((words for words in reversed(clauses) if any(map(_is_subject, words))), clauses[-1])


def _states_a_unit(mention: _Mention, wanted: Sequence[str]) -> bool:
    """Whether a mention gives the unit of something, unlike "above 1 MeV", "MeV dark matter" or "K. Saikawa"."""
    before, text, after, clause = mention
    if re.match(f"{_VALUE}|{_NOUN}", after, re.I):
        return False
    if re.search(_UNITS_ARE, before, re.I) or after.lower().startswith(" unit"):
        return True
    if re.search(_AMOUNT, before):
        return False
    opened = bool(re.search(_OPENING, before, re.I))
    closed = bool(re.match(rf"\]|{_CLAUSE_ENDS}", after, re.I))
    follows_name = bool(clause) and _is_name(clause[-1], *wanted)
    unit = units.parse(text)
    if re.match(r"[\d.](?!\s*/)", text):  # "in 100 MeV" and "(10^-3 pb)", but not "m = 10 GeV" or "(10 GeV)"
        return opened and closed and not (before.endswith(("(", "/")) and re.match(r"[\d.]+ ?[^\de^]", text))
    if not re.search(r"(?i)[a-z]{2}", text) or text in ("NB", "Pb"):  # may be an initial, a variable or a word
        is_usable = unit is None or unit.quantity is not None or "/s" in text
        return is_usable and opened and closed and (follows_name or before.lower().endswith(("in ", "[")))
    if unit and unit.quantity is Quantity.ENERGY:
        return (opened or closed or follows_name) and not re.search(_ROUGHLY, before, re.I)
    return True


def _reading(mention: _Mention, role: str, wanted: Sequence[str]) -> tuple[str, Weight]:
    """The unit that a mention states for `role`, which is empty if it states none, and how far to trust it."""
    quantity = roles.ROLES[role].quantity
    unit = units.parse(mention.text) or units.Unit(None)
    subject = next(filter(_is_subject, reversed(mention.clause)), "")
    if not mention.names(role):
        if roles.is_lookalike(roles.spelling(subject), role):
            return f"{subject} in {mention.text}", Weight.HINT
        # A mass or a coupling may be in eV, but not in barns.
        is_about_others = any(re.fullmatch(_OTHER_SUBJECT, word) for word in mention.clause)
        if is_about_others and re.search("(?i)eV|K|volt", mention.text):
            return "", Weight.HINT
    if unit.quantity is quantity and quantity is not Quantity.NUMBER:
        return mention.text, _weight(mention, role, wanted)
    if unit.quantity is Quantity.ENERGY:  # "all in MeV" also puts a rate in MeV^4
        _, has_power, power = quantity.value.partition("^")
        is_general = not mention.names(wanted[0]) or (mention.names(role) and "and" in mention.clause)
        is_general = is_general and not re.fullmatch(_OTHER_SUBJECT, subject)
        return (f"{mention.text}^{power}" if has_power and is_general else ""), Weight.HINT
    if unit.quantity in (None, Quantity.NUMBER):  # no column can have it, so it can only cause a refusal
        if _is_name(subject, role):
            is_plain = _weight(mention, role, wanted) is Weight.DECLARATION and re.search(r"\d", mention.text)
            return mention.text, Weight.CLAIM if is_plain else Weight.HINT
        is_note = mention.before.endswith("[") and not units.parse(mention.text)
        if not subject and not is_note and quantity in (Quantity.AREA, Quantity.RATE):
            return mention.text, Weight.HINT
    return "", Weight.HINT


def _weight(mention: _Mention, role: str, wanted: Sequence[str]) -> Weight:
    """How far to trust a mention that could be the unit of `role`."""
    remark = mention.before + mention.text + mention.after
    words = _words(_MENTION.sub(" ", mention.before))
    starts_plainly = all(re.fullmatch(_FILLER, word) or _is_name(word, *wanted) for word in words)
    ends_plainly = re.match(rf"{_CLAUSE_ENDS}|\]\s+\w", mention.after, re.I)
    if starts_plainly and ends_plainly and not re.search(_CONVERTED, remark, re.I):
        return Weight.DECLARATION if mention.names(role) or "unit" in mention.before.lower() else Weight.CLAIM
    return Weight.CLAIM if mention.names(role) and not re.search(_CONVERSION, remark, re.I) else Weight.HINT
