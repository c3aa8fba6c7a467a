"""Bags in, folds and their training sets out."""

from kedro.pipeline import Node, Pipeline

from superbag.pipelines.namespace import LAYERS, Namespace, bound, params
from superbag.pipelines.super_bags.nodes import build_super_bags, make_folds


def create_pipeline(namespace: Namespace) -> Pipeline:
    bags, folds, stage = namespace.entry("bags"), namespace.entry("folds"), namespace.stage("super_bags")
    inputs = {"data": bags} | params("seed", "folds_from") | LAYERS
    return Pipeline(
        [
            Node(bound(make_folds, namespace), inputs, folds, name="make_folds", **stage),
            Node(
                build_super_bags,
                [bags, folds],
                namespace.entry("super_bags"),
                name="build_super_bags",
                **stage,
            ),
        ]
    )
