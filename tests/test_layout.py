"""The layers of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import superbag

PACKAGE = Path(superbag.__file__).parent
LAYERS = [
    "core",
    "metrics",
    "distances",
    "solvers",
    "estimators",
    "persistence",
    "features",
    "readers",
    "datasets",
    "experiment",
    "reproduction",
    "report",
    "assessment",
    "tracking",
    "pipelines",
    "cli",
]
ENTRANCES = {"__init__", "__main__", "errors", "io", "settings", "pipeline_registry"}


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_modules(path):
    """Also those that a function imports when it runs."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_module_is_in_a_layer():
    assert {layer_of(path) for path in PACKAGE.rglob("*.py")} == {*LAYERS, *ENTRANCES}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_before_it(layer):
    later = {*LAYERS[LAYERS.index(layer) + 1 :], *superbag.__all__}
    for path in (path for path in PACKAGE.rglob("*.py") if layer_of(path) == layer):
        ours = [name.partition(".")[2] for name in imported_modules(path) if name.startswith("superbag.")]
        assert [name for name in ours if name.split(".")[0] in later] == [], path
