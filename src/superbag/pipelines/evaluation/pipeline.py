"""Predictions in, metrics out."""

from kedro.pipeline import Node, Pipeline

from superbag.pipelines.evaluation.nodes import evaluate
from superbag.pipelines.namespace import LAYERS, Scope, bound, tracking_entry


def create_pipeline(scope: Scope) -> Pipeline:
    inputs = {
        "data": scope.entry("bags"),
        "folds": scope.entry("folds"),  # not the super-bags, whose memory is freed when training ends
        "predictions": scope.entry("predictions"),
        "tracker": tracking_entry(scope.pipeline),
        **LAYERS,
    }
    stage = scope.stage("evaluation")
    return Pipeline([Node(bound(evaluate, scope), inputs, scope.entry("metrics"), name="evaluate", **stage)])
