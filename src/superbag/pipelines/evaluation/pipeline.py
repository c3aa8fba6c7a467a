"""Predictions in, metrics out."""

from kedro.pipeline import Node, Pipeline

from superbag.pipelines.evaluation.nodes import evaluate
from superbag.pipelines.namespace import LAYERS, Namespace, bound, tracking_entry


def create_pipeline(namespace: Namespace) -> Pipeline:
    inputs = {
        "data": namespace.entry("bags"),
        "folds": namespace.entry("folds"),  # not the super-bags, whose memory is freed when training ends
        "predictions": namespace.entry("predictions"),
        "tracker": tracking_entry(namespace.pipeline),
        **LAYERS,
    }
    stage = namespace.stage("evaluation")
    return Pipeline(
        [Node(bound(evaluate, namespace), inputs, namespace.entry("metrics"), name="evaluate", **stage)]
    )
