"""Kedro's pipeline registry."""

from collections.abc import Iterator, Mapping

from kedro.pipeline import Pipeline

from superbag.pipelines.contents import PIPELINES
from superbag.pipelines.wiring import create_pipeline

_DEFAULT = {"__default__": "digits"}


class _PipelinesOnDemand(Mapping[str, Pipeline]):
    """Builds a pipeline when it is asked for. All together have thousands of nodes, and a run needs one."""

    def __init__(self) -> None:
        self._built: dict[str, Pipeline] = {}

    def __getitem__(self, name: str) -> Pipeline:
        name = _DEFAULT.get(name, name)
        if name not in self._built:
            self._built[name] = create_pipeline(name)  # a KeyError if there is none
        return self._built[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*_DEFAULT, *PIPELINES])

    def __len__(self) -> int:
        return len(_DEFAULT) + len(PIPELINES)


def register_pipelines() -> Mapping[str, Pipeline]:
    return _PipelinesOnDemand()
