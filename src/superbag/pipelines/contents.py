"""Which data sets each pipeline runs."""

from superbag.datasets import DATASETS
from superbag.experiment.published import BENCHMARKS

OWN_DATA = "own_data"

PIPELINES: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in DATASETS},
    "benchmark": BENCHMARKS,
    "reproduce": (*BENCHMARKS, "voc", "reuters", "corel20", "corel5k", "corel5k_tokens"),
    "records": (*BENCHMARKS, "reuters", "scene", "corel20", "voc"),
    "compare": (OWN_DATA,),
}
