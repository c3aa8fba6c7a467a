"""The metrics of all data sets in, tables and the report out."""

from collections.abc import Sequence

from kedro.pipeline import Node, Pipeline

from superbag.pipelines.namespace import LAYERS, Scope, bound, params, tracking_entry
from superbag.pipelines.reporting.nodes import assemble, tabulate, write_report

TABLES = ("results", "details", "prediction_table")


def create_pipeline(scopes: Sequence[Scope]) -> Pipeline:
    name = scopes[0].pipeline
    stage = scopes[0]._replace(is_one_of_several=False).stage("reporting")
    evaluations = [scope.entry("evaluation") for scope in scopes]
    tables = [f"{name}.{table}" for table in TABLES]
    inputs = [tracking_entry(name), *params("seed", "name", "output").values(), *tables, *evaluations]
    return Pipeline(
        [
            *map(_assembling, scopes),
            Node(tabulate, evaluations, tables, name="tabulate", **stage),
            Node(bound(write_report, name), inputs, f"{name}.report", name="write_report", **stage),
        ]
    )


def _assembling(scope: Scope) -> Node:
    inputs = {
        "data": scope.entry("bags"),
        **{kind: scope.entry(kind) for kind in ("folds", "predictions", "metrics")},
        **params("folds_from"),
        **LAYERS,
    }
    output = scope.entry("evaluation")
    return Node(bound(assemble, scope), inputs, output, name="assemble", **scope.stage("reporting"))
