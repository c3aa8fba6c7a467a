"""The parameters in ``conf/``, checked: a key that is not known here is an error."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from superbag.core.errors import InputError
from superbag.core.parameters import CLASS_WEIGHT
from superbag.core.tasks import CLASSIFICATION
from superbag.datasets import DATASETS
from superbag.estimators.registry import (
    ABLATION,
    METHODS,
    NO_VARIANT,
    PLUG_INS,
    can_do,
    check_can_do,
    find_method,
    installed_methods,
    make_estimator,
)
from superbag.experiment.code_record import code_that_ran
from superbag.experiment.published import methods_published_on
from superbag.experiment.scoring import CLASS_METRICS, MULTI_LABEL_METRICS, REGRESSION_METRICS

# Kedro's --params splits at commas, so a list may also be given as words.
Words = Annotated[
    list[str],
    BeforeValidator(lambda v: v.replace(",", " ").split() if isinstance(v, str) else v),
    Field(min_length=1),
]
GROUPS = ("all", "published", *dict.fromkeys(method.group for method in METHODS.values()), PLUG_INS)
_FOLDER_NAME = re.compile(r"(?!earlier$|figures$)[^./\\\0][^/\\\0]*")
_METRICS = (*CLASS_METRICS, *MULTI_LABEL_METRICS, *REGRESSION_METRICS)
# The parameters from which a data set's protocol is put together.
PROTOCOL_LAYERS = ("defaults", "datasets", "pipelines", "protocol", "methods", "variants")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Protocol(_Strict):
    """How one data set is loaded, split and scaled, and which methods run on it."""

    methods: Words = ["family", "prior"]
    variants: Words = ["paper", "calibrated"]
    folds: int = Field(default=5, ge=2)
    repeats: int = Field(default=1, ge=1)
    scale: Literal["standard", "minmax", "l2", "none"] = "standard"
    class_weight: Any = None
    headline: str | None = None
    positive: str | bool | int | None = None
    optional: bool = False
    options: dict[str, Any] = {}
    estimators: dict[str, dict[str, Any]] = {}

    def updated(self, other: Protocol) -> Self:
        """With the keys that ``other`` sets. Options and estimators' parameters merge one by one."""
        changes = {name: getattr(other, name) for name in other.model_fields_set}
        changes["options"] = self.options | other.options
        changes["estimators"] = {
            name: self.estimators.get(name, {}) | other.estimators.get(name, {})
            for name in self.estimators | other.estimators
        }
        return self.model_copy(update=changes)

    def selection(self, dataset: str, task: str = CLASSIFICATION) -> list[tuple[str, str]]:
        """The (method, variant) pairs to run, in the order of the name table, and then the plug-ins."""
        chosen = set(self.methods) | (methods_published_on(dataset) if "published" in self.methods else set())
        ours = [
            (name, variant)
            for name, method in METHODS.items()
            if chosen & {name, method.group, "all"} and can_do(name, task)
            for variant in method.variants
            if variant in (*self.variants, NO_VARIANT)
        ]
        return ours + [(name, NO_VARIANT) for name in self.plug_ins]

    @property
    def plug_ins(self) -> list[str]:
        named = [word for word in self.methods if word not in (*METHODS, *GROUPS)]
        return list(dict.fromkeys([*named, *(installed_methods() if PLUG_INS in self.methods else ())]))

    def check(self) -> None:
        known = [*METHODS, *installed_methods(), *GROUPS] if self.plug_ins else []
        if unknown := [word for word in self.plug_ins if word not in known and ":" not in word]:
            raise InputError(
                f"There is no method {unknown[0]!r}. Choose from: {', '.join(known)}. "
                "Name your own as module:Class."
            )
        if not CLASS_WEIGHT.holds(self.class_weight):
            raise InputError(f"class_weight= must be {CLASS_WEIGHT.expected}; got {self.class_weight!r}.")
        if self.headline not in (None, *_METRICS):
            raise InputError(f"There is no metric {self.headline!r}. Choose from: {', '.join(_METRICS)}.")
        if unknown := [word for word in self.variants if word not in ABLATION]:
            raise InputError(f"There is no variant {unknown[0]!r}. Choose from: {', '.join(ABLATION)}.")
        for name, parameters in self.estimators.items():
            if find_method(name).group == PLUG_INS:
                continue
            if reserved := {"variant", "scale", "blocks"} & set(parameters):
                raise InputError(f"estimators.{name} cannot set {reserved.pop()!r}: the protocol does.")
            make_estimator(name, "calibrated", parameters).check_parameters()

    def check_plug_ins(self, task: str = CLASSIFICATION) -> None:
        """Build each now: a mistake shows before any long work, and its files are noted as they were read."""
        for name in self.plug_ins:
            code_that_ran(make_estimator(name, NO_VARIANT, self.estimators.get(name, {}), task))


class PipelineProtocol(Protocol):
    datasets: dict[str, Protocol] = {}


class Configuration(_Strict):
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
    source: dict[str, Any] = {}
    folds_from: str | None = None
    name: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    output: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    defaults: Protocol = Protocol()
    datasets: dict[str, Protocol] = {}
    pipelines: dict[str, PipelineProtocol] = {}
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

    def check_task(self, pipeline: str, dataset: str, task: str) -> None:
        """A pipeline's own list of methods serves both tasks. One that a run names must be able to run."""
        protocol = self.protocol_for(pipeline, dataset)
        protocol.check_plug_ins(task)
        if task == CLASSIFICATION:
            return
        for name in protocol.methods if "methods" in self._overrides.model_fields_set else ():
            check_can_do(name, task)
        if not protocol.selection(dataset, task):
            raise InputError(f"None of the methods {' '.join(protocol.methods)} regresses.")
        if protocol.class_weight is not None:
            raise InputError(
                "class_weight= is for classes. For a regression, weigh bags with weight_column=."
            )

    def protocol_for(self, pipeline: str, dataset: str) -> Protocol:
        """Later layers win: the defaults, the data set, the pipeline, its entry for it, the overrides."""
        own = self.pipelines.get(pipeline, PipelineProtocol())
        shared = Protocol(**own.model_dump(exclude={"datasets"}, exclude_unset=True))
        protocol = self.defaults
        for layer in (self.datasets.get(dataset), shared, own.datasets.get(dataset), self._overrides):
            protocol = protocol if layer is None else protocol.updated(layer)
        return protocol


def _check_names(kind: str, given: list[str], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"The parameters name the {kind} {unknown[0]!r}. Choose from: {', '.join(known)}.")
