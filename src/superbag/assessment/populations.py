"""``find_populations``: which kinds of instance matter across a cohort, and the files that say so."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from superbag.assessment.evaluating import as_data
from superbag.assessment.population_page import sections
from superbag.assessment.population_survey import Survey, survey
from superbag.core import outputs
from superbag.core.bag_data import BagData
from superbag.core.bags import BagsLike
from superbag.core.errors import InputError
from superbag.core.files import FilePath
from superbag.core.writing import atomic_paths, write_csv
from superbag.estimators.bag_estimator import BagEstimator
from superbag.estimators.registry import as_model
from superbag.report.formats import to_html

FORMAT_VERSION = 1
PAGE = outputs.POPULATIONS_PAGE
_FOOTER = "The figures are in populations.csv, shares.csv, markers.csv and annotations.csv."


class PopulationTables(NamedTuple):
    populations: pd.DataFrame
    shares: pd.DataFrame
    markers: pd.DataFrame
    annotations: pd.DataFrame

    @classmethod
    def of(cls, found: Survey) -> PopulationTables:
        return cls(
            found.population_table(), found.share_table(), found.marker_table(), found.annotation_table()
        )


def find_populations(
    model: Any,
    bags: BagData | BagsLike,
    y: Any = None,
    groups: Any = None,
    *,
    output: FilePath | None = None,
    random_state: int | None = 0,
    force: bool = False,
) -> PopulationTables:
    """Find the kinds of instance whose share of a bag goes with its label, and the features that mark them.

    The candidates are clusters that were made without labels, and Westfall and Young's (1993) max-T
    permutation test corrects for choosing among them. So the bags may be new ones or the training bags.

    Parameters
    ----------
    model
        From ``make_method`` or ``load_model``. ``auto`` and ``codebook`` bring their own clusters. For
        another method, the instances of ``bags`` are clustered.
    bags : BagData, or a sequence of (n_i, d) arrays
        What ``read_bags(path, recipe=model.recipe_)`` returns brings its own labels and groups, and with
        ``annotation_column=`` the kinds to sum up by. All its bags count, also with a fixed split.
    y : array of shape (N,) or (N, K), optional
        Classes, label sets or measurements, as in ``evaluate``.
    groups : array of shape (N,), optional
        Each bag's patient. A group counts as one observation, and so do copies of a bag.
    output : path, optional
        A folder for the four tables as CSV, and for ``populations.html``.
    random_state : int, optional
        Seeds the permutations.
    force : bool
        Let ``output`` replace files that this function did not write.

    Returns
    -------
    named tuple of DataFrames
        ``populations`` has the strongest first, and is empty if nothing was found. ``shares`` has a row per
        bag, ``markers`` one per population and feature, and ``annotations`` one per kind and target.

    Examples
    --------
    >>> import numpy as np
    >>> from superbag import make_method
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(20) % 2
    >>> bags = rng.normal(size=(20, 200, 3))
    >>> bags[:, :10, 1] += 8
    >>> bags[y == 1, 10:40, 1] += 8
    >>> model = make_method("codebook").fit(bags, y)
    >>> first = find_populations(model, bags, y).populations.iloc[0]
    >>> print(first["high_in"], f"{first['share']:.0%} against {first['share_in_others']:.0%}")
    feature 2 20% against 5%
    """
    model = as_model(model)
    if not isinstance(model[-1], BagEstimator):
        raise InputError(
            f"find_populations takes superbag's classifiers and regressors; got {type(model[-1]).__name__}."
        )
    check_is_fitted(model[-1])
    data = as_data(bags, y, groups, model)
    if output is not None:
        check_folder(Path(output).expanduser(), [Path(data.source)] if data.source else [], force=force)
    found = survey(model, data, random_state)
    if output is not None:
        write_files(found, Path(output).expanduser(), {"data": data.source})
    return PopulationTables.of(found)


def check_folder(folder: Path, inputs: Sequence[Path | None], *, force: bool) -> None:
    outputs.check_folder(folder, outputs.POPULATIONS, inputs, force=force)


def write_files(found: Survey, folder: Path, files: Mapping[str, FilePath | None]) -> None:
    """All five or none. An empty table is written too, so that none is left from an earlier run."""
    page = to_html(
        f"{outputs.POPULATIONS_TITLE} {Path(found.data.source).name or 'the bags'}",
        sections(found, files),
        _FOOTER,
    )
    with atomic_paths([folder / name for name in outputs.POPULATIONS]) as (*table_files, page_file):
        for table, file in zip(PopulationTables.of(found), table_files, strict=True):
            write_csv(table.assign(format_version=FORMAT_VERSION), file)
        page_file.write_text(page, encoding="utf-8", errors="replace")
