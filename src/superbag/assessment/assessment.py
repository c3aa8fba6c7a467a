"""A model's answers on a test set, their metrics, and what casts doubt on those."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from superbag.assessment.alignment import aligned_truth
from superbag.assessment.bootstrap import bootstrap_summary, class_scorer, label_scorer, metrics_table
from superbag.assessment.overlap import overlaps
from superbag.assessment.regression import RegressionAssessment
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.targets import ClassTargets
from superbag.estimators.model import BagModel
from superbag.estimators.regression.model import RegressionModel
from superbag.experiment.curves import Answers
from superbag.experiment.folds import groups_of
from superbag.experiment.predictions import spelled
from superbag.experiment.scoring import per_class

_FEW_GROUPS = 10  # of a class; below this, percentile intervals miss clearly more often than they say


@dataclass(frozen=True, eq=False)
class Assessment:
    """All that the screen, the tables and the page show.

    Attributes
    ----------
    data : BagData
        The bags that were scored.
    is_sought : bool array of shape (K,)
        The positive class, if there is one, or else all.
    cautions : list of str
        What was warned of, for the page to repeat.
    """

    model: BagModel
    data: BagData
    answers: Answers
    is_sought: Array
    n_groups: int
    predictions: pd.DataFrame
    metrics: pd.DataFrame
    cautions: list[str]

    @classmethod
    def of(
        cls,
        model: BagModel,
        data: BagData,
        random_state: int | None = 0,
        *,
        has_ids: bool = True,
        skip_bad: bool = False,
    ) -> Assessment:
        with warnings.catch_warnings(record=True, action="always") as caught:
            data = data if data.is_test is None else data.subset(data.is_test)
            data, truth = _with_truth(model, data, skip_bad=skip_bad)
            predictions, scores = model._answers(model._batches(data.bags))
        estimator = model[-1]
        probabilities = estimator._probabilities(scores) if hasattr(estimator, "predict_proba") else None
        predicted = estimator._indicator(model._labels(scores))
        answers = Answers(truth, predicted, per_class(scores), probabilities, np.ones(truth.shape[1], bool))
        is_sought = _sought_classes(model)
        groups = groups_of(data, join_copies=True)
        scorer = label_scorer(answers) if model._is_multilabel else class_scorer(answers, is_sought)
        metrics = metrics_table(scorer, groups, np.random.default_rng(random_state))
        cautions = [
            *overlaps(model, data, has_ids=has_ids),
            *(str(warning.message) for warning in caught or []),
            *_doubts(model, truth, groups, metrics),
        ]
        return cls(model, data, answers, is_sought, groups.count, predictions, metrics, cautions)

    @property
    def truth_columns(self) -> dict[str, Array]:
        return {"truth": spelled(self.answers.truth, np.array(self.model.class_names_))}

    @property
    def positive(self) -> str | None:
        """The class that sensitivity and PR-AUC are of; None where they are means over all."""
        return self.model.class_names_[self.is_sought.argmax()] if not self.is_sought.all() else None

    @property
    def summary(self) -> str:
        positive = "" if self.positive is None else f" The positive class is {self.positive!r}."
        return bootstrap_summary(len(self.data.bags), self.n_groups) + positive


def assess(
    model: BagModel, data: BagData, random_state: int | None, *, has_ids: bool = True, skip_bad: bool = False
) -> Assessment | RegressionAssessment:
    """Score the test bags of ``data``, and warn of each caution."""
    assessment = (
        RegressionAssessment.of(model, data, random_state, has_ids=has_ids)
        if isinstance(model, RegressionModel)
        else Assessment.of(model, data, random_state, has_ids=has_ids, skip_bad=skip_bad)
    )
    for caution in assessment.cautions:
        warnings.warn(caution, stacklevel=3)
    return assessment


def _sought_classes(model: BagModel) -> Array:
    positions = np.arange(len(model.classes_))
    if not model._is_multilabel and model.cut_ is not None and model.cut_.positive is not None:
        return np.asarray(positions == model.cut_.positive)
    is_binary = len(positions) == 2 and not model._is_multilabel
    return np.asarray(positions >= int(is_binary))


def _with_truth(model: BagModel, data: BagData, *, skip_bad: bool) -> tuple[BagData, Array]:
    assert data.y is not None
    targets = ClassTargets(data.y, data.label_names)
    truth = aligned_truth(model, targets)
    if model._is_multilabel or (is_known := np.asarray(truth.any(axis=1))).all():
        return data, truth
    unknown = np.array(targets.class_names)[targets.values[~is_known].any(axis=0)]
    finding = (
        f"{(~is_known).sum():,} bags, such as {listed(data.bag_ids[~is_known], 3)}, have the class "
        f"{listed(unknown) or 'of none'}, but the model knows only {listed(model.class_names_)}."
    )
    if not skip_bad:
        raise InputError(
            f"{finding} Spell the labels as in training, or leave these bags out (--skip-bad does)."
        )
    warnings.warn(f"{finding} They are left out.", stacklevel=1)
    return data.subset(is_known), truth[is_known]


def _doubts(model: BagModel, truth: Array, groups: Groups, metrics: pd.DataFrame) -> Iterator[str]:
    if len(undefined := metrics["metric"][metrics["value"].isna()]):
        yield f"The bags are of one class only, so these are not defined: {', '.join(undefined)}."
    n_groups = np.count_nonzero(groups.sum(truth), axis=0)
    if (is_rare := (n_groups > 0) & (n_groups < _FEW_GROUPS)).any():
        yield (
            f"Fewer than {_FEW_GROUPS} independent bags have the class "
            f"{listed(np.array(model.class_names_)[is_rare])}, so the intervals are too narrow."
        )
    elif (metrics["low"] == metrics["high"]).any():
        yield "An interval of no width says only that no test bag told otherwise. It does not mean certainty."
