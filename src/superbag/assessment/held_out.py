"""How a model does on bags that it has not seen: what ``superbag train`` prints."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from superbag.assessment.scorable_bags import without_seen
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.groups import Groups
from superbag.core.lazy_bags import sample_of
from superbag.core.training_set import content_order, is_large
from superbag.core.weights import check_weights
from superbag.estimators.base import LOWEST_SCORE
from superbag.estimators.model import BagModel, Refit
from superbag.experiment.cross_validation import cross_predict
from superbag.experiment.folds import MaskedFold, Split, groups_of
from superbag.tasks import targets_of, task_of
from superbag.tasks.base import Scored

_FOLDS, _FOLDS_OF_A_LARGE_SET = 5, 3


class HeldOut(NamedTuple):
    """``how`` says in words which bags these are. ``sites`` are theirs, if the data have any."""

    test: Scored
    groups: Groups
    how: str
    sites: Array | None


def on_folds(model: BagModel, data: BagData, n_folds: int | None) -> HeldOut:
    """Cross-validate the settings and the threshold of a model that was fitted on ``data``.

    It takes further fits: the scores that a fit holds out for itself are tuned on, and so flatter.
    """
    splits, groups = held_out_splits(
        data, n_folds or (_FOLDS_OF_A_LARGE_SET if is_large(data.bags) else _FOLDS)
    )
    task, truth, is_trained_on = task_of(data), targets_of(data).truth, data.is_trained_on
    parts, tested = [], np.empty(0, int)
    for number, result, _ in cross_predict(Refit.of(model), (MaskedFold.of(data, split) for split in splits)):
        train, test = splits[number]
        is_learned = task.learned(truth[train[is_trained_on[train]]])
        # Pooled with other folds, a class that this one lacked needs a score.
        parts.append(Scored(task, truth[test], result.predictions.widened(is_learned, LOWEST_SCORE)))
        tested = np.concatenate([tested, test])
        if task.is_enough(truth[tested]):
            break
    how = (
        f"in {len(splits)} folds" if len(parts) == len(splits) else f"in {len(parts)} of {len(splits)} folds"
    )
    how = how if data.groups is None else f"{how} of whole groups"
    return HeldOut(
        Scored.pooled(parts), groups[tested], how, None if data.sites is None else data.sites[tested]
    )


def on_fixed_split(model: BagModel, data: BagData, *, keep_seen: bool) -> HeldOut:
    """Of a model that was fitted on the other bags. A class that it lacks counts as a mistake."""
    assert data.is_test is not None
    test = without_seen(model, data.subset(data.is_test), has_ids=False, keep_seen=keep_seen)
    task = task_of(data)
    is_learned = task.learned(targets_of(data).values[data.is_trained_on])
    predictions = model.predict_batches(model.batches(test.bags), test.covariates).widened(
        is_learned, LOWEST_SCORE
    )
    scored = Scored(task, task.align(targets_of(test))[0], predictions)
    return HeldOut(scored, groups_of(test, join_copies=True), "the fixed split's test bags", test.sites)


def held_out_splits(data: BagData, folds: int) -> tuple[list[Split], Groups]:
    """At most so many folds, without the bags that have no weight; and each bag's group, with its copies.

    They are dealt in an order that depends on the bags' content, so the order of a file's rows is no seed.
    """
    targets, weights = targets_of(data), check_weights(data.sample_weight, len(data.bags))
    order = content_order(sample_of(data.bags), np.nan_to_num(targets.values), weights)[0]
    if is_large(data.bags):  # spares a sorted copy
        groups = groups_of(data, join_copies=True)[order]
    else:
        groups = groups_of(data.training_part(order), join_copies=True)
    if (n_folds := min(folds, groups.count)) < 2:
        raise InputError("All bags are in one group.")
    fold_of = groups.deal(targets[order].strata, n_folds, np.random.default_rng(0))
    group_of = np.zeros(len(weights), int)
    group_of[order] = groups.of
    splits = [Split(order[fold_of != fold], order[fold_of == fold]) for fold in range(n_folds)]
    return splits, Groups(group_of)
