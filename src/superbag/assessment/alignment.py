"""A test set's labels in the terms of a model: its classes, in its order."""

from __future__ import annotations

import warnings

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import NOT, ClassTargets
from superbag.estimators.model import BagModel
from superbag.readers.label_spellings import NUMBERING, class_key, flag, renumbered


def targets_for(model: BagModel, data: BagData) -> ClassTargets:
    """The data's labels, in the form and the numbering that the model's training labels had."""
    assert data.y is not None
    y, own = data.y, model.class_names_
    lone_label = next((name for name in own if {name, NOT + name} == set(own)), None)
    if y.ndim == 2 and lone_label is not None and not model._is_multilabel:
        is_it = [class_key(name) == class_key(lone_label) for name in data.label_names or ()]
        if any(is_it) or data.labels_are_listed:
            return ClassTargets(np.where(y[:, is_it].any(axis=1), lone_label, NOT + lone_label))
    if y.ndim == 2:
        return ClassTargets(y, data.label_names)
    columns = data.label_names or data.recipe.get("columns", {}).get("label_columns", ())
    if model._is_multilabel and len(columns) == 1 and columns[0] in own:
        flags = [flag(str(label)) for label in y]
        if None not in flags:  # one of its 0/1 columns is left
            return ClassTargets(np.array(flags)[:, None], tuple(columns))
    return ClassTargets(_numbered_as_in_training(model, data, y) if y.dtype.kind == "i" else y)


def _numbered_as_in_training(model: BagModel, data: BagData, y: Array) -> Array:
    """A MAT file's two classes are read as 0 and 1, whichever two they are."""
    if NUMBERING not in data.recipe and np.isin(y, (0, 1)).all():
        return y  # from elsewhere, 0 and 1 are the model's own
    pair = data.recipe.get(NUMBERING, {}).get("zero_and_one")
    as_written = y if pair is None else np.where(np.isin(y, (0, 1)), np.take(pair, y, mode="clip"), y)
    if NUMBERING in (recipe := model.recipe_ or {}):
        return renumbered(as_written, recipe[NUMBERING]["zero_and_one"])
    # Without a note, a model of 0 and 1 was trained on such a file too.
    return y if model.class_names_ == ["0", "1"] and not np.isin(as_written, (0, 1)).all() else as_written


def aligned_truth(model: BagModel, targets: ClassTargets, *, are_listed: bool) -> tuple[Array, Array]:
    """(N, K) flags of the model's classes, and a mask of those that the data tells of.

    A row is empty if the model lacks the bag's class. Where labels ``are_listed``, one that is never
    mentioned is one that no bag has.
    """
    own, given = model.class_names_, targets.class_names
    if targets.is_matrix and model._is_multilabel and (targets.names is None or model.label_names_ is None):
        if len(given) != len(own):
            raise InputError(
                f"The bags have {len(given)} labels, but the model has {len(own)}, and names are lacking."
            )
        return targets.values, np.ones(len(own), bool)
    positions = [_position(name, own, given) for name in given]
    if all(position is None for position in positions):
        raise InputError(
            f"The labels {listed(given)} are none of the model's classes, {listed(own)}. "
            "Spell them as in training."
        )
    truth, is_told = np.zeros((len(targets.labels), len(own)), bool), np.ones(len(own), bool)
    for column, position in zip(targets.values.T, positions, strict=True):
        if position is not None:
            truth[:, position] |= column
    if not model._is_multilabel:
        if (truth.sum(axis=1) > 1).any():
            raise InputError("Some bags have several labels, but the model gives each bag one class.")
        return truth, is_told
    if unknown := [name for name, position in zip(given, positions, strict=True) if position is None]:
        warnings.warn(
            f"The model does not know the labels {listed(unknown)}. They are not scored.", stacklevel=4
        )
    if absent := [k for k in range(len(own)) if k not in positions]:
        is_told[absent] = are_listed or not targets.is_matrix
        fate = "no bag counts as having them" if is_told.all() else "they are not scored"
        warnings.warn(
            f"The data does not mention the labels {listed(own[k] for k in absent)}, so {fate}.", stacklevel=4
        )
    return truth, is_told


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
