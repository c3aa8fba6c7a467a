"""The scalings that kernel C2B and ``auto`` choose among. None of them looks at labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from superbag.core.bags import Array, Bags, sample
from superbag.core.resources import thread_map
from superbag.estimators.scaling import BagScaler, unit_length

_SCALINGS = ("whitened", "minmax", "root-l2", "rank", "whitened-rank")
_ROWS, _KNOTS = 20_000, 65
_SHRINKAGE = 0.5  # of the mean variance, added to every direction before whitening
_WIDEST_WHITENED = 1024
_ZEROS_OF_COUNTS = 0.8  # the least share of zeros at which features that are never negative count as counts
REDUCED_AXES = 128
_VALUES_FOR_AXES, _FEWEST_ROWS_FOR_AXES, _POWER_ITERATIONS = 2**22, 2000, 2


@dataclass(frozen=True, eq=False)
class Scaling:
    """A fitted scaling: one of :class:`BagScaler`'s, or one of four more.

    "whitened" standardises, then evens out the strong directions of the covariance. "root-l2" takes
    signed square roots, then unit length, which suits counts. "rank" maps each feature to its quantile,
    and "whitened-rank" whitens those. Witness models also use "centred" and "root", from ``in_one_unit``.
    The ``rotation`` whitens, or keeps only the principal axes, or both.
    """

    name: str
    offset: Array
    divisor: Array
    rotation: Array | None = None
    knots: Array | None = None  # (d, 2, m): values of each feature, and their quantiles

    @classmethod
    def fit(cls, name: str, bags: Bags, blocks: Sequence[int] | None) -> Scaling:
        rows = bags.instances[sample(len(bags.instances), _ROWS)]
        knots = _quantile_knots(rows) if name.endswith("rank") else None
        if knots is not None:
            rows = _ranks(rows, knots)
            bags = Bags(rows, np.array([0, len(rows)]))
        scale = {"whitened": "standard", "whitened-rank": "minmax", "rank": "minmax", "root-l2": "l2"}.get(
            name, name
        )
        scaler = BagScaler(scale, blocks=blocks).fit(bags)
        rotation = None
        if name.startswith("whitened") and bags.n_features <= _WIDEST_WHITENED:
            standard = (rows - scaler.offset_) / scaler.divisor_
            variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(standard.T)))
            rotation = _whitening(axes, variances)
        return cls(name, scaler.offset_, scaler.divisor_, rotation, knots)

    @classmethod
    def fit_reduced(cls, name: str, bags: Bags, blocks: Sequence[int] | None) -> Scaling:
        """The same on a few principal axes, which makes distances cheap."""
        rows = bags.instances[rows_for_axes(*bags.instances.shape)]
        is_whitened = name == "whitened"
        scaling = cls.fit("standard" if is_whitened else name, Bags.from_sizes(rows, [len(rows)]), blocks)
        points = scaling(rows)
        axes = principal_axes(points, REDUCED_AXES)
        if is_whitened:
            axes = _whitening(axes, (points @ axes).var(axis=0))
        return replace(scaling, name=name, rotation=axes)

    @classmethod
    def in_one_unit(cls, name: str, rows: Array, *, centred: bool) -> Scaling:
        """All features divided by one number, which keeps their proportions and makes float32 safe."""
        offset = rows.mean(axis=0, dtype=float) if centred else np.zeros(rows.shape[1])
        return cls(name, offset, np.full(len(offset), float(np.ptp(rows, axis=0).max()) or 1.0))

    def in_float32(self, instances: Array) -> Array:
        return self(instances).astype(np.float32, copy=False)

    def __call__(self, instances: Array) -> Array:
        dtype = instances.dtype
        if self.name in ("root", "root-l2"):
            instances = _signed_roots(instances)
        if self.knots is not None:
            instances = _ranks(instances, self.knots)
        if self.name in ("l2", "root-l2"):
            scaled = unit_length(instances)
        else:
            scaled = instances - self.offset.astype(dtype)
            scaled /= self.divisor.astype(dtype)
        return scaled if self.rotation is None else scaled @ self.rotation.astype(dtype)


def scalings_for(
    scale: str, bags: Bags, blocks: Sequence[int] | None, *, reduced: bool = False
) -> list[Scaling]:
    if reduced:  # ranking very many values would take longer than all the rest
        names = [name for name in _SCALINGS if not name.endswith("rank")] if scale == "auto" else [scale]
        return thread_map(lambda name: Scaling.fit_reduced(name, bags, blocks), names)
    return [Scaling.fit(name, bags, blocks) for name in (_SCALINGS if scale == "auto" else [scale])]


def are_counts(rows: Array) -> bool:
    return bool(rows.min() >= 0 and np.mean(rows == 0) >= _ZEROS_OF_COUNTS)


def rows_for_axes(n_rows: int, n_features: int) -> Array:
    """A sample from which a scaling and its principal axes are found quickly."""
    return sample(n_rows, max(_VALUES_FOR_AXES // n_features, _FEWEST_ROWS_FOR_AXES))


def principal_axes(points: Array, count: int) -> Array:
    """(d, count) at most: the directions in which the points vary most."""
    centred = (points - points.mean(axis=0)).astype(np.float32, copy=False)
    # Unless each iteration is normalised, a strong direction drowns the lesser axes in float32's rounding.
    _, _, axes = randomized_svd(
        centred, count, n_iter=_POWER_ITERATIONS, power_iteration_normalizer="LU", random_state=0
    )
    return axes.T


def _whitening(axes: Array, variances: Array) -> Array:
    return axes / np.sqrt(variances + (_SHRINKAGE * variances.mean() or 1))


def _signed_roots(instances: Array) -> Array:
    return np.copysign(np.sqrt(abs(instances)), instances)


def _quantile_knots(rows: Array) -> Array:
    knots = np.empty((rows.shape[1], 2, _KNOTS))
    for feature, values in enumerate(np.sort(rows.T, axis=1)):
        chosen = values[np.linspace(0, len(values) - 1, _KNOTS).round().astype(int)]
        # Equal values share the middle of their ranks.
        middle = np.searchsorted(values, chosen) + np.searchsorted(values, chosen, side="right")
        knots[feature] = chosen, middle / (2 * len(values))
    return knots


def _ranks(instances: Array, knots: Array) -> Array:
    columns = [np.interp(values, *pairs) for values, pairs in zip(instances.T, knots, strict=True)]
    return np.ascontiguousarray(np.array(columns, dtype=instances.dtype).T)
