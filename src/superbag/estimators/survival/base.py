"""What every survival estimator shares: covariates, the baseline hazard, and the two risk groups."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from superbag.core.bag_data import BagData, truth_for
from superbag.core.bags import Array, Bags, BagsLike
from superbag.core.errors import InputError
from superbag.core.risk_sets import RiskSets
from superbag.core.survival_targets import SurvivalTargets
from superbag.core.training_set import TrainingSet
from superbag.core.validation import check_lazily
from superbag.estimators.bag_estimator import (
    BagEstimator,
    held_unless_streamed,
    needed_covariates,
    warn_of_near_copies,
)
from superbag.estimators.covariates.adjustment import Adjustment, Loss
from superbag.estimators.regression.base import Fit
from superbag.metrics import concordance
from superbag.metrics.base import Predictions
from superbag.tasks import SURVIVAL
from superbag.tasks.survival import Survival

_STEPS_OF_A_CURVE = 64  # in ``Predictions``; ``predict_survival`` has them all
_HIGHEST_RISK = 50.0  # its exp is finite, and leaves no chance of survival


@dataclass(frozen=True, eq=False)
class FollowedBags(TrainingSet[SurvivalTargets]):
    """Training bags with their times and events."""

    def risk_sets(self, weights: Array | None = None) -> RiskSets:
        return RiskSets(self.y.times, self.y.events, self.weights if weights is None else weights)

    def cox_loss(self, weights: Array) -> Loss:
        """Of a column of risks."""
        risk_sets = self.risk_sets(weights)

        def loss(risks: Array) -> tuple[float, Array]:
            value, gradient = risk_sets.loss(risks[:, 0])
            return value, gradient[:, None]

        return loss


class Baseline(NamedTuple):
    """Breslow's cumulative ``hazards`` at the ``times`` of the training events, for a bag of risk 0."""

    times: Array
    hazards: Array
    end: float  # of the longest follow-up

    def survival(self, risks: Array, times: Array) -> Array:
        """(N, T): S(t) = exp(-H(t) exp(risk))."""
        hazards = np.append(0.0, self.hazards)[np.searchsorted(self.times, times, side="right")]
        return np.exp(-np.outer(np.exp(np.minimum(risks, _HIGHEST_RISK)), hazards))

    def curves(self, risks: Array) -> Array:
        """As ``Predictions.curves``. Every model gives as many steps, so that folds can be pooled."""
        times = self.times[np.linspace(0, len(self.times) - 1, _STEPS_OF_A_CURVE).round().astype(int)]
        return np.stack(np.broadcast_arrays(times, self.survival(risks, times)), axis=-1)


def check_times(times: Any) -> Array:
    try:
        values = np.atleast_1d(np.asarray(times, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"times= must be numbers: {error}") from error
    if values.ndim != 1 or not len(values) or not (values >= 0).all():
        raise InputError(f"times= must be a list of numbers from 0 up; got {times!r}.")
    return values


class SurvivalEstimator(BagEstimator):
    """Base class of the estimators of a risk: the logarithm of a bag's hazard over an average bag's.

    Hazards are taken to be proportional (Cox, 1972). The baseline hazard, and the median that parts the two
    risk groups, come from risks that the training bags got while they were held out.

    Attributes
    ----------
    best_params_ : dict
        What the method chose on the training bags.
    """

    task_name = SURVIVAL
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}

    def fit(
        self,
        bags: BagsLike | BagData,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Learn from bags and their follow-up.

        Parameters
        ----------
        y : array of shape (N, 2), DataFrame, or scikit-survival's records
            Each bag's time, and 1 if the event came then or 0 if the time is censored.
        bags, groups, sample_weight, covariates
            As for :meth:`BagClassifier.fit`.
        """
        given = bags, y, groups, sample_weight, covariates
        bags, y, groups, sample_weight, covariates = self._fit_arguments(*given)
        checked = check_lazily(held_unless_streamed(self, bags))
        targets = SurvivalTargets.checked(y, len(checked))
        train = FollowedBags.arrange(checked, targets, groups, sample_weight, covariates=covariates)
        warn_of_near_copies(train)
        train = train.with_copies_counted_once()
        train.y.check_vary()
        rng, known = self._start(train), np.zeros((len(train.bags), 1))
        if covariates is not None:  # the bags are then asked only for what the covariates leave open
            known = Adjustment.fit(train, train.cox_loss, known, rng.spawn(1)[0])[1]
        self._predictor, held_out, chosen = self._fit(train, known[:, 0], rng)
        self.best_params_, self._label_names = dict(chosen), targets.names
        if covariates is not None:
            adjustment, adjusted = Adjustment.fit(train, train.cox_loss, held_out[:, None], rng)
            self._adjustments, held_out = (adjustment,), adjusted[:, 0]
            self.best_params_ |= adjustment.described
        is_judged = ~np.isnan(held_out)
        self._median_risk = float(np.median(held_out[is_judged]))
        steps = train.risk_sets().cumulative_hazard(np.where(is_judged, held_out, self._median_risk))
        self._baseline = Baseline(*steps, float(train.y.times.max()))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_baseline")

    def _fit(self, train: FollowedBags, known: Array, rng: np.random.Generator) -> Fit:
        """A function from bags to what they add to the ``known`` risks, with its held-out values."""
        raise NotImplementedError

    def _risks(self, bags: Bags) -> Array:
        return np.asarray(self._predictor(bags), dtype=float).reshape(len(bags), 1)

    def predict(self, bags: BagsLike, covariates: Any = None) -> Array:
        """Each bag's risk, of shape (N,). Higher means sooner, and one more is e times the hazard."""
        risks = self._in_batches(self._risks, bags)
        table = needed_covariates(self, bags, covariates, len(risks))
        return (self._adjustments[0](risks, table) if self._adjustments else risks)[:, 0]

    def predict_survival(self, bags: BagsLike, times: Any, covariates: Any = None) -> Array:
        """(N, len(times)): each bag's probability of lasting past each time, in the unit of training."""
        times = check_times(times)
        return self._survival(self.predict(bags, covariates), times)

    def _survival(self, risks: Array, times: Array) -> Array:
        if times.max() > self._baseline.end:
            warnings.warn(
                f"No training bag was followed beyond {self._baseline.end:g}. Later times get the "
                "probability of that time, which is only an upper bound.",
                stacklevel=3,
            )
        return self._baseline.survival(risks, times)

    def score(self, bags: BagsLike, y: Any = None, sample_weight: Any = None) -> float:
        """Harrell's C."""
        return concordance(truth_for(bags, y, None), self.predict(bags), sample_weight=sample_weight)

    def _outputs(self, bags: BagsLike, **covariates: Any) -> Array:
        return self.predict(bags, **covariates)

    def _predictions(self, outputs: Array) -> Predictions:
        risks = outputs[:, None]
        return Predictions(risks, risks - self._median_risk, curves=self._baseline.curves(outputs))

    def _task(self, names: tuple[str, ...] | None) -> Survival:
        return Survival.named(names)
