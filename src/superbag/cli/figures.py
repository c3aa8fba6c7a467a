"""What ``superbag train`` says about the model that it made."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np

from superbag.assessment.bootstrap import class_metrics, label_metrics
from superbag.assessment.familiarity import without_seen
from superbag.cli.terminal import say, working
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.training_set import is_large
from superbag.estimators.model import BagModel
from superbag.experiment.evaluation import figure_text, metric_name
from superbag.experiment.holding_out import HeldOut, hold_out
from superbag.experiment.holding_out_measurements import HeldOutValues, hold_out_values
from superbag.report.class_figures import Answers

_FOLDS, _FOLDS_OF_A_LARGE_SET = 5, 3
_MOST_LISTED_CLASSES = 30


def show_held_out(model: BagModel, data: BagData, folds: int | None) -> None:
    """Always from further fits: the scores that a fit holds out for itself are tuned on, and so flatter."""
    folds = folds or (_FOLDS_OF_A_LARGE_SET if is_large(data.bags) else _FOLDS)
    try:
        with working("Scoring on held-out bags (--folds 0 skips this)"):
            held_out = (hold_out_values if data.is_regression else hold_out)(model, data, folds)
    except InputError as error:
        warnings.warn(f"There are no held-out figures. {error}", stacklevel=1)
        return
    some = "" if held_out.folds_run == held_out.n_folds else f"{held_out.folds_run} of "
    _show(
        model, held_out, f"in {some}{held_out.n_folds} folds" + " of whole groups" * (data.groups is not None)
    )


def show_test_figures(model: BagModel, test: BagData, *, keep_seen: bool) -> None:
    try:
        test = without_seen(model, test, has_ids=False, keep_seen=keep_seen)
    except InputError as error:
        warnings.warn(f"There are no test figures. {error}", stacklevel=1)
        return
    _show(
        model,
        (HeldOutValues if test.is_regression else HeldOut).of(model, test),
        "the fixed split's test bags",
    )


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
    yield from _auc_line(held_out)
    counts, recalls = held_out.truth.sum(axis=0), held_out.recalls
    present = np.flatnonzero(counts)
    commonest = np.sort(present[np.argsort(-counts[present], kind="stable")[:_MOST_LISTED_CLASSES]])
    for k in commonest:
        yield f"  recall of {names[k]} {recalls[k]:.3f} ({counts[k]:,} bags)"
    if len(present) > len(commonest):
        yield f"  and {len(present) - len(commonest):,} rarer classes"


def _auc_line(held_out: HeldOut) -> Iterator[str]:
    """Of many classes or labels it is their mean. Bags of one class have none."""
    every_class, rng = np.ones(len(held_out.names), bool), np.random.default_rng(0)
    answers = Answers(held_out.truth, held_out.predicted, held_out.scores, None, every_class)
    if held_out.is_multilabel:
        table = label_metrics(answers, held_out.groups, rng)
    else:
        is_sought = np.array([False, True]) if len(every_class) == 2 else every_class
        table = class_metrics(answers, is_sought, held_out.groups, rng)
    value, low, high = table.set_index("metric").loc["auc"]
    if not np.isnan(value):
        yield f"  AUC {value:.3f} (95% interval {figure_text(low)} to {figure_text(high)})"
