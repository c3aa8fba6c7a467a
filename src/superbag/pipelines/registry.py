"""The pipelines by name: their data sets, where their parameters are, and where their reports go."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import superbag
from superbag.datasets import DATASETS
from superbag.datasets.regression_sets import REGRESSION_SETS
from superbag.datasets.suite import SUITE
from superbag.reproduction.published import BENCHMARKS

COMPARE, OWN_DATA, READINGS = "compare", "own_data", "readings"
DEFAULT = {"__default__": "digits"}
PIPELINES: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in DATASETS},
    "benchmark": BENCHMARKS,
    "reproduce": (*BENCHMARKS, "voc", "reuters", "corel20", "corel5k", "corel5k_tokens", "corel5k_tokens_20"),
    READINGS: (*BENCHMARKS, "corel20", "reuters", "voc"),
    "records": (*BENCHMARKS, "reuters", "scene", "corel20", "voc"),
    "suite": tuple(SUITE),
    "regression": tuple(REGRESSION_SETS),
    COMPARE: (OWN_DATA,),  # or the sets in the user's catalog, once a session has read that
}
# The report's files that could be taken for a table of bags, and so may have an input's name.
REPORT_TABLES = (
    "results.csv",
    "details.csv",
    "predictions.csv",
    "verdicts.csv",
    "claims.csv",
    "readings.csv",
    "suite.csv",
)


def default_conf() -> Path:
    """The ``conf`` folder that a wheel carries, or the checkout's."""
    package = Path(superbag.__file__).parent
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


def report_folder(pipeline: str, name: object = None, output: object = None) -> Path:
    if output is not None:
        return Path(str(output)).expanduser().absolute()
    return Path("data", "08_reporting", pipeline, "" if name is None else str(name)).absolute()


def declared_sets(catalog: Mapping[str, Any]) -> list[str]:
    """The names of the ``BagsDataset`` entries in a catalog's configuration."""
    return [
        str(name)
        for name, entry in catalog.items()
        if isinstance(entry, Mapping) and str(entry.get("type")).endswith(".BagsDataset")
    ]


def is_usable_name(name: str) -> bool:
    """It becomes a folder's and a node's, and a public set's would bring that set's published figures."""
    return re.fullmatch(r"[\w-]+", name) is not None and name not in (*DATASETS, OWN_DATA, "parameters")


def compared_sets(catalog: Mapping[str, Any], parameters: Mapping[str, Any]) -> tuple[str, ...]:
    """What ``compare`` runs on. A file in the parameters comes before the catalog."""
    if parameters.get("source"):
        return (OWN_DATA,)
    return tuple(filter(is_usable_name, declared_sets(catalog))) or (OWN_DATA,)
