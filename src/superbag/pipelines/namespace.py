"""What the stages wire their nodes with: the names of one data set's nodes and entries, and parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any, NamedTuple

from superbag.estimators.registry import NO_VARIANT
from superbag.experiment.progress import Job
from superbag.experiment.protocol import Protocol
from superbag.pipelines.configuration import PROTOCOL_LAYERS, Configuration
from superbag.pipelines.registry import PIPELINES


class Namespace(NamedTuple):
    """One data set in one pipeline."""

    pipeline: str
    dataset: str
    is_one_of_several: bool = False

    def entry(self, kind: str) -> str:
        """The catalog's name for this set's bags, folds and so on."""
        return f"{self.pipeline}.{self.dataset}.{kind}"

    def stage(self, name: str) -> dict[str, Any]:
        """A node's tag and namespace. The stage comes first in that, so that a graph folds into stages."""
        namespace = f"{name}.{self.pipeline}" + (f".{self.dataset}" if self.is_one_of_several else "")
        return {"tags": name, "namespace": namespace}

    def job(self, method: str, variant: str) -> Job:
        return Job(self.pipeline, self.dataset, method, variant)

    def takes_part(self, only: Any) -> bool:
        """Whether the parameter ``only`` is unset, or names this data set."""
        names = Configuration(only=only).only
        return not names or self.dataset in names

    def protocol(self, layers: Mapping[str, Any]) -> Protocol:
        return Configuration.model_validate(layers).protocol_for(self.pipeline, self.dataset)


def namespaces_of(pipeline: str) -> list[Namespace]:
    datasets = PIPELINES[pipeline]
    return [Namespace(pipeline, dataset, len(datasets) > 1) for dataset in datasets]


def tracking_entry(pipeline: str) -> str:
    return f"{pipeline}.tracking"


def method_word(method: str, variant: str) -> str:
    """A method and its variant, in the letters that Kedro allows in a name."""
    return method.replace("+", "-plus") + ("" if variant == NO_VARIANT else f"_{variant}")


def params(*names: str) -> dict[str, str]:
    """Node inputs that pass each parameter to the argument of its name."""
    return {name: f"params:{name}" for name in names}


LAYERS = params(*PROTOCOL_LAYERS)


class _NamedPartial(partial):
    """``multiprocessing`` sends a plain ``partial`` to a worker without its name, and Kedro warns of that."""


def bound(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """``function`` with its first arguments fixed."""
    # Kedro reads a node's name and module from its function, and its signature from the partial.
    fixed = update_wrapper(
        _NamedPartial(function, *arguments), function, assigned=("__module__", "__name__", "__doc__")
    )
    del fixed.__wrapped__
    return fixed
