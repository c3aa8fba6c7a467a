"""What ``superbag train`` says about the model that it made."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np

from superbag.assessment.overlap import overlaps
from superbag.cli.terminal import say, working
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.targets import ClassTargets
from superbag.core.training_set import is_large
from superbag.estimators.model import BagModel
from superbag.experiment.holding_out import HeldOut, held_out_in_fit, hold_out
from superbag.experiment.holding_out_measurements import (
    HeldOutValues,
    hold_out_values,
    values_held_out_in_fit,
)
from superbag.experiment.measures import figure_text, metric_name

_FOLDS = 5
_MOST_LISTED_CLASSES = 30


def show_held_out(model: BagModel, data: BagData, folds: int | None) -> None:
    """Unless ``folds`` is given, a large set is spared the further fits where the method allows."""
    in_fit, refitted = (
        (values_held_out_in_fit, hold_out_values) if data.is_measured else (held_out_in_fit, hold_out)
    )
    held_out = in_fit(model, data) if folds is None and is_large(data.bags) else None
    try:
        if held_out is None:
            with working("Scoring on held-out bags (--folds 0 skips this)"):
                held_out = refitted(model, data, folds or _FOLDS)
    except InputError as error:
        warnings.warn(f"There are no held-out figures. {error}", stacklevel=1)
        return
    some = "" if held_out.folds_run == held_out.n_folds else f"{held_out.folds_run} of "
    how = f"in {some}{held_out.n_folds} folds" + " of whole groups" * (data.groups is not None)
    if held_out.n_folds == 0:
        how = "inside the fit, which flatters somewhat; --folds 5 refits for unbiased figures"
    _show(model, held_out, how)


def show_test_figures(model: BagModel, test: BagData) -> None:
    for overlap in overlaps(model, test, has_ids=True):
        warnings.warn(overlap, stacklevel=1)
    held_out = HeldOutValues.of(model, test) if test.is_measured else _answers_on(model, test)
    _show(model, held_out, "the fixed split's test bags")


def _answers_on(model: BagModel, test: BagData) -> HeldOut:
    """A test bag of a class that the model lacks counts as a mistake."""
    assert test.y is not None
    targets, predicted = ClassTargets(test.y, test.label_names), model.predict(test.bags)
    flags = predicted.astype(bool) if targets.is_matrix else predicted[:, None] == targets.classes
    return HeldOut(targets.values, flags, 1, 1, targets.is_matrix, targets.class_names)


def _value_lines(held_out: HeldOutValues) -> Iterator[str]:
    by_target = held_out.by_target
    for target, figures in by_target.items():
        texts = [f"{metric_name(metric)} {figure_text(value, metric)}" for metric, value in figures.items()]
        yield from (
            [f"  {target}: {', '.join(texts)}"] if len(by_target) > 1 else (f"  {text}" for text in texts)
        )


def _show(model: BagModel, held_out: HeldOut | HeldOutValues, how: str) -> None:
    if isinstance(held_out, HeldOutValues):
        say(f"Held out: {len(held_out.values):,} bags, {how}", *_value_lines(held_out))
        return
    names = np.array(held_out.names)
    say(f"Held out: {len(held_out.truth):,} bags, {how}", *_lines(held_out, names))
    never = held_out.truth.any(axis=0) & ~held_out.predicted.any(axis=0)
    if never.any():
        is_weighted = model[-1].class_weight is not None
        option = "a higher --class-weight" if is_weighted else "--class-weight balanced"
        warnings.warn(
            f"The model never predicted {listed(names[never])} for a held-out bag. To find more of a rare "
            f"class, give {option}, or name it with --positive and lower its --threshold.",
            stacklevel=1,
        )


def _lines(held_out: HeldOut, names: np.ndarray) -> Iterator[str]:
    yield f"  accuracy {held_out.accuracy:.3f}" + (" (all labels right)" if held_out.is_multilabel else "")
    yield f"  balanced accuracy {held_out.balanced_accuracy:.3f}"
    counts, recalls = held_out.truth.sum(axis=0), held_out.recalls
    present = np.flatnonzero(counts)
    commonest = np.sort(present[np.argsort(-counts[present], kind="stable")[:_MOST_LISTED_CLASSES]])
    for k in commonest:
        yield f"  recall of {names[k]} {recalls[k]:.3f} ({counts[k]:,} bags)"
    if len(present) > len(commonest):
        yield f"  and {len(present) - len(commonest):,} rarer classes"
