"""How a regressor does on bags that it has not seen: the figures that ``superbag train`` prints."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.estimators.model import BagModel
from superbag.experiment.holding_out import fitted_without, held_out_splits
from superbag.metrics.regression import errors_by_target

_ENOUGH_BAGS = 1000  # held out; with these an RMSE is known to about 2%, so more folds can wait


class HeldOutValues(NamedTuple):
    """(N, K) ``values`` of the bags that were held out, and their (N, K, 2) ``intervals``."""

    truth: ContinuousTargets
    values: Array
    intervals: Array
    n_folds: int = 1
    folds_run: int = 1

    @classmethod
    def of(cls, model: BagModel, test: BagData) -> HeldOutValues:
        values = model.predict(test.bags).reshape(len(test.bags), -1)
        return cls(test.measurements, values, model[-1]._intervals(values))

    @property
    def by_target(self) -> dict[str, dict[str, float]]:
        truth = self.truth.values
        figures = errors_by_target(truth, self.values, self.intervals, np.ones((1, len(truth))))
        return {
            name: {metric: float(values[0]) for metric, values in own.items()}
            for name, own in zip(self.truth.target_names, figures, strict=True)
        }


def hold_out_values(model: BagModel, data: BagData, folds: int) -> HeldOutValues:
    """Cross-validate the settings of a model that was fitted on ``data``."""
    splits, tested, parts = held_out_splits(data, folds)[0], [], []
    for split in splits:
        with warnings.catch_warnings(action="ignore"):  # the fit on all bags has given them
            parts.append(HeldOutValues.of(*fitted_without(model, data, split)))
        tested.append(split.test)
        if sum(map(len, tested)) >= _ENOUGH_BAGS:
            break
    values, intervals = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "intervals")
    )
    return HeldOutValues(
        data.measurements[np.concatenate(tested)], values, intervals, len(splits), len(parts)
    )
