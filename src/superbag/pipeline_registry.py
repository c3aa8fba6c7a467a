"""Kedro's pipeline registry."""

from collections.abc import Iterator, Mapping

from kedro.pipeline import Pipeline

from superbag.pipelines import evaluation, ingestion, reporting, super_bags, training
from superbag.pipelines.namespace import namespaces_of
from superbag.pipelines.registry import DEFAULT, PIPELINES


def create_pipeline(name: str) -> Pipeline:
    """The five stages, of which the first four run once for each data set."""
    namespaces = namespaces_of(name)
    stages = (ingestion, super_bags, training, evaluation)
    by_dataset = [stage.create_pipeline(namespace) for namespace in namespaces for stage in stages]
    return Pipeline([*by_dataset, reporting.create_pipeline(namespaces)])


class _PipelinesOnDemand(Mapping[str, Pipeline]):
    """Builds a pipeline when it is asked for. All together have thousands of nodes, and a run needs one."""

    def __init__(self) -> None:
        self._built: dict[tuple[str, ...], Pipeline] = {}

    def __getitem__(self, name: str) -> Pipeline:
        name = DEFAULT.get(name, name)
        key = (name, *PIPELINES[name])  # a KeyError if there is none
        if key not in self._built:
            self._built[key] = create_pipeline(name)
        return self._built[key]

    def __iter__(self) -> Iterator[str]:
        return iter([*DEFAULT, *PIPELINES])

    def __len__(self) -> int:
        return len(DEFAULT) + len(PIPELINES)


def register_pipelines() -> Mapping[str, Pipeline]:
    return _PipelinesOnDemand()
