"""The parameters in ``conf/``, checked: a key that is not known here is an error."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, ValidationError

from superbag.core.errors import InputError
from superbag.datasets import DATASETS
from superbag.estimators.registry import (
    WITH_BOTH,
    check_can_do,
)
from superbag.experiment.protocol import Protocol, StrictModel, Words
from superbag.reproduction.published import with_published
from superbag.tasks import CLASSIFICATION

_FOLDER_NAME = re.compile(r"(?!earlier$|figures$)[^./\\\0][^/\\\0]*")
# The parameters from which a data set's protocol is put together.
PROTOCOL_LAYERS = ("defaults", "datasets", "pipelines", "protocol", "methods", "variants")


class PipelineProtocol(Protocol):
    datasets: dict[str, Protocol] = Field(default_factory=dict)


class Configuration(StrictModel):
    """All parameters of a run. ``conf/base/parameters.yml`` explains each."""

    seed: int = Field(default=0, ge=0)
    n_jobs: int = Field(default=-1, ge=-1)
    cluster: str | None = None
    time_budget: float | None = Field(default=None, gt=0)
    resume: bool = True
    download: bool = True
    only: Words | None = None
    methods: Words | None = None
    variants: Words | None = None
    source: dict[str, Any] = Field(default_factory=dict)
    folds_from: str | None = None
    name: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    output: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    defaults: Protocol = Protocol()
    datasets: dict[str, Protocol] = Field(default_factory=dict)
    pipelines: dict[str, PipelineProtocol] = Field(default_factory=dict)
    protocol: Protocol = Protocol()

    @classmethod
    def parse(
        cls, parameters: dict[str, Any], pipelines: list[str], own_sets: Sequence[str] = ()
    ) -> Configuration:
        try:
            parsed = cls.model_validate(parameters)
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc']))}: "
                + ("there is no such key" if problem["type"] == "extra_forbidden" else problem["msg"])
                for problem in error.errors()
            ]
            raise InputError(f"Wrong parameters. {'; '.join(problems)}.") from error
        if parsed.n_jobs == 0:
            raise InputError("n_jobs must be a number of cores, or -1 for all.")
        if parsed.name is not None and not _FOLDER_NAME.fullmatch(parsed.name):
            raise InputError(
                f"name= becomes a folder's, so it cannot be {parsed.name!r}. For a path, give output=."
            )
        if parsed.folds_from is not None and {"folds", "repeats"} & parsed.protocol.model_fields_set:
            raise InputError("folds_from= gives the folds, so neither folds= nor repeats= can be set.")
        by_dataset = [parsed.datasets, *(pipeline.datasets for pipeline in parsed.pipelines.values())]
        _check_names("data set", [name for table in by_dataset for name in table], [*DATASETS, *own_sets])
        _check_names("pipeline", list(parsed.pipelines), pipelines)
        nested = [protocol for table in by_dataset for protocol in table.values()]
        for protocol in [parsed.defaults, parsed._overrides, *parsed.pipelines.values(), *nested]:
            protocol.check()
        return parsed

    @property
    def _overrides(self) -> Protocol:
        return self.protocol.updated(
            Protocol(**self.model_dump(include={"methods", "variants"}, exclude_none=True))
        )

    def check_task(self, pipeline: str, dataset: str, task: str, *, has_covariates: bool = False) -> None:
        """A pipeline's own list of methods serves every task. One that a run names must be able to run."""
        protocol = self.protocol_for(pipeline, dataset)
        protocol.check_plug_ins(task)
        if has_covariates and not any(method in WITH_BOTH for method, _ in protocol.selection(task)):
            raise InputError(
                f"None of these methods takes covariates. Add {' or '.join(WITH_BOTH)} to methods=."
            )
        if task == CLASSIFICATION:
            return
        for name in protocol.methods if "methods" in self._overrides.model_fields_set else ():
            check_can_do(name, task)
        if not protocol.selection(task):
            raise InputError(f"None of the methods {' '.join(protocol.methods)} learns the task {task}.")
        if protocol.class_weight is not None:
            raise InputError(
                f"class_weight= is for classification. For the task {task}, weigh bags with weight_column=."
            )

    def protocol_for(self, pipeline: str, dataset: str) -> Protocol:
        """Later layers win: the defaults, the data set, the pipeline, its entry for it, the overrides."""
        own = self.pipelines.get(pipeline, PipelineProtocol())
        shared = Protocol(**own.model_dump(exclude={"datasets"}, exclude_unset=True))
        protocol = self.defaults
        for layer in (self.datasets.get(dataset), shared, own.datasets.get(dataset), self._overrides):
            protocol = protocol if layer is None else protocol.updated(layer)
        return with_published(protocol, dataset)


def _check_names(kind: str, given: list[str], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"The parameters name the {kind} {unknown[0]!r}. Choose from: {', '.join(known)}.")
