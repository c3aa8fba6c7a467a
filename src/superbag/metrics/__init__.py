"""How good predictions are: of classes and label sets, and of measurements."""

from superbag.metrics.classes import (
    accuracy,
    auc,
    average_precision,
    coverage,
    hamming_loss,
    one_error,
    ranking_loss,
)
from superbag.metrics.classes import has_ranking as has_ranking
from superbag.metrics.classes import ranking_by_bag as ranking_by_bag
from superbag.metrics.regression import mae, r2, rmse, spearman

__all__ = [
    "accuracy",
    "auc",
    "average_precision",
    "coverage",
    "hamming_loss",
    "mae",
    "one_error",
    "r2",
    "ranking_loss",
    "rmse",
    "spearman",
]

LOWER_IS_BETTER = frozenset({"hamming_loss", "one_error", "coverage", "ranking_loss", "rmse", "mae"})
