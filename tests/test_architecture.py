"""Imports go one way, and the scripts use the public API."""

import ast
from graphlib import TopologicalSorter

import pytest
from examples import ROOT

import bayes_freezein as bf

FOUNDATION = {"errors", "formatting", "progress", "provenance"}
LAYERS = [
    FOUNDATION,
    {"io"},
    {"cache"},
    {"numerics"},
    {"physics"},
    {"cards"},
    {"solvers"},
    {"pinn"},
    {"bayes"},
    {"report"},
    {"verbs"},
    {"cli"},
    {"__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
SOURCES = sorted(
    path for path in (ROOT / "bayes_freezein").rglob("*.py") if path.parent.parent != ROOT or path.stem != "__init__"
)


def imported(path):
    """Each import from the package, as the list of names after `bayes_freezein`."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (
                parts[1:] for alias in node.names if (parts := (base + alias.name).split("."))[0] == "bayes_freezein"
            )


def test_no_layer_imports_one_above_it():
    for path in SOURCES:
        own = path.relative_to(ROOT).with_suffix("").parts[1]
        assert all(RANK[parts[0]] <= RANK[own] for parts in imported(path) if parts), path


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and those for type checkers count too."""
    modules = {path.relative_to(ROOT).with_suffix("").parts[1:]: path for path in SOURCES}
    modules = {name[:-1] if name[-1] == "__init__" else name: path for name, path in modules.items()}

    def module_of(parts):
        return next((tuple(parts[:size]) for size in range(len(parts), 0, -1) if tuple(parts[:size]) in modules), None)

    graph = {name: set(map(module_of, imported(path))) - {None, name} for name, path in modules.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(modules)


def test_only_one_module_imports_arviz():
    assert [path.name for path in SOURCES if "import arviz as" in path.read_text()] == ["arviz_boundary.py"]


@pytest.mark.parametrize("folder", ["analyses", "inference"])
def test_scripts_use_the_public_api(folder):
    for path in (ROOT / folder).rglob("*.py"):
        if path.name != "nested.py":  # it lends the peers the fastest form of the likelihood
            assert all(len(parts) <= 1 or parts[0] == "pinn" for parts in imported(path)), path


def test_every_public_name_exists():
    assert all(callable(getattr(bf, name)) for name in bf.__all__)
