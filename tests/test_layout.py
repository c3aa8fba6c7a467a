"""The layers of docs/architecture.md, and the public import paths."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

import superbag
import superbag.estimators
from superbag.estimators.registry import BY_TASK, METHODS

PACKAGE = Path(superbag.__file__).parent
LAYERS = [
    *("core", "metrics", "tasks", "distances", "solvers", "estimators", "persistence"),
    *("features", "readers", "datasets", "experiment", "reproduction", "report", "assessment"),
    *("tracking", "pipelines", "cli"),
]
ENTRANCES = {"__init__", "__main__", "errors", "io", "settings", "pipeline_registry"}
OF_NAMED_TUPLES = {"_asdict", "_fields", "_replace"}
# A line for each name of the API reference at 2831999: the module that it showed, and the name.
DOCUMENTED = [
    line.split() for line in (Path(__file__).parent / "documented_paths.txt").read_text().splitlines()
]


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


TREES = {module_of(path): ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}


def layer_of(module):
    return [*module.split("."), "__init__"][1]


def in_layers(*layers):
    return {module: tree for module, tree in TREES.items() if layer_of(module) in layers}


def imports(node, *, for_types=True):
    """Also those that a function makes when it runs."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            whole = f"{node.module}.{alias.name}"
            yield whole if whole in TREES or node.module == "superbag" else node.module
    elif for_types or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, for_types=for_types)


def test_every_module_is_in_a_layer():
    assert set(map(layer_of, TREES)) == {*LAYERS, *ENTRANCES}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_before_it(layer):
    later = {*LAYERS[LAYERS.index(layer) + 1 :], *superbag.__all__, "errors", "io"}
    for module, tree in in_layers(layer).items():
        if module != "superbag.tracking.serving_model":  # a script, which MLflow runs outside the package
            ours = [name for name in imports(tree) if name.startswith("superbag.")]
            assert [name for name in ours if layer_of(name) in later] == [], module


def test_no_modules_import_each_other_in_a_cycle():
    graph = {module: set(imports(tree, for_types=False)) & set(TREES) for module, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(TREES)


def test_no_layer_above_the_estimators_reads_a_private_attribute_but_its_own():
    found = []
    for module, tree in in_layers(*LAYERS[LAYERS.index("estimators") + 1 :], "tasks").items():
        own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Attribute)):
            is_private = node.attr.startswith("_") and not node.attr.endswith("__")
            if is_private and node.attr not in own | OF_NAMED_TUPLES and ast.unparse(node.value) != "self":
                found.append(f"{module}: {ast.unparse(node)}")
    assert found == []


@pytest.mark.parametrize(("path", "name"), DOCUMENTED)
def test_a_documented_path_is_still_the_home_of_a_name_that_is_also_flat(path, name):
    item = getattr(import_module(path), name)
    packages = map(
        import_module, ["superbag", "superbag.estimators", "superbag.metrics", "superbag.datasets"]
    )
    homes = {package.__name__: getattr(package, name) for package in packages if name in package.__all__}
    assert set(homes.values()) == {item}
    assert path in (*homes, item.__module__)


def test_every_method_is_exported():
    of_other_tasks = [name for methods in BY_TASK.values() for _, name in methods.estimators.values()]
    assert {*(method.class_name for method in METHODS.values()), *of_other_tasks} <= set(
        superbag.estimators.__all__
    )


def test_the_command_line_and_the_flat_packages_load_no_numerical_code():
    program = "import sys, superbag.cli, superbag.estimators; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
