"""The output folder of `infer` and `compare`."""

from pathlib import Path

from bayes_freezein.bayes.results import CARD_FILE, COMPARISON_FILE
from bayes_freezein.cards.schema import METHODS
from bayes_freezein.errors import InputError
from bayes_freezein.files import PathLike, claim

RESUME = ".resume"
_RESULTS = (*(f"{method}.nc" for method in METHODS), CARD_FILE, COMPARISON_FILE, "report.html")


def claim_folder(folder: PathLike, overwrite: bool) -> Path:
    """Check, before any work is done, that results can go there and replace none unasked."""
    folder = Path(folder)
    if not overwrite and (held := [name for name in _RESULTS if (folder / name).exists()]):
        raise InputError(f"{folder} already holds results ({held[0]}); choose another folder, or pass --overwrite.")
    claim(folder / CARD_FILE, overwrite)
    return folder


def remove_stale(folder: Path, fresh: list[str]) -> None:
    """After overwriting: delete the earlier results and exports, which would pass for part of the new ones."""
    exports = ["summary.csv", "summary.tex", *(f"getdist/{method}[._]*" for method in METHODS)]
    for pattern in {*_RESULTS, *exports} - set(fresh):
        for path in folder.glob(pattern):
            path.unlink()
