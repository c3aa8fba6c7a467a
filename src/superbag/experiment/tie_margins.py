"""How close two methods must be to count as tied."""

from __future__ import annotations

import numpy as np

from superbag.core.bag_data import BagData

SHARE_OF_SCALE = 0.02
_CORRELATIONS = ("mcc", "spearman")
_RANGE_OF_A_CORRELATION = 2.0


def tie_margin(data: BagData, metric: str) -> float:
    """A fixed share of the metric's scale. No score enters it."""
    return SHARE_OF_SCALE * _scale(data, metric)


def _scale(data: BagData, metric: str) -> float:
    if metric in _CORRELATIONS:
        return _RANGE_OF_A_CORRELATION
    if metric in ("rmse", "mae"):  # the RMSE of always predicting the mean
        return float(np.nanstd(data.measurements.values, axis=0).mean())
    if metric == "coverage":  # its largest value
        return np.asarray(data.y).shape[1] - 1.0
    if metric == "hamming_loss":  # the loss of predicting no label, which is tiny where labels are many
        return float(np.asarray(data.y).mean())
    return 1.0
