"""``evaluate``: a model's metrics on a test set, what casts doubt on them, and the files written."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from superbag.assessment.breakdowns import (
    breakdown_sections,
    check_alike,
    subgroup_names,
    subgroup_table,
)
from superbag.assessment.instance_metrics import instance_metrics
from superbag.assessment.scorable_bags import with_truth, without_seen
from superbag.core import outputs
from superbag.core.bag_data import BagData, with_defaults_from
from superbag.core.bags import Array, BagsLike
from superbag.core.covariates import check_covariates, named_columns
from superbag.core.errors import InputError
from superbag.core.files import FilePath
from superbag.core.groups import Groups
from superbag.core.spelling import name_key
from superbag.core.validation import check_lazily
from superbag.core.writing import atomic_paths, write_csv
from superbag.estimators.bag_estimator import BagEstimator
from superbag.estimators.model import BagModel, unfamiliar_bags
from superbag.estimators.registry import as_model
from superbag.experiment.folds import groups_of
from superbag.experiment.provenance import shown_path
from superbag.experiment.significance import paired_table
from superbag.metrics.base import Predictions
from superbag.report.document import Cell, Section, Table
from superbag.report.formats import to_html
from superbag.report.task_sections import evaluation_sections
from superbag.tasks import CLASSIFICATION, targets_of
from superbag.tasks.base import Scored, Task
from superbag.tasks.classification import Multilabel
from superbag.tasks.metrics import metric_name, value_text
from superbag.tasks.ordinal import Ordinal

FORMAT_VERSION = 1  # metrics.csv holds the four columns alone; any later version will say so in a fifth
METRICS, PREDICTIONS, PAGE = "metrics.csv", "predictions.csv", "report.html"
SUBGROUPS, DIFFERENCES = "subgroups.csv", "differences.csv"  # only where they are asked for
_KINDS = {
    METRICS: outputs.EVALUATION_METRICS,
    PREDICTIONS: outputs.EVALUATION_PREDICTIONS,
    PAGE: outputs.EVALUATION_PAGE,
    SUBGROUPS: outputs.EVALUATION_SUBGROUPS,
    DIFFERENCES: outputs.EVALUATION_DIFFERENCES,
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
    covariates: Any = None,
    by: Any = None,
    against: Any = None,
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
        coverage and width of its 90% intervals. Grades and survival have their own metrics too.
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
    covariates : DataFrame, optional
        Of a model that was fitted with some. A ``BagData`` brings its own.
    by : str or array of shape (N,), optional
        Each bag's subgroup, such as its site; or the name of a covariate that gives it.
    against : a fitted model, optional
        It is scored on the same bags, without those that either model was trained on.

    Returns
    -------
    DataFrame
        The columns ``metric``, ``value``, ``low`` and ``high``. A metric that the bags do not define is NaN.
        With ``by`` or ``against``, a first column ``part`` tells the rows of ``"all"`` bags from those of
        each subgroup, of their mean ``"(within)"``, and of the ``"difference"``: ours less the other's.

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
    model = _ours(model)
    if output is not None:
        source = bags.source if isinstance(bags, BagData) else ""
        check_folder(
            Path(output).expanduser(), [Path(source)] if source else [], force=force, by=by, against=against
        )
    data = as_data(bags, y, groups, model)
    if covariates is not None:
        data = replace(data, covariates=check_covariates(covariates, len(data.bags)))
    if by is not None and not isinstance(by, str):
        data, by = _with_subgroups(data, by)
    rival = None if against is None else Rival(_ours(against), data)
    has_ids = isinstance(bags, BagData)
    assessment = assess(model, data, random_state, has_ids=has_ids, keep_seen=keep_seen, by=by, rival=rival)
    if output is not None:
        write_files(assessment, Path(output).expanduser(), {"data": data.source})
    return assessment.all_metrics


def _ours(model: Any) -> BagModel:
    model = as_model(model)
    if not isinstance(model[-1], BagEstimator):
        raise InputError(
            f"evaluate takes superbag's classifiers and regressors; got {type(model[-1]).__name__}."
        )
    check_is_fitted(model[-1])
    return model


def _with_subgroups(data: BagData, values: Any) -> tuple[BagData, str]:
    """As one more covariate, which then follows its bags. And the name of that."""
    if np.shape(values) != (len(data.bags),):
        raise InputError(
            f"by= needs one value for each of {len(data.bags):,} bags; got the shape {np.shape(values)}."
        )
    table = pd.DataFrame() if data.covariates is None else data.covariates
    return replace(data, covariates=table.assign(subgroup=list(values))), "subgroup"


def as_data(given: BagData | BagsLike, y: Any, groups: Any, model: BagModel) -> BagData:
    has_own_labels = isinstance(given, BagData) and y is None
    bags, y, groups, _ = with_defaults_from(given, y, groups)
    checked = check_lazily(bags)
    data = (
        given if isinstance(given, BagData) else BagData(checked, None, np.arange(len(checked)).astype(str))
    )
    Groups.checked(groups, len(checked))
    data = replace(data, groups=None if groups is None else np.asarray(groups).ravel(), task=model.task_name)
    if isinstance(task := model.task_, Ordinal):
        data = replace(data, classes=tuple(task.classes.tolist()))
    if has_own_labels and data.label_names is not None:
        return data  # as it is, since a matrix of one label would pass for classes
    if not has_own_labels:
        names = tuple(map(str, y.columns)) if hasattr(y, "columns") else None
        # The recipe told how the data's own labels were read.
        data = replace(data, y=y, label_names=names, labels_are_listed=False, recipe={})
    return replace(data, y=targets_of(data).labels)


class Rival(NamedTuple):
    """Another model, and the bags as it reads them."""

    model: BagModel
    data: BagData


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
    by : str
        The column that gave the ``subgroups``.
    """

    model: BagModel
    data: BagData
    test: Scored
    groups: Groups
    table: pd.DataFrame
    metrics: pd.DataFrame
    cautions: list[str]
    by: str = ""
    subgroups: pd.DataFrame | None = None
    differences: pd.DataFrame | None = None

    @property
    def all_metrics(self) -> pd.DataFrame:
        """As ``evaluate`` returns them."""
        parts = []
        if self.subgroups is not None:
            parts.append(self.subgroups.rename(columns={"subgroup": "part"}))
        if self.differences is not None:
            parts.append(self.differences.assign(part="difference", value=self.differences["difference"]))
        if not parts:
            return self.metrics
        return pd.concat([self.metrics.assign(part="all"), *parts], ignore_index=True)[
            ["part", *self.metrics]
        ]

    @property
    def breakdowns(self) -> list[Section]:
        return breakdown_sections(self.test.task, self.by, self.subgroups, self.differences)

    @property
    def summary(self) -> str:
        n_bags, positive = len(self.data.bags), self.test.task.positive_name
        unit = "bags" if self.groups.are_single_bags else f"{self.groups.count:,} groups"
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
    by: str | None = None,
    rival: Rival | None = None,
) -> Assessment:
    """Score the test bags of ``data`` that the model has not seen, and warn of each caution."""
    rng, subgroups, differences = np.random.default_rng(random_state), None, None
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = data if data.is_test is None else data.subset(data.is_test)
        if rival is not None:
            check_alike(model, rival.model)
            unseen = without_seen(
                rival.model, _same_bags(rival.data, data), has_ids=has_ids, keep_seen=keep_seen
            )
            data = replace(_same_bags(data, unseen), left_out=data.left_out | unseen.left_out)
        data = without_seen(model, data, has_ids=has_ids, keep_seen=keep_seen)
        data, truth, is_scored = with_truth(model, data, skip_bad=skip_bad)
        names = None if by is None else subgroup_names(_column(data, by))
        predictions = model.predict_batches(model.batches(data.bags), data.covariates)
        test = _scored(model.task_, truth, predictions).only(is_scored)
        groups = groups_of(data, join_copies=True)
        metrics = test.task.bootstrap(test.truth, test.predictions, groups, rng)
        if (of_instances := instance_metrics(model, data, groups, rng)) is not None:
            metrics = pd.concat([metrics, of_instances.dropna(subset="value")], ignore_index=True)
        if names is not None:
            subgroups = subgroup_table(test, names, groups, rng)
        if rival is not None:
            same = _same_bags(rival.data, data)
            theirs = rival.model.predict_batches(rival.model.batches(same.bags), same.covariates)
            differences = paired_table(
                test, _scored(model.task_, truth, theirs).only(is_scored).predictions, groups, rng
            )
    cautions = [
        *dict.fromkeys(str(warning.message) for warning in caught or []),
        *_on_unfamiliar_bags(test, data.bag_ids),
        *test.task.doubts(metrics),
    ]
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    table = model.table(predictions)
    return Assessment(model, data, test, groups, table, metrics, cautions, by or "", subgroups, differences)


def _scored(task: Task, truth: Array, predictions: Predictions) -> Scored:
    predictions, caution = task.comparable(truth, predictions)
    if caution:
        warnings.warn(caution, stacklevel=1)
    return Scored(task, truth, predictions)


def _same_bags(data: BagData, wanted: BagData) -> BagData:
    """Those of the ``wanted`` bags that ``data`` has, in their order."""
    if np.array_equal(data.bag_ids, wanted.bag_ids):
        return data
    positions = pd.Index(data.bag_ids).get_indexer(pd.Index(wanted.bag_ids))
    if (positions < 0).all():
        raise InputError("The two models read different bags from the file, as one of merged groups does.")
    return data.subset(positions[positions >= 0])


def _column(data: BagData, name: str) -> pd.Series:
    known = [] if data.covariates is None else data.covariates.columns.tolist()
    if name_key(name) not in map(name_key, known):
        raise InputError(
            f"by= names {name!r}, which is no covariate of these bags. Give each bag's value instead."
        )
    return named_columns(data.covariates, [name])[name]


def _on_unfamiliar_bags(test: Scored, bag_ids: Array) -> list[str]:
    """A caution that names any unfamiliar bags, with a metric on them and on the others."""
    task, truth, predictions = test
    if not (finding := unfamiliar_bags(predictions, bag_ids)):
        return []
    metric, is_unfamiliar = task.plainest, np.asarray(predictions.is_unfamiliar)
    advice = "Check their features, units and source."
    if np.isnan(on_them := metric.value(truth, predictions, is_unfamiliar)):
        return [f"{finding} {advice}"]
    finding += f" The {metric.title} is {value_text(on_them, metric.name)} on them"
    if is_unfamiliar.all():
        is_perfect = on_them == 1 and not metric.lower_is_better
        return [f"{finding}." if is_perfect else f"{finding}. {advice}"]
    on_others = metric.value(truth, predictions, ~is_unfamiliar)
    loss = on_them - on_others if metric.lower_is_better else on_others - on_them
    verdict = "So they are predicted about as well." if loss <= _AS_GOOD * on_others else advice
    return [f"{finding}, and {value_text(on_others, metric.name)} on the others. {verdict}"]


def check_folder(folder: Path, inputs: Sequence[Path | None], *, force: bool, by: Any, against: Any) -> None:
    is_spared = {SUBGROUPS: by is None, DIFFERENCES: against is None}
    kinds = {name: kind for name, kind in _KINDS.items() if not is_spared.get(name)}
    outputs.check_folder(folder, kinds, inputs, force=force)


def write_files(assessment: Assessment, folder: Path, files: Mapping[str, FilePath | None]) -> None:
    """All or none. ``files`` are what the page names, such as the model's and the labels'."""
    data = assessment.data
    page = to_html(
        f"Evaluation on {Path(data.source).name or 'test bags'}", _sections(assessment, files), _FOOTER
    )
    known = {"bag_id": data.bag_ids} | ({} if data.groups is None else {"group": data.groups})
    known |= assessment.test.task.truth_columns(assessment.test.truth)
    version = pd.Series(FORMAT_VERSION, assessment.table.index, name="format_version")
    tables = {
        METRICS: assessment.metrics,
        PREDICTIONS: pd.concat([pd.DataFrame(known), assessment.table, version], axis=1),
    }
    further = {SUBGROUPS: assessment.subgroups, DIFFERENCES: assessment.differences}
    tables |= {
        name: each.assign(format_version=FORMAT_VERSION) for name, each in further.items() if each is not None
    }
    with atomic_paths([folder / name for name in (*tables, PAGE)]) as (*table_files, page_file):
        for table, file in zip(tables.values(), table_files, strict=True):
            write_csv(table, file)
        page_file.write_text(page, encoding="utf-8", errors="replace")
    for name in further.keys() - tables.keys():  # an earlier evaluation's would pass for this one's
        with suppress(InputError):  # the file is the user's own
            outputs.check_replaceable(folder / name, _KINDS[name])
            (folder / name).unlink(missing_ok=True)


def _sections(assessment: Assessment, files: Mapping[str, FilePath | None]) -> list[Section]:
    model, data, method = assessment.model, assessment.data, type(assessment.model[-1]).__name__
    rows = [list(map(Cell, texts)) for texts in assessment.metric_texts]
    metrics = Table("Metrics", ["metric", "value", "low", "high"], rows, [assessment.summary])
    facts = [*((role, shown_path(file)) for role, file in files.items() if file), ("method", method)]
    if model.task_name == CLASSIFICATION:
        facts.append(("threshold", _threshold(model)))
    if model.covariate_names_:
        facts.append(("covariates", ", ".join(model.covariate_names_)))
    facts.append(("date", datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")))
    first = Section("Figures", [], [metrics], facts=facts, cautions=assessment.cautions)
    of_task = evaluation_sections(assessment.test, assessment.groups, data.bag_ids, method)
    return [first, *assessment.breakdowns, *of_task, *_left_out(data.left_out)]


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
