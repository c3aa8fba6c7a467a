"""How a model does on bags that it has not seen: the figures that ``superbag train`` prints."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.groups import Groups
from superbag.core.targets import ClassTargets, per_class
from superbag.core.training_set import content_order, is_large
from superbag.core.weights import check_weights
from superbag.estimators.base import LOWEST_SCORE
from superbag.estimators.model import BagModel
from superbag.experiment.fitting import forget_absent_classes
from superbag.experiment.folds import Split, groups_of

_ENOUGH_PER_CLASS = 200  # held-out bags; with these a recall is known to about 0.03, so more folds can wait


class HeldOut(NamedTuple):
    """``truth``, ``predicted`` and ``scores`` have a row for each bag that was held out."""

    truth: Array
    predicted: Array
    scores: Array
    groups: Groups
    is_multilabel: bool
    names: list[str]
    n_folds: int = 1
    folds_run: int = 1

    @classmethod
    def of(cls, model: BagModel, test: BagData) -> HeldOut:
        """A test bag of a class that the model lacks counts as a mistake."""
        assert test.y is not None
        names = ClassTargets(test.y, test.label_names).class_names
        names = list(dict.fromkeys([*model.class_names_, *names]))
        truth = test.y.astype(bool) if test.y.ndim == 2 else test.y.astype(str)[:, None] == np.array(names)
        return cls(
            truth,
            *_answers(model, test.bags, names),
            groups_of(test, join_copies=True),
            test.y.ndim == 2,
            names,
        )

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


def held_out_splits(data: BagData, folds: int) -> tuple[list[Split], Groups]:
    """At most so many folds, without the bags that have no weight; and each bag's group, with its copies.

    They are dealt in an order that depends on the bags' content, so the order of a file's rows is no seed.
    """
    weights = check_weights(data.sample_weight, len(data.bags))
    order = content_order(data.bags, np.nan_to_num(data.targets.values), weights)[0]
    if is_large(data.bags):  # spares a sorted copy
        groups = groups_of(data, join_copies=True)[order]
    else:
        groups = groups_of(data.training_part(order), join_copies=True)
    if (n_folds := min(folds, groups.count)) < 2:
        raise InputError("All bags are in one group.")
    fold_of = groups.deal(data.targets[order].strata, n_folds, np.random.default_rng(0))
    group_of = np.zeros(len(weights), int)
    group_of[order] = groups.of
    return [Split(order[fold_of != fold], order[fold_of == fold]) for fold in range(n_folds)], Groups(
        group_of
    )


def fitted_without(model: BagModel, data: BagData, split: Split) -> tuple[BagModel, BagData]:
    """A model of the same settings that has learned from the training bags alone, and the test bags."""
    refitted, copy = data.refitted(split.train), clone(model)
    if isinstance(targets := data.targets[split.train], ClassTargets):
        if targets.are_all_alike:
            raise InputError("A class has too few bags or groups to be both learned and held out.")
        forget_absent_classes(copy[-1], targets)
    # A fit leaves out the bags of weight 0 as it sorts the others, which spares a copy of those.
    weights = check_weights(data.sample_weight, len(data.bags))
    weights[split.test] = 0
    with warnings.catch_warnings(action="ignore"):  # the fit on all bags has given them
        copy._fit_steps(refitted.bags, data.named_y, data.groups, weights)
    return copy, refitted.training_part(split.test)


def hold_out(model: BagModel, data: BagData, folds: int) -> HeldOut:
    """Cross-validate the settings and the cut of a model that was fitted on ``data``."""
    assert data.y is not None
    targets, (splits, groups) = ClassTargets(data.y, data.label_names), held_out_splits(data, folds)
    tested, answers = np.empty(0, int), []
    for split in splits:
        answers.append(_answers_of_fold(model, data, split, targets.class_names))
        tested = np.concatenate([tested, split.test])
        if targets.values[tested].sum(axis=0).min() >= _ENOUGH_PER_CLASS:
            break
    predicted, scores = (np.concatenate(parts) for parts in zip(*answers, strict=True))
    return HeldOut(
        targets.values[tested],
        predicted,
        scores,
        groups[tested],
        targets.is_matrix,
        targets.class_names,
        len(splits),
        len(answers),
    )


def _answers_of_fold(model: BagModel, data: BagData, split: Split, names: list[str]) -> tuple[Array, Array]:
    copy, test = fitted_without(model, data, split)
    if model.cut_ is not None:
        name = None if model.cut_.positive is None else model.class_names_[model.cut_.positive]
        if name is None or name in copy.class_names_:
            copy.set_cut(positive=name, threshold=model.cut_.threshold)
    return _answers(copy, test.bags, names)


def _answers(model: BagModel, bags: Bags, names: list[str]) -> tuple[Array, Array]:
    """Flags and scores, with a column for each of the named classes. The model may lack some."""
    decision, columns = model.decision_function(bags), [names.index(name) for name in model.class_names_]
    predicted, scores = (
        np.zeros((len(bags), len(names)), bool),
        np.full((len(bags), len(names)), LOWEST_SCORE),
    )
    predicted[:, columns], scores[:, columns] = (
        model[-1]._indicator(model._labels(decision)),
        per_class(decision),
    )
    return predicted, scores
