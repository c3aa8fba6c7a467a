"""The layers of docs/architecture.md, and the import paths that were released."""

import ast
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import superbag
from superbag._moved import MOVED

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
    "assessment",
    "tracking",
    "pipelines",
    "cli",
]
ENTRANCES = {"__init__", "__main__", "_moved", "settings", "pipeline_registry"}
# A line per released module: its path, then the names that it defined.
RELEASED = [
    line.split() for line in (Path(__file__).parent / "formats/names-966ec19.txt").read_text().splitlines()
]
# Workings that were never in the manual.
GONE = {
    "superbag.experiment.store": ["NUMERICAL_LIBRARIES", "code_digest"],
    "superbag.commands.options": ["check_output"],
}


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
def test_a_layer_imports_only_those_before_it_and_no_old_path(layer):
    later = {*LAYERS[LAYERS.index(layer) + 1 :], *superbag.__all__}
    for path in (path for path in PACKAGE.rglob("*.py") if layer_of(path) == layer):
        ours = [name.partition(".")[2] for name in imported_modules(path) if name.startswith("superbag.")]
        assert [name for name in ours if name.split(".")[0] in later or name in MOVED] == [], path


@pytest.mark.parametrize("released", RELEASED, ids=lambda released: released[0])
def test_every_released_path_imports_with_its_names(released):
    path, *names = released
    module = import_module(path)
    assert [name for name in names if not hasattr(module, name)] == GONE.get(path, [])


def test_old_paths_work_in_a_new_process_in_every_form_of_import():
    program = (
        "import superbag.methods.c2b, superbag.io.limits as limits\n"
        "from superbag.baselines import migraph\n"
        "from superbag.bags import *\n"
        "import superbag.core.limits\n"
        "assert superbag.methods.c2b.C2B is superbag.C2B\n"
        "assert limits is superbag.core.limits and Bags is superbag.core.bags.Bags\n"
        "assert superbag.names.METHODS['migraph'].load() is migraph.MiGraph\n"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


def test_a_pickle_finds_a_class_that_moved():
    assert pickle.loads(b"csuperbag.methods.c2b\nC2B\n.") is superbag.C2B


def test_a_path_that_never_existed_is_still_an_error():
    with pytest.raises(ModuleNotFoundError):
        import_module("superbag.methods.absent")
