"""``evaluate``: a trained model's figures on a test set."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from superbag.assessment.assessment import assess
from superbag.assessment.evaluation_files import check_folder, write_files
from superbag.core.bag_data import BagData, with_defaults_from
from superbag.core.bags import BagsLike
from superbag.core.errors import InputError
from superbag.core.files import FilePath
from superbag.core.groups import Groups
from superbag.core.validation import check_bags
from superbag.estimators.base import BagClassifier
from superbag.estimators.model import BagModel
from superbag.estimators.regression.base import BagRegressor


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
    model = BagModel.of(model)
    if not isinstance(model[-1], BagClassifier | BagRegressor):
        raise InputError(
            f"evaluate takes superbag's classifiers and regressors; got {type(model[-1]).__name__}."
        )
    check_is_fitted(model[-1])
    if output is not None:
        source = bags.source if isinstance(bags, BagData) else ""
        check_folder(Path(output).expanduser(), [Path(source)] if source else [], force=force)
    data = _as_data(bags, y, groups, model._task)
    assessment = assess(model, data, random_state, has_ids=isinstance(bags, BagData), keep_seen=keep_seen)
    if output is not None:
        write_files(assessment, Path(output).expanduser(), {"data": data.source})
    return assessment.metrics


def _as_data(given: BagData | BagsLike, y: Any, groups: Any, task: str) -> BagData:
    has_own_labels = isinstance(given, BagData) and y is None
    bags, y, groups, _ = with_defaults_from(given, y, groups)
    checked = check_bags(bags)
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
    return replace(data, y=data.targets.labels)
