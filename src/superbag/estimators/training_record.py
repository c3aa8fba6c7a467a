"""What a model remembers of its training bags: enough to know them again, and to tell unfamiliar ones."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags, BagsLike, sample
from superbag.core.gate import check_bags, check_in_batches
from superbag.core.groups import Groups
from superbag.core.measurements import Measurements
from superbag.core.targets import ClassTargets
from superbag.core.weights import check_weights
from superbag.estimators.novelty import MOST_HELD_OUT_BAGS, Novelty, thinned

_DIRECTIONS = 3
_VALUES_PER_PIECE = 2**17  # in float64, these stay in the processor's cache
_ROUNDING = 1e-5  # relative: what storing a bag again, as text or float32, may change


def signatures_of(batches: Iterable[Bags], weights: Array) -> Array:
    """A row per bag that ignores the order of its instances: its size, and moments of a few projections."""
    columns = np.arange(1, len(weights) + 1)[:, None]
    # Not random, so that no later NumPy can draw other directions than a stored model's.
    directions = np.sin(columns**2 * np.sqrt(2 + np.arange(_DIRECTIONS))) * weights[:, None]
    parts = []
    for bags in batches:
        pieces = np.array_split(bags.instances, bags.instances.size // _VALUES_PER_PIECE + 1)
        projected = np.vstack([piece.astype(float) @ directions for piece in pieces])
        parts.append(np.column_stack([bags.sizes, bags.mean(projected), np.sqrt(bags.mean(projected**2))]))
    return np.vstack(parts)


class TrainingRecord(NamedTuple):
    """Each array has a row per training bag, but for ``weights`` and ``places``.

    Attributes
    ----------
    weights : array of shape (d,)
        For ``signatures_of``: one over each feature's magnitude.
    places : array of shape (P, 4), optional
        For the training instances that explanations can name: bag, position in it, x and y.
    source : str
        Where the training pictures or documents were, for their crops and passages.
    molecules : array of str, optional
        Their SMILES, for explanations.
    """

    signatures: Array
    weights: Array
    labels: Array
    groups: Array | None
    places: Array | None
    source: str
    novelty: Novelty | None
    molecules: Array | None

    @classmethod
    def of(
        cls,
        fit_arguments: tuple[BagsLike, ClassTargets | Measurements, Any, Any],
        data: BagData | None,
        estimator: Any,
    ) -> TrainingRecord:
        """After a fit, which has checked the arguments."""
        bags, targets, groups, sample_weight = fit_arguments
        first = check_bags(bags[:1])
        names = first.feature_names
        batches = partial(check_in_batches, bags, n_features=first.n_features, feature_names=names, long=True)
        extremes = [
            end for part in batches() for end in (part.instances.max(axis=0), -part.instances.min(axis=0))
        ]
        largest = np.max(extremes, axis=0).astype(float)
        weights = 1 / np.where(largest > 0, largest, 1)
        signatures = signatures_of(batches(), weights)
        together = Groups.checked(groups, len(bags))
        # One of each set of copies, in an order that depends on their content alone.
        counted = np.flatnonzero(check_weights(sample_weight, len(bags)) > 0)
        distinct = counted[
            np.unique(signatures[counted, 1:].astype(np.float32), axis=0, return_index=True)[1]
        ]
        drawn = distinct[sample(len(distinct), MOST_HELD_OUT_BAGS)]
        few = check_bags([thinned(check_bags(bags[bag : bag + 1], feature_names=names))[0] for bag in drawn])
        return cls(
            signatures,
            weights,
            targets.values if targets.is_matrix else targets.labels,
            None if groups is None else np.asarray(groups).ravel().astype(str),
            _places(data, getattr(estimator, "_origins", None)),
            data.source if data is not None and "kind" in data.recipe else "",
            Novelty.fit(few, targets[drawn].strata, together[drawn]),
            None if data is None else data.molecules,
        )

    def twins(self, batches: Iterable[Bags]) -> Array:
        """For each bag, the position of a training bag with the same instances, or -1."""
        return self._matches(signatures_of(batches, self.weights), self.signatures)

    def found_among(self, batches: Iterable[Bags]) -> dict[int, int]:
        """The other way round: from each training bag that is among these bags to its position there."""
        matches = self._matches(self.signatures, signatures_of(batches, self.weights))
        return {origin: bag for origin, bag in enumerate(matches.tolist()) if bag >= 0}

    def _matches(self, sought: Array, among: Array) -> Array:
        units = _ROUNDING * np.maximum(np.abs(self.signatures).mean(axis=0), _ROUNDING)
        units[0] = 0.5  # sizes must be equal
        tree = KDTree(np.nan_to_num(among / units))
        gaps, nearest = tree.query(np.nan_to_num(sought / units), p=np.inf, distance_upper_bound=1)
        return np.where(np.isfinite(gaps), nearest, -1)

    def place_of(self, bag: int, instance: int) -> Array | None:
        """The x and y of a training instance."""
        rows = [] if self.places is None else self.places[(self.places[:, :2] == (bag, instance)).all(axis=1)]
        return rows[0][2:] if len(rows) and np.isfinite(rows[0]).all() else None


def _places(data: BagData | None, origins: Array | None) -> Array | None:
    if data is None or data.coordinates is None or origins is None:
        return None
    return np.hstack([origins, data.coordinates[data.bags.offsets[origins[:, 0]] + origins[:, 1]]]).astype(
        float
    )
