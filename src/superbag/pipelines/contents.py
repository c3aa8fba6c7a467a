"""Which data sets each pipeline runs, where its parameters are, and where its report goes."""

from pathlib import Path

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


def default_conf() -> Path:
    """The ``conf`` folder that a wheel carries, or the checkout's."""
    package = Path(superbag.__file__).parent
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


def report_folder(pipeline: str, name: object = None, output: object = None) -> Path:
    if output is not None:
        return Path(str(output)).expanduser().absolute()
    return Path("data", "08_reporting", pipeline, "" if name is None else str(name)).absolute()
