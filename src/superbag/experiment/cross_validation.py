"""One method on all the folds of a data set."""

from __future__ import annotations

import math
import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from superbag.core.bag_data import BagData
from superbag.core.plug_ins import make_importable
from superbag.core.resources import GIB
from superbag.core.targets import ClassTargets
from superbag.core.weights import by_class
from superbag.estimators.registry import NO_VARIANT, find_method, make_estimator
from superbag.estimators.third_party import parameters_of
from superbag.experiment.code_record import third_party_modules
from superbag.experiment.fitting import FoldResult, OverBudget, fit_fold
from superbag.experiment.fold_cache import FoldCache
from superbag.experiment.folds import Fold, Split, Study, training_classes
from superbag.experiment.progress import FITTED, STARTED, Journal
from superbag.experiment.scoring import score_fold, score_measured_fold
from superbag.experiment.workers import Workers

if TYPE_CHECKING:  # it imports every reader, and a worker needs none
    from superbag.experiment.protocol import Protocol

FINISHED, FAILED, OVER_BUDGET, SKIPPED = "finished", "failed", "over budget", "skipped"
BETWEEN_CHOICES = "/"  # in the variant of a reading, such as standard/own/spread/sum
_USUAL_MEMORY, _COPIES_OF_THE_BAGS = 3 * GIB, 8  # a generous estimate of a fit's peak


@dataclass(frozen=True)
class Result:
    """A method's outcomes and scores, fold by fold; or, if ``status`` is not "finished", the reason."""

    dataset: str
    method: str
    variant: str
    status: str = FINISHED
    reason: str = ""
    fold_results: list[FoldResult] = field(default_factory=list)
    scores: list[dict[str, float]] = field(default_factory=list)
    reused: int = 0  # how many folds came from the store
    run_id: str = ""  # of the MLflow run in which it was fitted
    parameters: dict[str, str] = field(default_factory=dict)  # as that run shows them

    @property
    def label(self) -> str:
        return self.method if self.variant == NO_VARIANT else f"{self.method} ({self.variant})"

    @property
    def warnings(self) -> Counter[str]:
        """On how many folds each message came."""
        return Counter(message for fold_result in self.fold_results for message in fold_result.warnings)

    @property
    def reused_work(self) -> bool:
        return any(fold_result.reused_work for fold_result in self.fold_results)


def fold_scale(method: str, protocol: Protocol) -> str:
    """The scaling of the folds that a method gets: none, if it chooses its own."""
    return "none" if find_method(method).scales_itself else protocol.scale


def build_estimator(result: Result, protocol: Protocol, study: Study, seed: int) -> Any:
    """The method with its own parameters, and with those of the run's settings that it takes."""
    parameters = protocol.estimators.get(result.method, {})
    estimator = make_estimator(result.method, result.variant, parameters, study.data.task)
    settings: dict[str, Any] = {"random_state": seed}
    if find_method(result.method).scales_itself:
        settings["blocks"] = study.data.blocks
    # Also the seeds of the estimators inside it.
    known = parameters_of(estimator)
    settings |= {name: seed for name in known if name.endswith("__random_state")}
    changes = {name: value for name, value in settings.items() if name in known and name not in parameters}
    class_weight = parameters.get("class_weight", protocol.class_weight)
    if class_weight is not None and "class_weight" in known:
        assert study.data.y is not None
        changes["class_weight"] = by_class(class_weight, ClassTargets(study.data.y, study.data.label_names))
    if changes:
        estimator.set_params(**changes)
    return estimator


def scored(result: Result, data: BagData, splits: list[Split], positive: Any = None) -> Result:
    """With the metrics of each fold's outcome."""
    if result.status != FINISHED:
        return result
    scores = [
        score_measured_fold(data, split, fold_result)
        if data.is_regression
        else score_fold(data, split, training_classes(data, split), fold_result, positive)
        for split, fold_result in zip(splits, result.fold_results, strict=True)
    ]
    return replace(result, scores=scores)


@dataclass(frozen=True)
class CrossValidation:
    """Runs methods on ``workers``, keeping each finished fold in ``store`` and reusing it if ``resume``."""

    workers: Workers = field(default_factory=Workers)
    time_budget: float | None = None
    store: FoldCache | None = None
    resume: bool = False
    journal: Journal = field(default_factory=Journal)

    def __call__(self, result: Result, estimator: Any, study: Study, scale: str) -> Result:
        """Fill in ``result``, with its outcomes and their scores."""
        return scored(self.predict(result, estimator, study, scale), study.data, study.splits)

    def predict(self, result: Result, estimator: Any, study: Study, scale: str) -> Result:
        """Fill in the outcomes. A method that raises is recorded as failed, so that the others go on."""
        try:
            fold_results, reused = self._outcomes(estimator, study, study.folds[scale])
        except OverBudget as error:
            return replace(result, status=OVER_BUDGET, reason=str(error))
        except Exception as error:
            return replace(result, status=FAILED, reason=f"{type(error).__name__}: {error}")
        return replace(result, fold_results=fold_results, reused=reused)

    def count_stored(self, estimator: Any, study: Study, scale: str) -> int:
        """How many folds ``predict`` is likely to reuse."""
        paths = self._paths(estimator, study, study.folds[scale]) if self.resume else []
        return sum(path is not None and path.exists() for path in paths)

    def _paths(self, estimator: Any, study: Study, folds: list[Fold]) -> list[Path | None]:
        return [self.store.path(estimator, fold, _explains(study)) if self.store else None for fold in folds]

    def _outcomes(self, estimator: Any, study: Study, folds: list[Fold]) -> tuple[list[FoldResult], int]:
        explain, paths = _explains(study), self._paths(estimator, study, folds)
        stored = (FoldCache.load(path) if path else None for path in paths) if self.resume else ()
        done = {number: fold_result for number, fold_result in enumerate(stored) if fold_result is not None}
        reused = len(done)
        earlier = [fold.shared.by_family.setdefault(_family_of(estimator), {}) for fold in folds]
        tasks = [
            (_WorkingFolder(), number, estimator, fold, earlier[number], explain, self.time_budget)
            for number, fold in enumerate(folds)
            if number not in done
        ]
        self.journal.note(STARTED, reused)
        finished = self.workers.map(_task, tasks, folds, _memory_of(estimator, folds[0])) if tasks else ()
        for number, fold_result, new_results in finished:
            done[number] = fold_result
            earlier[number].update(new_results)
            if path := paths[number]:
                FoldCache.save(path, fold_result)
            self.journal.note(FITTED, 1)
        return [done[number] for number in range(len(folds))], reused


def _family_of(estimator: Any) -> str:
    """The methods that may use each other's results. Sending a worker the others' takes seconds.

    Variants stay together, as ISD's sum and mean share regressions. A calibrated one solves other problems.
    """
    name = type(estimator).__name__
    return f"calibrated {name}" if getattr(estimator, "variant", None) == "calibrated" else name


def _memory_of(estimator: Any, fold: Fold) -> float:
    """In bytes. A plug-in's is unknown."""
    if third_party_modules(estimator):
        return math.inf
    return _USUAL_MEMORY + _COPIES_OF_THE_BAGS * fold.train.bags.instances.nbytes


def _explains(study: Study) -> bool:
    """Whether there is anything to hold the instances' scores against."""
    return study.data.instance_labels is not None or study.data.boxes is not None


class _WorkingFolder:
    """Arrives before the estimator, so that a worker that started earlier can import her module too."""

    def __reduce__(self) -> tuple[Any, ...]:
        return make_importable, (os.getcwd(),)


def _task(
    _: _WorkingFolder | None,
    number: int,
    estimator: Any,
    fold: Fold,
    results: dict[str, Any],
    explain: bool,
    time_budget: float | None,
) -> tuple[int, FoldResult, dict[str, Any]]:
    """Earlier methods' shared results travel apart from the fold, which a cluster receives only once."""
    fold.shared.results.update(results)
    before = set(fold.shared.results)
    fold_result = fit_fold(estimator, fold, explain=explain, time_budget=time_budget)
    return (
        number,
        fold_result,
        {key: value for key, value in fold.shared.results.items() if key not in before},
    )


def is_reading(result: Result) -> bool:
    return BETWEEN_CHOICES in result.variant
