"""Which column of a table is which, and in what unit. Columns are found by name, never guessed."""

import re
from collections.abc import Sequence

from bayes_freezein.errors import InputError, unknown

_ENERGY = {"ev": 1e-9, "kev": 1e-6, "mev": 1e-3, "gev": 1.0, "tev": 1e3, "k": 8.617333262e-14}
_PICOBARN = 2.568189e-9
_UNITS = {
    "T": _ENERGY,
    "sqrt_s": _ENERGY,
    "sigma": {"gev-2": 1.0, "1gev2": 1.0, "cm2": _PICOBARN * 1e36}
    | {prefix + "b": _PICOBARN * 10.0**power for prefix, power in {"a": -6, "f": -3, "p": 0, "n": 3, "m": 9}.items()},
    "rate": {"gev4": 1.0},
}
_NAMES = {
    "T": {"t", "temp", "temperature"},
    "g_s": {"gs", "heff", "gstars", "gsstar", "geffs", "gseff", "hstar", "gentropy"},
    "g_rho": {"grho", "geff", "gstarrho", "grhostar", "geffrho", "genergy"},
    "sqrt_s": {"sqrts", "roots", "ecm", "ecms", "energy"},
    "sigma": {"sigma", "crosssection", "xsec", "xs"},
    "rate": {"r", "rate"},
    "hubble_ratio": {"hubbleratio", "ratio", "hratio", "hhstandard", "hhstd", "hhrad", "hhsm", "hoverhstandard"},
}
_SYMBOLS = str.maketrans({"*": "star", "ρ": "rho", "σ": "sigma", "√": "sqrt", "²": "2", "⁴": "4", "⁻": "-"})
_ANY_UNIT = r"[kmgt]?ev|[afpnm]b|cm\^?2"


def locate(
    headers: list[list[str]], preamble: str, width: int, wanted: Sequence[str], columns: Sequence[str] | None, key: str
) -> list[tuple[int, float]]:
    """The position of each wanted column and its unit in GeV. `headers` are the candidates, nearest first."""
    named = next((i for i, header in enumerate(headers) if set(wanted) <= set(_roles(header))), None)
    if columns is not None:
        roles = _given_roles(columns, width, wanted, key)
    elif named is not None:
        roles = _roles(headers[named])
    else:
        example = ", ".join(f'"{name}"' for name in wanted)
        raise InputError(
            f"no header names the columns {', '.join(wanted)}, and they are never guessed. Add a header, or list "
            f'all {width} columns in the file\'s order, as in {key} = [{example}], with "skip" for any other.'
        )
    located = []
    for name in wanted:
        if roles.count(name) != 1:
            raise InputError(f"{roles.count(name)} columns are named as {name}; say which is which with {key}.")
        index = roles.index(name)
        cells = [header[index] for header in headers[: (named or 0) + 1]] + ([columns[index]] if columns else [])
        if (unit := _unit(name, cells)) is None and _UNITS.get(name) is _ENERGY:
            _check_preamble(preamble, name)
        located.append((index, unit or 1.0))
    return located


def _check_preamble(preamble: str, name: str) -> None:
    """A column without a unit is in GeV, unless the table's title or comments suggest otherwise."""
    subject = r"\b(?:t|temp\w*|sqrt\W?s\W?|e_?cms?|energ\w+|units?)\s*(?:is |are |given |measured )*(?:in |[\[(/:=]\s*)"
    for stated in re.findall(rf"(?im)(?:{subject}(?:units of )?|^\W*)([kmgt]?ev)\b", preamble):
        if stated.lower() != "gev":
            raise InputError(
                f"a comment mentions {stated}, but {name} has no such unit in a header; name that column "
                f'"{name} [{stated}]", or "{name} [GeV]" if the comment is about something else.'
            )


def _given_roles(columns: Sequence[str], width: int, wanted: Sequence[str], key: str) -> list[str | None]:
    if not isinstance(columns, list | tuple) or not all(isinstance(name, str) for name in columns):
        raise InputError(f"{key} must be a list of names.")
    if len(columns) != width:
        raise InputError(f'{key} names {len(columns)} columns but the file has {width}; use "skip" for the others.')
    roles = _roles(columns)
    for name, role in zip(columns, roles, strict=True):
        if role not in wanted and name != "skip":
            raise unknown("column", name, [*wanted, "skip"], key)
    return roles


def _name_and_unit(cell: str) -> tuple[str, str]:
    """ "T [MeV]", "T/MeV" and "T_MeV" are all ("t", "mev")."""
    text = re.sub(r"\\(?:rm|mathrm|text)|[\\${}]|\((?:t|s)\)", lambda m: "s" * (m[0] == "(s)"), cell.lower())
    text = text.translate(_SYMBOLS).strip()
    match = re.fullmatch(rf"(.*?)(?:[\[(](.*)[\])]|(?:^|[ _/]| in )((?:{_ANY_UNIT})[-^\d]*))", text)
    name, unit = (match[1], match[2] or match[3] or "") if match else (text, "")
    return re.sub(r"[^a-z0-9]", "", name), re.sub(r"[^a-z0-9-]", "", unit.replace("star", "")).removeprefix("in")


def _roles(header: Sequence[str]) -> list[str | None]:
    names = [_name_and_unit(cell)[0] for cell in header]
    roles = [next((role for role, usual in _NAMES.items() if name in usual), None) for name in names]
    # Beside heff, "gstar" is often a derived combination. Only beside g_*s is it surely g_rho.
    if "g_rho" not in roles and {"gstar", "gstars"} <= set(names):
        roles[names.index("gstar")] = "g_rho"
    return roles


def _unit(role: str, cells: list[str]) -> float | None:
    """The unit that a column's header cells state, if any."""
    for cell in reversed(cells):
        name, unit = _name_and_unit(cell)
        if re.match(r"(?:log|lg|ln)(?:10|10t|t)?$", name):
            raise InputError(f"column {cell!r} holds logarithms; give {role} itself.")
        if role in _UNITS and unit:
            if unit not in _UNITS[role]:
                raise InputError(f"the unit of column {cell!r} is not known; convert it to powers of GeV.")
            return _UNITS[role][unit]
    return None
