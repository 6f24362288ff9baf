"""The roles that a column can have, and the names that people give them. A new kind of column is a line in ROLES."""

import re
from typing import NamedTuple

from bayes_freezein.physics.tables.units import Quantity


class Role(NamedTuple):
    """A kind of column. Each list of names is separated by spaces, and in the form that `spelling` returns."""

    quantity: Quantity
    names: str
    vague_names: str = ""
    """These count only if no column has one of `names`."""
    lookalikes: str = ""
    """The names of other quantities that are easily taken for this one."""


BOTH_G = "g_rho=g_s"
"""The name of one column that serves as both."""

ROLES = {
    "T": Role(Quantity.ENERGY, "t temp temperature", "temperatures", lookalikes="mt time"),
    "g_s": Role(Quantity.NUMBER, "gs heff gstars gsstar geffs gseff hstar gentropy grho=gs gs=grho"),
    "g_rho": Role(
        Quantity.NUMBER,
        "grho geff gstarrho grhostar geffrho genergy grho=gs gs=grho",
        lookalikes="sqrtgstar gstar12 sqrtgeff",
    ),
    "sqrt_s": Role(
        Quantity.ENERGY,
        "sqrts roots ecm ecms energy",
        "e energies cmenergy",
        lookalikes="s shat p pcm pcms plab elab momentum ebeam ebeam1 ebeam2 beamenergy ekin",
    ),
    "sigma": Role(
        Quantity.AREA,
        "sigma crosssection xsec xs",
        "cross crosssections totalcrosssection xsection",
        lookalikes="sigmav sigmastarv vsigma vstarsigma sigmavrel sv vcs vstarcs dsigma",
    ),
    "rate": Role(Quantity.RATE, "r rate", "rates"),
    "hubble_ratio": Role(Quantity.NUMBER, "hubbleratio ratio hratio hhstandard hhstd hhrad hhsm hoverhstandard"),
}

_LETTERS = str.maketrans({"*": "star", "ρ": "rho", "σ": "sigma", "√": "sqrt", "δ": "delta", "±": "err"})
TWO_WORD_NAME = r"(?:total )?cross section|sqrt s|root s|hubble ratio|sigma v|σ v|beam energy|cm energy"


def spelling(name: str) -> str:
    """A name without case or punctuation: "g_{*s}" and "G*S" are both "gstars"."""
    return re.sub(r"[^a-z0-9=]", "", name.lower().translate(_LETTERS))


def is_name(name: str, role: str) -> bool:
    """Whether a `spelling` may stand for the role."""
    return name in ROLES[role].names.split() or name in ROLES[role].vague_names.split()


def is_lookalike(name: str, role: str) -> bool:
    """Whether a `spelling` stands for something that is easily taken for the role."""
    return name in ROLES[role].lookalikes.split()


def is_known(name: str) -> bool:
    """Whether a `spelling` stands for any role, or for a lookalike of one."""
    return any(is_name(name, role) or is_lookalike(name, role) for role in ROLES)


def positions(role: str, names: list[str]) -> list[int]:
    """Which of a header's names, each a `spelling`, stand for the role."""
    vague_names = ROLES[role].vague_names.split()
    if role == "g_rho" and "gstars" in names:  # beside heff, "gstar" is often a derived combination instead
        vague_names.append("gstar")
    clear = [index for index, name in enumerate(names) if name in ROLES[role].names.split()]
    return clear or [index for index, name in enumerate(names) if name in vague_names]
