"""Write docs/api.md from the docstrings. The names listed here are the public ones."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import superbag.metrics
from superbag.estimators.registry import METHODS, REGRESSORS, find_method

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# API reference

<!-- Written by scripts/api_reference.py. Edit the docstrings, and run it. -->

What this page lists is public, as are the commands, the pipelines' names and their parameters. It keeps
working in later releases. Anything else may change.

Estimators also have scikit-learn's `get_params`, `set_params` and metadata routing. These parameters mean the
same in all that have them, and are not described again:

- `random_state` (int or None): seeds every random choice of a fit.
- `cv` (int): the number of inner folds.
- `class_weight` ("balanced" or dict): [a weight per class](groups.md#rare-classes).
"""

_CLASSIFIERS = [method.class_name for method in METHODS.values()]
_REGRESSORS = {name: find_method(name, "regression") for name in REGRESSORS}
# By section. A class is followed by its public methods.
PUBLIC = {
    "Models": [
        "make_method",
        "BagModel fit set_cut predict decision_function predict_proba score class_distances "
        "instance_scores influential_instances prediction_table score_table",
        "RegressionModel predict_interval score score_table",
        "OrdinalModel score",
        "SurvivalModel predict_survival set_times score",
        "evaluate",
        "find_populations",
        "save_model",
        "load_model",
        "log_model",
    ],
    "Data": [
        "read_bags",
        "load_dataset",
        "read_media_folder",
        "bags_from_documents",
        "BagData subset",
        "Bags from_sizes sum mean split",
        "BagScaler fit transform",
    ],
    "Every classifier": [
        "BagClassifier fit predict decision_function score check_parameters",
        "SuperBags held_out",
    ],
    "Classifiers": list(dict.fromkeys(_CLASSIFIERS)),
    "Every regressor": [
        "BagRegressor fit predict predict_interval instance_scores score",
        "MeasuredBags",
    ],
    "Regressors": [method.class_name for method in _REGRESSORS.values()],
    "Grades and survival": [
        "CodebookOrdinal fit predict predict_proba decision_function instance_scores",
        "AutoOrdinal",
        "PriorOrdinal",
        "CodebookSurvival fit predict predict_survival instance_scores",
        "AutoSurvival",
        "GatedAttentionSurvival",
        "PriorSurvival",
    ],
    "Experiments": [
        "run_pipeline",
        "BagsDataset",
        *superbag.metrics.__all__,
    ],
    "Errors and warnings": [
        "InputError",
        "MissingDataError",
        "PrototypeWarning",
        "LeakWarning",
    ],
}
_PACKAGES = ("superbag", "superbag.estimators", "superbag.metrics", "superbag.datasets")
_OPTIONAL_METHODS = ("predict_proba", "class_distances", "instance_scores", "influential_instances")
# These are only handed to a user, and their constructors are not public.
_HANDED = ("BagModel", "RegressionModel", "SuperBags", "MeasuredBags")
# Descriptions that add nothing to the introduction.
_SHARED = {
    "random_state": ("",),
    "cv": ("", "The number of inner folds."),
    "class_weight": ("A weight per class.", "A weight per class. It weighs the loss."),
}
_LINE_LENGTH = 100
_LISTS = ("Parameters", "Attributes", "Returns", "Raises")
_HEADING = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)


def find(name: str) -> tuple[str, Any]:
    """The shortest module to import it from, and the object."""
    module = next(module for module in _PACKAGES if name in import_module(module).__all__)
    return module, getattr(import_module(module), name)


def as_markdown(text: str) -> str:
    prose, prompt, example = text.strip().partition(">>> ")
    prose = re.sub(r":(?:class|meth|func):`", "`", prose).replace("``", "`")
    return f"{prose}```pycon\n{prompt}{example}\n```" if example else prose


def as_list(section: str) -> Iterator[str]:
    """An item per numpydoc entry: `name : type`, then an indented description."""
    for entry in re.split(r"\n(?=\S)", section.strip()):
        head, *description = (line.strip() for line in entry.splitlines())
        name, _, kind = head.partition(" : ")
        if name in _SHARED and " ".join(description) in _SHARED[name]:
            continue
        item = f"- `{name}`" + (f" ({kind})" if kind else "")
        yield as_markdown(f"{item}: {' '.join(description)}" if description else item)


def docstring(item: Any) -> Iterator[str]:
    summary, *sections = _HEADING.split(inspect.getdoc(item) or "")
    yield as_markdown(summary)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if text := "\n".join(as_list(body)) if title in _LISTS else as_markdown(body):
            yield f"**{title}**"
            yield text


def call(item: Any) -> str:
    """The signature without its annotations, which the docstring gives in words."""
    if inspect.isclass(item) and issubclass(item, Exception):
        return f"class {item.__name__}({item.__base__.__name__})"
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(item).parameters.values()
        if parameter.name != "self"
    ]
    return f"{item.__name__}{inspect.Signature(parameters)}"


def entry(line: str) -> Iterator[str]:
    name, *methods = line.split()
    module, item = find(name)
    yield f"### {item.__name__}"
    wrapped = textwrap.fill(call(item), _LINE_LENGTH, subsequent_indent="    ", break_on_hyphens=False)
    shown_call = "" if item.__name__ in _HANDED else f"\n\n{wrapped}"
    yield f"```python\nfrom {module} import {item.__name__}{shown_call}\n```"
    if name in _CLASSIFIERS:
        names = ", ".join(f"`{name}`" for name, method in METHODS.items() if method.load() is item)
        extras = ", ".join(f"`{name}`" for name in _OPTIONAL_METHODS if hasattr(item, name))
        yield f"In `make_method`: {names}." + (f" It also has {extras}." if extras else "")
    for name in (name for name, method in _REGRESSORS.items() if method.load() is item):
        yield f'In `make_method`: `{name}`, with `task="regression"`.'
    yield from docstring(item)
    for name in methods:
        yield f"#### `{item.__name__}.{call(getattr(item, name))}`"
        yield from docstring(getattr(item, name))


def page() -> str:
    contents = ["| Section | Names |", "|---|---|"]
    paragraphs = []
    for title, lines in PUBLIC.items():
        names = [line.split()[0] for line in lines]
        contents.append(f"| {title} | {', '.join(f'[`{name}`](#{name.lower()})' for name in names)} |")
        paragraphs += [f"## {title}", *(paragraph for line in lines for paragraph in entry(line))]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(contents), *paragraphs]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
