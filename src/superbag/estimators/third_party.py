"""Estimators that are not ours. A plain class with ``fit``, ``predict`` and a way to score is enough."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from superbag.core.errors import InputError
from superbag.core.targets import ClassTargets, find_class

SCORING_METHODS = ("decision_function", "predict_proba")


def parameters_of(estimator: Any) -> dict[str, Any]:
    """With those of the estimators inside it; none for a class without ``get_params``."""
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def build_third_party(
    name: str, source: Any, parameters: Mapping[str, Any], *, must_score: bool = True
) -> Any:
    """A new estimator from a class, a function that makes one, or an instance to copy."""
    is_instance = hasattr(source, "fit") and not inspect.isclass(source)
    own = {} if is_instance else {key: value for key, value in parameters.items() if "__" not in key}
    nested = {key: value for key, value in parameters.items() if key not in own}
    try:
        estimator = clone(source, safe=False) if is_instance else source(**own)
        if nested:
            estimator.set_params(**nested)
    except Exception as error:  # her constructor may raise anything
        raise InputError(f"{name}: It could not be built. {type(error).__name__}: {error}") from error
    lacking = [method for method in ("fit", "predict") if not hasattr(estimator, method)]
    # By its class too: scikit-learn hides some methods until an estimator is fitted.
    if must_score and not any(
        hasattr(owner, method) for owner in (estimator, type(estimator)) for method in SCORING_METHODS
    ):
        lacking.append(" or ".join(SCORING_METHODS))
    if lacking:
        raise InputError(f"{name} is no estimator: it lacks {', '.join(lacking)}.")
    return estimator


def forget_absent_classes(model: Any, targets: ClassTargets) -> None:
    """A fold may lack a rare class that ``class_weight`` rightly names."""
    if isinstance(weights := parameters_of(model).get("class_weight"), Mapping):
        present = [
            key for key in weights if find_class(key, targets.classes, targets.class_names) is not None
        ]
        model.set_params(class_weight={key: weights[key] for key in present})
