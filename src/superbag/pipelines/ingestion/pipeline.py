"""Raw files in, bags out."""

from kedro.pipeline import Node, Pipeline

from superbag.datasets import DATASETS
from superbag.pipelines.ingestion.nodes import check_own_set, load_named_set, read_source
from superbag.pipelines.namespace import LAYERS, Scope, bound, params
from superbag.pipelines.registry import OWN_DATA


def create_pipeline(scope: Scope) -> Pipeline:
    if scope.dataset == OWN_DATA:
        function, inputs = bound(read_source), params("source", "n_jobs", "cluster")
    elif scope.dataset in DATASETS:
        function, inputs = (
            bound(load_named_set, scope),
            params("only", "download", "n_jobs", "cluster") | LAYERS,
        )
    else:
        function, inputs = bound(check_own_set, scope), {"data": scope.dataset}
    return Pipeline([Node(function, inputs, scope.entry("bags"), name="ingest", **scope.stage("ingestion"))])
