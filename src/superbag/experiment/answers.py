"""Any estimator's answers, checked and put in the one form that is scored."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.files import listed
from superbag.core.targets import ClassTargets
from superbag.estimators.calibrated import CalibratedClassifier
from superbag.estimators.regression.base import BagRegressor

_ROUNDING = 1e-6


class BadAnswer(Exception):
    """An estimator's output cannot be scored."""


def predicted_flags(labels: Any, targets: ClassTargets, n_bags: int) -> Array:
    """The output of ``predict`` as a boolean row per bag, over the training classes."""
    predicted = np.asarray(labels)
    _check_shape("predict", predicted, (n_bags, *targets.labels.shape[1:]))
    allowed = np.array([0, 1]) if targets.is_matrix else targets.classes
    matches = predicted.astype(object)[..., None] == allowed.astype(object)
    if (unknown := ~matches.any(axis=-1)).any():
        raise BadAnswer(f"predict gave {listed(predicted[unknown][:1])}; expected {listed(allowed)}.")
    return matches[..., 1] if targets.is_matrix else matches


def measured_answers(model: Any, bags: Any, predictions: Any, targets: ContinuousTargets) -> dict[str, Array]:
    """A regressor's (N, K) ``values``, and their (N, K, 2) ``intervals`` if it gives any."""
    shape = (len(bags), *targets.labels.shape[1:])
    answers: dict[str, Array] = {"values": _finite("predict", predictions, shape).reshape(len(bags), -1)}
    if isinstance(model, BagRegressor):
        answers["intervals"] = model._intervals(answers["values"])  # spares a pass over the bags
    elif hasattr(model, "predict_interval"):
        intervals = _finite("predict_interval", model.predict_interval(bags), (*shape, 2))
        answers["intervals"] = intervals.reshape(len(bags), -1, 2)
    return answers


def _finite(method: str, answer: Any, shape: tuple[int, ...]) -> Array:
    values = np.asarray(answer, dtype=float)
    _check_shape(method, values, shape)
    if not np.isfinite(values).all():
        raise BadAnswer(f"{method} gave NaN or infinity.")
    return values


def decision_scores(model: Any, bags: Any, targets: ClassTargets) -> Array:
    """(N, K) scores of the sorted training classes; of two classes (N,), positive for the second."""
    method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    scores = _answer_of(method, model, bags, targets)
    scores = scores[:, 1] - scores[:, 0] if _is_binary(targets) else scores
    if (undefined := np.isnan(scores).reshape(len(bags), -1).any(axis=1)).any():
        raise BadAnswer(f"{method} gave NaN for {undefined.sum()} of {len(bags)} test bags.")
    return scores


def class_probabilities(model: Any, bags: Any, targets: ClassTargets, decision: Array) -> Array | None:
    """(N, K) probabilities of the sorted training classes, if the estimator has any."""
    if not hasattr(model, "predict_proba"):
        return None
    if getattr(type(model), "predict_proba", None) is CalibratedClassifier.predict_proba:
        return model._probabilities(decision)  # spares a pass over the bags
    try:
        probabilities = _answer_of("predict_proba", model, bags, targets)
        if not ((probabilities >= 0) & (probabilities <= 1 + _ROUNDING)).all():
            raise BadAnswer("predict_proba gave values outside 0 to 1.")
    except Exception as error:  # its scores and decisions still count
        warnings.warn(f"Its probabilities are left out. {error}", stacklevel=1)
        return None
    return probabilities


def _answer_of(method: str, model: Any, bags: Any, targets: ClassTargets) -> Array:
    """(N, K), with a column per sorted training class."""
    answer = getattr(model, method)(bags)
    if targets.is_matrix and isinstance(answer, list) and np.ndim(answer[0]) == 2:
        answer = _second_columns(answer, model)
    values = np.asarray(answer, dtype=float)
    if _is_binary(targets) and values.shape in ((len(bags),), (len(bags), 1)):
        first = 1 - values if method == "predict_proba" else np.zeros(len(bags))
        values = np.column_stack([first, values])
    _check_shape(method, values, (len(bags), len(targets.classes)))
    return values if targets.is_matrix else values[:, _sorted_columns(model, targets)]


def _is_binary(targets: ClassTargets) -> bool:
    return len(targets.classes) == 2 and not targets.is_matrix


def _second_columns(tables: list[Array], model: Any) -> Array:
    """scikit-learn gives a table of probabilities per label, of one column if the label never varied."""
    columns = [
        table[:, 1] if table.shape[1] > 1 else table[:, 0] * model.classes_[label][0]
        for label, table in enumerate(tables)
    ]
    return np.column_stack(columns)


def _sorted_columns(model: Any, targets: ClassTargets) -> list[int]:
    """An estimator's columns follow its ``classes_``, which need not be sorted."""
    wanted = targets.classes.tolist()
    theirs = np.asarray(getattr(model, "classes_", wanted)).tolist()
    if set(theirs) != set(wanted):
        raise BadAnswer(f"classes_ is {listed(theirs)}; expected {listed(wanted)}.")
    return [theirs.index(label) for label in wanted]


def _check_shape(method: str, answer: Array, expected: tuple[int, ...]) -> None:
    if answer.shape != expected:
        raise BadAnswer(f"{method} gave the shape {answer.shape}; expected {expected}.")
