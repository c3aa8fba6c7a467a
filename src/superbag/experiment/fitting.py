"""One method on one fold: the unit of work that is sent to a worker, timed, and stored."""

from __future__ import annotations

import json
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.shared_work import BagList
from superbag.core.targets import ClassTargets, find_class
from superbag.estimators.class_to_bag.isd import ISD
from superbag.estimators.class_to_bag.m3i import M3I
from superbag.estimators.networks.network_estimator import NetworkEstimator
from superbag.estimators.third_party import parameters_of
from superbag.experiment.answers import (
    class_probabilities,
    decision_scores,
    measured_answers,
    predicted_flags,
)
from superbag.experiment.code_record import code_that_ran
from superbag.experiment.folds import Fold
from superbag.experiment.stopwatch import working_seconds


class OverBudget(Exception):
    """A fold took longer than its time budget."""


@dataclass(frozen=True, eq=False)
class FoldResult:
    """What a fitted method said about a fold's test bags.

    Attributes
    ----------
    arrays : dict
        ``decision``; ``predicted``, a boolean row per bag over the training classes; and where they exist
        ``probabilities``, ``objective_trace``, ``gap`` and ``converged`` (of a solver), ``inner_error``,
        ``instance_scores`` (test instances) and ``significance`` (training instances). Of a regression,
        ``values``, and ``intervals`` where they exist.
    code : dict
        Digests of the code that ran.
    reused_work : bool
        Whether ``fit_seconds`` leaves out steps that another method had done on this fold.
    """

    arrays: dict[str, Array]
    chosen: dict[str, Any]
    fit_seconds: float
    predict_seconds: float
    warnings: list[str]
    code: dict[str, str] = field(default_factory=dict)
    reused_work: bool = False


def fit_fold(estimator: Any, fold: Fold, *, explain: bool, time_budget: float | None) -> FoldResult:
    """Fit a copy of any scikit-learn-style estimator, ours or not, and ask it about the test bags."""
    model, targets = clone(estimator, safe=False), fold.targets
    code_that_ran(model)  # notes the files as they are now, in case one is edited during the fit
    if isinstance(targets, ClassTargets):
        forget_absent_classes(model, targets)
    _import_libraries_of(model)
    train, test = BagList(fold.train.bags, fold.shared), BagList(fold.test, fold.shared)
    done_before = {*fold.shared.results, *fold.shared.tables}
    fold.shared.asked_for.clear()
    with warnings.catch_warnings(record=True) as caught, _limit(time_budget):
        warnings.simplefilter("always")
        metadata = _metadata_for(model, fold)
        started = working_seconds()
        model.fit(train, targets.labels.copy(), **metadata)
        fitted = working_seconds()
        labels = model.predict(test)
        finished = working_seconds()
        arrays = _answers(model, fold, labels)
    reused_work = not done_before.isdisjoint(fold.shared.asked_for)
    if hasattr(model, "objective_trace_"):
        arrays["objective_trace"] = np.asarray(model.objective_trace_, dtype=float)
    arrays |= _convergence(model)
    if hasattr(model, "inner_error_"):
        arrays["inner_error"] = np.array(model.inner_error_)
    if explain and hasattr(model, "instance_scores"):
        arrays["instance_scores"] = np.concatenate(model.instance_scores(BagList(fold.test, fold.shared)))
        if hasattr(model, "significance_"):
            arrays["significance"] = np.asarray(model.significance_, dtype=np.float32)
    messages = list(dict.fromkeys(str(warning.message) for warning in caught))
    chosen = json.loads(json.dumps(getattr(model, "best_params_", {}), default=_plain))
    seconds = fitted - started, finished - fitted
    return FoldResult(arrays, chosen, *seconds, messages, code_that_ran(model), reused_work)


def _import_libraries_of(model: Any) -> None:
    """A fit imports these only when it needs them, which would add seconds to the first fold's time."""
    if isinstance(model, M3I | ISD) and model.solver == "cvxpy":
        import_module("superbag.solvers.convex")
    if isinstance(model, NetworkEstimator):
        with suppress(ImportError):  # the fit says what to install
            torch = import_module("torch")
            torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports as much again


def _convergence(model: Any) -> dict[str, Array]:
    """Calibrated M3I stops early on purpose, and so has neither a gap nor a verdict."""
    if isinstance(model, M3I) and np.isfinite(model.gap_):
        return {"gap": np.array(model.gap_), "converged": np.array(model.converged_)}
    if isinstance(model, ISD):
        return {"converged": np.array(model.converged_)}
    return {}


def _answers(model: Any, fold: Fold, labels: Any) -> dict[str, Array]:
    """``labels`` are from ``predict``. Each call gets bags of its own, since it may write to them."""
    targets = fold.targets
    if isinstance(targets, ContinuousTargets):
        return measured_answers(model, BagList(fold.test, fold.shared), labels, targets)
    decision = decision_scores(model, BagList(fold.test, fold.shared), targets)
    probabilities = class_probabilities(model, BagList(fold.test, fold.shared), targets, decision)
    arrays = {"decision": decision, "predicted": predicted_flags(labels, targets, len(fold.test))}
    return arrays if probabilities is None else arrays | {"probabilities": probabilities}


def forget_absent_classes(model: Any, targets: ClassTargets) -> None:
    """A fold may lack a rare class that ``class_weight`` rightly names."""
    if isinstance(weights := parameters_of(model).get("class_weight"), Mapping):
        present = [
            key for key in weights if find_class(key, targets.classes, targets.class_names) is not None
        ]
        model.set_params(class_weight={key: weights[key] for key in present})


def _metadata_for(model: Any, fold: Fold) -> dict[str, Array]:
    """The fold's groups and weights, as far as the estimator's ``fit`` takes them."""
    metadata = {}
    for name, values in {"groups": fold.train.groups, "sample_weight": fold.train.sample_weight}.items():
        if values is not None and has_fit_parameter(model, name):
            metadata[name] = values.copy()
        elif values is not None:
            warnings.warn(f"Its fit takes no {name}, so it was fitted without.", stacklevel=1)
    return metadata


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else repr(value)


@contextmanager
def _limit(seconds: float | None) -> Iterator[None]:
    """Interrupt the work when its time is up. Where no alarm can be set, fail it when it ends."""
    if seconds is None:
        yield
        return

    def give_up(*_: Any) -> None:
        raise OverBudget(f"a fold passed the time budget of {seconds:g} s")

    deadline = time.perf_counter() + seconds
    if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
        previous = signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
    else:
        yield
    if time.perf_counter() > deadline:
        give_up()
