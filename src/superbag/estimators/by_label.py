"""A label matrix with gaps: each label is learned by itself, from the bags that were tested for it.

Filling the gaps would teach a model which bags were tested, which is seldom left to chance.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from superbag.core.bags import Array, BagsLike
from superbag.core.errors import InputError
from superbag.core.files import blaming
from superbag.core.targets import ClassTargets
from superbag.core.validation import reiterable
from superbag.core.weights import check_weights, class_weights
from superbag.estimators.bag_estimator import needed_covariates

_PRIOR_BAGS = 0.5  # added to each side of a label's odds, which are then finite


class ByLabel(NamedTuple):
    """For each label a classifier of two classes; or its log odds, if the tested bags all agree."""

    models: Sequence[Any]

    @classmethod
    def fit(
        cls,
        settings: Any,
        bags: BagsLike,
        targets: ClassTargets,
        groups: Any,
        sample_weight: Any,
        covariates: Any,
    ) -> ByLabel:
        """``settings`` is the estimator to copy."""
        weights, models = check_weights(sample_weight, len(bags)), []
        factors = class_weights(settings.class_weight, targets, weights)
        for name, truth, factor in zip(targets.class_names, targets.truth.T, factors, strict=True):
            own = weights * ~np.isnan(truth)
            having, lacking = np.count_nonzero(own[truth == 1]), np.count_nonzero(own[truth == 0])
            if not (having and lacking):
                models.append(float(np.log((having + _PRIOR_BAGS) / (lacking + _PRIOR_BAGS))))
                continue
            model = clone(settings).set_params(class_weight=None if factor == 1 else {1: float(factor)})
            with blaming(f"The label {name!r}"):
                models.append(model.fit(bags, (truth == 1).astype(int), groups, own, covariates))
        if not cls(models).fitted:
            raise InputError(
                "No label has both a bag with it and a bag without, so there is nothing to learn."
            )
        return cls(models)

    @property
    def fitted(self) -> list[Any]:
        return [model for _, model in self._numbered()]

    def _numbered(self) -> Iterator[tuple[int, Any]]:
        return ((k, model) for k, model in enumerate(self.models) if not isinstance(model, float))

    def chosen(self, names: Sequence[str]) -> dict[str, Any]:
        return {names[k]: model.best_params_ for k, model in self._numbered()}

    def _constants(self, n_rows: int) -> Array:
        return np.tile([model if isinstance(model, float) else 0.0 for model in self.models], (n_rows, 1))

    def decisions(self, bags: BagsLike, covariates: Any) -> Array:
        """(N, K)."""
        given, bags = bags, reiterable(bags)
        table = needed_covariates(self.fitted[0], given, covariates, len(bags))
        scores = self._constants(len(bags))
        for k, model in self._numbered():
            scores[:, k] = model.decision_function(bags, table)
        return scores

    def instance_scores(self, bags: BagsLike) -> list[Array]:
        bags, scores = reiterable(bags), list[Array]()
        for k, model in self._numbered():
            by_bag = model.instance_scores(bags)
            scores = scores or [self._constants(len(own)) for own in by_bag]
            for all_labels, own in zip(scores, by_bag, strict=True):
                all_labels[:, k] = own
        return scores

    def influential_instances(self, bags: BagsLike, top: int, is_asked: Array) -> pd.DataFrame:
        """``is_asked`` is (N, K): the labels to explain in each bag."""
        bags, tables = reiterable(bags), []
        for k, model in self._numbered():
            table = model.influential_instances(bags, top, labels=is_asked[:, k].astype(int))
            tables.append(table[table["label"] == 1].assign(label=k))
        return pd.concat(tables).sort_values("bag", kind="stable", ignore_index=True)
