"""What every regressor shares: several targets, missing values, standard units and intervals."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from sklearn.base import RegressorMixin

from superbag.core.bag_data import BagData, truth_for
from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.errors import InputError
from superbag.core.groups import Groups
from superbag.core.validation import check_lazily
from superbag.core.weights import check_weights
from superbag.estimators.bag_estimator import (
    BagEstimator,
    as_keyword,
    held_unless_streamed,
    needed_covariates,
    warn_of_near_copies,
)
from superbag.estimators.covariates.adjustment import Adjustment, gaussian
from superbag.estimators.regression.measured_bags import MeasuredBags
from superbag.metrics import r2
from superbag.metrics.base import Predictions
from superbag.tasks import REGRESSION
from superbag.tasks.regression import COVERAGE, Regression

_ROUNDING = 1e-9
INNER_FOLDS = 5


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must lie between 0 and 1, as 0.9 does; got {coverage!r}.")


class Residuals(NamedTuple):
    """Absolute held-out errors in rising order, and the share of new bags that each is expected to cover.

    Each of G groups has the mass 1 / (G + 1), which its bags share. The last part belongs to the new group,
    whose errors are unknown (hierarchical conformal prediction: Lee, Barber and Willett, 2023).

    >>> residuals = Residuals.of(np.arange(1.0, 20), Groups.singletons(19))
    >>> residuals.half_width(0.9), residuals.supports(0.95), residuals.supports(0.96)
    (18.0, True, False)
    """

    errors: Array
    covered: Array

    @classmethod
    def of(cls, residuals: Array, groups: Groups) -> Residuals:
        order = np.argsort(abs(residuals), kind="stable")
        masses = 1 / (groups.sizes[groups.of] * (groups.count + 1))
        return cls(abs(residuals)[order], np.cumsum(masses[order]))

    def supports(self, coverage: float) -> bool:
        """Whether there were enough groups: nine, for 90%."""
        return bool(self.covered[-1] >= coverage - _ROUNDING)

    def half_width(self, coverage: float) -> float:
        """The smallest error that covers so much; the largest, if there were too few groups."""
        position = int(np.searchsorted(self.covered, coverage - _ROUNDING))
        return float(self.errors[min(position, len(self.errors) - 1)])


class Predictor(Protocol):
    """A function from bags to a value for each, in standard units."""

    def __call__(self, bags: Bags, /) -> Array: ...


class Fit(NamedTuple):
    """A predictor, the training bags' held-out predictions (NaN where there is none), and its choices."""

    predictor: Predictor
    held_out: Array
    chosen: Mapping[str, Any] = MappingProxyType({})


class TargetModel(NamedTuple):
    """All that is kept of one target's fit."""

    predictor: Predictor
    centre: float
    unit: float
    residuals: Residuals

    def __call__(self, bags: Bags) -> Array:
        return self.centre + self.unit * np.asarray(self.predictor(bags), dtype=float).reshape(len(bags))


def cross_fitted(fit: Callable[[MeasuredBags], Predictor], train: MeasuredBags, folds: list[Array]) -> Array:
    """Each training bag's prediction by a fit that lacked its fold."""
    held_out = np.full(len(train.bags), np.nan)
    for held in folds:
        predictor = fit(train.subset(~held))
        parts = [train.bags[held]] if train.lazy is None else train.lazy[held].batches()
        held_out[held] = np.concatenate([np.ravel(predictor(part)) for part in parts])
    return held_out


class BagRegressor(RegressorMixin, BagEstimator):
    """Base class of every regressor, and of your own.

    A subclass implements ``_fit(train, rng)``. It learns one target from a :class:`MeasuredBags`, and
    returns a function from bags to their values, in the units of ``train.target``. It gains input checks,
    several targets with missing values, prediction in batches, instance scores, and intervals, for which
    it is fitted on five inner folds too.

    Attributes
    ----------
    best_params_ : dict
        What the method chose on the training bags. With several targets, a dict for each.

    Examples
    --------
    >>> class Slope(BagRegressor):
    ...     def _fit(self, train, rng):
    ...         line = np.polyfit(train.bags.mean(train.bags.instances)[:, 0], train.target, 1)
    ...         return lambda bags: np.polyval(line, bags.mean(bags.instances)[:, 0])
    >>> model = Slope().fit([[[x], [x + 2]] for x in range(10)], range(0, 100, 10))
    >>> model.predict([[[21]]]).round(3).tolist()
    [200.0]
    """

    task_name = REGRESSION
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}
    # (N, K): the fit's own held-out predictions of its bags, or NaN. A model file does not keep them.
    _held_out: Array | None = None

    def fit(
        self,
        bags: BagsLike | BagData,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Learn from bags and their measurements.

        Parameters
        ----------
        bags : sequence of (n_i, d) arrays, or BagData
            What ``read_bags`` returns brings its own targets, groups and weights. The test bags of a
            fixed split are left out.
        y : array of shape (N,) or (N, K)
            A number per bag, or several, with NaN for a missing one. Each target is learned by itself,
            from the bags that have it.
        groups : array of shape (N,), optional
            Each bag's patient, scaffold or site. Whatever is held out inside the fit is a whole group, so
            the intervals are for bags of new groups. Copies of a bag are one group in any case.
        sample_weight : array of shape (N,), optional
            How much each bag counts. Only ratios matter, and a bag of weight 0 is left out.
        covariates : DataFrame, optional
            As for :meth:`BagClassifier.fit`.
        """
        given = bags, y, groups, sample_weight, covariates
        bags, y, groups, sample_weight, covariates = self._fit_arguments(*given)
        checked = check_lazily(held_unless_streamed(self, bags))
        targets, weights = (
            ContinuousTargets.checked(y, len(checked)),
            check_weights(sample_weight, len(checked)),
        )
        targets[weights > 0].check_vary()
        for finding in targets[weights > 0].lopsided():
            warnings.warn(finding, stacklevel=2)
        models, choices, held_out = [], {}, np.full(targets.values.shape, np.nan)
        adjustments = []
        for column, name in enumerate(targets.target_names):
            train = MeasuredBags.build(checked, targets.values[:, column], groups, weights, covariates)
            warn_of_near_copies(train)
            if covariates is None:
                fit = self._fit_and_hold_out(train, self._start(train))
            else:
                train, fit, adjustment = self._fit_with_covariates(train, self._start(train))
                adjustments.append(adjustment)
            is_judged = ~np.isnan(fit.held_out)
            residuals = Residuals.of((train.target - fit.held_out)[is_judged], train.groups[is_judged])
            models.append(TargetModel(fit.predictor, train.centre, train.unit, residuals))
            choices[name] = dict(fit.chosen)
            held_out[train.bag_order, column] = train.centre + train.unit * fit.held_out
        self._models, self._is_matrix, self._held_out = models, targets.is_matrix, held_out
        self._label_names, self._adjustments = targets.names, tuple(adjustments)
        self.best_params_ = choices if len(models) > 1 else choices.popitem()[1]
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_models")

    def _fit(self, train: MeasuredBags, rng: np.random.Generator) -> Predictor:
        raise NotImplementedError

    def _fit_and_hold_out(self, train: MeasuredBags, rng: np.random.Generator) -> Fit:
        """A method whose fit yields held-out predictions anyway overrides this, and needs no ``_fit``."""
        predictor, folds = self._fit(train, rng), train.held_out(INNER_FOLDS, rng)
        return Fit(predictor, cross_fitted(lambda part: self._fit(part, rng), train, folds))

    def _fit_with_covariates(
        self, train: MeasuredBags, rng: np.random.Generator
    ) -> tuple[MeasuredBags, Fit, Adjustment]:
        """The bags learn what the covariates leave open, and then both are weighed, in the unit of that."""
        no_scores = np.zeros((len(train.bags), 1))
        known = Adjustment.fit(train, gaussian(train.target), no_scores, rng.spawn(1)[0])[1][:, 0]
        rest = MeasuredBags.of(train, train.target - known)
        fit = self._fit_and_hold_out(rest, rng)
        train = replace(train, y=ContinuousTargets(train.target / rest.unit), unit=train.unit * rest.unit)
        adjustment, held_out = Adjustment.fit(train, gaussian(train.target), fit.held_out[:, None], rng)
        return train, Fit(fit.predictor, held_out[:, 0], {**fit.chosen, **adjustment.described}), adjustment

    def _values(self, bags: Bags) -> Array:
        return np.column_stack([model(bags) for model in self._models])

    def predict(self, bags: BagsLike, covariates: Any = None) -> Array:
        """Floats in the form of the training ``y``: (N,) or (N, K)."""
        values = self._in_batches(self._values, bags)
        table = needed_covariates(self, bags, covariates, len(values))
        for k, (model, adjustment) in enumerate(zip(self._models, self._adjustments, strict=False)):
            standard = (values[:, [k]] - model.centre) / model.unit
            values[:, [k]] = model.centre + model.unit * adjustment(standard, table)
        return values if self._is_matrix else values[:, 0]

    def predict_interval(self, bags: BagsLike, coverage: float = COVERAGE, covariates: Any = None) -> Array:
        """The low and high end of each prediction's interval: (N, 2), or (N, K, 2) for several targets.

        It holds the measurement of about ``coverage`` of new bags that are like the training ones. Its
        width comes from the errors on held-out groups, and is the same for every bag.
        """
        check_coverage(coverage)
        return self._intervals(self.predict(bags, **as_keyword(covariates)), coverage)

    def _intervals(self, predictions: Array, coverage: float = COVERAGE) -> Array:
        if not all(model.residuals.supports(coverage) for model in self._models):
            warnings.warn(
                f"The fit could hold out too few independent bags or groups for a {100 * coverage:g}% "
                "interval. It spans the largest held-out error, and may be too narrow.",
                stacklevel=3,
            )
        reach = np.array([model.unit * model.residuals.half_width(coverage) for model in self._models])
        return np.stack([predictions - reach, predictions + reach], axis=-1)

    def _outputs(self, bags: BagsLike, **covariates: Any) -> Array:
        return self.predict(bags, **covariates)

    def _predictions(self, outputs: Array) -> Predictions:
        values = outputs.reshape(len(outputs), -1)
        return Predictions(values, intervals=self._intervals(values))

    def _task(self, names: tuple[str, ...] | None) -> Regression:
        numbers = tuple(map(str, range(len(self._models))))
        return Regression(names or numbers, names is not None, is_matrix=self._is_matrix)

    def instance_scores(self, bags: BagsLike) -> list[Array]:
        """For each bag, what each instance would get as a bag of its own: (n_i,) or (n_i, K)."""
        return self._by_instance(self._instance_values, bags)

    def _instance_values(self, bags: Bags) -> Array:
        if not self._adjustments:
            return self.predict(bags.singly())
        values = self._in_batches(self._values, bags.singly())
        return values if self._is_matrix else values[:, 0]

    def score(self, bags: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """R², over the values that are not missing; of several targets, its mean."""
        return r2(truth_for(bags, y, self._label_names), self.predict(bags), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
