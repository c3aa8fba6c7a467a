"""A pipeline is the five stages, of which the first four run once for each data set."""

from __future__ import annotations

from kedro.pipeline import Pipeline

from superbag.pipelines import evaluation, ingestion, reporting, super_bags, training
from superbag.pipelines.scope import scopes_of


def create_pipeline(name: str) -> Pipeline:
    scopes = scopes_of(name)
    stages = (ingestion, super_bags, training, evaluation)
    by_dataset = [stage.create_pipeline(scope) for scope in scopes for stage in stages]
    return Pipeline([*by_dataset, reporting.create_pipeline(scopes)])
