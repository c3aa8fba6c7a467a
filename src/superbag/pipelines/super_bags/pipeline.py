"""Bags in, folds and their training sets out."""

from kedro.pipeline import Node, Pipeline

from superbag.pipelines.namespace import LAYERS, Scope, bound, params
from superbag.pipelines.super_bags.nodes import build_super_bags, make_folds


def create_pipeline(scope: Scope) -> Pipeline:
    bags, folds, stage = scope.entry("bags"), scope.entry("folds"), scope.stage("super_bags")
    inputs = {"data": bags} | params("seed", "folds_from") | LAYERS
    return Pipeline(
        [
            Node(bound(make_folds, scope), inputs, folds, name="make_folds", **stage),
            Node(
                build_super_bags, [bags, folds], scope.entry("super_bags"), name="build_super_bags", **stage
            ),
        ]
    )
