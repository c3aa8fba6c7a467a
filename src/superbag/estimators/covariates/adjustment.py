"""A ridge model of the covariates and of the bags' own score, under the likelihood of the task."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.training_set import TrainingSet
from superbag.estimators.covariates.encoding import FORMS, Encoding
from superbag.solvers.logistic import descend, log_loss

Loss: TypeAlias = Callable[[Array], tuple[float, Array]]  # of (N, K) scores, with its gradient
Likelihood: TypeAlias = Callable[[Array], Loss]  # from the bags' weights to its negative logarithm

_ALPHAS = (3000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1)  # falling, so that each fit starts from the last
_FOLDS = 5
# The held-out log-likelihood that curves must gain over lines, and products over those.
_PRICE_OF_A_FORM = 1.5
_TOWARD_ONE = 1.0  # the penalty on the weight of the bags' score, which is calibrated already
_INTERCEPT_PENALTY = 0.01  # keeps it finite for a class that a fold lacks


def logistic(Y: Array, independent: bool) -> Likelihood:
    return lambda weights: partial(log_loss, Y=Y, multilabel=independent, weights=weights)


def gaussian(target: Array) -> Likelihood:
    """Of a target in standard units."""

    def loss(weights: Array, scores: Array) -> tuple[float, Array]:
        errors = scores - target[:, None]
        return float(weights @ errors[:, 0] ** 2 / 2), weights[:, None] * errors

    return lambda weights: partial(loss, weights)


class Adjustment(NamedTuple):
    """``bag_weight * (the bags' scores) + encoding(covariates, form) @ coefficients + intercepts``."""

    encoding: Encoding
    form: str
    alpha: float
    bag_weight: float
    coefficients: Array
    intercepts: Array

    @classmethod
    def fit(
        cls, train: TrainingSet[Any], likelihood: Likelihood, bag_scores: Array, rng: np.random.Generator
    ) -> tuple[Adjustment, Array]:
        """And its held-out scores. Inner folds choose the form and the penalty.

        The (N, K) ``bag_scores`` are held out too, with NaN for a bag that has none. Zeros give a model of
        the covariates alone.
        """
        assert train.covariates is not None
        encoding, is_scored = Encoding.fit(train.covariates, train.groups), ~np.isnan(bag_scores[:, 0])
        # Copies of a bag that differ in their covariates each tell as much about those as any bag.
        weights, bag_scores = is_scored * train.weights / train.shares, np.nan_to_num(bag_scores)
        folds, loss, tried = train.held_out(_FOLDS, rng), likelihood(weights), []
        # A patient's slides repeat the same covariates, and are no further evidence.
        price = _PRICE_OF_A_FORM * len(weights) / train.groups.count
        for step, form in enumerate(FORMS):
            design = _Design(encoding(train.covariates, form), bag_scores)
            held_out = np.empty((len(_ALPHAS), *bag_scores.shape))
            for held in folds:
                for scores, point in zip(held_out, design.path(likelihood(weights * ~held)), strict=True):
                    scores[held] = design.scores(point)[held]
            losses = [loss(scores)[0] for scores in held_out]
            best = int(np.argmin(losses))
            tried.append((losses[best] + step * price, form, best, design, held_out[best]))
        _, form, best, design, held_out = min(tried, key=lambda each: each[0])
        point = next(islice(design.path(loss), best, None))  # the weaker penalties are not fitted
        adjustment = cls(encoding, form, _ALPHAS[best], *design.parts(point))
        return adjustment, np.where(is_scored[:, None], held_out, np.nan)

    def __call__(self, bag_scores: Array, covariates: pd.DataFrame | None) -> Array:
        self.encoding.warn_of_new_levels(covariates)
        of_covariates = self.encoding(covariates, self.form) @ self.coefficients
        return self.bag_weight * bag_scores + of_covariates + self.intercepts

    @property
    def described(self) -> dict[str, Any]:
        """The entry of ``best_params_``."""
        chosen = {"form": self.form, "alpha": self.alpha, "weight_of_bags": round(self.bag_weight, 3)}
        return {"covariates": chosen}


class _Design(NamedTuple):
    """A point holds the weight of the bags' scores, then the intercepts, and then the coefficients."""

    columns: Array
    bag_scores: Array

    def parts(self, point: Array) -> tuple[float, Array, Array]:
        rows = point[1:].reshape(-1, self.bag_scores.shape[1])
        return float(point[0]), rows[1:], rows[0]

    def scores(self, point: Array) -> Array:
        bag_weight, coefficients, intercepts = self.parts(point)
        return bag_weight * self.bag_scores + self.columns @ coefficients + intercepts

    def path(self, loss: Loss) -> Iterator[Array]:
        """The best point for each of ``_ALPHAS``."""
        n_outputs, n_columns = self.bag_scores.shape[1], self.columns.shape[1]
        point = centre = np.append(1.0, np.zeros((n_columns + 1) * n_outputs))
        bounds = [(0, None)] + [(None, None)] * (len(point) - 1)

        def objective(penalties: Array, point: Array) -> tuple[float, Array]:
            value, residuals = loss(self.scores(point))
            gradient = [
                np.vdot(residuals, self.bag_scores),
                residuals.sum(axis=0),
                self.columns.T @ residuals,
            ]
            pull = penalties * (point - centre)
            return value + pull @ (point - centre) / 2, np.concatenate(gradient, axis=None) + pull

        for alpha in _ALPHAS:
            counts = 1, n_outputs, n_columns * n_outputs
            penalties = np.repeat([_TOWARD_ONE, _INTERCEPT_PENALTY, alpha], counts)
            point = descend(partial(objective, penalties), point, bounds, ftol=1e-7)[0]
            yield point
