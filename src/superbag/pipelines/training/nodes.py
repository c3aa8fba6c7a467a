"""Each method's out-of-fold predictions. Nothing is scored here."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.lazy_bags import LazyBags
from superbag.core.targets import ClassTargets
from superbag.estimators.bag_estimator import CLINICAL_METHODS, BagEstimator, check_can_hold, takes_covariates
from superbag.estimators.registry import NO_VARIANT, WITH_BOTH, find_method
from superbag.estimators.third_party import parameters_of
from superbag.experiment.cross_validation import (
    COVARIATES_ALONE,
    SKIPPED,
    WITH_COVARIATES,
    Result,
    Runner,
    build_estimator,
    can_judge_instances,
    cross_validate,
    fold_scale,
)
from superbag.experiment.fold_cache import FoldCache
from superbag.experiment.folds import Split, TrainingFolds, repeat_numbers
from superbag.experiment.leaderboard import CHANCE
from superbag.experiment.progress import COUNTED, STORED
from superbag.experiment.protocol import Protocol
from superbag.experiment.provenance import without_secrets
from superbag.experiment.stage_files import Absent
from superbag.experiment.workers import Workers
from superbag.pipelines.catalog_datasets import NOTHING, Nothing
from superbag.pipelines.configuration import PROTOCOL_LAYERS, Configuration
from superbag.pipelines.namespace import Namespace
from superbag.pipelines.registry import READINGS
from superbag.reproduction.readings import CHOICES, chosen_by_inner_folds, read_as, readings_of
from superbag.tasks import CLASSIFICATION, targets_of
from superbag.tracking.tracker import Tracker

FOLD_CACHE = Path("data", "07_model_output")
_COPIES_IN_A_FIT = 3  # of the bags: the list that a method gets, its one array, and that sorted
# Under ThreadRunner. A method uses all the cores, and its warnings and times must stay its own.
_ONE_AT_A_TIME = threading.Lock()


def train(
    namespace: Namespace,
    method: str,
    variant: str,
    *,
    data: BagData | Absent | Nothing,
    super_bags: TrainingFolds,
    tracker: Tracker,
    **parameters: Any,
) -> list[Result] | Nothing:
    """Fit one method on every fold, in an MLflow run of its own; ``NOTHING``, if it is not selected.

    In the pipeline ``readings``, a method as printed is the inner folds' choice, and its readings follow it.
    """
    settings = Configuration.model_validate(parameters)
    selection = settings.protocol_for(namespace.pipeline, namespace.dataset).selection()
    if data is NOTHING or (method, variant) not in selection:
        return NOTHING
    with tracker.journal.about(namespace.job(method, variant)).to_its_end():
        return _train(namespace, method, variant, data, super_bags, tracker, settings)


def fits_per_fold(namespace: Namespace, method: str, variant: str) -> int:
    return len(readings_of(method)) if _has_readings(namespace, variant) else 1


def _has_readings(namespace: Namespace, variant: str) -> bool:
    return namespace.pipeline == READINGS and variant == "paper"


def _train(
    namespace: Namespace,
    method: str,
    variant: str,
    data: BagData | Absent,
    super_bags: TrainingFolds,
    tracker: Tracker,
    settings: Configuration,
) -> list[Result]:
    protocol = settings.protocol_for(namespace.pipeline, namespace.dataset)
    result = Result(namespace.dataset, method, variant)
    task = CLASSIFICATION if isinstance(data, Absent) else data.task
    if (method, variant) not in protocol.selection(task):
        return []
    if isinstance(data, Absent):
        return [replace(result, status=SKIPPED, reason=data.reason)]
    if reason := find_method(method).why_unavailable:
        return [replace(result, status=SKIPPED, reason=reason)]
    workers = Workers(settings.n_jobs, settings.cluster)
    estimator = build_estimator(result, protocol, data, settings.seed)
    if reason := _why_unable(estimator, data) or _why_too_large(estimator, data, super_bags.splits, workers):
        return [replace(result, status=SKIPPED, reason=reason)]
    runner = Runner(
        workers,
        settings.time_budget,
        FoldCache(FOLD_CACHE.absolute()),
        settings.resume,
        can_judge_instances(data),
        tracker.journal.about(namespace.job(method, variant)),
    )
    with _ONE_AT_A_TIME:
        is_first = not super_bags.scales
        folds = super_bags.scaled(data, fold_scale(method, protocol))
        if is_first:
            _note_work_ahead(namespace, protocol, data, super_bags, runner, settings.seed)
        if protocol.class_weight is not None and "class_weight" not in parameters_of(estimator):
            result = replace(result, reason="It has no parameter class_weight, so it was fitted without.")
        read_options = tracker.read_options.get(namespace.dataset, {})
        shown = _shown_protocol(protocol, data, super_bags.splits, read_options, settings.seed)
        shown |= parameters_of(estimator) | {
            "dataset": namespace.dataset,
            "method": method,
            "variant": variant,
        }
        if is_read := _has_readings(namespace, variant):
            shown = {name: value for name, value in shown.items() if name not in CHOICES}
        with tracker.method_run(result, one_of_several_sets=namespace.is_one_of_several) as run:
            as_text = {name: str(value) for name, value in without_secrets(shown).items()}
            result = replace(result, run_id=run.run_id, parameters=as_text)
            run.describe(result.parameters, namespace.dataset, data)
            if is_read:
                readings = _train_readings(result, estimator, data, super_bags, runner)
                result = chosen_by_inner_folds(result, readings)
            else:
                of_bags = [fold.without_covariates for fold in folds]
                readings, result = [], cross_validate(result, estimator, of_bags, runner)
            run.record(result)
        adjusted = []
        for own, own_estimator in _with_covariates(result, estimator, protocol, data, settings.seed):
            with tracker.method_run(own, one_of_several_sets=namespace.is_one_of_several) as run:
                own = replace(own, run_id=run.run_id)
                run.describe(own.parameters, namespace.dataset, data)
                adjusted.append(cross_validate(own, own_estimator, folds, runner))
                run.record(adjusted[-1])
    return [result, *adjusted, *readings]


def _further_fits(method: str, protocol: Protocol, data: BagData) -> list[tuple[str, str]]:
    """Methods and variants: this one with the covariates and, after the first such method, those alone."""
    able = [name for name, _ in protocol.selection(data.task) if name in WITH_BOTH]
    if data.covariates is None or method not in able:
        return []
    alone = [(COVARIATES_ALONE, NO_VARIANT)] if method == able[0] else []
    return [(method, WITH_COVARIATES), *alone]


def _with_covariates(
    result: Result, estimator: Any, protocol: Protocol, data: BagData, seed: int
) -> Iterator[tuple[Result, Any]]:
    """Each of the ``_further_fits`` as an empty result, with its estimator."""
    of_run = {name: text for name, text in result.parameters.items() if name not in parameters_of(estimator)}
    for method, variant in _further_fits(result.method, protocol, data):
        own = estimator
        if method == COVARIATES_ALONE:
            own = build_estimator(Result(result.dataset, CHANCE, NO_VARIANT), protocol, data, seed)
        shown = of_run | {name: str(value) for name, value in parameters_of(own).items()}
        shown |= {"method": method, "variant": variant}
        yield Result(result.dataset, method, variant, parameters=shown), own


def _why_unable(estimator: Any, data: BagData) -> str | None:
    """A plug-in is given the gaps, and may know what to do with them."""
    has_gaps = isinstance(targets := targets_of(data), ClassTargets) and targets.has_gaps
    if has_gaps and isinstance(estimator, BagEstimator) and not takes_covariates(estimator):
        return f"It needs every label of every bag. Only {CLINICAL_METHODS} learn from a matrix with gaps."
    return None


def _why_too_large(estimator: Any, data: BagData, splits: list[Split], workers: Workers) -> str | None:
    """What keeps a method from loading bags that are on disk. A remote worker judges its own memory."""
    if not isinstance(data.bags, LazyBags):
        return None
    largest = max((data.bags[split.train] for split in splits), key=lambda bags: bags.n_values)
    at_once = min(workers.cores, len(splits)) if workers.cluster in (None, "local") else 0
    try:
        check_can_hold(estimator, largest, _COPIES_IN_A_FIT * at_once)
    except InputError as error:
        return str(error)
    return None


def _shown_protocol(
    protocol: Protocol, data: BagData, splits: list[Split], read_options: Mapping[str, Any], seed: int
) -> dict[str, Any]:
    """The folds are counted, since a file of folds or an official split overrides the protocol's."""
    repeats = repeat_numbers(splits)
    shown: dict[str, Any] = {"scale": protocol.scale, "seed": seed}
    shown |= {"folds": repeats.count(0), "repeats": repeats[-1] + 1}
    shown |= {"data.source": data.source} if data.source else {}
    return shown | {f"data.{name}": value for name, value in {**protocol.options, **read_options}.items()}


def _note_work_ahead(
    namespace: Namespace,
    protocol: Protocol,
    data: BagData,
    super_bags: TrainingFolds,
    runner: Runner,
    seed: int,
) -> None:
    """Tell the progress bar how many folds each method has on this data set, and how many are stored."""
    possible = protocol.selection(data.task)
    for method, variant in protocol.selection():
        journal = runner.journal.about(namespace.job(method, variant))
        will_run = (method, variant) in possible and not find_method(method).why_unavailable
        n_fits = fits_per_fold(namespace, method, variant) if will_run else 0
        n_fits += len(_further_fits(method, protocol, data))
        journal.note(COUNTED, len(super_bags.splits) * n_fits)
        # Folds are not scaled in another way just to look.
        if will_run and (scale := fold_scale(method, protocol)) in super_bags.scales:
            with suppress(InputError):  # the method's own node reports it
                estimator = build_estimator(Result(namespace.dataset, method, variant), protocol, data, seed)
                journal.note(
                    STORED,
                    runner.count_stored(
                        estimator, (fold.without_covariates for fold in super_bags.scaled(data, scale))
                    ),
                )


def _train_readings(
    result: Result,
    estimator: Any,
    data: BagData,
    super_bags: TrainingFolds,
    runner: Runner,
) -> list[Result]:
    # Scoring every instance under every reading would take longer than the fits.
    runner = replace(runner, scores_instances=False)
    return [
        cross_validate(
            Result(result.dataset, result.method, reading.label),
            read_as(estimator, reading),
            super_bags.scaled(data, reading.scale),
            runner,
        )
        for reading in readings_of(result.method)
    ]


def train_plug_ins(namespace: Namespace, **inputs: Any) -> list[Result] | Nothing:
    """One node serves all the methods that are not ours: parameters can name them, but cannot add nodes."""
    names = namespace.protocol({name: inputs[name] for name in PROTOCOL_LAYERS}).plug_ins
    if inputs["data"] is NOTHING or not names:
        return NOTHING
    return _joined(train(namespace, name, NO_VARIANT, **inputs) for name in names)


def gather_predictions(
    namespace: Namespace, only: Any, *trained: list[Result] | Nothing
) -> list[Result] | Nothing:
    """Put the predictions of all selected methods together."""
    return _joined(trained) if namespace.takes_part(only) else NOTHING


def _joined(trained: Iterable[list[Result] | Nothing]) -> list[Result]:
    return [result for results in trained if results is not NOTHING for result in results]
