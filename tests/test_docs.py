"""The examples in the README, the docs and inference/ run as written."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from examples import ROOT

import bayes_freezein as bf

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(toml|python|sh)", page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, command):
    """A `toml` block is saved under the name in its first line. A `console` block is not run."""
    names = {}
    for language, text in FENCE.findall(page.read_text()):
        if language == "toml":
            path = Path(text.splitlines()[0].removeprefix("# "))
            path.write_text(text)
            assert bf.load_card(path).model.values()
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "sh":
            for line in text.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                status, _, error = command(*arguments)
                assert (program, status) == ("bayes-freezein", 0), error


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", sorted((ROOT / "inference").glob("*.toml")), ids=lambda path: path.name)
def test_the_example_cards_load(path):
    card = bf.load_card(path, solve_for="lambda_hs" if "curve" in path.name else None)
    assert card.priors or card.grids


@pytest.mark.slow
def test_the_custom_model_script(capsys):
    runpy.run_path(str(ROOT / "inference" / "custom_model.py"))
    assert "0 divergences" in capsys.readouterr().out
