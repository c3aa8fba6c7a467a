"""Missing feature values: refused by name, or filled in on request."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.lazy_bags import AnyBags, LazyBags, sample_of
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
        if options.recipe is not None and options.impute != "zero" and _has_gaps(bags):
            raise InputError(
                "The model holds no fill values, and with this file's, a bag's result would depend on the "
                "others. Train with impute=, or give impute='zero'."
            )
        training = bags if data.is_test is None else bags[~data.is_test]
        values = _fill_values(training, options.impute)
        names = bags.feature_names and list(bags.feature_names)
        fitted = {"strategy": options.impute, "values": values.tolist(), "features": names}
        refit = ImputationRefit(bags, options.impute) if _has_gaps(bags) else data.refit
        recipe = {**data.recipe, "imputation": fitted}
        data = replace(data, bags=_filled(bags, values), recipe=recipe, refit=refit)
    if isinstance(data.bags, LazyBags):
        lazy = replace(data.bags, gap_advice=IMPUTE_ADVICE)
        if options.labelled or options.recipe is None:  # bags to predict are read only once, and checked then
            lazy.check_finite()
        return replace(data, bags=lazy)
    try:
        return replace(data, bags=check_bags(data.bags, bag_ids=bag_ids))
    except InputError as error:
        if "missing value" not in str(error):
            raise
        raise InputError(f"{error} {IMPUTE_ADVICE}") from error


def _has_gaps(bags: AnyBags) -> bool:
    return bool(np.isnan(bags.outline if isinstance(bags, LazyBags) else bags.instances).any())


def _in_order(bags: AnyBags, names: list[str]) -> AnyBags:
    position = {name: column for column, name in enumerate(bags.feature_names or ())}
    if list(position) == names:
        return bags
    if absent := [name for name in names if name not in position]:
        raise InputError(f"It lacks features that the model was trained on: {absent[:8]}.")
    return bags.with_columns([position[name] for name in names], tuple(names))


def _fill_values(bags: AnyBags, strategy: str) -> Array:
    """A value per feature; 0 for one that is never present. Lazy bags give those of their sample."""
    values = np.zeros(bags.n_features)
    if strategy != "zero":
        average = np.mean if strategy == "mean" else np.median
        for column, cells in enumerate(sample_of(bags).instances.T):
            if len(present := cells[np.isfinite(cells)]):
                values[column] = average(present.astype(np.float64))
    return values


def _filled(bags: AnyBags, values: Array) -> AnyBags:
    if isinstance(bags, LazyBags):
        return bags.changed(partial(_without_gaps, values), bags.feature_names)
    return replace(bags, instances=_without_gaps(values, bags.instances))


def _without_gaps(values: Array, instances: Array) -> Array:
    missing = np.isnan(instances)
    return np.where(missing, values.astype(instances.dtype), instances) if missing.any() else instances


@dataclass(frozen=True)
class ImputationRefit:
    """A ``BagData.refit`` that fills the gaps of ``bags`` anew."""

    bags: AnyBags
    strategy: str

    def __call__(self, training: Array) -> AnyBags:
        return _filled(self.bags, _fill_values(self.bags[training], self.strategy))

    def subset(self, chosen: Array) -> ImputationRefit:
        return ImputationRefit(self.bags[chosen], self.strategy)
