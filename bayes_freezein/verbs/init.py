"""`init`: a commented starter card."""

from pathlib import Path

from bayes_freezein.errors import InputError, unknown
from bayes_freezein.io.files import PathLike, write_text
from bayes_freezein.io.lock import hold_file

_FOLDER = Path(__file__).parent.parent / "cards" / "starters"
STARTERS = tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


def starter(name: str) -> Path:
    """The file of a built-in card."""
    if name not in STARTERS:
        raise unknown("starter card", name, STARTERS)
    return _FOLDER / f"{name}.toml"


def init(name: PathLike, *, template: str | None = None, overwrite: bool = False) -> Path:
    """Write NAME.toml. It is the starter card `template`, or the one called NAME, or else the paper's."""
    if not (path := Path(name)).name:
        raise InputError("give the card a name, such as my_model.")
    if path.suffix != ".toml":
        path = path.with_name(path.name + ".toml")
    source = starter(template or (path.stem if path.stem in STARTERS else "paper"))
    with hold_file(path, overwrite) as file:
        write_text(file, source.read_text(encoding="utf-8"))
    return path
