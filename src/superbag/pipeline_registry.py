"""Kedro's pipeline registry."""

from collections.abc import Iterator, Mapping

from kedro.pipeline import Pipeline

from superbag.pipelines.contents import DEFAULT, PIPELINES
from superbag.pipelines.wiring import create_pipeline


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
