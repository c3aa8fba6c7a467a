"""What every estimator shares, whatever it predicts: checked parameters, and prediction in batches."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from superbag.core import lazy_bags, limits
from superbag.core.bag_data import BagData, fit_arguments, training_covariates
from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.covariates import check_covariates, named_columns
from superbag.core.errors import InputError
from superbag.core.lazy_bags import AnyBags, LazyBags
from superbag.core.parameters import CLASS_WEIGHT, SEED, Rule, at_least, check_parameters
from superbag.core.targets import Targets
from superbag.core.training_set import TrainingSet
from superbag.core.validation import check_in_batches
from superbag.estimators.covariates.adjustment import Adjustment
from superbag.metrics.base import Predictions
from superbag.tasks import parse_targets
from superbag.tasks.base import Task

_COMMON_RULES = {"random_state": SEED, "cv": at_least(2), "class_weight": CLASS_WEIGHT}
STREAMING_METHODS = ("auto", "codebook", "pooled-trees", "pooled-svm", "prior")
CLINICAL_METHODS = "auto, codebook and prior"  # they take covariates, and gaps in a label matrix


class BagEstimator(BaseEstimator):
    """An estimator whose samples are bags."""

    task_name: ClassVar[str]  # a key of ``superbag.tasks.TASKS``
    _rules: ClassVar[dict[str, Rule]] = {}
    # Whether ``_fit`` can learn from lazy bags: from their sample, and from ``batches_of(train.whole)``.
    _streams: ClassVar[bool] = False
    _takes_covariates: ClassVar[bool] = False
    # After a fit with covariates. A regression has one for each target.
    _adjustments: Sequence[Adjustment] = ()
    _label_names: tuple[str, ...] | None = None  # the columns of the training y
    # Asked for by default: under metadata routing, groups that did not arrive would flatter the model.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "groups": True,
        "sample_weight": True,
        "covariates": True,
    }

    def check_parameters(self) -> None:
        """Raise ``InputError`` for a parameter that is out of range. ``fit`` does this first."""
        check_parameters(self, _COMMON_RULES | self._rules)

    def _targets(self, y: Any, n_bags: int) -> Targets:
        return parse_targets(self.task_name, y, n_bags)

    @property
    def covariate_names_(self) -> tuple[str, ...]:
        """Those that the model was fitted with, and so needs of new bags."""
        return self._adjustments[0].encoding.names if self._adjustments else ()

    def _fit_arguments(
        self, bags: BagsLike | BagData, y: Any, groups: Any, sample_weight: Any, covariates: Any
    ) -> tuple[BagsLike, Any, Any, Any, Any]:
        """How every ``fit`` starts: it checks the parameters, and unpacks a data set's training bags."""
        self.check_parameters()
        covariates = training_covariates(bags, covariates)
        if covariates is not None and not self._takes_covariates:
            raise InputError(f"{type(self).__name__} takes no covariates. Only {CLINICAL_METHODS} do.")
        return *fit_arguments(bags, y, groups, sample_weight), covariates

    def _start(self, train: TrainingSet) -> np.random.Generator:
        """Set the attributes that every fit has, and return the fit's source of randomness."""
        self.n_features_in_ = train.bags.n_features
        self.feature_names_ = train.bags.feature_names
        self.best_params_: dict[str, Any] = {}
        if self._takes_covariates:
            self._adjustments = ()
        return np.random.default_rng(getattr(self, "random_state", 0))

    @property
    def _takes_long_batches(self) -> bool:
        return False

    def _batches(self, bags: BagsLike) -> Iterator[Bags]:
        check_is_fitted(self)
        return check_in_batches(
            bags,
            n_features=self.n_features_in_,
            feature_names=self.feature_names_,
            long=self._takes_long_batches,
        )

    def _in_batches(self, function: Callable[[Bags], Array], bags: BagsLike) -> Array:
        return np.concatenate([function(batch) for batch in self._batches(bags)])

    def _by_instance(self, function: Callable[[Bags], Array], bags: BagsLike) -> list[Array]:
        """For each bag, its rows of what ``function`` gives for the instances of a batch."""
        return [part for batch in self._batches(bags) for part in batch.split(function(batch))]

    def predict_all(self, bags: BagsLike, covariates: Any = None) -> Predictions:
        """Values, scores, probabilities and intervals, as far as the method has them, in one pass."""
        return self._predictions(self._outputs(bags, **as_keyword(covariates)))

    def _outputs(self, bags: BagsLike, **covariates: Any) -> Array:
        """The numbers for each bag from which all else follows."""
        raise NotImplementedError

    def _predictions(self, outputs: Array) -> Predictions:
        raise NotImplementedError

    def _task(self, names: tuple[str, ...] | None) -> Task:
        """Of a fitted estimator, whose ``y`` had columns of these names."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def as_keyword(covariates: Any) -> dict[str, Any]:
    """Nothing for None, as another's subclass need not know of covariates."""
    return {} if covariates is None else {"covariates": covariates}


def needed_covariates(fitted: Any, bags: BagsLike, covariates: Any, n_bags: int) -> pd.DataFrame | None:
    """The columns that an estimator was fitted with: of the given table, or else of a data set's own."""
    if not (names := getattr(fitted, "covariate_names_", ())):
        if covariates is not None:
            raise InputError("The model was trained without covariates, so it cannot use any.")
        return None
    if covariates is None and isinstance(bags, BagData):
        covariates = bags.covariates
    return named_columns(check_covariates(covariates, n_bags), names)


def takes_covariates(estimator: Any) -> bool:
    return isinstance(estimator, BagEstimator) and estimator._takes_covariates


def streams(estimator: Any) -> bool:
    return isinstance(estimator, BagEstimator) and estimator._streams


def check_can_hold(estimator: Any, bags: AnyBags, copies: int = 1) -> None:
    """Refuse lazy bags that the estimator would have to load, so many times at once, and cannot."""
    if not isinstance(bags, LazyBags) or streams(estimator):
        return
    try:
        limits.check_values(bags.n_values, copies * bags.dtype.itemsize, advice="")
    except InputError as error:
        raise InputError(
            f"{type(estimator).__name__} needs all its training bags in memory, and these are too many. "
            f"{error} These methods read a few bags at a time: {', '.join(STREAMING_METHODS)}."
        ) from error


def held_unless_streamed(estimator: Any, bags: BagsLike) -> BagsLike:
    """The ``reiterable`` bags of a fit. Lazy ones are loaded, unless they are many and it streams."""
    if not isinstance(bags, LazyBags):
        return bags
    check_can_hold(estimator, bags)
    return bags if streams(estimator) and bags.n_values > lazy_bags.MOST_HELD_VALUES else bags.loaded()


def warn_of_near_copies(train: TrainingSet) -> None:
    if train.has_near_copies:
        warnings.warn(
            "Many bags are near copies of others. So that they flatter no score, each set is held out "
            "together. To say yourself which belong together, give group_column= when reading, or the groups "
            "argument of fit. To favour a rare class, use class_weight= in place of copies.",
            stacklevel=3,
        )
