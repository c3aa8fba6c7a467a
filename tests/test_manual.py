"""The API reference is current and complete, and the manual's links lead somewhere."""

import inspect
import re
import runpy

import pytest
from manual import DOCS

import superbag
from superbag.estimators.registry import BY_TASK, METHODS, find_method

CHECKOUT = DOCS.parent
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]
ESTIMATORS = [superbag.BagScaler, *dict.fromkeys(method.load() for method in METHODS.values())]
ESTIMATORS += [find_method(name, task).load() for task in BY_TASK for name in BY_TASK[task].estimators]
REFERENCE = (DOCS / "api.md").read_text(encoding="utf-8")


def test_the_reference_is_what_the_docstrings_say():
    page = runpy.run_path(CHECKOUT / "scripts" / "api_reference.py")["page"]()
    assert page == REFERENCE, "Run scripts/api_reference.py"


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: estimator.__name__)
def test_an_estimator_documents_each_parameter_its_source_and_an_example(estimator):
    _, *parts = re.split(r"^(\w+)\n-+\n", inspect.cleandoc(estimator.__doc__), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    heads = [
        line.partition(" : ")[0] for line in sections.get("Parameters", "").splitlines() if line[:1].strip()
    ]
    assert {name for head in heads for name in head.split(", ")} == set(estimator().get_params())
    assert sections["References"].strip()
    assert f">>> {estimator.__name__}(" in sections["Examples"].replace("model = ", "")


def test_whatever_is_exported_or_shown_is_in_the_reference():
    shown = [path.read_text(encoding="utf-8") for path in [*PAGES, *CHECKOUT.glob("notebooks/*.ipynb")]]
    imports = re.findall(r"from superbag[\w.]* import ([\w, ]+)", "\n".join(shown))
    names = {*superbag.__all__, *(name for line in imports for name in line.split(", "))}
    assert names <= set(re.findall(r"^### (\w+)$", REFERENCE, re.MULTILINE))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(
        r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL
    )  # SMILES look like links
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
