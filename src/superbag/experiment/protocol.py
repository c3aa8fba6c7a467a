"""How one data set is loaded, split and scaled, and which methods run on it."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.parameters import CLASS_WEIGHT
from superbag.estimators.registry import (
    ABLATION,
    METHODS,
    NO_VARIANT,
    PLUG_INS,
    can_do,
    find_method,
    installed_methods,
    make_estimator,
)
from superbag.experiment.code_record import code_that_ran
from superbag.tasks import CLASSIFICATION, task_of
from superbag.tasks.metrics import compared_metrics

# Kedro's --params splits at commas, so a list may also be given as words.
Words = Annotated[
    list[str],
    BeforeValidator(lambda v: v.replace(",", " ").split() if isinstance(v, str) else v),
    Field(min_length=1),
]
PUBLISHED_GROUP = "published"  # depends on the data set, so reproduction.published resolves it
GROUPS = ("all", PUBLISHED_GROUP, *dict.fromkeys(method.group for method in METHODS.values()), PLUG_INS)


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Protocol(StrictModel):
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

    def selection(self, task: str = CLASSIFICATION) -> list[tuple[str, str]]:
        """The (method, variant) pairs to run, in the order of the name table, and then the plug-ins."""
        chosen = set(self.methods)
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
        if self.headline not in (None, *compared_metrics()):
            raise InputError(
                f"There is no metric {self.headline!r}. Choose from: {', '.join(compared_metrics())}."
            )
        if unknown := [word for word in self.variants if word not in ABLATION]:
            raise InputError(f"There is no variant {unknown[0]!r}. Choose from: {', '.join(ABLATION)}.")
        for name, parameters in self.estimators.items():
            if find_method(name).group == PLUG_INS:
                continue
            if reserved := {"variant", "scale", "blocks"} & set(parameters):
                raise InputError(f"estimators.{name} cannot set {reserved.pop()!r}: the protocol does.")
            make_estimator(name, "calibrated", parameters).check_parameters()

    def check_fits(self, data: BagData) -> None:
        """Its positive class and headline, before a training that may be long."""
        known = [metric.name for metric in task_of(data, self.positive).compared]
        if self.headline not in (None, *known):
            raise InputError(f"headline= must be one of {', '.join(known)} for labels of this kind.")

    def check_plug_ins(self, task: str = CLASSIFICATION) -> None:
        """Build each now: a mistake shows before any long work, and its files are noted as they were read."""
        for name in self.plug_ins:
            code_that_ran(make_estimator(name, NO_VARIANT, self.estimators.get(name, {}), task))
