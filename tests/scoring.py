"""Tasks and cross-validation without a model or a pipeline."""

from typing import NamedTuple

import numpy as np

from superbag.core.bag_data import BagData
from superbag.experiment.cross_validation import Runner, can_judge_instances, cross_validate
from superbag.experiment.folds import scaled_folds, split_bags, trainable
from superbag.experiment.scoring import scored
from superbag.tasks.classification import Binary, Multiclass, Multilabel


def class_task(n_classes):
    """Of two classes, the second is positive."""
    names, classes = tuple(map(str, range(n_classes))), np.arange(n_classes)
    return (
        Binary(names, positive=1, classes=classes) if n_classes == 2 else Multiclass(names, classes=classes)
    )


def label_task(n_labels):
    return Multilabel(tuple(map(str, range(n_labels))), classes=np.arange(n_labels))


class Folded(NamedTuple):
    data: BagData
    splits: list
    folds: list

    @classmethod
    def of(cls, data, scale, splits=None):
        splits = trainable(data, splits or split_bags(data, folds=3, repeats=1, seed=0))
        return cls(data, splits, scaled_folds(data, splits, scale))

    def run(self, result, estimator, **options):
        runner = Runner(scores_instances=can_judge_instances(self.data), **options)
        return scored(cross_validate(result, estimator, self.folds, runner), self.data, self.splits)
