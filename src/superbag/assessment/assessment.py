"""A model's answers on a test set, their metrics, and what casts doubt on those."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from superbag.assessment.alignment import aligned_truth, targets_for
from superbag.assessment.bootstrap import bootstrap_summary, class_metrics, label_metrics
from superbag.assessment.familiarity import on_unfamiliar_bags, without_seen
from superbag.assessment.regression import RegressionAssessment
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import per_class
from superbag.estimators.model import BagModel
from superbag.estimators.regression.model import RegressionModel
from superbag.experiment.folds import groups_of
from superbag.report.class_figures import Answers
from superbag.report.predictions import spelled


@dataclass(frozen=True, eq=False)
class Assessment:
    """All that the screen, the tables and the page show.

    Attributes
    ----------
    data : BagData
        The bags that were scored.
    names : array of str
        The classes or labels that were scored: the columns of ``answers``.
    is_sought : bool array of shape (K,)
        The positive class, if there is one, or else all.
    cautions : list of str
        What was warned of, for the page to repeat.
    """

    model: BagModel
    data: BagData
    answers: Answers
    names: Array
    is_sought: Array
    n_groups: int
    predictions: pd.DataFrame
    metrics: pd.DataFrame
    cautions: list[str]

    @classmethod
    def of(cls, model: BagModel, data: BagData, rng: np.random.Generator, *, skip_bad: bool) -> Assessment:
        data, truth, is_told = _with_truth(model, data, skip_bad=skip_bad)
        predictions, estimator = model._predictions(model._batches(data.bags)), model[-1]
        scores = predictions.scores
        probabilities = estimator._probabilities(scores) if hasattr(estimator, "predict_proba") else None
        answers = Answers(
            truth[:, is_told],
            estimator._indicator(model._labels(scores))[:, is_told],
            per_class(scores)[:, is_told],
            None if probabilities is None else probabilities[:, is_told],
            is_told[is_told],
        )
        is_sought, groups = _sought_by(model)[is_told], groups_of(data, join_copies=True)
        if model._is_multilabel:
            metrics = label_metrics(answers, groups, rng)
        else:
            metrics = class_metrics(answers, is_sought, groups, rng)
        is_right = (answers.truth == answers.predicted).all(axis=1)
        cautions = on_unfamiliar_bags(predictions, data, "accuracy", is_right)
        if len(undefined := metrics["metric"][metrics["value"].isna()]):
            cautions.append(
                f"The bags are of one class only, so these are not defined: {', '.join(undefined)}."
            )
        names = np.array(model.class_names_)[is_told]
        return cls(model, data, answers, names, is_sought, groups.count, predictions.table, metrics, cautions)

    @property
    def truth_columns(self) -> dict[str, Array]:
        return {"truth": spelled(self.answers.truth, self.names)}

    @property
    def positive(self) -> str | None:
        """The class that sensitivity and PR-AUC are of; None where they are means over all."""
        return str(self.names[self.is_sought.argmax()]) if not self.is_sought.all() else None

    @property
    def summary(self) -> str:
        positive = "" if self.positive is None else f" The positive class is {self.positive!r}."
        return bootstrap_summary(len(self.data.bags), self.n_groups) + positive


def assess(
    model: BagModel,
    data: BagData,
    random_state: int | None,
    *,
    has_ids: bool = True,
    skip_bad: bool = False,
    keep_seen: bool = False,
) -> Assessment | RegressionAssessment:
    """Score the test bags of ``data`` that the model has not seen, and warn of each caution."""
    rng = np.random.default_rng(random_state)
    assessment: Assessment | RegressionAssessment
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = data if data.is_test is None else data.subset(data.is_test)
        data = without_seen(model, data, has_ids=has_ids, keep_seen=keep_seen)
        if isinstance(model, RegressionModel):
            assessment = RegressionAssessment.of(model, data, rng)
        else:
            assessment = Assessment.of(model, data, rng, skip_bad=skip_bad)
    assessment.cautions[:0] = dict.fromkeys(str(warning.message) for warning in caught or [])
    for caution in assessment.cautions:
        warnings.warn(caution, stacklevel=3)
    return assessment


def _sought_by(model: BagModel) -> Array:
    """A mask of the model's classes: the positive one, or else all."""
    if model._is_multilabel or model._positive is None:
        return np.ones(len(model.classes_), bool)
    return np.asarray(np.arange(len(model.classes_)) == model._positive)


def _with_truth(model: BagModel, data: BagData, *, skip_bad: bool) -> tuple[BagData, Array, Array]:
    """The bags that can be scored, their flags of the model's classes, and a mask of the classes to score."""
    targets = targets_for(model, data)
    truth, is_told = aligned_truth(model, targets, are_listed=data.labels_are_listed)
    if model._is_multilabel or (is_known := np.asarray(truth.any(axis=1))).all():
        return data, truth, is_told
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
    left_out = data.left_out | dict.fromkeys(data.bag_ids[~is_known].tolist(), "The model lacks its class.")
    return replace(data.subset(is_known), left_out=left_out), truth[is_known], is_told
