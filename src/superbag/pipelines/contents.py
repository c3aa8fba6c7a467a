"""Which data sets each pipeline runs."""

from superbag.datasets import DATASETS
from superbag.datasets.suite import SUITE
from superbag.experiment.published import BENCHMARKS

OWN_DATA = "own_data"

PIPELINES: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in DATASETS},
    "benchmark": BENCHMARKS,
    "reproduce": (*BENCHMARKS, "voc", "reuters", "corel20", "corel5k", "corel5k_tokens"),
    "records": (*BENCHMARKS, "reuters", "scene", "corel20", "voc"),
    "suite": tuple(SUITE),
    "compare": (OWN_DATA,),
}
# Kedro would build the folds of all data sets before it trains on any. These have too many for that.
ONE_SET_AT_A_TIME = ("suite",)
