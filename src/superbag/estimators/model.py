"""A scaler and an estimator as one model, which remembers what its training data was called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, BagsLike
from superbag.core.gate import check_in_batches


def _estimator_has(name: str) -> Callable[[BagModel], bool]:
    return lambda model: hasattr(model[-1], name)


class BagModel(Pipeline):
    """A scikit-learn pipeline that also offers its estimator's explanations.

    Attributes
    ----------
    recipe_ : dict or None
        For ``read_bags(recipe=)``, to read new files as the training file was read.
    label_names_ : tuple of str or None
        The columns of a label matrix.
    training_bag_ids_ : array of str or None

    All three are None unless the model was fitted on what ``read_bags`` returns.

    Examples
    --------
    >>> from superbag import make_method, read_bags
    >>> table = pd.DataFrame({"bag": list("abcd"), "label": ["x", "x", "y", "y"], "mass": [1, 2, 8, 9]})
    >>> model = make_method("c2b", variant="paper").fit(read_bags(table))
    >>> model.influential_instances([[[8.9]]], top=1)[["label", "training_bag_id"]].values.tolist()
    [['y', 'd']]
    """

    recipe_: dict[str, Any] | None = None
    label_names_: tuple[str, ...] | None = None
    training_bag_ids_: Array | None = None

    @classmethod
    def of(cls, model: Any) -> BagModel:
        """``model`` itself, or the same steps, or a bare estimator as the only step."""
        if isinstance(model, BagModel):
            return model
        return cls(list(model.steps) if isinstance(model, Pipeline) else [("estimator", model)])

    def fit(self, X: BagData | BagsLike, y: Any = None, **params: Any) -> Self:
        """Learn from bags and their labels, or from what ``read_bags`` returns."""
        if isinstance(X, BagData):
            super().fit(X.bags, X.y if y is None else y, **params)
            self.recipe_, self.training_bag_ids_ = X.recipe or None, X.bag_ids
            self.label_names_ = X.label_names if y is None else None
        else:
            super().fit(X, y, **params)
            self.recipe_ = self.label_names_ = self.training_bag_ids_ = None
        return self

    @property
    def class_names_(self) -> list[str]:
        """What each of ``classes_`` is called."""
        return [str(name) for name in self.label_names_ or self.classes_]

    @property
    def feature_names_(self) -> tuple[str, ...] | None:
        return self[0].feature_names_

    def _scaled(self, bags: BagsLike) -> BagsLike:
        return self[:-1].transform(bags) if len(self) > 1 else bags

    def _streamed(self, method: str, bags: BagsLike) -> Array:
        """Scale and predict a batch at a time, so that memory-mapped bags are never copied whole."""
        check_is_fitted(self)
        batches = check_in_batches(bags, n_features=self[0].n_features_in_, feature_names=self.feature_names_)
        return np.concatenate([getattr(self[-1], method)(self._scaled(batch)) for batch in batches])

    def predict(self, X: BagsLike) -> Array:
        """Labels in the form of the training ``y``."""
        return self._streamed("predict", X)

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
        return self[-1].instance_scores(self._scaled(bags))

    @available_if(_estimator_has("influential_instances"))
    def influential_instances(self, bags: BagsLike, top: int = 3) -> pd.DataFrame:
        """The estimator's table, with a column ``training_bag_id`` if the training bags had ids."""
        table = self[-1].influential_instances(self._scaled(bags), top)
        if self.training_bag_ids_ is not None:
            table["training_bag_id"] = self.training_bag_ids_[table["training_bag"].to_numpy(int)]
        return table

    def score_table(self, scores: Array) -> pd.DataFrame:
        """Scores of bags or instances in columns ``score_<class>``; of two classes, the second's only."""
        names = self.class_names_[1:] if scores.ndim == 1 else self.class_names_
        return pd.DataFrame(scores, columns=[f"score_{name}" for name in names])

    def prediction_table(self, bags: BagsLike) -> pd.DataFrame:
        """A row per bag: ``label``, the scores, and ``probability_<class>`` if the method has them.

        Several labels are joined by ";", and each also has a 0/1 column ``predicted_<label>``.
        """
        estimator, names = self[-1], self.class_names_
        scores = self.decision_function(bags)
        labels = estimator._labels(scores)
        parts = [self.score_table(scores)]
        if labels.ndim == 2:
            parts.insert(0, pd.DataFrame(labels.astype(int), columns=[f"predicted_{name}" for name in names]))
            labels = [";".join(names[k] for k in np.flatnonzero(row)) for row in labels]
        if hasattr(estimator, "predict_proba"):
            columns = [f"probability_{name}" for name in names]
            parts.append(pd.DataFrame(estimator._probabilities(scores), columns=columns))
        return pd.concat([pd.DataFrame({"label": labels}), *parts], axis=1)
