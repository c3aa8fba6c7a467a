"""Feature scaling for bags."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import reduce
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.copies import without_copies
from superbag.core.errors import InputError
from superbag.core.groups import Groups
from superbag.core.lazy_bags import AnyBags, LazyBags, sample_of
from superbag.core.parameters import check_parameters, one_of
from superbag.core.residue import residue_columns
from superbag.core.validation import check_lazily, reiterable
from superbag.core.weights import check_weights

SCALES = ("standard", "minmax", "l2", "none")
_CELLS_PER_PASS = 2**22
_MOST_CLASSES = 20  # with more values, a target is taken as a number
_ROUNDING_OF_SUMS = 1e-13  # relative: what a mean or a spread in float64 leaves of a constant


def unit_length(instances: Array) -> Array:
    """Each row divided by its length; a zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", instances, instances))
    return instances / np.where(lengths > 0, lengths, 1)[:, None]


def _as_numbers(y: Any, n_bags: int) -> Array | None:
    """Classes or continuous targets as (N, K) numbers. None if neither, which the estimator refuses."""
    try:
        values = (y.toarray() if sparse.issparse(y) else np.asarray(y)).reshape(n_bags, -1)
        is_class = values.shape[1] == 1 and len(pd.unique(values[:, 0])) <= _MOST_CLASSES
        return (pd.get_dummies(values[:, 0]).to_numpy() if is_class else values).astype(float)
    except (TypeError, ValueError):
        return None


class _Moments(NamedTuple):
    """Of each feature, over ``n_instances``. ``squares`` add up the squared deviations from the mean."""

    low: Array
    high: Array
    mean: Array
    squares: Array
    n_instances: int

    @classmethod
    def of(cls, bags: Bags) -> _Moments:
        instances = bags.instances
        low, high = instances.min(axis=0).astype(float), instances.max(axis=0).astype(float)
        mean = instances.mean(axis=0, dtype=float)
        squares = np.zeros(bags.n_features)
        for part in np.array_split(instances, instances.size // _CELLS_PER_PASS + 1):
            squares += ((part - mean) ** 2).sum(axis=0)
        return cls(low, high, mean, squares, len(instances))

    def joined(self, other: _Moments) -> _Moments:
        """Of the instances of both (Chan, Golub and LeVeque, 1979)."""
        count = self.n_instances + other.n_instances
        gap, share = other.mean - self.mean, other.n_instances / count
        squares = self.squares + other.squares + gap**2 * self.n_instances * share
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Moments(low, high, self.mean + share * gap, squares, count)


class BagScaler(TransformerMixin, BaseEstimator):
    """Scale every instance of every bag, by statistics of the training instances.

    Parameters
    ----------
    scale : {"standard", "minmax", "l2", "none"}, default="standard"
        Zero mean and unit variance; the range [0, 1]; unit length per instance; or unchanged.
        A feature that is constant, or varies by rounding alone, is only shifted. A zero instance stays zero.
    blocks : sequence of int, optional
        Sizes of consecutive groups of features, such as a histogram and a few moments. After
        "standard" or "minmax", each group is divided by the root of its size, so that a long group
        does not dominate the distances.

    References
    ----------
    The scalings are those of scikit-learn's ``StandardScaler``, ``MinMaxScaler`` and ``Normalizer``.

    Examples
    --------
    >>> BagScaler("minmax").fit_transform([[[0, 5], [2, 5]], [[4, 5]]])[0].tolist()
    [[0.0, 0.0], [0.5, 0.0]]
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True, "sample_weight": True}

    def __init__(self, scale: str = "standard", *, blocks: Sequence[int] | None = None) -> None:
        self.scale = scale
        self.blocks = blocks

    def fit(self, bags: BagsLike, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn ``offset_`` and ``divisor_``, one value per feature.

        Bags of weight 0 are left out. Copies count once: exact ones, and near ones within a group.
        ``y`` serves only to tell a feature in tiny units from rounding residue of the same size.
        """
        check_parameters(self, {"scale": one_of(*SCALES)})
        checked = check_lazily(bags)
        together = Groups.checked(groups, len(checked))
        counts = check_weights(sample_weight, len(checked)) > 0
        self.n_features_in_ = checked.n_features
        self.feature_names_ = checked.feature_names
        self.offset_, self.divisor_ = np.zeros(checked.n_features), np.ones(checked.n_features)
        if self.scale in ("standard", "minmax"):
            targets = None if y is None else _as_numbers(y, len(checked))
            if not counts.all():
                checked, together = checked[counts], together[counts]
                targets = None if targets is None else targets[counts]
            if isinstance(checked, LazyBags):
                checked.check_finite()
            residue = residue_columns(sample_of(checked), targets)
            self._fit_statistics(without_copies(checked, together), residue)
        return self

    def fit_transform(self, X: BagsLike, y: Any = None, **fit_params: Any) -> BagsLike:
        """``fit``, and then ``transform`` of the same bags, which may come from a generator."""
        bags = reiterable(X)
        return self.fit(bags, y, **fit_params).transform(bags)

    def _fit_statistics(self, bags: AnyBags, residue: Array) -> None:
        batches = bags.batches("Scaling") if isinstance(bags, LazyBags) else [bags]
        low, high, mean, squares, count = reduce(_Moments.joined, map(_Moments.of, batches))
        self.offset_, spread = (
            (mean, np.sqrt(squares / count)) if self.scale == "standard" else (low, high - low)
        )
        # A feature that varies by rounding alone is constant too.
        rounding = max(4 * float(np.finfo(bags.dtype).eps), _ROUNDING_OF_SUMS)
        varies = high - low > rounding * np.maximum(abs(low), abs(high))
        self.divisor_ = np.where(varies, spread, 1.0)
        self.offset_[residue] = np.median(sample_of(bags).instances[:, residue], axis=0)
        self.divisor_[residue] = 1.0
        if self.blocks is not None:
            if sum(self.blocks) != len(low) or min(self.blocks) < 1:
                raise InputError(
                    f"blocks={list(self.blocks)} must be positive and add up to {len(low)} features."
                )
            self.divisor_ *= np.sqrt(np.repeat(self.blocks, self.blocks))

    def transform(self, bags: BagsLike) -> BagsLike:
        """Return scaled bags of the same floating-point type. Lazy ones are scaled as they are read."""
        check_is_fitted(self)
        checked = check_lazily(bags, n_features=self.n_features_in_, feature_names=self.feature_names_)
        if isinstance(checked, LazyBags):
            return checked.changed(copy(self)._scaled, self.feature_names_)  # a later fit changes nothing
        return Bags(self._scaled(checked.instances), checked.offsets, self.feature_names_)

    def _scaled(self, instances: Array) -> Array:
        if self.scale == "l2":
            instances = unit_length(instances)
        elif self.scale != "none":
            largest = np.finfo(instances.dtype).max
            with np.errstate(over="ignore"):
                instances = instances - self.offset_.astype(instances.dtype)
                instances /= self.divisor_.astype(instances.dtype)
            instances.clip(-largest, largest, out=instances)  # or one fill value would stop the whole batch
        return instances
