"""One method on one fold: the unit of work that is sent to a worker, timed, and stored."""

from __future__ import annotations

import json
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from superbag.core.bags import Array
from superbag.core.targets import ClassTargets, per_class
from superbag.estimators.bag_estimator import BagEstimator, as_keyword, streams
from superbag.estimators.class_to_bag.isd import ISD
from superbag.estimators.class_to_bag.m3i import M3I
from superbag.estimators.model import Refit
from superbag.estimators.networks.network_estimator import NetworkEstimator
from superbag.estimators.third_party import forget_absent_classes
from superbag.experiment.code_record import code_that_ran, third_party_modules
from superbag.experiment.folds import Fold
from superbag.experiment.stopwatch import working_seconds
from superbag.metrics.base import Predictions
from superbag.tasks import targets_of, task_of
from superbag.tasks.base import Task
from superbag.tasks.classification import Binary

# From an array's name in a file to its field of ``Predictions``.
_FIELDS = {
    "predicted": "values",
    "values": "values",
    "decision": "scores",
    "probabilities": "probabilities",
    "intervals": "intervals",
    "curves": "curves",
}


class OverBudget(Exception):
    """A fold took longer than its time budget."""


@dataclass(frozen=True, eq=False)
class FoldResult:
    """What a fitted method said about a fold's test bags.

    Attributes
    ----------
    arrays : dict
        The predictions as files hold them, for the classes that the fold's training bags had. Also, where
        they exist: ``objective_trace``, ``gap`` and ``converged`` (of a solver), ``inner_error``,
        ``instance_scores`` (test instances) and ``significance`` (training instances).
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

    @property
    def predictions(self) -> Predictions:
        given = {_FIELDS[name]: array for name, array in self.arrays.items() if name in _FIELDS}
        if "scores" in given:
            given["scores"] = per_class(given["scores"])
        return Predictions(**given)


def _as_stored(predictions: Predictions, task: Task) -> dict[str, Array]:
    names = {"values": "predicted" if predictions.values.dtype == bool else "values", "scores": "decision"}
    arrays = {names.get(name, name): array for name, array in predictions.arrays.items()}
    if isinstance(task, Binary):
        arrays["decision"] = arrays["decision"][:, 1]  # the first class's scores are their negatives
    return arrays


def fit_fold(estimator: Any, fold: Fold, *, scores_instances: bool, time_budget: float | None) -> FoldResult:
    """Fit a copy of any scikit-learn-style estimator, ours or not, and ask it about the test bags."""
    model, task = clone(estimator, safe=False), task_of(fold.train)
    code_that_ran(model)  # notes the files as they are now, in case one is edited during the fit
    if isinstance(targets := targets_of(fold.train), ClassTargets):
        forget_absent_classes(model, targets)
    _import_libraries_of(model)
    # Another's code may override any of the methods whose work predict_all does in one pass.
    is_ours = isinstance(model, Refit) or (isinstance(model, BagEstimator) and not third_party_modules(model))
    train, y = fold.training_input(lazily=streams(model))
    done_before = {*fold.shared.results, *fold.shared.tables}
    fold.shared.asked_for.clear()
    with warnings.catch_warnings(record=True) as caught, _limit(time_budget):
        warnings.simplefilter("always")
        metadata = _metadata_for(model, fold)
        started = working_seconds()
        model.fit(train, y, **metadata)
        fit_seconds = working_seconds() - started
        test = fold.test_input(lazily=is_ours)  # only now, as a fit needs the memory
        started = working_seconds()
        predicted = model.predict_all(test, fold.test_covariates) if is_ours else model.predict(test)
        predict_seconds = working_seconds() - started
        if not is_ours:
            predicted = task.predict(model, predicted, fold.test_input)
    task.check(predicted)
    arrays = _as_stored(predicted, task)
    reused_work = not done_before.isdisjoint(fold.shared.asked_for)
    if hasattr(model, "objective_trace_"):
        arrays["objective_trace"] = np.asarray(model.objective_trace_, dtype=float)
    arrays |= _convergence(model)
    if hasattr(model, "inner_error_"):
        arrays["inner_error"] = np.array(model.inner_error_)
    if scores_instances and hasattr(model, "instance_scores"):
        arrays["instance_scores"] = np.concatenate(model.instance_scores(fold.test_input(lazily=is_ours)))
        if hasattr(model, "significance_"):
            arrays["significance"] = np.asarray(model.significance_, dtype=np.float32)
    messages = list(dict.fromkeys(str(warning.message) for warning in caught))
    chosen = json.loads(json.dumps(getattr(model, "best_params_", {}), default=_plain))
    return FoldResult(
        arrays, chosen, fit_seconds, predict_seconds, messages, code_that_ran(model), reused_work
    )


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


def _metadata_for(model: Any, fold: Fold) -> dict[str, Any]:
    """The fold's covariates; and its groups and weights, as far as the estimator's ``fit`` takes them."""
    metadata: dict[str, Any] = as_keyword(fold.train.covariates)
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
