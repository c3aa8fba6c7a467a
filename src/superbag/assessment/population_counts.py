"""One pass over a cohort: each bag's instances by centre and by annotation, and each centre's features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.estimators.codebook.centres import Centres
from superbag.estimators.model import BagModel

_MOST_ANNOTATIONS = 500
_UNANNOTATED = "(none)"


class AnnotationCounts(NamedTuple):
    """The user's A kinds of instance.

    Attributes
    ----------
    names : array of shape (A,)
    by_bag : array of shape (N, A)
    by_centre : array of shape (C, A)
    score_sums : array of shape (A, K)
        Of the model's instance scores; NaN if it has none.
    """

    names: Array
    by_bag: Array
    by_centre: Array
    score_sums: Array

    def parts_of(self, is_member: Array) -> Array:
        """What part of the masked centres' instances is of each kind."""
        counts = self.by_centre[is_member].sum(axis=0)
        return counts / counts.sum()


class Census(NamedTuple):
    """All that is kept of the instances.

    Attributes
    ----------
    counts : array of shape (N, C)
    feature_sums : array of shape (C, d)
    deviations : array of shape (d,)
        Each feature's standard deviation over all instances.
    is_seen : array of shape (N,)
        Which bags the model was trained on, as far as it can tell.
    """

    centres: Centres
    counts: Array
    feature_sums: Array
    deviations: Array
    is_seen: Array
    annotations: AnnotationCounts | None

    def mean_of(self, is_member: Array) -> Array:
        """The mean instance of the masked centres."""
        return self.feature_sums[is_member].sum(axis=0) / self.counts[:, is_member].sum()

    def profile_of(self, is_member: Array) -> Array:
        """By how many standard deviations the masked centres' features exceed all other instances'."""
        return self.in_deviations(self.mean_of(is_member) - self.mean_of(~is_member))

    def in_deviations(self, differences: Array) -> Array:
        return differences / np.where(self.deviations > 0, self.deviations, np.inf)


def first_counted(data: BagData) -> int:
    """A document's first instance is its whole text. Its share would only tell the document's length."""
    return 0 if data.documents is None else 1


def take_census(model: BagModel, data: BagData, centres: Centres) -> Census:
    """It holds one batch of bags at a time."""
    n_centres, n_features = centres.members.shape[1], model.n_features_in_
    counts, is_seen = np.zeros((len(data.bags), n_centres), np.int64), np.zeros(len(data.bags), bool)
    sums, squares, origin = np.zeros((n_centres, n_features)), np.zeros(n_features), None
    kinds, annotations = _empty_annotation_counts(data, n_centres, len(model.task_.names))
    first_bag = first_row = 0
    for batch in model.batches(data.bags):
        span = slice(first_bag, first_bag + len(batch))
        places = np.arange(len(batch.instances)) - batch.offsets[batch.owners]
        rows = np.flatnonzero(places >= first_counted(data))
        instances, owners = batch.instances[rows], batch.owners[rows]
        nearest = centres.nearest(instances)
        counts[span] = _cross_table(owners, nearest, len(batch), n_centres)

        # Squares about 0 would lose the variance of a feature that lies far from 0.
        origin = instances[0].astype(float) if origin is None else origin
        shifted = instances - origin
        sums += _sums_by(nearest, shifted, n_centres)
        squares += np.einsum("ij,ij->j", shifted, shifted)

        if model.training_record_ is not None:
            is_seen[span] = model.training_record_.has_seen([batch])
        if annotations is not None:
            own, n_kinds = kinds[first_row + rows], len(annotations.names)
            annotations.by_bag[span] = _cross_table(owners, own, len(batch), n_kinds)
            annotations.by_centre[:] += _cross_table(nearest, own, n_centres, n_kinds)
            if hasattr(model, "instance_scores"):
                scores = model.task_.per_column(np.concatenate(model.instance_scores(batch)))
                annotations.score_sums[:] += _sums_by(own, scores[rows], n_kinds)
            else:
                annotations.score_sums[:] = np.nan
        first_bag, first_row = span.stop, first_row + len(batch.instances)

    variances = squares / counts.sum() - (sums.sum(axis=0) / counts.sum()) ** 2
    feature_sums = sums + counts.sum(axis=0)[:, None] * origin
    return Census(centres, counts, feature_sums, np.sqrt(np.maximum(variances, 0)), is_seen, annotations)


def _empty_annotation_counts(
    data: BagData, n_centres: int, n_targets: int
) -> tuple[Array, AnnotationCounts | None]:
    """Each instance's kind as a number, and the tables to fill."""
    if data.annotations is None:
        return np.empty(0, int), None
    kinds, values = pd.factorize(np.asarray(data.annotations), use_na_sentinel=False)
    if len(values) > _MOST_ANNOTATIONS:
        raise InputError(
            f"The annotations have {len(values):,} different values, such as {listed(values, 3)}. Name a "
            f"column of at most {_MOST_ANNOTATIONS} kinds, such as cell types."
        )
    names = np.array([_UNANNOTATED if pd.isna(value) or value == "" else str(value) for value in values])
    return kinds, AnnotationCounts(
        names,
        by_bag=np.zeros((len(data.bags), len(names)), np.int64),
        by_centre=np.zeros((n_centres, len(names)), np.int64),
        score_sums=np.zeros((len(names), n_targets)),
    )


def _cross_table(rows: Array, columns: Array, n_rows: int, n_columns: int) -> Array:
    cells = rows.astype(np.int64) * n_columns + columns
    return np.bincount(cells, minlength=n_rows * n_columns).reshape(n_rows, n_columns)


def _sums_by(kinds: Array, values: Array, n_kinds: int) -> Array:
    places = np.arange(len(kinds))
    return sparse.csr_array((np.ones(len(kinds)), (kinds, places)), shape=(n_kinds, len(kinds))) @ values
