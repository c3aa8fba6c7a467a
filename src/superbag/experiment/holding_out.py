"""How a model does on bags that it has not seen: the figures that ``superbag train`` prints."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.targets import ClassTargets
from superbag.core.weights import check_weights
from superbag.estimators.model import BagModel
from superbag.experiment.answers import predicted_flags
from superbag.experiment.fitting import forget_absent_classes
from superbag.experiment.folds import Split, groups_of, split_bags

_ENOUGH_PER_CLASS = 200  # held-out bags; with these a recall is known to about 0.03, so more folds can wait


class HeldOut(NamedTuple):
    """``truth`` and ``predicted`` have a row of flags for each bag that a fold held out."""

    truth: Array
    predicted: Array
    n_folds: int  # 0 for the scores of the fit itself
    folds_run: int
    is_multilabel: bool
    names: list[str]

    @property
    def accuracy(self) -> float:
        return float((self.truth == self.predicted).all(axis=1).mean())

    @property
    def recalls(self) -> Array:
        """NaN for a class that no held-out bag has."""
        return _share(self.predicted, among=self.truth)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall. A label of a matrix is two classes: the bags that have it, and the rest."""
        if not self.is_multilabel:
            return float(np.nanmean(self.recalls))
        return float(np.nanmean([self.recalls, _share(~self.predicted, among=~self.truth)]))


def _share(flags: Array, among: Array) -> Array:
    counts = among.sum(axis=0)
    return np.divide((flags & among).sum(axis=0), counts, out=np.full(len(counts), np.nan), where=counts > 0)


def held_out_splits(data: BagData, folds: int) -> list[Split]:
    """At most so many folds, without the bags that have no weight."""
    n_folds = min(folds, groups_of(data, join_copies=True).count)
    if n_folds < 2:
        raise InputError("All bags are in one group.")
    splits = split_bags(replace(data, is_test=None), folds=n_folds, repeats=1, seed=0, join_copies=True)
    counts = check_weights(data.sample_weight, len(data.bags)) > 0
    return [Split(train[counts[train]], test[counts[test]]) for train, test in splits]


def hold_out(model: BagModel, data: BagData, folds: int) -> HeldOut:
    """Cross-validate the settings and the cut of a model that was fitted on ``data``."""
    assert data.y is not None
    targets = ClassTargets(data.y, data.label_names)
    splits = held_out_splits(data, folds)
    truth, predicted = [], []
    for train, test in splits:
        if not len(train) or targets[train].are_all_alike:
            raise InputError("A class has too few bags or groups to be both learned and held out.")
        truth.append(targets.values[test])
        predicted.append(_predict(model, data, train, test) if len(test) else truth[-1])
        if np.concatenate(truth).sum(axis=0).min() >= _ENOUGH_PER_CLASS:
            break
    return HeldOut(
        np.concatenate(truth),
        np.concatenate(predicted),
        len(splits),
        len(truth),
        targets.is_matrix,
        targets.class_names,
    )


def held_out_in_fit(model: BagModel, data: BagData) -> HeldOut | None:
    """The same without a further fit, from the held-out scores that calibrated the model, if it has any.

    Its learners were tuned and weighed on those scores, so the figures are somewhat flattering.
    """
    if (found := getattr(model[-1], "_held_out", None)) is None:
        return None
    assert data.y is not None
    (bags, logits), targets = found, ClassTargets(data.y, data.label_names)
    predicted = predicted_flags(model._labels(model[-1]._decision(logits)), ClassTargets(data.y), len(bags))
    return HeldOut(targets.values[bags], predicted, 0, 0, targets.is_matrix, targets.class_names)


def _predict(model: BagModel, data: BagData, train: Array, test: Array) -> Array:
    refitted = data.refitted(train)
    assert data.y is not None
    copy = clone(model)
    forget_absent_classes(copy[-1], ClassTargets(data.y[train], data.label_names))
    with warnings.catch_warnings(action="ignore"):  # the fit on all bags has given them
        copy.fit(refitted.training_part(train))
    if model.cut_ is not None:
        positive, threshold = model.cut_
        name = None if positive is None else model.class_names_[positive]
        if name is None or name in copy.class_names_:
            copy.set_cut(positive=name, threshold=threshold)
    return predicted_flags(copy.predict(refitted.bags[test]), ClassTargets(data.y), len(test))
