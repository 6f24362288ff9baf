"""The works that a result rests on, as a list and as BibTeX."""

import hashlib
import re
import tomllib
from functools import cache
from pathlib import Path

from bayes_freezein.bayes.posterior import Posterior
from bayes_freezein.bayes.results import Comparison, Run
from bayes_freezein.cards import load_card
from bayes_freezein.errors import InputError
from bayes_freezein.report.exports import escape_latex, runs_of

type Entry = dict[str, str]
"""BibTeX's fields, and the citation's `key`."""

_SOFTWARE = ("jax", "numpyro", "blackjax", "psis", "arviz")
_BY_METHOD = {"nuts": ("nuts",), "svi": ("yao", "optax")}
_FOR_NETWORKS = ("raissi", "flax", "optax")
_SYMBOLS = {r"\alpha": "α", r"\sqrt": "√", "^{-1}": "⁻¹"}
_VERBATIM = ("doi", "eprint", "url", "title", "author")  # they are already as BibTeX wants them


def entries(result: Run | Comparison) -> list[Entry]:
    """The physics first, and then the methods."""
    posteriors = [posterior for run in runs_of(result).values() for posterior in run.methods.values()]
    sources = ["paper", *(source for posterior in posteriors for source in _of_model(posterior)), *_SOFTWARE]
    for posterior in posteriors:
        sources += _BY_METHOD.get(posterior.method, ())
        sources += _FOR_NETWORKS * (posterior.diagnostics.get("solver") == "pinn")
    return [_bibliography().get(source) or _own(source) for source in dict.fromkeys(sources)]


def to_bibtex(result: Run | Comparison) -> str:
    """The references for all that a run or a comparison used."""
    return "\n".join(map(_as_bibtex, entries(result)))


def as_text(entry: Entry) -> str:
    """One reference as a line of plain text."""
    if "note" in entry:
        return entry["note"]
    names = [name.partition(",")[0] for name in entry["author"].split(" and ")]
    authors = f"{names[0]} et al." if len(names) > 3 or "others" in names else ", ".join(names)
    who = f"{entry['collaboration']} Collaboration" if "collaboration" in entry else authors
    published = " ".join(entry[field] for field in ("journal", "volume", "pages") if field in entry).replace(
        "--", "\N{EN DASH}"
    )
    places = [published, f"arXiv:{entry['eprint']}" if "eprint" in entry else "", entry.get("url", "")]
    text = ", ".join(filter(None, [f"{who} ({entry['year']})", entry["title"], *places])) + "."
    for latex, plain in _SYMBOLS.items():
        text = text.replace(latex, plain)
    return re.sub(r"[{}$]", "", text)


def _of_model(posterior: Posterior) -> list[str]:
    if "references" in posterior.facts:
        return posterior.facts["references"]
    try:  # a run from before 0.3 stored only its card
        return load_card(tomllib.loads(posterior.data.attrs["card"])).references()
    except InputError:
        return ["The sources of this model are not known: its run is older than this list, and its card does not load."]


@cache
def _bibliography() -> dict[str, Entry]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _own(text: str) -> Entry:
    """A source that the user gave in words."""
    return {"key": "own:" + hashlib.sha256(text.encode()).hexdigest()[:8], "note": text}


def _as_bibtex(entry: Entry) -> str:
    fields = {name: text if name in _VERBATIM else escape_latex(text) for name, text in entry.items() if name != "key"}
    if "title" in fields:
        fields["title"] = f"{{{fields['title']}}}"  # so that its capitals stay
    if "eprint" in fields:
        fields["archivePrefix"] = "arXiv"
    lines = "".join(f"  {name} = {{{text}}},\n" for name, text in fields.items())
    return f"@{'article' if 'journal' in entry else 'misc'}{{{entry['key']},\n{lines}}}\n"
