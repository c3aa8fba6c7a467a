"""Missing feature values: refused by name, or filled in on request."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.readers.options import ReadOptions

IMPUTE_ADVICE = "Fill it in, or pass impute= (mean, median or zero)."


def complete(data: BagData, options: ReadOptions) -> BagData:
    """``data`` with finite float features. A recipe's fill values come before ``options.impute``."""
    bags, bag_ids = data.bags, data.bag_ids.tolist()
    if fitted := options.remembered("imputation"):
        values = np.array(fitted["values"])
        if fitted["features"] and bags.feature_names:
            bags = _in_order(bags, fitted["features"])
        if len(values) != bags.n_features:
            raise InputError(f"It has {bags.n_features} features, but the model expects {len(values)}.")
        data = replace(data, bags=_filled(bags, values), recipe={**data.recipe, "imputation": fitted})
    elif options.impute:
        if options.recipe is not None and options.impute != "zero" and np.isnan(bags.instances).any():
            raise InputError(
                "The model holds no fill values, and with this file's, a bag's result would depend on the "
                "others. Train with impute=, or give impute='zero'."
            )
        training = bags if data.is_test is None else bags[~data.is_test]
        values = _fill_values(training.instances, options.impute)
        names = bags.feature_names and list(bags.feature_names)
        fitted = {"strategy": options.impute, "values": values.tolist(), "features": names}
        refit = ImputationRefit(bags, options.impute) if np.isnan(bags.instances).any() else data.refit
        recipe = {**data.recipe, "imputation": fitted}
        data = replace(data, bags=_filled(bags, values), recipe=recipe, refit=refit)
    try:
        return replace(data, bags=check_bags(data.bags, bag_ids=bag_ids))
    except InputError as error:
        if "missing value" not in str(error):
            raise
        raise InputError(f"{error} {IMPUTE_ADVICE}") from error


def _in_order(bags: Bags, names: list[str]) -> Bags:
    position = {name: column for column, name in enumerate(bags.feature_names or ())}
    if list(position) == names:
        return bags
    if absent := [name for name in names if name not in position]:
        raise InputError(f"It lacks features that the model was trained on: {absent[:8]}.")
    return Bags(bags.instances[:, [position[name] for name in names]], bags.offsets, tuple(names))


def _fill_values(instances: Array, strategy: str) -> Array:
    """A value per feature; 0 for one that is never present."""
    values = np.zeros(instances.shape[1])
    if strategy != "zero":
        average = np.mean if strategy == "mean" else np.median
        for column, cells in enumerate(instances.T):
            if len(present := cells[np.isfinite(cells)]):
                values[column] = average(present.astype(np.float64))
    return values


def _filled(bags: Bags, values: Array) -> Bags:
    missing = np.isnan(bags.instances)
    if not missing.any():
        return bags
    return replace(bags, instances=np.where(missing, values.astype(bags.instances.dtype), bags.instances))


@dataclass(frozen=True)
class ImputationRefit:
    """A ``BagData.refit`` that fills the gaps of ``bags`` anew."""

    bags: Bags
    strategy: str

    def __call__(self, training: Array) -> Bags:
        return _filled(self.bags, _fill_values(self.bags.instances[self.bags.rows(training)], self.strategy))

    def subset(self, chosen: Array) -> ImputationRefit:
        return ImputationRefit(self.bags[chosen], self.strategy)
