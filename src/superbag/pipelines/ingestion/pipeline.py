"""Raw files in, bags out."""

from kedro.pipeline import Node, Pipeline

from superbag.datasets import DATASETS
from superbag.pipelines.ingestion.nodes import check_own_set, load_named_set, read_source
from superbag.pipelines.namespace import LAYERS, Namespace, bound, params
from superbag.pipelines.registry import OWN_DATA


def create_pipeline(namespace: Namespace) -> Pipeline:
    if namespace.dataset == OWN_DATA:
        function, inputs = bound(read_source), params("source", "n_jobs", "cluster")
    elif namespace.dataset in DATASETS:
        function, inputs = (
            bound(load_named_set, namespace),
            params("only", "download", "n_jobs", "cluster") | LAYERS,
        )
    else:
        function, inputs = bound(check_own_set, namespace), {"data": namespace.dataset}
    return Pipeline(
        [Node(function, inputs, namespace.entry("bags"), name="ingest", **namespace.stage("ingestion"))]
    )
