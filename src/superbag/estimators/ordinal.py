"""The estimators of ordered grades: a regressor of their positions, and from its score to a grade."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from superbag.core.bag_data import BagData, truth_for
from superbag.core.bags import Array, BagsLike
from superbag.core.grade_targets import GradeTargets
from superbag.core.parameters import Rule
from superbag.core.weights import check_weights, with_mean_one
from superbag.estimators.bag_estimator import BagEstimator
from superbag.estimators.codebook.centres import Centres
from superbag.estimators.model import BagModel
from superbag.estimators.regression.auto import AutoRegressor
from superbag.estimators.regression.base import BagRegressor
from superbag.estimators.regression.codebook import CodebookRegressor
from superbag.estimators.regression.prior import PriorRegressor
from superbag.metrics.base import Predictions
from superbag.metrics.grades import KAPPA
from superbag.solvers.logistic import descend
from superbag.tasks import ORDINAL
from superbag.tasks.ordinal import Ordinal

_PRIOR_BAGS = 0.5  # over all grades, at the mean score: a grade that training lacks keeps a small chance
_SLOPE_PENALTY, _LEAST_GAP, _LEAST_PROBABILITY = 0.02, 1e-4, 1e-12
_MOST_STRETCH = 3.0  # a model that knows less than this makes up for stays near the mean grade


class GradeRule(NamedTuple):
    """Proportional odds (McCullagh, 1980): P(grade <= k) = sigmoid(cuts[k] - slope * score).

    The expected grade varies less than the true one, and would seldom reach the ends of the scale. So it is
    stretched about its ``mean`` until the two vary alike, which maximises the kappa, and is then rounded.
    """

    cuts: Array
    slope: float
    mean: float = 0.0
    stretch: float = 1.0

    @classmethod
    def fit(cls, scores: Array, steps: Array, weights: Array, n_grades: int) -> GradeRule:
        """From held-out scores."""
        rule = cls(*_proportional_odds(scores, steps, weights, n_grades))
        mean, expected = np.average(steps, weights=weights), rule._expected(scores)
        true_spread, spread = (np.sqrt(np.cov(each, aweights=weights, ddof=0)) for each in (steps, expected))
        stretch = true_spread / max(spread, true_spread / _MOST_STRETCH, _LEAST_GAP)
        return rule._replace(mean=float(mean), stretch=float(stretch))

    def probabilities(self, scores: Array) -> Array:
        return np.diff(expit(self.cuts - self.slope * scores[:, None]), prepend=0, append=1, axis=1)

    def _expected(self, scores: Array) -> Array:
        return self.probabilities(scores) @ np.arange(len(self.cuts) + 1)

    def steps(self, scores: Array) -> Array:
        stretched = self.mean + self.stretch * (self._expected(scores) - self.mean)
        return stretched.round().clip(0, len(self.cuts)).astype(int)


def _proportional_odds(scores: Array, steps: Array, weights: Array, n_grades: int) -> tuple[Array, float]:
    """The likeliest cuts and slope. A point holds the slope, the first cut, and the gaps to the others."""
    centre = np.average(scores, weights=weights)
    scores, steps = np.append(scores - centre, np.zeros(n_grades)), np.append(steps, np.arange(n_grades))
    weights = np.append(weights, np.full(n_grades, _PRIOR_BAGS / n_grades))

    def objective(point: Array) -> tuple[float, Array]:
        slope, cuts = point[0], np.concatenate([[-np.inf], np.cumsum(point[1:]), [np.inf]])
        below, up_to = expit(cuts[steps] - slope * scores), expit(cuts[steps + 1] - slope * scores)
        chances = np.maximum(up_to - below, _LEAST_PROBABILITY)
        at_lower, at_upper = (weights * each * (1 - each) / chances for each in (below, up_to))
        by_cut = np.bincount(steps, at_lower)[1:] - np.bincount(steps, at_upper)[:-1]
        by_slope = scores @ (at_upper - at_lower) + _SLOPE_PENALTY * slope
        loss = _SLOPE_PENALTY * slope**2 / 2 - weights @ np.log(chances)
        return loss, np.append(by_slope, np.cumsum(by_cut[::-1])[::-1])

    cuts = logit(np.cumsum(np.bincount(steps, weights))[:-1] / weights.sum())
    bounds = [(0, None), (None, None)] + [(_LEAST_GAP, None)] * (n_grades - 2)
    point = descend(objective, np.append(0.0, np.diff(cuts, prepend=0)), bounds)[0]
    return np.cumsum(point[1:]) + point[0] * centre, float(point[0])


class OrdinalClassifier(ClassifierMixin, BagEstimator):
    """Base class of the estimators of grades. Only their order counts, not their values.

    Attributes
    ----------
    classes_ : array
        The grades, from the lowest to the highest.
    """

    task_name = ORDINAL
    classes: Sequence[Any] | None
    _streams = _takes_covariates = True
    _regressor_class: ClassVar[type[BagRegressor]]
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}

    def fit(
        self,
        bags: BagsLike | BagData,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Learn from bags and their grades.

        Parameters
        ----------
        y : array of shape (N,)
            Numbers, an ordered ``Categorical``, or any values that ``classes`` lists.
        bags, groups, sample_weight, covariates
            As for :meth:`BagClassifier.fit`.
        """
        given = bags, y, groups, sample_weight, covariates
        bags, y, groups, sample_weight, covariates = self._fit_arguments(*given)
        grades, weights = self._targets(y, len(bags)), check_weights(sample_weight, len(bags))
        grades[weights > 0].check_vary()
        settings = {name: value for name, value in self.get_params().items() if name != "classes"}
        regressor = self._regressor_class(**settings).fit(bags, grades.steps, groups, weights, covariates)
        assert regressor._held_out is not None
        is_judged = ~np.isnan(scores := regressor._held_out[:, 0])
        problem = scores[is_judged], grades.steps[is_judged], with_mean_one(weights[is_judged])
        self._regressor, self._rule = regressor, GradeRule.fit(*problem, len(grades.classes))
        self.n_features_in_, self.feature_names_ = regressor.n_features_in_, regressor.feature_names_
        self.classes_, self.best_params_ = grades.classes, regressor.best_params_
        return self

    def _targets(self, y: Any, n_bags: int) -> GradeTargets:
        return GradeTargets.checked(y, n_bags, self.classes)

    @property
    def covariate_names_(self) -> tuple[str, ...]:
        return self._regressor.covariate_names_

    def decision_function(self, bags: BagsLike, covariates: Any = None) -> Array:
        """(N,) scores that rise with the grade: about 0 for the lowest, 1 for the next, and so on."""
        check_is_fitted(self)
        return self._regressor.predict(bags, covariates)

    def predict(self, bags: BagsLike, covariates: Any = None) -> Array:
        """The grades that give the best kappa. One need not be its bag's likeliest."""
        scores = self.decision_function(bags, covariates)
        return self.classes_[self._rule.steps(scores)]

    def predict_proba(self, bags: BagsLike, covariates: Any = None) -> Array:
        """(N, K) probabilities, in the order of ``classes_``. They are calibrated on held-out scores."""
        scores = self.decision_function(bags, covariates)
        return self._rule.probabilities(scores)

    def score(self, bags: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """The quadratic weighted kappa."""
        return _kappa(self, self.predict_all(bags), truth_for(bags, y, None), sample_weight)

    def _outputs(self, bags: BagsLike, **covariates: Any) -> Array:
        return self.decision_function(bags, **covariates)

    def _predictions(self, outputs: Array) -> Predictions:
        steps = self._rule.steps(outputs).astype(float)
        return Predictions(steps[:, None], outputs[:, None], self._rule.probabilities(outputs))

    def _task(self, names: tuple[str, ...] | None) -> Ordinal:
        return Ordinal.with_classes(self.classes_)


def _kappa(fitted: Any, predictions: Predictions, y: Any, sample_weight: Any) -> float:
    truth = GradeTargets.checked(y, len(predictions.values), fitted.classes_.tolist()).truth
    return KAPPA.value(truth, predictions, check_weights(sample_weight, len(truth)))


class CodebookOrdinal(OrdinalClassifier):
    """:class:`CodebookRegressor` on the grades' positions, and proportional odds on its held-out scores.

    Parameters
    ----------
    classes : sequence, optional
        The grades, from the lowest to the highest. Numbers need none.
    scale, blocks, random_state
        As for :class:`Codebook`.

    References
    ----------
    McCullagh. Regression Models for Ordinal Data. Journal of the Royal Statistical Society B, 1980.

    Examples
    --------
    >>> bags, grades = [[[0], [x]] for x in range(30)], np.repeat(["low", "mid", "high"], 10)
    >>> CodebookOrdinal(classes=["low", "mid", "high"]).fit(bags, grades).predict([[[15], [0]]]).tolist()
    ['mid']
    """

    _rules: ClassVar[dict[str, Rule]] = CodebookRegressor._rules
    _regressor_class: ClassVar[type[BagRegressor]] = CodebookRegressor

    def __init__(
        self,
        scale: str = "auto",
        *,
        classes: Sequence[Any] | None = None,
        blocks: Sequence[int] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.scale = scale
        self.classes = classes
        self.blocks = blocks
        self.random_state = random_state

    @property
    def centres_(self) -> Centres | None:
        return getattr(self._regressor, "centres_", None)

    def instance_scores(self, bags: BagsLike) -> list[Array]:
        """For each bag, (n_i,) scores. They are higher for the kinds of instance that raise its grade."""
        check_is_fitted(self)
        return self._regressor.instance_scores(bags)


class AutoOrdinal(CodebookOrdinal):
    """:class:`AutoRegressor` on the grades' positions, and proportional odds on its held-out scores.

    Parameters
    ----------
    classes, scale, blocks, random_state
        As for :class:`CodebookOrdinal`.

    References
    ----------
    McCullagh. Regression Models for Ordinal Data. Journal of the Royal Statistical Society B, 1980.

    Examples
    --------
    >>> bags = [[[0], [x]] for x in range(30)]
    >>> AutoOrdinal().fit(bags, np.repeat([1, 2, 3], 10)).predict([[[25], [0]]]).tolist()
    [3]
    """

    _regressor_class = AutoRegressor


class PriorOrdinal(OrdinalClassifier):
    """Predict the mean grade for every bag. With covariates it is the model of those alone.

    Parameters
    ----------
    classes
        As for :class:`CodebookOrdinal`.

    References
    ----------
    It is to bags what scikit-learn's ``DummyRegressor`` is to rows.

    Examples
    --------
    >>> PriorOrdinal().fit([[[0]], [[1]], [[2]]], [1, 2, 3]).predict([[[0]]]).tolist()
    [2]
    """

    _regressor_class = PriorRegressor

    def __init__(self, *, classes: Sequence[Any] | None = None) -> None:
        self.classes = classes


class OrdinalModel(BagModel):
    """What ``make_method(..., task="ordinal")`` returns: a :class:`BagModel` whose classes have an order.

    Its ``prediction_table`` has the columns ``label``, ``score``, and ``probability_<grade>`` in that order.
    """

    _usual_task = ORDINAL

    def score(self, X: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """The quadratic weighted kappa."""
        predictions = self._predictions(self.decision_function(X))
        return _kappa(self, predictions, truth_for(X, y, None), sample_weight)
