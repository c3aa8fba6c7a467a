"""A scaler and an estimator as one model, which remembers what its training data was called."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from superbag.core.bag_data import BagData, fit_arguments, training_covariates, truth_for
from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.covariates import rows_of
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import ClassTargets, Targets, check_labels
from superbag.core.validation import check_in_batches, reiterable
from superbag.core.weights import check_weights
from superbag.estimators.bag_estimator import (
    BagEstimator,
    as_keyword,
    held_unless_streamed,
    needed_covariates,
)
from superbag.estimators.third_party import forget_absent_classes
from superbag.estimators.training_record import TrainingNames, TrainingRecord
from superbag.metrics import accuracy
from superbag.metrics.base import Predictions
from superbag.tasks import CLASSIFICATION, ORDINAL, parse_targets
from superbag.tasks.base import Task
from superbag.tasks.classification import Classification, Multilabel


class DecisionThreshold(NamedTuple):
    """``positive`` is a position among the classes. Without one, ``threshold`` holds for every label."""

    positive: int | None
    threshold: float | None

    @classmethod
    def checked(
        cls,
        positive: Any,
        threshold: float | None,
        task: Classification,
        *,
        on_probability: bool,
    ) -> DecisionThreshold | None:
        """What a user asked for; None if she asked for nothing."""
        if positive is None and threshold is None:
            return None
        position = task.positive if positive is None else task.position_of(positive, "positive")
        if position is None and not isinstance(task, Multilabel):
            raise InputError(
                f"Of {len(task.names)} classes, say which one threshold= is for, with positive=."
            )
        if threshold is None:
            return cls(position, None)
        if not np.isfinite(threshold) or (on_probability and not 0 < threshold < 1):
            wanted = "a probability between 0 and 1" if on_probability else "a finite score"
            raise InputError(f"threshold= must be {wanted}; got {threshold}.")
        return cls(position, float(threshold))

    def apply(self, predictions: Predictions, *, exclusive: bool) -> Predictions:
        """With the classes decided anew, by their probabilities or else their scores.

        Classes that are ``exclusive`` leave a bag below the threshold to the likeliest other class.
        """
        if self.threshold is None:
            return predictions
        certainties = predictions.scores if predictions.probabilities is None else predictions.probabilities
        assert certainties is not None
        passes, columns = certainties >= self.threshold, np.arange(certainties.shape[1])
        if self.positive is None:
            return replace(predictions, values=passes)
        if not exclusive:
            return replace(predictions, values=np.where(columns == self.positive, passes, predictions.values))
        runner_up = np.where(columns == self.positive, -np.inf, certainties).argmax(axis=1)
        winners = np.where(passes[:, self.positive], self.positive, runner_up)
        return replace(predictions, values=winners[:, None] == columns)


def _estimator_has(name: str) -> Callable[[BagModel], bool]:
    return lambda model: hasattr(model[-1], name)


class BagModel(Pipeline):
    """A scikit-learn pipeline that also offers its estimator's explanations.

    It is what ``make_method`` and ``load_model`` return, with the steps ``scaler`` and ``estimator``.

    Attributes
    ----------
    recipe_ : dict or None
        For ``read_bags(recipe=)``, to read new files as the training file was read. None unless the
        model was fitted on what ``read_bags`` returns.
    label_names_ : tuple of str or None
        The columns of a label matrix.
    covariate_names_ : tuple of str
        Those that it was fitted with. To predict, give them as ``covariates``, or in a ``BagData``.
    training_bag_ids_ : array of str or None
        Of what ``read_bags`` returns. A model file does not keep them.
    positive_class_ : a class or None
        The one that ``set_cut`` named. Else, of two classes: 1, true or yes; else the class opposite a
        usual word for a control; else the rarer.
    cut_ : tuple or None
        What ``set_cut`` chose: the positive class's position, and the threshold.

    Examples
    --------
    >>> from superbag import make_method, read_bags
    >>> table = pd.DataFrame({"bag": list("abcd"), "label": ["x", "x", "y", "y"], "mass": [1, 2, 8, 9]})
    >>> model = make_method("c2b", variant="paper").fit(read_bags(table))
    >>> nearest = model.influential_instances([[[8.9]]], top=1)
    >>> print(*nearest["label"], *nearest["training_bag_id"])
    y d
    """

    recipe_: dict[str, Any] | None = None
    label_names_: tuple[str, ...] | None = None
    training_bag_ids_: Array | None = None
    cut_: DecisionThreshold | None = None
    training_record_: TrainingRecord | None = None
    training_names_: TrainingNames | None = None
    _usual_task: ClassVar[str] = CLASSIFICATION  # of an estimator that names none
    # Before 1.8, scikit-learn asks a pipeline itself whether its score takes weights.
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}

    @property
    def task_name(self) -> str:
        return self[-1].task_name if isinstance(self[-1], BagEstimator) else self._usual_task

    def fit(
        self,
        X: BagData | BagsLike,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        covariates: Any = None,
        **params: Any,
    ) -> Self:
        """Learn from bags, or from what ``read_bags`` returns. See :meth:`BagClassifier.fit`."""
        data = X if isinstance(X, BagData) else None
        if data is not None and y is None and data.task not in (CLASSIFICATION, self.task_name):
            raise InputError(f"The data was read for {data.task}. Give make_method task={data.task!r} too.")
        covariates = training_covariates(X, covariates)
        bags, y, groups, sample_weight = fit_arguments(X, y, groups, sample_weight)
        bags = held_unless_streamed(self[-1], bags)
        self._fit_steps(bags, y, groups, sample_weight, covariates, **params)
        if data is not None:
            self.recipe_ = self._recipe_from(data)
            self.training_bag_ids_ = data.bag_ids if data.is_test is None else data.bag_ids[~data.is_test]
        if y is not None:
            targets = self._targets(y, len(bags))
            counts = check_weights(sample_weight, len(bags)) > 0
            self.training_record_ = TrainingRecord.of(self, bags, targets, groups, sample_weight)
            self.training_names_ = TrainingNames(
                None if self.training_bag_ids_ is None else self.training_bag_ids_[counts],
                None if groups is None else np.ravel(groups)[counts],
            )
        return self

    def _targets(self, y: Any, n_bags: int) -> Targets:
        if isinstance(self[-1], BagEstimator):
            return self[-1]._targets(y, n_bags)
        return parse_targets(self.task_name, y, n_bags)

    def _fit_steps(
        self, bags: BagsLike, y: Any, groups: Any, sample_weight: Any, covariates: Any, **params: Any
    ) -> None:
        """Enough to predict, without a record of the training bags."""
        self.recipe_ = self.training_bag_ids_ = self.cut_ = self.training_record_ = self.training_names_ = (
            None
        )
        metadata = self._for_steps(groups=groups, sample_weight=sample_weight, covariates=covariates)
        super().fit(bags, y, **metadata | params)
        self.label_names_ = None if y is None else self._targets(y, len(bags)).names

    def _recipe_from(self, data: BagData) -> dict[str, Any] | None:
        recipe = {part: value for part, value in data.recipe.items() if part not in ("task", "covariates")}
        if recipe and self.covariate_names_:
            recipe["covariates"] = list(self.covariate_names_)
        if recipe and self.task_name == ORDINAL and hasattr(self, "classes_"):
            recipe["classes"] = self.classes_.tolist()
        if recipe and self.task_name != CLASSIFICATION:
            recipe["task"] = self.task_name
        return recipe or None

    def without_names(self) -> Self:
        """What a model file holds: the same, with the training bags' ids and groups only as digests."""
        anonymous = copy(self)
        anonymous.training_bag_ids_, anonymous.training_names_ = (
            None,
            self.training_names_ and self.training_names_.hashed(),
        )
        return anonymous

    def _for_steps(self, **metadata: Any) -> dict[str, Any]:
        """The keywords by which ``Pipeline.fit`` hands each value to the steps that take it."""
        given = {name: value for name, value in metadata.items() if value is not None}
        for name in ("sample_weight", "covariates"):
            if name in given and not has_fit_parameter(self[-1], name):
                raise InputError(f"{type(self[-1]).__name__}.fit takes no {name}.")
        takers = [
            (step, name) for step, part in self.steps for name in given if has_fit_parameter(part, name)
        ]
        if get_config()["enable_metadata_routing"]:
            return {name: given[name] for _, name in takers}
        return {f"{step}__{name}": given[name] for step, name in takers}

    def set_cut(self, *, positive: Any = None, threshold: float | None = None) -> Self:
        """Choose the positive class of a fitted model, and how sure it must be to predict that class.

        ``predict`` and the tables follow the cut, and a model file keeps it. ``decision_function`` and
        ``predict_proba`` do not change. Without arguments it restores the method's own rule, as ``fit`` does.

        Parameters
        ----------
        positive : a class or its name, optional
            The class that is looked for. Of two, ``positive_class_`` by default.
        threshold : float, optional
            The least probability of ``positive``, or the least score if the method has no probabilities.
            With a label matrix and no ``positive``, it holds for every label.
        """
        if self.task_name != CLASSIFICATION:
            if positive is not None or threshold is not None:
                raise InputError(
                    f"positive= and threshold= are for classes, and this model's task is {self.task_name}."
                )
            return self
        check_is_fitted(self)
        task, on_probability = self[-1]._task(self.label_names_), hasattr(self, "predict_proba")
        self.cut_ = DecisionThreshold.checked(positive, threshold, task, on_probability=on_probability)
        return self

    @property
    def task_(self) -> Task:
        """What the fitted model predicts, with the positive class that ``set_cut`` chose."""
        task = self[-1]._task(self.label_names_)
        return task if self.cut_ is None else replace(task, positive=self.cut_.positive)

    @property
    def positive_class_(self) -> Any:
        return None if (position := self.task_.positive) is None else self.classes_.tolist()[position]

    @property
    def class_names_(self) -> list[str]:
        """What each of ``classes_`` is called."""
        if isinstance(self[-1], BagEstimator):
            return list(self.task_.names)
        return [str(name) for name in self.label_names_ or self.classes_]

    @property
    def feature_names_(self) -> tuple[str, ...] | None:
        return self[0].feature_names_

    @property
    def covariate_names_(self) -> tuple[str, ...]:
        return getattr(self[-1], "covariate_names_", ())

    def _scaled(self, bags: BagsLike) -> BagsLike:
        return self[:-1].transform(bags) if len(self) > 1 else bags

    def batches(self, bags: BagsLike) -> Iterator[Bags]:
        """A few bags at a time, so that large or memory-mapped bags are never copied whole."""
        check_is_fitted(self[0])
        return check_in_batches(
            bags, n_features=self[0].n_features_in_, feature_names=self.feature_names_, long=True
        )

    def _scaled_batches(self, bags: BagsLike) -> Iterator[Any]:
        return map(self._scaled, self.batches(bags))

    def _covariates_of(self, bags: BagsLike, covariates: Any) -> tuple[BagsLike, pd.DataFrame | None]:
        """The bags again, as counting them may use up a generator."""
        check_is_fitted(self[0])
        if covariates is None and not self.covariate_names_:
            return bags, None
        counted = reiterable(bags)
        return counted, needed_covariates(self, bags, covariates, len(counted))

    def _streamed(self, method: str, bags: BagsLike, covariates: Any = None) -> Array:
        bags, table = self._covariates_of(bags, covariates)
        batches = _with_covariates(self.batches(bags), table)
        return np.concatenate(
            [getattr(self[-1], method)(self._scaled(batch), **own) for batch, own in batches]
        )

    def predict(self, X: BagsLike, covariates: Any = None) -> Array:
        """Labels in the form of the training ``y``."""
        if self.cut_ is None:
            return self._streamed("predict", X, covariates)
        flags, dtype = self._predictions(self.decision_function(X, covariates)).values, self[-1]._label_dtype
        return self.classes_[flags.argmax(axis=1)] if dtype is None else flags.astype(dtype)

    def _predictions(self, outputs: Array) -> Predictions:
        predictions = self[-1]._predictions(outputs)
        if self.cut_ is None:
            return predictions
        return self.cut_.apply(predictions, exclusive=not isinstance(self.task_, Multilabel))

    def score(self, X: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """The share of bags whose class, or whole set of labels, is predicted exactly."""
        predicted = self.predict(X)
        return accuracy(
            check_labels(truth_for(X, y, self.label_names_), len(predicted)),
            predicted,
            sample_weight=sample_weight,
        )

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: BagsLike, covariates: Any = None) -> Array:
        """Scores, higher is better: (N, K), or (N,) for two classes."""
        return self._streamed("decision_function", X, covariates)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: BagsLike, covariates: Any = None) -> Array:
        """(N, K) calibrated probabilities."""
        return self._streamed("predict_proba", X, covariates)

    @available_if(_estimator_has("class_distances"))
    def class_distances(self, bags: BagsLike) -> Array:
        """(N, K) distances from each class to each bag, after scaling."""
        return self._streamed("class_distances", bags)

    @available_if(_estimator_has("instance_scores"))
    def instance_scores(self, bags: BagsLike) -> list[Array]:
        """For each bag, its instances' scores: (n_i, K), or (n_i,) for two classes."""
        return [scores for batch in self._scaled_batches(bags) for scores in self[-1].instance_scores(batch)]

    @available_if(_estimator_has("influential_instances"))
    def influential_instances(self, bags: BagsLike, top: int = 3, *, label: Any = None) -> pd.DataFrame:
        """The estimator's table, with a column ``training_bag_id`` if the training bags had ids.

        ``label`` is a class, or its name, to explain in place of the predicted ones.
        """
        given, bags, labels = bags, reiterable(bags), None
        if label is not None:
            is_asked = np.arange(len(self.classes_)) == self.task_.position_of(label)
            labels = np.tile(is_asked, (len(bags), 1))
        elif self.cut_ is not None or self.covariate_names_:
            labels = self.predict(given if isinstance(given, BagData) else bags)
        return self.influences_on(bags, labels, top)

    def influences_on(self, bags: BagsLike, labels: Array | None, top: int) -> pd.DataFrame:
        """``influential_instances`` for each bag's own ``labels``; for None, the estimator's predictions."""
        table = self[-1].influential_instances(self._scaled(bags), top, labels=labels)
        if self.training_bag_ids_ is not None:
            table["training_bag_id"] = self.training_bag_ids_[table["training_bag"].to_numpy(int)]
        return table

    def score_table(self, scores: Array) -> pd.DataFrame:
        """Scores of bags or instances in columns ``score_<class>``. Of two, the positive class is first."""
        return self.task_.score_table(scores)

    def prediction_table(self, bags: BagsLike, covariates: Any = None) -> pd.DataFrame:
        """A row per bag: ``label``, the scores, and ``probability_<class>`` if the method has them.

        Several labels are joined by ";", and each also has a 0/1 column ``predicted_<label>``.
        ``novelty_percentile`` is the percentage of held-out training bags that are more familiar than the
        bag. A warning names the bags that lie beyond those, if there are more than chance allows.
        """
        counted, table = self._covariates_of(bags, covariates)
        predictions = self.predict_batches(self.batches(counted), table)
        for caution in novelty_cautions(predictions, bags.bag_ids if isinstance(bags, BagData) else None):
            warnings.warn(caution, stacklevel=2)
        return self.table(predictions)

    def predict_batches(self, batches: Iterable[Bags], covariates: pd.DataFrame | None = None) -> Predictions:
        """All that the model says of checked bags, in one pass. It takes the ``covariates`` that it needs."""
        novelty = self.training_record_ and self.training_record_.novelty
        outputs, strangeness = [], []
        for batch, own in _with_covariates(batches, covariates if self.covariate_names_ else None):
            outputs.append(self[-1]._outputs(self._scaled(batch), **own))
            if novelty:
                strangeness.append(novelty.measures(batch))
        predictions = self._predictions(np.concatenate(outputs))
        if not novelty:
            return predictions
        measures = np.concatenate(strangeness)
        return replace(
            predictions,
            novelty=novelty.percentiles(measures).round(1),
            is_unfamiliar=novelty.unfamiliar(measures),
        )

    def table(self, predictions: Predictions) -> pd.DataFrame:
        table = self.task_.table(predictions)
        return table if predictions.novelty is None else table.assign(novelty_percentile=predictions.novelty)


def _with_covariates(
    batches: Iterable[Bags], covariates: pd.DataFrame | None
) -> Iterator[tuple[Bags, dict[str, Any]]]:
    """Each batch, and the keyword that gives an estimator its rows of the covariates."""
    first = 0
    for batch in batches:
        yield batch, as_keyword(rows_of(covariates, slice(first, first + len(batch))))
        first += len(batch)


class Refit(BaseEstimator):
    """A model's settings and threshold, to fit on a fold. It spares the record that a saved model needs.

    ``positive`` is a class's name. A fold may lack that class, and then keeps the method's own rule.
    """

    def __init__(self, model: BagModel, positive: str | None = None, threshold: float | None = None) -> None:
        self.model, self.positive, self.threshold = model, positive, threshold

    @classmethod
    def of(cls, fitted: BagModel) -> Refit:
        position, threshold = fitted.cut_ or (None, None)
        return cls(fitted, None if position is None else fitted.task_.names[position], threshold)

    def fit(
        self, bags: Bags, y: Any, groups: Any = None, sample_weight: Any = None, covariates: Any = None
    ) -> Self:
        self.model_ = model = clone(self.model)
        counts = check_weights(sample_weight, len(bags)) > 0
        if isinstance(targets := model._targets(y, len(bags))[counts], ClassTargets):
            if targets.are_all_alike:
                raise InputError("A class has too few bags or groups to be both learned and held out.")
            forget_absent_classes(model[-1], targets)
        model._fit_steps(held_unless_streamed(model[-1], bags), y, groups, sample_weight, covariates)
        if self.positive is None or self.positive in model.task_.names:
            model.set_cut(positive=self.positive, threshold=self.threshold)
        return self

    def predict_all(self, bags: BagsLike, covariates: pd.DataFrame | None = None) -> Predictions:
        return self.model_.predict_batches(self.model_.batches(bags), covariates)


def blank_bag(model: BagModel) -> tuple[Array, pd.DataFrame | None]:
    """Arguments on which to try a model: one instance of zeros, and its covariates all missing."""
    names = list(model.covariate_names_)
    return np.zeros((1, 1, model.n_features_in_)), pd.DataFrame(np.nan, [0], names) if names else None


def unfamiliar_bags(predictions: Predictions, bag_ids: Array | None) -> str:
    """A sentence that names them, the most novel first; empty if there are none."""
    if predictions.novelty is None or predictions.is_unfamiliar is None:
        return ""
    if not len(found := np.flatnonzero(predictions.is_unfamiliar)):
        return ""
    found = found[np.argsort(-predictions.novelty[found], kind="stable")]
    return (
        f"{len(found):,} of {len(predictions.novelty):,} bags are unfamiliar, by their novelty_percentile: "
        f"{listed(found if bag_ids is None else bag_ids[found])}."
    )


def novelty_cautions(predictions: Predictions, bag_ids: Array | None) -> list[str]:
    advice = "They may be clearer cases than training had, or have other features, units or sources."
    return [f"{finding} {advice}"] if (finding := unfamiliar_bags(predictions, bag_ids)) else []
