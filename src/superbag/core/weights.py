"""How much each bag and each class counts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import ClassTargets, find_class

ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float] | None


def check_weights(sample_weight: Any, n_bags: int) -> Array:
    """A finite, non-negative weight per bag; ones for None."""
    if sample_weight is None:
        return np.ones(n_bags)
    try:
        weights = np.array(sample_weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}") from error
    if weights.ndim == 0:
        weights = np.full(n_bags, weights)
    if weights.shape != (n_bags,):
        raise InputError(
            f"sample_weight needs one number for each of {n_bags} bags; got the shape {weights.shape}."
        )
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        bag = wrong.argmax()
        raise InputError(
            f"The weight of bag {bag} is {weights[bag]}; a weight must be finite and at least 0."
        )
    if not weights.any():
        raise InputError("Every bag has the weight 0.")
    return weights


def with_mean_one(weights: Array) -> Array:
    """Only ratios matter, so that penalties mean the same at any scale. Equal weights become exactly 1."""
    relative = weights / weights.max()
    return relative / relative.mean()


def class_weights(class_weight: ClassWeight, targets: ClassTargets, weights: Array) -> Array:
    """(K,): the factor on the bags of each class; for a label matrix, on having a label over lacking it.

    >>> class_weights("balanced", ClassTargets(np.array([0, 0, 0, 1])), np.ones(4)).round(2).tolist()
    [0.67, 2.0]
    """
    factors = np.ones(len(targets.classes))
    if class_weight == "balanced":
        having, lacking = weights @ targets.values, weights @ (targets.truth == 0)
        if not targets.is_matrix:
            return weights.sum() / (len(having) * having)
        return np.divide(lacking, having, out=factors, where=(having > 0) & (lacking > 0))
    if isinstance(class_weight, Mapping):
        for key, factor in class_weight.items():
            factors[_position(key, targets)] = factor
    return factors


def by_class(class_weight: Any, targets: ClassTargets) -> Any:
    """``class_weight`` with the classes themselves as its keys, where it had their names."""
    if not isinstance(class_weight, Mapping):
        return class_weight
    classes = targets.classes.tolist()
    return {classes[_position(key, targets)]: factor for key, factor in class_weight.items()}


def _position(key: Any, targets: ClassTargets) -> int:
    if (position := find_class(key, targets.classes, targets.class_names)) is None:
        raise InputError(f"class_weight= names {key!r}, but the classes are {listed(targets.class_names)}.")
    return position
