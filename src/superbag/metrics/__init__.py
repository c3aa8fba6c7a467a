"""How good predictions are: of classes and label sets, of a regression, and of a risk."""

from superbag.metrics.classes import (
    accuracy,
    auc,
    average_precision,
    coverage,
    hamming_loss,
    one_error,
    ranking_loss,
)
from superbag.metrics.regression import mae, r2, rmse, spearman
from superbag.metrics.survival import concordance

__all__ = [
    "accuracy",
    "auc",
    "average_precision",
    "concordance",
    "coverage",
    "hamming_loss",
    "mae",
    "one_error",
    "r2",
    "ranking_loss",
    "rmse",
    "spearman",
]
