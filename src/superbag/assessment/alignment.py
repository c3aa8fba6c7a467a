"""A test set's labels in the terms of a model: its classes, in its order."""

from __future__ import annotations

import warnings

import numpy as np

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import ClassTargets
from superbag.estimators.model import BagModel
from superbag.readers.label_spellings import class_key, flag


def aligned_truth(model: BagModel, targets: ClassTargets) -> Array:
    """(N, K) flags of the model's classes. A row is empty if the model lacks the bag's class."""
    own, given = model.class_names_, targets.class_names
    if targets.is_matrix and model._is_multilabel and (targets.names is None or model.label_names_ is None):
        if len(given) != len(own):
            raise InputError(
                f"The bags have {len(given)} labels, but the model has {len(own)}, and names are lacking."
            )
        return targets.values
    positions = [_position(name, own, given) for name in given]
    if all(position is None for position in positions):
        raise InputError(
            f"The labels {listed(given)} are none of the model's classes, {listed(own)}. "
            "Spell them as in training."
        )
    truth = np.zeros((len(targets.labels), len(own)), bool)
    for column, position in zip(targets.values.T, positions, strict=True):
        if position is not None:
            truth[:, position] |= column
    if model._is_multilabel:
        _warn_of_unmatched_labels(own, given, positions)
    elif (truth.sum(axis=1) > 1).any():
        raise InputError("Some bags have several labels, but the model gives each bag one class.")
    return truth


def _position(name: str, own: list[str], given: list[str]) -> int | None:
    """By the name; else in another case or spacing; else as 1.0, True and yes are all 1."""
    are_flags = all(flag(each) is not None for each in (*own, *given))
    # A model of 0 and 1 may meet -1 and 1; but beside 0, -1 is a class of its own.
    are_flags &= len(set(map(flag, given))) == len(given)
    for key in (str, class_key, _as_number, *([flag] if are_flags else [])):
        if len(found := [k for k, known in enumerate(own) if key(known) == key(name)]) == 1:
            return found[0]
    return None


def _as_number(name: str) -> float | str:
    try:
        return float(name)
    except ValueError:
        return name


def _warn_of_unmatched_labels(own: list[str], given: list[str], positions: list[int | None]) -> None:
    if unknown := [name for name, position in zip(given, positions, strict=True) if position is None]:
        warnings.warn(
            f"The model does not know the labels {listed(unknown)}. They are not scored.", stacklevel=4
        )
    if absent := [name for k, name in enumerate(own) if k not in positions]:
        warnings.warn(
            f"The data does not mention the labels {listed(absent)}, so no bag counts as having them.",
            stacklevel=4,
        )
