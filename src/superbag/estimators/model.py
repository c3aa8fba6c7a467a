"""A scaler and an estimator as one model, which remembers what its training data was called."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from superbag.core.bag_data import BagData, fit_arguments, truth_for
from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import ClassTargets, check_labels, default_positive, find_class, per_class
from superbag.core.tasks import CLASSIFICATION
from superbag.core.validation import check_in_batches, reiterable
from superbag.core.weights import check_weights
from superbag.estimators.regression.base import BagRegressor
from superbag.estimators.threshold import DecisionThreshold
from superbag.estimators.training_record import TrainingNames, TrainingRecord
from superbag.metrics import accuracy


def _estimator_has(name: str) -> Callable[[BagModel], bool]:
    return lambda model: hasattr(model[-1], name)


class Predictions(NamedTuple):
    """What a model says of some bags: its prediction table, the scores, and a mask of unfamiliar bags."""

    table: pd.DataFrame
    scores: Array
    is_unfamiliar: Array

    def unfamiliar_bags(self, bag_ids: Array | None) -> str:
        """A sentence that names them, the most novel first; empty if there are none."""
        if not self.is_unfamiliar.any():
            return ""
        found = np.flatnonzero(self.is_unfamiliar)
        found = found[np.argsort(-self.table["novelty_percentile"].to_numpy()[found], kind="stable")]
        return (
            f"{len(found):,} of {len(self.table):,} bags are unfamiliar, by their novelty_percentile: "
            f"{listed(found if bag_ids is None else bag_ids[found])}."
        )

    def cautions(self, bag_ids: Array | None) -> list[str]:
        advice = "They may be clearer cases than training had, or have other features, units or sources."
        return [f"{finding} {advice}"] if (finding := self.unfamiliar_bags(bag_ids)) else []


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
    _task: ClassVar[str] = CLASSIFICATION
    # Before 1.8, scikit-learn asks a pipeline itself whether its score takes weights.
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}

    @classmethod
    def of(cls, model: Any) -> BagModel:
        """``model`` itself, or the same steps, or a bare estimator as the only step."""
        if isinstance(model, BagModel):
            return model
        from superbag.estimators.regression.model import RegressionModel  # a subclass of this one

        steps = list(model.steps) if isinstance(model, Pipeline) else [("estimator", model)]
        wrapped = RegressionModel(steps) if isinstance(steps[-1][1], BagRegressor) else BagModel(steps)
        wrapped.label_names_ = getattr(wrapped[-1], "_label_names", None)
        return wrapped

    def fit(
        self,
        X: BagData | BagsLike,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        **params: Any,
    ) -> Self:
        """Learn from bags, or from what ``read_bags`` returns. See :meth:`BagClassifier.fit`."""
        data = X if isinstance(X, BagData) else None
        if data is not None and y is None and data.is_regression and self._task == CLASSIFICATION:
            raise InputError("The data holds measurements. Give make_method task='regression' too.")
        bags, y, groups, sample_weight = fit_arguments(X, y, groups, sample_weight)
        self._fit_steps(bags, y, groups, sample_weight, **params)
        if data is not None:
            self.recipe_ = self._recipe_from(data)
            self.training_bag_ids_ = data.bag_ids if data.is_test is None else data.bag_ids[~data.is_test]
        if y is not None:
            targets, counts = self._targets(y, len(bags)), check_weights(sample_weight, len(bags)) > 0
            self.training_record_ = TrainingRecord.of(self, bags, targets, groups, sample_weight)
            self.training_names_ = TrainingNames(
                None if self.training_bag_ids_ is None else self.training_bag_ids_[counts],
                None if groups is None else np.ravel(groups)[counts],
            )
        return self

    def _fit_steps(self, bags: BagsLike, y: Any, groups: Any, sample_weight: Any, **params: Any) -> None:
        """Enough to predict, without a record of the training bags."""
        self.recipe_ = self.training_bag_ids_ = self.cut_ = self.training_record_ = self.training_names_ = (
            None
        )
        super().fit(bags, y, **self._for_steps(groups=groups, sample_weight=sample_weight) | params)
        self.label_names_ = None if y is None else self._targets(y, len(bags)).names

    def _recipe_from(self, data: BagData) -> dict[str, Any] | None:
        return {part: value for part, value in data.recipe.items() if part != "task"} or None

    def _targets(self, y: Any, n_bags: int) -> ClassTargets | ContinuousTargets:
        labels = check_labels(y, n_bags)
        has_names = labels.ndim == 2 and hasattr(y, "columns")
        return ClassTargets(labels, tuple(map(str, y.columns)) if has_names else None)

    def _without_names(self) -> Self:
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
        if "sample_weight" in given and not has_fit_parameter(self[-1], "sample_weight"):
            raise InputError(f"{type(self[-1]).__name__}.fit takes no sample_weight.")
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
        check_is_fitted(self)
        targets = ClassTargets(
            np.eye(len(self.classes_)) if self._is_multilabel else self.classes_, self.label_names_
        )
        on_probability = hasattr(self, "predict_proba")
        self.cut_ = DecisionThreshold.checked(
            positive, threshold, targets, self._default_positive, on_probability=on_probability
        )
        return self

    @property
    def _default_positive(self) -> int | None:
        if self._is_multilabel or len(self.classes_) != 2:
            return None
        decided = self[-1]._positive  # a file of an early format has only the names
        return default_positive(self.class_names_) if decided is None else decided

    @property
    def _positive(self) -> int | None:
        """The position of ``positive_class_``."""
        return self._default_positive if self.cut_ is None else self.cut_.positive

    @property
    def positive_class_(self) -> Any:
        return None if (position := self._positive) is None else self.classes_.tolist()[position]

    @property
    def _column_order(self) -> list[int]:
        """The positions of the classes, as tables show them: of two, the positive one first."""
        return (
            [1, 0]
            if self._default_positive is not None and self._positive == 1
            else list(range(len(self.classes_)))
        )

    @property
    def _is_multilabel(self) -> bool:
        return self[-1]._label_dtype is not None

    @property
    def class_names_(self) -> list[str]:
        """What each of ``classes_`` is called."""
        names = self.label_names_ if self.label_names_ and self._is_multilabel else self.classes_
        return [str(name) for name in names]

    @property
    def _output_names(self) -> list[str]:
        """Of the classes, or of a regression's targets."""
        return self.class_names_

    @property
    def feature_names_(self) -> tuple[str, ...] | None:
        return self[0].feature_names_

    def _scaled(self, bags: BagsLike) -> BagsLike:
        return self[:-1].transform(bags) if len(self) > 1 else bags

    def _batches(self, bags: BagsLike) -> Iterator[Bags]:
        """A few bags at a time, so that large or memory-mapped bags are never copied whole."""
        check_is_fitted(self[0])
        return check_in_batches(
            bags, n_features=self[0].n_features_in_, feature_names=self.feature_names_, long=True
        )

    def _scaled_batches(self, bags: BagsLike) -> Iterator[Any]:
        return map(self._scaled, self._batches(bags))

    def _streamed(self, method: str, bags: BagsLike) -> Array:
        return np.concatenate([getattr(self[-1], method)(batch) for batch in self._scaled_batches(bags)])

    def predict(self, X: BagsLike) -> Array:
        """Labels in the form of the training ``y``."""
        return self._streamed("predict", X) if self.cut_ is None else self._labels(self.decision_function(X))

    def _labels(self, scores: Array) -> Array:
        estimator = self[-1]
        labels = estimator._labels(scores)
        if self.cut_ is None:
            return labels
        if hasattr(estimator, "predict_proba"):
            certainties = estimator._probabilities(scores)
        else:
            certainties = per_class(scores)
        chosen = self.cut_.apply(estimator._indicator(labels), certainties, exclusive=labels.ndim == 1)
        return self.classes_[chosen.argmax(axis=1)] if labels.ndim == 1 else chosen.astype(labels.dtype)

    def score(self, X: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """The share of bags whose class, or whole set of labels, is predicted exactly."""
        predicted = self.predict(X)
        return accuracy(
            check_labels(truth_for(X, y, self.label_names_), len(predicted)),
            predicted,
            sample_weight=sample_weight,
        )

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: BagsLike) -> Array:
        """Scores, higher is better: (N, K), or (N,) for two classes."""
        return self._streamed("decision_function", X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: BagsLike) -> Array:
        """(N, K) calibrated probabilities."""
        return self._streamed("predict_proba", X)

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
        bags = reiterable(bags)
        labels = {}
        if label is not None:
            is_asked = np.arange(len(self.classes_)) == self._position_of(label)
            labels["labels"] = np.tile(is_asked, (len(bags), 1))
        elif self.cut_ is not None:
            labels["labels"] = self.predict(bags)
        table = self[-1].influential_instances(self._scaled(bags), top, **labels)
        if self.training_bag_ids_ is not None:
            table["training_bag_id"] = self.training_bag_ids_[table["training_bag"].to_numpy(int)]
        return table

    def _position_of(self, label: Any) -> int:
        if (position := find_class(label, self.classes_, self.class_names_)) is None:
            raise InputError(f"label= names {label!r}, but the classes are {listed(self.class_names_, 30)}.")
        return position

    def score_table(self, scores: Array) -> pd.DataFrame:
        """Scores of bags or instances in columns ``score_<class>``. Of two, the positive class is first."""
        scores = per_class(scores)
        order, names = self._column_order, self.class_names_
        return pd.DataFrame(scores[:, order], columns=[f"score_{names[k]}" for k in order])

    def prediction_table(self, bags: BagsLike) -> pd.DataFrame:
        """A row per bag: ``label``, the scores, and ``probability_<class>`` if the method has them.

        Several labels are joined by ";", and each also has a 0/1 column ``predicted_<label>``.
        ``novelty_percentile`` is the percentage of held-out training bags that are more familiar than the
        bag. A warning names the bags that lie beyond those, if there are more than chance allows.
        """
        predictions = self._predictions(self._batches(bags))
        for caution in predictions.cautions(bags.bag_ids if isinstance(bags, BagData) else None):
            warnings.warn(caution, stacklevel=2)
        return predictions.table

    def _predictions(self, batches: Iterable[Bags]) -> Predictions:
        """Of checked bags."""
        novelty = self.training_record_ and self.training_record_.novelty
        score_parts, novelty_parts = [], []
        for batch in batches:
            score_parts.append(self._outputs(batch))
            if novelty:
                novelty_parts.append(novelty.measures(batch))
        scores = np.concatenate(score_parts)
        table = self._table(scores)
        if not novelty:
            return Predictions(table, scores, np.zeros(len(table), bool))
        measures = np.concatenate(novelty_parts)
        percentiles = pd.Series(novelty.percentiles(measures), name="novelty_percentile")
        return Predictions(
            pd.concat([table, percentiles.round(1)], axis=1), scores, novelty.unfamiliar(measures)
        )

    def _outputs(self, bags: Bags) -> Array:
        return self.decision_function(bags)

    def _table(self, scores: Array) -> pd.DataFrame:
        estimator, names = self[-1], self.class_names_
        predicted = self._labels(scores)
        labels: Any = predicted
        parts = [self.score_table(scores)]
        if predicted.ndim == 2:
            flags = pd.DataFrame(predicted.astype(int), columns=[f"predicted_{name}" for name in names])
            parts.insert(0, flags)
            labels = [";".join(names[k] for k in np.flatnonzero(row)) for row in predicted]
        if hasattr(estimator, "predict_proba"):
            columns = [f"probability_{name}" for name in names]
            parts.append(pd.DataFrame(estimator._probabilities(scores), columns=columns))
        return pd.concat([pd.DataFrame({"label": labels}), *parts], axis=1)
