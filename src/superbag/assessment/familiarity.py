"""Test bags that a model has seen, which would flatter it; and those unlike any that it has seen."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.estimators.model import BagModel, Predictions
from superbag.experiment.evaluation import figure_text, metric_name
from superbag.metrics import LOWER_IS_BETTER

_AS_GOOD = 0.1  # relative


def without_seen(model: BagModel, data: BagData, *, has_ids: bool = True, keep_seen: bool = False) -> BagData:
    """The bags that were not in training, by their instances, their group and their id."""
    reasons, findings = np.full(len(data.bags), "", object), []
    for reason, described, called, is_seen in _ways_of_being_seen(model, data, has_ids=has_ids):
        if (is_new_finding := is_seen & (reasons == "")).any():
            reasons[is_new_finding] = reason
            names = listed(dict.fromkeys(called[is_new_finding]), 5)
            findings.append(f"{is_new_finding.sum():,} of {len(reasons):,} bags {described}: {names}.")
    if not findings:
        return data
    finding, is_seen = " ".join(findings), reasons != ""
    if keep_seen:
        warnings.warn(f"{finding} They are scored as you asked, which flatters the figures.", stacklevel=1)
        return data
    advice = "To score them anyway, as when only the names are alike, give keep_seen=."
    if is_seen.all():
        raise InputError(f"{finding} That leaves no bag to score. {advice}")
    warnings.warn(f"{finding} They are left out. {advice}", stacklevel=1)
    left_out = data.left_out | dict(zip(data.bag_ids[is_seen].tolist(), reasons[is_seen], strict=True))
    return replace(data.subset(~is_seen), left_out=left_out)


def _ways_of_being_seen(
    model: BagModel, data: BagData, *, has_ids: bool
) -> Iterator[tuple[str, str, Array, Array]]:
    """What to say of one bag and of several, the names to list, and a mask of the bags."""
    record, names = model.training_record_, model.training_names_
    if record is not None:
        is_copy = record.has_seen(model._batches(data.bags))
        yield "It, or nearly the same, was in training.", "were also in training", data.bag_ids, is_copy
    if names is None:
        return
    if (groups := data.groups) is not None:
        yield (
            "Its group was in training.",
            "are of groups that were also in training",
            groups,
            names.has_groups(groups),
        )
    # An older model has no record, and so nothing but the ids to go by.
    if has_ids and (record is None or not names.are_numbered_like(data.bag_ids)):
        is_namesake = names.has_ids(data.bag_ids)
        yield "Its id was in training.", "have ids that were also in training", data.bag_ids, is_namesake


def on_unfamiliar_bags(predictions: Predictions, data: BagData, metric: str, by_bag: Array) -> list[str]:
    """A caution that names any unfamiliar bags, with the mean of ``by_bag`` on them and on the others."""
    if not (finding := predictions.unfamiliar_bags(data.bag_ids)):
        return []
    on_them = float(by_bag[predictions.is_unfamiliar].mean())
    finding += f" The {metric_name(metric)} is {figure_text(on_them, metric)} on them"
    advice = "Check their features, units and source."
    if predictions.is_unfamiliar.all():
        return [f"{finding}." if metric == "accuracy" and on_them == 1 else f"{finding}. {advice}"]
    on_others = float(by_bag[~predictions.is_unfamiliar].mean())
    loss = on_them - on_others if metric in LOWER_IS_BETTER else on_others - on_them
    verdict = "So they are predicted about as well." if loss <= _AS_GOOD * on_others else advice
    return [f"{finding}, and {figure_text(on_others, metric)} on the others. {verdict}"]
