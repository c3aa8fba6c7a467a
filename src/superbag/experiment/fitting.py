"""One method on one fold: the unit of work that is sent to a worker, timed, and stored."""

from __future__ import annotations

import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from superbag.core.bags import Array
from superbag.estimators.base import BagClassifier
from superbag.estimators.explanation import Explainable
from superbag.experiment.folds import Fold


class OverBudget(Exception):
    """A fold took longer than its time budget."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a fitted method said about a fold's test bags.

    Attributes
    ----------
    arrays : dict
        ``decision``; ``predicted``, a boolean row per bag over the training classes; and where they exist
        ``objective_trace``, ``instance_scores`` (test instances) and ``significance`` (training instances).
    """

    arrays: dict[str, Array]
    chosen: dict[str, Any]
    fit_seconds: float
    predict_seconds: float
    warnings: list[str]


def fit_fold(estimator: BagClassifier, fold: Fold, *, explain: bool, time_budget: float | None) -> Outcome:
    model = clone(estimator)
    with warnings.catch_warnings(record=True) as caught, _limit(time_budget):
        warnings.simplefilter("always")
        started = time.perf_counter()
        model._fit_super_bags(fold.train)
        fitted = time.perf_counter()
        decision = model.decision_function(fold.test)
        labels = model._labels(decision)
        finished = time.perf_counter()
    arrays = {"decision": decision, "predicted": model._indicator(labels)}
    if hasattr(model, "objective_trace_"):
        arrays["objective_trace"] = np.asarray(model.objective_trace_, dtype=float)
    if explain and isinstance(model, Explainable):
        arrays["instance_scores"] = np.concatenate(model.instance_scores(fold.test))
        if hasattr(model, "significance_"):
            arrays["significance"] = model.significance_.astype(np.float32)
    messages = list(dict.fromkeys(str(warning.message) for warning in caught))
    return Outcome(arrays, model.best_params_, fitted - started, finished - fitted, messages)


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
