"""Kedro's pipeline registry."""

from kedro.pipeline import Pipeline

from superbag.pipelines.contents import PIPELINES
from superbag.pipelines.wiring import create_pipeline


def register_pipelines() -> dict[str, Pipeline]:
    pipelines = {name: create_pipeline(name) for name in PIPELINES}
    return {"__default__": pipelines["digits"], **pipelines}
