"""The metrics of all data sets in, tables and the report out."""

from collections.abc import Sequence

from kedro.pipeline import Node, Pipeline

from superbag.pipelines.namespace import LAYERS, Namespace, bound, params, tracking_entry
from superbag.pipelines.reporting.nodes import assemble, tabulate, write_report

TABLES = ("results", "details", "prediction_table")


def create_pipeline(namespaces: Sequence[Namespace]) -> Pipeline:
    name = namespaces[0].pipeline
    stage = namespaces[0]._replace(is_one_of_several=False).stage("reporting")
    evaluations = [namespace.entry("evaluation") for namespace in namespaces]
    tables = [f"{name}.{table}" for table in TABLES]
    inputs = [tracking_entry(name), *params("seed", "name", "output").values(), *tables, *evaluations]
    return Pipeline(
        [
            *map(_assemble_node, namespaces),
            Node(tabulate, evaluations, tables, name="tabulate", **stage),
            Node(bound(write_report, name), inputs, f"{name}.report", name="write_report", **stage),
        ]
    )


def _assemble_node(namespace: Namespace) -> Node:
    inputs = {
        "data": namespace.entry("bags"),
        **{kind: namespace.entry(kind) for kind in ("folds", "predictions", "metrics")},
        **params("folds_from"),
        **LAYERS,
    }
    output = namespace.entry("evaluation")
    return Node(bound(assemble, namespace), inputs, output, name="assemble", **namespace.stage("reporting"))
