"""Which bags of a test set can be scored, and their truth in the model's terms."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import class_key, flag
from superbag.core.targets import NOT, ClassTargets, Targets
from superbag.estimators.model import BagModel
from superbag.readers.labels import NUMBERING, renumbered
from superbag.tasks import CLASSIFICATION, targets_of
from superbag.tasks.classification import Multilabel


def without_seen(model: BagModel, data: BagData, *, has_ids: bool = True, keep_seen: bool = False) -> BagData:
    """The bags that were not in training, by their instances, their group and their id."""
    reasons, findings = np.full(len(data.bags), "", object), []
    for reason, described, called, is_seen in _ways_of_being_seen(model, data, has_ids=has_ids):
        if (is_new_finding := is_seen & (reasons == "")).any():
            reasons[is_new_finding] = reason
            names = listed(dict.fromkeys(called[is_new_finding]), 5)
            findings.append(f"{is_new_finding.sum():,} of {len(reasons):,} bags {described}: {names}.")
    if not findings:
        return data
    finding, is_seen = " ".join(findings), reasons != ""
    if keep_seen:
        warnings.warn(f"{finding} They are scored as you asked, which flatters the figures.", stacklevel=1)
        return data
    advice = "To score them anyway, as when only the names are alike, give keep_seen=."
    if is_seen.all():
        raise InputError(f"{finding} That leaves no bag to score. {advice}")
    warnings.warn(f"{finding} They are left out. {advice}", stacklevel=1)
    left_out = data.left_out | dict(zip(data.bag_ids[is_seen].tolist(), reasons[is_seen], strict=True))
    return replace(data.subset(~is_seen), left_out=left_out)


def _ways_of_being_seen(
    model: BagModel, data: BagData, *, has_ids: bool
) -> Iterator[tuple[str, str, Array, Array]]:
    """What to say of one bag and of several, the names to list, and a mask of the bags."""
    record, names = model.training_record_, model.training_names_
    if record is not None:
        is_copy = record.has_seen(model.batches(data.bags))
        yield "It, or nearly the same, was in training.", "were also in training", data.bag_ids, is_copy
    if names is None:
        return
    if (groups := data.groups) is not None:
        yield (
            "Its group was in training.",
            "are of groups that were also in training",
            groups,
            names.has_groups(groups),
        )
    # An older model has no record, and so nothing but the ids to go by.
    if has_ids and (record is None or not names.are_numbered_like(data.bag_ids)):
        is_namesake = names.has_ids(data.bag_ids)
        yield "Its id was in training.", "have ids that were also in training", data.bag_ids, is_namesake


def with_truth(model: BagModel, data: BagData, *, skip_bad: bool) -> tuple[BagData, Array, Array]:
    """The bags that can be scored, their truth in the model's columns, and a mask of the columns to score."""
    task = model.task_
    targets: Targets = _class_targets(model, data) if model.task_name == CLASSIFICATION else targets_of(data)
    truth, is_scored = task.align(targets, are_listed=data.labels_are_listed)
    if (is_known := task.is_scorable(truth)).all():
        return data, truth, is_scored
    assert isinstance(targets, ClassTargets)
    unknown = np.array(targets.class_names)[targets.values[~is_known].any(axis=0)]
    finding = (
        f"{(~is_known).sum():,} bags, such as {listed(data.bag_ids[~is_known], 3)}, have the class "
        f"{listed(unknown) or 'of none'}, but the model knows only {listed(task.names)}."
    )
    if not skip_bad:
        raise InputError(
            f"{finding} Spell the labels as in training, or leave these bags out (--skip-bad does)."
        )
    warnings.warn(f"{finding} They are left out.", stacklevel=1)
    left_out = data.left_out | dict.fromkeys(data.bag_ids[~is_known].tolist(), "The model lacks its class.")
    return replace(data.subset(is_known), left_out=left_out), truth[is_known], is_scored


def _class_targets(model: BagModel, data: BagData) -> ClassTargets:
    """The data's labels, in the form and the numbering that the model's training labels had."""
    assert data.y is not None
    y, own, is_multilabel = data.y, model.class_names_, isinstance(model.task_, Multilabel)
    lone_label = next((name for name in own if {name, NOT + name} == set(own)), None)
    if y.ndim == 2 and lone_label is not None and not is_multilabel:
        is_it = [class_key(name) == class_key(lone_label) for name in data.label_names or ()]
        if any(is_it) or data.labels_are_listed:
            return ClassTargets(np.where(y[:, is_it].any(axis=1), lone_label, NOT + lone_label))
    if y.ndim == 2:
        return ClassTargets(y, data.label_names)
    columns = data.label_names or data.recipe.get("columns", {}).get("label_columns", ())
    if is_multilabel and len(columns) == 1 and columns[0] in own:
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
