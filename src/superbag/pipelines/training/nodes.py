"""Cross-validating each method in an MLflow run."""

from __future__ import annotations

from dataclasses import replace

from superbag.estimators.foreign import parameters_of
from superbag.estimators.registry import NO_VARIANT, find_method
from superbag.experiment.cross_validation import SKIPPED, CrossValidation, Result, build_estimator, fold_scale
from superbag.experiment.folds import Study
from superbag.experiment.store import OutcomeStore
from superbag.pipelines.contents import PIPELINES
from superbag.pipelines.run import Absent, Run
from superbag.tracking import runs


def train(dataset: str, method: str, variant: str, run: Run, study: Study | Absent) -> list[Result]:
    """Cross-validate one method in its own MLflow run; nothing, if it is not selected."""
    protocol, result = run.protocols.get(dataset), Result(dataset, method, variant)
    if protocol is None or (method, variant) not in protocol.selection(dataset):
        return []
    if isinstance(study, Absent):
        return [replace(result, status=SKIPPED, reason=study.reason)]
    if reason := find_method(method).why_unavailable:
        return [replace(result, status=SKIPPED, reason=reason)]
    configuration = run.configuration
    estimator = build_estimator(result, protocol, study, configuration.seed)
    if protocol.class_weight is not None and "class_weight" not in parameters_of(estimator):
        result = replace(result, reason="It has no parameter class_weight, so it was fitted without.")
    store = OutcomeStore(run.folder / "data" / "07_model_output")
    cross_validate = CrossValidation(run.workers, configuration.time_budget, store, configuration.resume)
    identity = {"dataset": dataset, "method": method, "variant": variant}
    settings = {"scale": protocol.scale, "folds": len(study.splits), "seed": configuration.seed}
    options = {f"data.{name}": value for name, value in protocol.options.items()}
    name = result.label if len(PIPELINES[run.pipeline]) == 1 else f"{result.label} on {dataset}"
    with runs.tracked_run(
        run.tracking_uri, run.experiment, name, {**identity, "group": run.group}
    ) as tracked:
        tracked.describe(settings | options | parameters_of(estimator) | identity, dataset, study.data)
        result = cross_validate(result, estimator, study, fold_scale(method, protocol))
        tracked.record(result)
    return [result]


def train_plug_ins(dataset: str, run: Run, study: Study | Absent) -> list[Result]:
    """One node serves all the methods that are not ours: parameters can name them, but cannot add nodes."""
    names = run.protocols[dataset].plug_ins if dataset in run.protocols else []
    return [result for name in names for result in train(dataset, name, NO_VARIANT, run, study)]
