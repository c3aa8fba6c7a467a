import pytest

from superbag import pipeline_registry
from superbag.pipelines.registry import PIPELINES


def test_only_the_pipeline_that_is_asked_for_is_built(monkeypatch):
    built = []
    monkeypatch.setattr(pipeline_registry, "create_pipeline", built.append)
    pipelines = pipeline_registry.register_pipelines()
    assert list(pipelines) == ["__default__", *PIPELINES]
    assert "__default__" in pipelines
    assert "digits" in pipelines
    assert built == ["digits"]


@pytest.mark.filterwarnings("ignore:One or more dataset names contain")
def test_every_pipeline_builds_and_no_other():
    pipelines = pipeline_registry.register_pipelines()
    assert all(f"{name}.report" in pipelines[name].outputs() for name in PIPELINES)
    assert "absent" not in pipelines


@pytest.mark.filterwarnings("ignore:One or more dataset names contain")
@pytest.mark.parametrize("name", ["voc", "benchmark"])
def test_each_node_is_in_one_stage_by_tag_and_namespace(name):
    nodes = pipeline_registry.register_pipelines()[name].nodes
    assert all(node.tags == {node.namespace.partition(".")[0]} for node in nodes)
    stages = list(dict.fromkeys(tag for node in nodes for tag in node.tags))
    assert stages == ["ingestion", "super_bags", "training", "evaluation", "reporting"]
