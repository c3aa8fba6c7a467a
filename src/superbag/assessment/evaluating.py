"""``evaluate``: a model's metrics on a test set, what casts doubt on them, and the files written."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from superbag.assessment.scorable_bags import with_truth, without_seen
from superbag.core import outputs
from superbag.core.bag_data import BagData, with_defaults_from
from superbag.core.bags import Array, BagsLike
from superbag.core.errors import InputError
from superbag.core.files import FilePath
from superbag.core.groups import Groups
from superbag.core.validation import check_lazily
from superbag.core.writing import atomic_paths, write_csv
from superbag.estimators.bag_estimator import BagEstimator
from superbag.estimators.model import BagModel, unfamiliar_bags
from superbag.estimators.registry import as_model
from superbag.experiment.folds import groups_of
from superbag.experiment.provenance import shown_path
from superbag.report.document import Cell, Section, Table
from superbag.report.formats import to_html
from superbag.report.task_sections import evaluation_sections
from superbag.tasks import CLASSIFICATION, targets_of
from superbag.tasks.base import Scored
from superbag.tasks.classification import Multilabel
from superbag.tasks.metrics import metric_name, value_text

FORMAT_VERSION = 1  # metrics.csv holds the four columns alone; any later version will say so in a fifth
METRICS, PREDICTIONS, PAGE = "metrics.csv", "predictions.csv", "report.html"
_KINDS = {
    METRICS: outputs.EVALUATION_METRICS,
    PREDICTIONS: outputs.EVALUATION_PREDICTIONS,
    PAGE: outputs.EVALUATION_PAGE,
}
_MOST_LEFT_OUT = 1000
_AS_GOOD = 0.1  # relative
_FOOTER = f"The metrics are in {METRICS}, and each bag's prediction in {PREDICTIONS}."


def evaluate(
    model: Any,
    bags: BagData | BagsLike,
    y: Any = None,
    groups: Any = None,
    *,
    output: FilePath | None = None,
    random_state: int | None = 0,
    keep_seen: bool = False,
    force: bool = False,
) -> pd.DataFrame:
    """Score a fitted model on labelled bags, with 95% intervals from a bootstrap over groups.

    Bags that were also in training are left out, with a warning. Another names any unfamiliar bags.

    Parameters
    ----------
    model
        From ``make_method`` or ``load_model``. Its ``set_cut`` chooses the positive class and the threshold.
    bags : BagData, or a sequence of (n_i, d) arrays
        What ``read_bags(path, recipe=model.recipe_)`` returns brings its own labels and groups. Of a fixed
        split, only the test bags are scored.
    y : array of shape (N,) or (N, K), optional
        Classes are matched to the model's by name, as are the columns of a DataFrame. For a
        regressor they are measurements, and the metrics are R², RMSE, MAE, Spearman's correlation, and the
        coverage and width of its 90% intervals.
    groups : array of shape (N,), optional
        Each bag's patient or site. A group is drawn whole, and so are copies of a bag.
    output : path, optional
        A folder for ``metrics.csv``, ``predictions.csv`` and ``report.html``.
    random_state : int, optional
        Seeds the bootstrap.
    keep_seen : bool
        Also score bags whose instances, group or id were in training.
    force : bool
        Let ``output`` replace files that are not from an evaluation.

    Returns
    -------
    DataFrame
        The columns ``metric``, ``value``, ``low`` and ``high``. A metric that the bags do not define is NaN.

    Examples
    --------
    >>> from superbag import make_method
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(80) % 2
    >>> bags = rng.normal(size=(80, 5, 2)) + 0.5 * y[:, None, None]
    >>> model = make_method("kernel-c2b").fit(bags[:40], y[:40])
    >>> auc = evaluate(model, bags[40:], y[40:]).set_index("metric").loc["auc"]
    >>> bool(0.5 < auc["low"] < auc["value"] < auc["high"])
    True
    """
    model = as_model(model)
    if not isinstance(model[-1], BagEstimator):
        raise InputError(
            f"evaluate takes superbag's classifiers and regressors; got {type(model[-1]).__name__}."
        )
    check_is_fitted(model[-1])
    if output is not None:
        source = bags.source if isinstance(bags, BagData) else ""
        check_folder(Path(output).expanduser(), [Path(source)] if source else [], force=force)
    data = as_data(bags, y, groups, model.task_name)
    assessment = assess(model, data, random_state, has_ids=isinstance(bags, BagData), keep_seen=keep_seen)
    if output is not None:
        write_files(assessment, Path(output).expanduser(), {"data": data.source})
    return assessment.metrics


def as_data(given: BagData | BagsLike, y: Any, groups: Any, task: str) -> BagData:
    has_own_labels = isinstance(given, BagData) and y is None
    bags, y, groups, _ = with_defaults_from(given, y, groups)
    checked = check_lazily(bags)
    data = (
        given if isinstance(given, BagData) else BagData(checked, None, np.arange(len(checked)).astype(str))
    )
    Groups.checked(groups, len(checked))
    data = replace(data, groups=None if groups is None else np.asarray(groups).ravel(), task=task)
    if has_own_labels and data.label_names is not None:
        return data  # as it is, since a matrix of one label would pass for classes
    if not has_own_labels:
        names = tuple(map(str, y.columns)) if hasattr(y, "columns") else None
        # The recipe told how the data's own labels were read.
        data = replace(data, y=y, label_names=names, labels_are_listed=False, recipe={})
    return replace(data, y=targets_of(data).labels)


@dataclass(frozen=True, eq=False)
class Assessment:
    """All that the terminal, the tables and the page show.

    Attributes
    ----------
    data : BagData
        The bags that were scored.
    test : Scored
        Of the classes, labels or targets that were scored.
    table : DataFrame
        The model's predictions, of all its columns.
    cautions : list of str
        What was warned of, for the page to repeat.
    """

    model: BagModel
    data: BagData
    test: Scored
    n_groups: int
    table: pd.DataFrame
    metrics: pd.DataFrame
    cautions: list[str]

    @property
    def summary(self) -> str:
        n_bags, positive = len(self.data.bags), self.test.task.positive_name
        unit = "bags" if self.n_groups == n_bags else f"{self.n_groups:,} groups"
        summary = f"{n_bags:,} test bags, with 95% intervals from a bootstrap over {unit}."
        return summary if positive is None else f"{summary} The positive class is {positive!r}."

    @property
    def metric_texts(self) -> list[list[str]]:
        """Each one's title, its value and the ends of its interval."""
        return [
            [metric_name(name), *(value_text(value, name) for value in values)]
            for name, *values in self.metrics.to_numpy().tolist()
        ]

    @property
    def brief(self) -> Section:
        """For the terminal."""
        rows = [
            ["", name, f"{value:>6}", f"({low} to {high})"] for name, value, low, high in self.metric_texts
        ]
        return Section(
            self.summary, [], [Table("", [""] * len(rows[0]), [list(map(Cell, row)) for row in rows])]
        )


def assess(
    model: BagModel,
    data: BagData,
    random_state: int | None,
    *,
    has_ids: bool = True,
    skip_bad: bool = False,
    keep_seen: bool = False,
) -> Assessment:
    """Score the test bags of ``data`` that the model has not seen, and warn of each caution."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = data if data.is_test is None else data.subset(data.is_test)
        data = without_seen(model, data, has_ids=has_ids, keep_seen=keep_seen)
        data, truth, is_scored = with_truth(model, data, skip_bad=skip_bad)
        predictions = model.predict_batches(model.batches(data.bags))
        test = Scored(model.task_.only(is_scored), truth[:, is_scored], predictions.columns(is_scored))
        groups = groups_of(data, join_copies=True)
        metrics = test.task.bootstrap(
            test.truth, test.predictions, groups, np.random.default_rng(random_state)
        )
    cautions = [
        *dict.fromkeys(str(warning.message) for warning in caught or []),
        *_on_unfamiliar_bags(test, data.bag_ids),
        *test.task.doubts(metrics),
    ]
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    return Assessment(model, data, test, groups.count, model.table(predictions), metrics, cautions)


def _on_unfamiliar_bags(test: Scored, bag_ids: Array) -> list[str]:
    """A caution that names any unfamiliar bags, with a metric on them and on the others."""
    task, truth, predictions = test
    if not (finding := unfamiliar_bags(predictions, bag_ids)):
        return []
    metric, is_unfamiliar = task.plainest, np.asarray(predictions.is_unfamiliar)
    on_them = metric.value(truth, predictions, is_unfamiliar)
    finding += f" The {metric.title} is {value_text(on_them, metric.name)} on them"
    advice = "Check their features, units and source."
    if is_unfamiliar.all():
        is_perfect = on_them == 1 and not metric.lower_is_better
        return [f"{finding}." if is_perfect else f"{finding}. {advice}"]
    on_others = metric.value(truth, predictions, ~is_unfamiliar)
    loss = on_them - on_others if metric.lower_is_better else on_others - on_them
    verdict = "So they are predicted about as well." if loss <= _AS_GOOD * on_others else advice
    return [f"{finding}, and {value_text(on_others, metric.name)} on the others. {verdict}"]


def check_folder(folder: Path, inputs: Sequence[Path | None], *, force: bool) -> None:
    outputs.check_folder(folder, _KINDS, inputs, force=force)


def write_files(assessment: Assessment, folder: Path, files: Mapping[str, FilePath | None]) -> None:
    """All three or none. ``files`` are what the page names, such as the model's and the labels'."""
    data = assessment.data
    page = to_html(
        f"Evaluation on {Path(data.source).name or 'test bags'}", _sections(assessment, files), _FOOTER
    )
    known = {"bag_id": data.bag_ids} | ({} if data.groups is None else {"group": data.groups})
    known |= assessment.test.task.truth_columns(assessment.test.truth)
    version = pd.Series(FORMAT_VERSION, assessment.table.index, name="format_version")
    with atomic_paths([folder / name for name in _KINDS]) as (metrics_file, predictions_file, page_file):
        write_csv(assessment.metrics, metrics_file)
        write_csv(pd.concat([pd.DataFrame(known), assessment.table, version], axis=1), predictions_file)
        page_file.write_text(page, encoding="utf-8", errors="replace")


def _sections(assessment: Assessment, files: Mapping[str, FilePath | None]) -> list[Section]:
    model, data, method = assessment.model, assessment.data, type(assessment.model[-1]).__name__
    rows = [list(map(Cell, texts)) for texts in assessment.metric_texts]
    metrics = Table("Metrics", ["metric", "value", "low", "high"], rows, [assessment.summary])
    facts = [*((role, shown_path(file)) for role, file in files.items() if file), ("method", method)]
    if model.task_name == CLASSIFICATION:
        facts.append(("threshold", _threshold(model)))
    facts.append(("date", datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")))
    first = Section("Figures", [], [metrics], facts=facts, cautions=assessment.cautions)
    return [first, *evaluation_sections(assessment.test, data.bag_ids, method), *_left_out(data.left_out)]


def _threshold(model: BagModel) -> str:
    has_probabilities, chosen = hasattr(model, "predict_proba"), model.cut_ and model.cut_.threshold
    kind = "probability" if has_probabilities else "score"
    task = model.task_
    of_class = "each label" if task.positive is None else task.names[task.positive]
    if chosen is not None:
        return f"{of_class} from a {kind} of {chosen:g}"
    if isinstance(task, Multilabel):
        return "the method's own, for each label"
    if len(model.classes_) > 2:
        return f"none: the class with the highest {kind}"
    return f"{of_class} above a {kind} of {0.5 if has_probabilities else 0}"


def _left_out(reasons: Mapping[str, str]) -> list[Section]:
    if not reasons:
        return []
    rows = [
        [Cell(item), Cell(reason, is_prose=True)] for item, reason in islice(reasons.items(), _MOST_LEFT_OUT)
    ]
    notes = [f"These are the first {len(rows):,}."] if len(rows) < len(reasons) else []
    table = Table("Not in the figures", ["item", "reason"], rows, notes)
    return [Section("Left out", [f"{len(reasons):,} item(s) were left out."], [table])]
