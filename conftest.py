"""Without the extra ``deep``, skip the tests and examples that fit a network. ``.ci/run`` installs it."""

import gc

import pytest

from superbag.estimators.registry import METHODS, find_method

UNAVAILABLE = {name: method for name, method in METHODS.items() if method.why_unavailable}

# Looking for examples in these would import torch. They have none.
collect_ignore_glob = ["src/superbag/estimators/networks/torch_*.py"]


def pytest_collection_finish():
    # Collecting garbage among all that the libraries have loaded would take a tenth of the tests' time.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        for name, method in UNAVAILABLE.items():
            is_its_example = item.name in [
                f"superbag.{each.module}.{each.class_name}"
                for each in (method, find_method(name, "regression"))
            ]
            if is_its_example or parameters.get("name") == name:
                item.add_marker(pytest.mark.skip(reason=method.why_unavailable))
