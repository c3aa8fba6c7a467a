"""One method on all the folds of a data set: the one way to cross-validate."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from superbag.core.bag_data import BagData
from superbag.core.lazy_bags import LazyBags
from superbag.core.plug_ins import make_importable
from superbag.core.resources import GIB
from superbag.core.targets import ClassTargets
from superbag.core.weights import by_class
from superbag.estimators.bag_estimator import streams
from superbag.estimators.registry import NO_VARIANT, find_method, make_estimator
from superbag.estimators.third_party import parameters_of
from superbag.experiment.code_record import third_party_modules
from superbag.experiment.fitting import FoldResult, OverBudget, fit_fold
from superbag.experiment.fold_cache import FoldCache
from superbag.experiment.folds import Fold
from superbag.experiment.progress import FITTED, STARTED, Journal
from superbag.experiment.workers import Workers
from superbag.tasks import task_of
from superbag.tasks.ordinal import Ordinal

if TYPE_CHECKING:  # it imports every reader, and a worker needs none
    from superbag.experiment.protocol import Protocol

FINISHED, FAILED, OVER_BUDGET, SKIPPED = "finished", "failed", "over budget", "skipped"
BETWEEN_CHOICES = "/"  # in the variant of a reading, such as standard/own/spread/sum
_USUAL_MEMORY, _COPIES_OF_THE_BAGS = 3 * GIB, 8  # a generous estimate of a fit's peak
UNCONVERGED = "unconverged"
# Where the data has covariates, a method's own result is of the bags alone, and these two stand beside it.
COVARIATES_ALONE, WITH_COVARIATES = "covariates alone", "with covariates"  # a method's name, and a variant


@dataclass(frozen=True)
class Result:
    """A method's predictions and scores, fold by fold; or, if ``status`` is not "finished", the reason."""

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
    def has_predictions(self) -> bool:
        return any({"predicted", "values"} & fold.arrays.keys() for fold in self.fold_results)

    @property
    def reused_work(self) -> bool:
        return any(fold_result.reused_work for fold_result in self.fold_results)


def fold_scale(method: str, protocol: Protocol) -> str:
    """The scaling of the folds that a method gets: none, if it chooses its own."""
    return "none" if find_method(method).scales_itself else protocol.scale


def build_estimator(result: Result, protocol: Protocol, data: BagData, seed: int) -> Any:
    """The method with its own parameters, and with those of the run's settings that it takes."""
    parameters = protocol.estimators.get(result.method, {})
    estimator = make_estimator(result.method, result.variant, parameters, data.task)
    settings: dict[str, Any] = {"random_state": seed}
    if isinstance(task := task_of(data), Ordinal):  # a fold may lack a grade
        settings["classes"] = task.classes.tolist()
    if find_method(result.method).scales_itself:
        settings["blocks"] = data.blocks
    # Also the seeds of the estimators inside it.
    known = parameters_of(estimator)
    settings |= {name: seed for name in known if name.endswith("__random_state")}
    changes = {name: value for name, value in settings.items() if name in known and name not in parameters}
    class_weight = parameters.get("class_weight", protocol.class_weight)
    if class_weight is not None and "class_weight" in known:
        assert data.y is not None
        changes["class_weight"] = by_class(class_weight, ClassTargets(data.y, data.label_names))
    if changes:
        estimator.set_params(**changes)
    return estimator


@dataclass(frozen=True)
class Runner:
    """Where folds are fitted, for how long, and which ``cache`` keeps them. With ``resume`` it is read too.

    Without ``workers`` they run in this process, each when its turn comes.
    """

    workers: Workers | None = None
    time_budget: float | None = None
    cache: FoldCache | None = None
    resume: bool = False
    scores_instances: bool = False
    journal: Journal = field(default_factory=Journal)

    def path(self, estimator: Any, fold: Fold) -> Path | None:
        return self.cache.path(estimator, fold, self.scores_instances) if self.cache else None

    def count_stored(self, estimator: Any, folds: Iterable[Fold]) -> int:
        """How many folds are likely to be reused."""
        paths = [self.path(estimator, fold) for fold in folds] if self.resume else []
        return sum(path is not None and path.exists() for path in paths)


class Finished(NamedTuple):
    number: int
    result: FoldResult
    is_reused: bool = False


def cross_predict(estimator: Any, folds: Iterable[Fold], runner: Runner | None = None) -> Iterator[Finished]:
    """Fit a copy of the estimator on each fold, and predict its test bags. Folds come as they finish."""
    runner = runner or Runner()
    if runner.workers is None:
        for number, fold in enumerate(folds):
            yield from _run(estimator, {number: fold}, runner)
    else:
        yield from _run(estimator, dict(enumerate(folds)), runner)


def _run(estimator: Any, folds: dict[int, Fold], runner: Runner) -> Iterator[Finished]:
    paths = {number: runner.path(estimator, fold) for number, fold in folds.items()}
    earlier = {
        number: fold.shared.by_family.setdefault(_family_of(estimator), {}) for number, fold in folds.items()
    }
    tasks = []
    for number, fold in folds.items():
        if runner.resume and (path := paths[number]) and (stored := FoldCache.load(path)):
            yield Finished(number, stored, is_reused=True)
        else:
            settings = runner.scores_instances, runner.time_budget
            tasks.append((_WorkingFolder(), number, estimator, fold, earlier[number], *settings))
    runner.journal.note(STARTED, len(folds) - len(tasks))
    if runner.workers is None or not tasks:
        fitted: Iterable[tuple[int, FoldResult, dict[str, Any]]] = (_task(*task) for task in tasks)
    else:
        fitted = runner.workers.map(_task, tasks, list(folds.values()), _memory_of(estimator, folds[0]))
    for number, result, new_work in fitted:
        earlier[number].update(new_work)
        if path := paths[number]:
            FoldCache.save(path, result)
        runner.journal.note(FITTED, 1)
        yield Finished(number, result)


def cross_validate(result: Result, estimator: Any, folds: Iterable[Fold], runner: Runner) -> Result:
    """Fill in ``result``. A method that raises is recorded as failed, so that the others go on."""
    try:
        finished = sorted(cross_predict(estimator, folds, runner), key=lambda each: each.number)
    except OverBudget as error:
        return replace(result, status=OVER_BUDGET, reason=str(error))
    except Exception as error:
        return replace(result, status=FAILED, reason=f"{type(error).__name__}: {error}")
    reused = sum(each.is_reused for each in finished)
    return replace(result, fold_results=[each.result for each in finished], reused=reused)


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
    bags = fold.train.bags
    if isinstance(bags, LazyBags) and streams(estimator):
        return _USUAL_MEMORY
    return _USUAL_MEMORY + _COPIES_OF_THE_BAGS * bags.n_values * bags.dtype.itemsize


def can_judge_instances(data: BagData) -> bool:
    """Whether there is anything to hold the instances' scores against."""
    return data.instance_labels is not None or data.boxes is not None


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
    scores_instances: bool,
    time_budget: float | None,
) -> tuple[int, FoldResult, dict[str, Any]]:
    """Earlier methods' shared results travel apart from the fold, which a cluster receives only once."""
    fold.shared.results.update(results)
    before = set(fold.shared.results)
    fold_result = fit_fold(estimator, fold, scores_instances=scores_instances, time_budget=time_budget)
    return (
        number,
        fold_result,
        {key: value for key, value in fold.shared.results.items() if key not in before},
    )


def is_reading(result: Result) -> bool:
    return BETWEEN_CHOICES in result.variant


def _stopped_short(result: Result) -> list[FoldResult]:
    return [
        fold_result for fold_result in result.fold_results if not fold_result.arrays.get("converged", True)
    ]


def is_unconverged(result: Result) -> bool:
    """One fold is enough, since every fold enters the mean."""
    return bool(_stopped_short(result))


def unconverged_gap(result: Result) -> float:
    """The largest gap of the unconverged folds; NaN if there are none, or the solver proves no gap."""
    gaps = [float(fold_result.arrays.get("gap", math.nan)) for fold_result in _stopped_short(result)]
    return max(filter(math.isfinite, gaps), default=math.nan)


def gap_mark(gap: float) -> str:
    """What stands beside an unconverged figure.

    >>> gap_mark(0.25), gap_mark(math.nan)
    ('unconverged, gap up to 25%', 'unconverged')
    """
    return UNCONVERGED if math.isnan(gap) else f"{UNCONVERGED}, gap up to {gap:.0%}"


def convergence_mark(result: Result) -> str:
    """Empty if every fold converged."""
    return gap_mark(unconverged_gap(result)) if is_unconverged(result) else ""


def marked_label(result: Result) -> str:
    """For titles and legends, which have no room for the gap."""
    return f"{result.label}, {UNCONVERGED}" if is_unconverged(result) else result.label
