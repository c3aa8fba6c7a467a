"""Why a bag got its labels: its own instances that carry them, and the training ones that weighed most."""

from __future__ import annotations

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.errors import InputError
from superbag.core.groups import Groups
from superbag.core.validation import reiterable
from superbag.estimators.base import BagClassifier


class InstanceScoring(BagClassifier):
    """A classifier that also scores instances: by default, each as a bag of its own."""

    @property
    def _scores_instances_slowly(self) -> bool:
        return False

    def _instance_scores(self, bags: Bags) -> Array:
        return self._in_batches(self._scores, bags.singly())

    def instance_scores(self, bags: BagsLike) -> list[Array]:
        """Which instances of each bag carry each label.

        Returns
        -------
        list of arrays, one per bag
            Of shape (n_i, K), or (n_i,) for two classes. Higher is better, as in ``decision_function``.
        """
        if self._by_label:
            return self._by_label.instance_scores(bags)
        return self._by_instance(lambda batch: self._decision(self._instance_scores(batch)), bags)


class Explainable(InstanceScoring):
    """A classifier that measures bags against training instances, and so can say which ones counted."""

    _origins: Array  # (P, 2): the training bag of each kept instance, and its place there

    def _influence(self, bags: Bags, k: int) -> Array:
        """(N, P): how much each kept training instance raises each bag's score for class k."""
        raise NotImplementedError

    def influential_instances(
        self, bags: BagsLike, top: int = 3, *, labels: Array | None = None
    ) -> pd.DataFrame:
        """For each bag and each label predicted for it, the training instances that raised its score most.

        ``labels``, in the form of ``predict``'s, are explained in place of the predicted ones.

        Returns
        -------
        DataFrame
            Columns ``bag``, ``label``, ``training_bag``, ``training_instance`` and ``influence``. Bags and
            instances are positions in the data as it was given.
        """
        if top < 1:
            raise InputError(f"top must be at least 1; got {top}.")
        if labels is None and (self._by_label or self._adjustments):  # a batch has no covariates
            labels = self.predict(bags := bags if isinstance(bags, BagData) else reiterable(bags))
        if self._by_label:
            return self._by_label.influential_instances(bags, top, self._indicator(np.asarray(labels)))
        rows, first = [], 0
        same = Groups.named(self._origins @ [self._origins[:, 1].max(initial=0) + 1, 1])
        for batch in self._batches(bags):
            chosen = self._indicator(
                self.predict(batch) if labels is None else labels[first : first + len(batch)]
            )
            for k, column in enumerate(np.flatnonzero(self._seen)):
                if (members := np.flatnonzero(chosen[:, column])).size:
                    influences = self._influence(batch[members], k)
                    if not same.are_single_bags:
                        influences = _merged(influences, same.firsts[same.of])
                    for bag, influence in zip(members, influences, strict=True):
                        strongest = [
                            j for j in np.argsort(-influence, kind="stable")[:top] if influence[j] > -np.inf
                        ]
                        rows += [
                            (first + bag, self.classes_[column], *self._origins[j], influence[j])
                            for j in strongest
                        ]
            first += len(batch)
        table = pd.DataFrame(rows, columns=["bag", "label", "training_bag", "training_instance", "influence"])
        return table.sort_values("bag", kind="stable", ignore_index=True)


def _merged(influence: Array, places: Array) -> Array:
    """An instance that several models rest on gets the sum of its parts, in its first column."""
    totals = np.full(influence.shape, -np.inf)
    totals[:, places] = 0
    np.add.at(totals.T, places, influence.T)
    return totals
