"""Which of a bag's own instances carry its labels."""

from __future__ import annotations

from superbag.core.bags import Array, Bags, BagsLike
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
        return [
            part
            for batch in self._batches(bags)
            for part in batch.split(self._decision(self._instance_scores(batch)))
        ]
