"""How the nodes connect."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from kedro.pipeline import Node, Pipeline

from superbag.estimators.registry import METHODS, NO_VARIANT
from superbag.pipelines.contents import ONE_SET_AT_A_TIME, PIPELINES
from superbag.pipelines.evaluation import evaluate
from superbag.pipelines.ingestion import ingest
from superbag.pipelines.reporting import report, tabulate
from superbag.pipelines.run import start
from superbag.pipelines.super_bags import build_super_bags, make_folds
from superbag.pipelines.training import train, train_plug_ins


def _bound(function: Callable[..., Any], *arguments: str) -> Callable[..., Any]:
    # Kedro reads a node's name and module from its function, and its signature from the partial.
    bound = update_wrapper(partial(function, *arguments), function)
    del bound.__wrapped__
    return bound


def create_pipeline(name: str) -> Pipeline:
    run, evaluations = f"{name}.run", [f"{name}.{dataset}.evaluation" for dataset in PIPELINES[name]]
    dataset_nodes = []
    for number, dataset in enumerate(PIPELINES[name]):
        waits_for = [evaluations[number - 1]] if number > 0 and name in ONE_SET_AT_A_TIME else []
        dataset_nodes += _dataset_nodes(run, f"{name}.{dataset}", dataset, waits_for)
    return Pipeline(
        [
            Node(_bound(start, name), "parameters", run, name=f"{name}.start"),
            *dataset_nodes,
            Node(
                tabulate,
                [run, *evaluations],
                [f"{name}.results", f"{name}.details"],
                name=f"{name}.tabulate",
            ),
            Node(
                report,
                [run, f"{name}.results", *evaluations],
                f"{name}.report",
                name=f"{name}.write_report",
            ),
        ]
    )


def _dataset_nodes(run: str, prefix: str, dataset: str, waits_for: list[str]) -> list[Node]:
    """Every method has a node, since parameters cannot add one; those not selected return at once."""
    bags, folds, super_bags = (f"{prefix}.{step}" for step in ("bags", "folds", "super_bags"))
    training = []
    for method, entry in METHODS.items():
        for variant in entry.variants:
            tag = method.replace("+", "-plus") + ("" if variant == NO_VARIANT else f"_{variant}")
            function = _bound(train, dataset, method, variant)
            training.append(
                Node(function, [run, super_bags], f"{prefix}.{tag}", name=f"{prefix}.train_{tag}")
            )
    plug_ins = _bound(train_plug_ins, dataset)
    training.append(Node(plug_ins, [run, super_bags], f"{prefix}.plug_ins", name=f"{prefix}.train_plug_ins"))
    results = [node.outputs[0] for node in training]
    return [
        Node(_bound(ingest, dataset), [run, *waits_for], bags, name=f"{prefix}.ingest"),
        Node(_bound(make_folds, dataset), [run, bags], folds, name=f"{prefix}.make_folds"),
        Node(
            _bound(build_super_bags, dataset),
            [run, bags, folds],
            super_bags,
            name=f"{prefix}.build_super_bags",
        ),
        *training,
        Node(
            _bound(evaluate, dataset),
            [run, super_bags, *results],
            f"{prefix}.evaluation",
            name=f"{prefix}.evaluate",
        ),
    ]
