"""What every classifier shares: label forms, class weights, and the way from scores to labels."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, clone

from superbag.core.bag_data import BagData, truth_for
from superbag.core.bags import Array, Bags, BagsLike, sample
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.lazy_bags import AnyBags
from superbag.core.shared_work import SharedWork
from superbag.core.targets import ClassTargets, check_labels, default_positive, per_class
from superbag.core.weights import ClassWeight
from superbag.estimators.bag_estimator import (
    CLINICAL_METHODS,
    BagEstimator,
    as_keyword,
    held_unless_streamed,
    needed_covariates,
    warn_of_near_copies,
)
from superbag.estimators.by_label import ByLabel
from superbag.estimators.covariates.adjustment import Adjustment, logistic
from superbag.estimators.super_bags import SuperBags
from superbag.metrics import accuracy
from superbag.metrics.base import Predictions
from superbag.solvers.logistic import descend, log_loss
from superbag.tasks import CLASSIFICATION
from superbag.tasks.classification import Binary, Classification, Multiclass, Multilabel

_PENALTY = 0.1
_LEAST_SLOPE = 0.1  # logits per standard deviation; scores that say nothing would get an endless shift
_LEAST_SHIFT = 0.15  # standard deviations for each unit of emphasis
_LEAST_EMPHASIS = 0.01
LOWEST_SCORE = -1e30  # of a label that had no training bag; finite, as scikit-learn's metrics require
_OFFSET_FOLDS, _ALIGNED_BAGS = 3, 500


def logit_offsets(factors: Array, train: SuperBags) -> Array:
    """For calibrated scores the rule is Bayes's: weighing a class multiplies its odds."""
    is_one_problem = train.targets.shape[1] < len(factors)
    return np.diff(np.log(factors)) if is_one_problem else np.log(factors)


def favours_a_class(train: SuperBags) -> bool:
    return bool(np.abs(_emphasis(train)).max() > _LEAST_EMPHASIS)


def rescaled(values: Array, known: Array, wanted: Array) -> Array:
    """``values`` under the map that gives each column of ``known`` the mean and spread of ``wanted``."""
    spread = known.std(axis=0)
    stretch = np.divide(wanted.std(axis=0), spread, out=np.ones(len(spread)), where=spread > 0)
    return (values - known.mean(axis=0)) * stretch + wanted.mean(axis=0)


def weighted_offsets(held_out: Array, train: SuperBags) -> Array:
    """What to add to each column of the scores, so that the decision has the least weighted error.

    ``held_out`` has the columns of ``train.targets``, and NaN where a bag was not scored. A method that
    already favours a class more than its weight asks is still moved toward it, so that a higher weight
    never lowers a class's recall.
    """
    Y, emphasis = train.targets, _emphasis(train)
    if not train.multilabel:
        lowest = np.where(np.isnan(held_out), np.inf, held_out).min(axis=1, keepdims=True)
        scores = np.where(np.isnan(held_out), lowest, held_out)
        return _score_offsets(scores, Y, train.weights * (train.Y @ _factors(train)), emphasis)
    offsets = np.zeros(Y.shape[1])
    for k in np.flatnonzero(emphasis):
        weights = train.weights * np.where(Y[:, k], _factors(train)[k], 1)
        offsets[k] = _score_offsets(held_out[:, [k]], Y[:, [k]], weights, emphasis[[k]])[0]
    return offsets


def _factors(train: SuperBags) -> Array:
    return np.ones(train.Y.shape[1]) if train.class_factors is None else train.class_factors


def _emphasis(train: SuperBags) -> Array:
    """For each column of ``train.targets``, the logarithm of how much more its bags weigh than the rest."""
    having = np.log(_factors(train) * (train.weights @ train.Y) / (train.shares @ train.Y))
    if not train.multilabel:
        return np.diff(having) if len(having) == 2 else having - having.mean()
    emphasis, mixed = np.zeros(len(having)), ~train.Y.all(axis=0)
    lacks = ~train.Y[:, mixed]
    emphasis[mixed] = having[mixed] - np.log(train.weights @ lacks / (train.shares @ lacks))
    return emphasis


def _score_offsets(scores: Array, Y: Array, weights: Array, emphasis: Array) -> Array:
    scored = np.isfinite(scores).all(axis=1)
    if not scored.any():
        return np.zeros(len(emphasis))
    slope, intercepts = _logistic_line(scores[scored], Y[scored], weights[scored])
    least, best = _LEAST_SHIFT * emphasis * scores[scored].std(axis=0).mean(), intercepts / slope
    # Weights that are nearly equal leave the method's own rule nearly as it is.
    best *= min(1.0, np.ptp(emphasis) if len(emphasis) > 1 else abs(emphasis[0]))
    return np.where(emphasis > 0, np.maximum(best, least), np.minimum(best, least))


def _logistic_line(scores: Array, Y: Array, weights: Array) -> tuple[float, Array]:
    """One slope, and an intercept per column, that turn the scores into weighted logits (Platt 1999)."""
    centre = scores.mean(axis=0)
    unit = float((scores - centre).std()) or 1.0
    standard = (scores - centre) / unit

    def objective(point: Array) -> tuple[float, Array]:
        loss, residuals = log_loss(point[0] * standard + point[1:], Y, Y.shape[1] == 1, weights)
        gradient = np.append(np.vdot(residuals, standard), residuals.sum(axis=0))
        return loss + _PENALTY * float(point @ point) / 2, gradient + _PENALTY * point

    bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * Y.shape[1]
    point, _ = descend(objective, np.append(1.0, np.zeros(Y.shape[1])), bounds)
    slope = float(point[0] / unit)
    return slope, point[1:] - slope * centre


class BagClassifier(ClassifierMixin, BagEstimator):
    """Base class of every classifier, and of your own.

    A subclass implements two methods. ``_fit(train, rng)`` learns from a :class:`SuperBags`.
    ``_scores(bags)`` returns a column of scores for each column of ``train.Y`` or of ``train.targets``,
    positive where a label holds. It gains input checks, all label forms, prediction in batches, and
    weights: they shift its scores, unless it sets ``_weighs_loss = True`` and uses ``train.weights``.

    Attributes
    ----------
    classes_ : array
        The sorted labels, or ``arange(K)`` for a label matrix.
    best_params_ : dict
        What the method chose on the training bags.

    Examples
    --------
    >>> class NearestMean(BagClassifier):
    ...     def _fit(self, train, rng):
    ...         self.centres_ = train.Y.T @ train.means / train.Y.sum(axis=0)[:, None]
    ...
    ...     def _scores(self, bags):
    ...         return -np.linalg.norm(bags.mean(bags.instances)[:, None] - self.centres_, axis=2)
    >>> NearestMean().fit([[[0], [1]], [[8]]], ["low", "high"]).predict([[[7], [6]]]).tolist()
    ['high']
    """

    task_name = CLASSIFICATION
    class_weight: ClassWeight = None
    _score_offsets: Array | None = None  # added to the scores, for weights that the loss did not take
    _positive: int | None = None  # of two classes, the position of the positive one
    _is_reversed = False  # whether ``_fit`` got the first of two classes in the place of the second
    _label_dtype: str | None
    _by_label: ByLabel | None = None  # in the place of all else, if the label matrix had gaps
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}

    def __init__(self, *, class_weight: ClassWeight = None) -> None:
        self.class_weight = class_weight

    def fit(
        self,
        bags: BagsLike | BagData,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Learn from bags and their labels.

        Parameters
        ----------
        bags : sequence of (n_i, d) arrays, or BagData
            What ``read_bags`` returns brings its own labels, groups, weights and covariates. The test bags
            of a fixed split are left out.
        y : array of shape (N,) or (N, K)
            A class per bag, or a 0/1 matrix of labels. ``auto``, ``codebook`` and ``prior`` take NaN in it
            for a label that the bag was not tested for.
        groups : array of shape (N,), optional
            Each bag's patient, scaffold or site. Whatever is held out inside the fit is a whole group.
            Copies of a bag, exact or near, are one group in any case.
        sample_weight : array of shape (N,), optional
            How much each bag counts. Only ratios matter, and a bag of weight 0 is left out.
        covariates : DataFrame, optional
            A row per bag, of numbers and text that may be missing. ``auto``, ``codebook`` and ``prior`` take
            them, and then need the same columns to predict.
        """
        given = bags, y, groups, sample_weight, covariates
        bags, y, groups, sample_weight, covariates = self._fit_arguments(*given)
        bags = held_unless_streamed(self, bags)
        self.__dict__.pop("_by_label", None)  # of an earlier fit
        if ClassTargets.has_gaps_in(y):
            targets = ClassTargets.checked(y, len(bags))
            return self._fit_by_label(bags, targets, groups, sample_weight, covariates)
        train = SuperBags.build(bags, y, groups, sample_weight, covariates)
        warn_of_near_copies(train)
        self._label_names, self._positive = train.y.names, train.y.positive
        _warn_of_classes_in_one_group(train)
        train = train.weighed(
            self.class_weight,
            in_loss=self._takes_class_weight_in_loss,
            counts_copies_once=self._counts_copies_once,
        )
        self._order_classes(train)
        self._learn_from(train)
        self._score_offsets = self._offsets_for(train)
        return self

    def _fit_by_label(self, bags: BagsLike, targets: ClassTargets, *per_bag: Any) -> Self:
        if not self._takes_covariates:
            raise InputError(
                f"The label matrix has gaps, and {type(self).__name__} needs every label of every bag. "
                f"Only {CLINICAL_METHODS} learn from the rest."
            )
        self._by_label = ByLabel.fit(self, bags, targets, *per_bag)
        first = self._by_label.fitted[0]
        self.n_features_in_, self.feature_names_ = first.n_features_in_, first.feature_names_
        self.classes_, self._label_names, self._positive = targets.classes, targets.names, None
        self.best_params_ = self._by_label.chosen(targets.class_names)
        self._seen, self._label_dtype = np.ones(len(self.classes_), bool), np.dtype(int).str
        self._always_labelled, self._score_offsets = False, None
        return self

    @property
    def covariate_names_(self) -> tuple[str, ...]:
        return self._by_label.fitted[0].covariate_names_ if self._by_label else super().covariate_names_

    def _adjust(self, train: SuperBags, held_out: Array, rng: np.random.Generator) -> None:
        """A ``_fit`` that takes covariates ends with this. ``held_out`` are logits for ``train.targets``."""
        if train.covariates is not None:
            likelihood = logistic(train.targets, self._is_independent)
            adjustment, _ = Adjustment.fit(train, likelihood, held_out, rng)
            self._adjustments = (adjustment,)
            self.best_params_ |= adjustment.described

    @property
    def _is_independent(self) -> bool:
        return self._label_dtype is not None or len(self.classes_) == 2

    def _probabilities(self, logits: Array) -> Array:
        return expit(per_class(logits)) if self._is_independent else softmax(logits, axis=1)

    def _order_classes(self, train: SuperBags) -> None:
        """A method that takes the second of two classes to be the positive one sets ``_is_reversed`` here."""

    def _learn_from(self, train: SuperBags) -> Self:
        self.classes_ = train.classes
        self._seen = train.seen
        self._label_dtype = train.label_dtype
        self._always_labelled = bool(train.Y.any(axis=1).all())
        self._score_offsets = None
        self._fit(train.reversed() if self._is_reversed else train, self._start(train))
        return self

    def _inner_fit(self, part: SuperBags, *, is_reversed: bool) -> Self:
        inner = clone(self)
        inner._is_reversed = is_reversed
        with warnings.catch_warnings(action="ignore"):  # the fit on all bags gives them
            return inner._learn_from(replace(part, shared=SharedWork()))

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _scores(self, bags: Bags) -> Array:
        """(N, K), higher is better. Two classes may be one column, which is positive for the second."""
        raise NotImplementedError

    @property
    def _weighs_loss(self) -> bool:
        """Whether ``train.weights`` move the method's decisions, through its loss or its votes."""
        return False

    @property
    def _takes_class_weight_in_loss(self) -> bool:
        return True

    @property
    def _counts_copies_once(self) -> bool:
        return True

    @property
    def _scores_are_logits(self) -> bool:
        return False

    def _offsets_for(self, train: SuperBags) -> Array | None:
        if self._weighs_loss and train.class_factors is None:
            return None
        if self._weighs_loss and self._scores_are_logits and train.class_factors is not None:
            return logit_offsets(train.class_factors, train)
        if not favours_a_class(train):
            return None
        return weighted_offsets(self._held_out_margins(train), train)

    def _held_out_margins(self, train: SuperBags) -> Array:
        """Each bag's margins under a fit that lacked its group; NaN where that fit lacked the class.

        A fit on fewer bags may score on another scale, so each is brought to this one's by its own bags.
        """
        held_out = np.full(train.y.values.shape, np.nan)
        for held in train.held_out(_OFFSET_FOLDS, np.random.default_rng(getattr(self, "random_state", 0))):
            rest = train.subset(~held)
            if rest.y.are_all_alike:
                continue
            inner = self._inner_fit(rest, is_reversed=self._is_reversed)
            known = rest.whole[sample(len(rest.bags), _ALIGNED_BAGS)]
            has_class = train.y.values[~held].sum(axis=0) > 0
            held_out[np.ix_(held, has_class)] = rescaled(
                inner._class_margins(train.whole[held]),
                inner._class_margins(known),
                self._class_margins(known)[:, has_class[train.seen]],
            )
        return np.diff(held_out) if self._is_binary else held_out[:, train.seen]

    def _class_margins(self, bags: AnyBags) -> Array:
        """A column for each class that has training bags. Those of rival classes add up to 0."""
        margins = self._margins(self._in_order(self._in_batches(self._scores, bags)))
        if self._label_dtype is not None:
            return margins
        if margins.shape[1] == 1:
            return per_class(margins[:, 0]) / 2
        return margins - margins.mean(axis=1, keepdims=True)

    @property
    def _is_binary(self) -> bool:
        return self._label_dtype is None and len(self.classes_) == 2

    def _margins(self, scores: Array) -> Array:
        """The scores, moved so that the method's own multi-label rule predicts those above 0."""
        return scores

    def _label_sets(self, scores: Array) -> Array:
        """The multi-label rule: every positive score; and the top one, if no training bag lacked a label."""
        chosen = scores > 0
        chosen[np.arange(len(scores)), scores.argmax(axis=1)] |= self._always_labelled
        return chosen

    def decision_function(self, bags: BagsLike, covariates: Any = None) -> Array:
        """Scores, higher is better: (N, K), or (N,) for two classes, positive for ``classes_[1]``."""
        if self._by_label:
            return self._by_label.decisions(bags, covariates)
        scores = self._in_batches(self._scores, bags)
        table = needed_covariates(self, bags, covariates, len(scores))
        return self._decision(self._adjustments[0](scores, table) if self._adjustments else scores)

    def predict(self, bags: BagsLike, covariates: Any = None) -> Array:
        """Labels in the form of the training ``y``."""
        return self._labels(self.decision_function(bags, **as_keyword(covariates)))

    def score(self, bags: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """The share of bags whose class, or whole set of labels, is predicted exactly."""
        predicted = self.predict(bags)
        return accuracy(
            check_labels(truth_for(bags, y, self._label_names), len(predicted)),
            predicted,
            sample_weight=sample_weight,
        )

    def _outputs(self, bags: BagsLike, **covariates: Any) -> Array:
        return self.decision_function(bags, **covariates)

    def _predictions(self, outputs: Array) -> Predictions:
        return Predictions(self._indicator(self._labels(outputs)), per_class(outputs))

    def _task(self, names: tuple[str, ...] | None) -> Classification:
        own_names = tuple(map(str, self.classes_))
        if self._label_dtype is not None:
            return Multilabel(names or own_names, names is not None, classes=self.classes_)
        if not self._is_binary:
            return Multiclass(own_names, classes=self.classes_)
        # A model file of an early format has only the names to go by.
        positive = default_positive(own_names) if self._positive is None else self._positive
        return Binary(own_names, positive=positive, classes=self.classes_)

    def _in_order(self, scores: Array) -> Array:
        return -scores if self._is_reversed else scores

    def _decision(self, scores: Array) -> Array:
        scores = self._in_order(scores)
        if self._is_binary and scores.shape[1] == 2:
            scores = np.diff(scores)
        if self._score_offsets is not None:
            scores = self._margins(scores) + self._score_offsets
        return scores[:, 0] if self._is_binary else self._all_classes(scores, LOWEST_SCORE)

    def _labels(self, decision: Array) -> Array:
        if self._label_dtype is None:
            return self.classes_[
                (decision > 0).astype(int) if decision.ndim == 1 else decision.argmax(axis=1)
            ]
        scores = decision[:, self._seen]
        # Shifted scores are margins, which every method cuts at 0.
        chosen = (
            self._label_sets(scores)
            if self._score_offsets is None
            else BagClassifier._label_sets(self, scores)
        )
        return self._all_classes(chosen, 0).astype(self._label_dtype)

    def _indicator(self, labels: Array) -> Array:
        """Labels of either form as an (N, K) boolean matrix."""
        return labels == 1 if labels.ndim == 2 else labels[:, None] == self.classes_

    def _all_classes(self, values: Array, fill: float) -> Array:
        """Add a column of ``fill`` for each label that had no training bag."""
        widened = np.full((*values.shape[:-1], len(self.classes_)), float(fill))
        widened[..., self._seen] = values
        return widened

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _warn_of_classes_in_one_group(train: SuperBags) -> None:
    if train.multilabel or train.groups.are_single_bags:
        return
    is_confined = (np.count_nonzero(train.groups.sum(train.Y), axis=0) == 1) & (train.Y.sum(axis=0) > 1)
    if is_confined.any():
        warnings.warn(
            f"All bags of the class {listed(train.classes[is_confined])} are in one group, or are copies of "
            "one bag. The fit cannot check that class on held-out bags, and may never predict it.",
            stacklevel=3,
        )
