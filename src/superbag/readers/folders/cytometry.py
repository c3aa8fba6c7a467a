"""Bags from FCS files. The panel and the transform are settled first, so that all files are read alike."""

from __future__ import annotations

import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import sample
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import name_key
from superbag.readers.columns import Columns
from superbag.readers.folders.bag_folders import read_cohort
from superbag.readers.folders.cohorts import Cohort
from superbag.readers.formats.cells_extra import import_from_cells
from superbag.readers.formats.fcs import LARGEST_TRANSFORMED, FcsFile, looks_raw
from superbag.readers.options import Cytometry, ReadOptions
from superbag.readers.plan import FOLDER, Role

# The first two are diffcyt's. Logarithmic amplifiers span 1 to 10,000, with unstained cells below 10.
_MASS, _FLOW, _LOG_AMPLIFIED = 5.0, 150.0, 5.0
_EXAMINED_FILES = 5
_MOST_LISTED = 20


def read_fcs_file(path: Path, options: ReadOptions) -> BagData:
    return read_fcs_cohort(Cohort(path.parent, [path]), options)


def read_fcs_cohort(cohort: Cohort, options: ReadOptions) -> BagData:
    for library in ("flowio", "flowutils"):
        import_from_cells(library)  # its lack is no reason to skip a file
    if cohort.lone_table and options.labelled and options.label_file is None:
        options = replace(options, label_file=cohort.lone_table)
        options.plan.give(FOLDER, [f"*{cohort.lone_table.suffix}"], Role.LABEL, "it is the only table")
        options.plan.notes.append(
            f"The labels are those of {cohort.lone_table}. For others, give label_file=."
        )
    settled = _settle(_of_commonest_panel(cohort.files, options), options)
    options.plan.recipe["cytometry"] = {
        "cofactor": settled.cofactor,
        "is_raw": settled.is_raw,
        "compensated": _is_compensated(options),
    }
    return read_cohort(cohort, replace(options, cytometry=settled))


def _is_compensated(options: ReadOptions) -> bool:
    return options.compensated or options.remembered("cytometry").get("compensated", False)


def _of_commonest_panel(paths: list[Path], options: ReadOptions) -> dict[FcsFile, Columns]:
    """Those files, with their plans. What is wrong with the others is told when they are read."""
    plans = {}
    for path in paths:
        with suppress(InputError, OSError):
            file = FcsFile(path)
            plans[file] = file.plan(options, options.remembered_features)
    panels = {file: frozenset(map(name_key, columns.feature_names)) for file, columns in plans.items()}
    commonest = [panel for panel, _ in Counter(panels.values()).most_common(1)]
    return {file: columns for file, columns in plans.items() if panels[file] in commonest}


def _settle(plans: dict[FcsFile, Columns], options: ReadOptions) -> Cytometry:
    if not plans:  # no file can be read, and the first will say why
        return Cytometry(tuple(options.remembered_features or ()), cofactor=0, is_raw=None, compensates=False)
    (first, columns), trained = next(iter(plans.items())), options.remembered("cytometry")
    if options.cofactor is not None:
        cofactor, is_raw = float(options.cofactor), looks_raw(_marker_peaks(plans))
        _check_suits_model(cofactor, is_raw, trained)
        if cofactor and is_raw is False and not trained:
            warnings.warn(
                f"No marker exceeds {LARGEST_TRANSFORMED}. If the values are transformed already, "
                "cofactor= transforms them twice: omit it.",
                stacklevel=2,
            )
    elif trained:
        cofactor, is_raw = trained["cofactor"], trained["is_raw"]
    elif options.recipe:
        raise InputError(
            "The model was not trained on FCS files, so their transform is unknown. "
            "Give the cofactor= of the training data's asinh, or cofactor=0 for none."
        )
    else:
        cofactor, is_raw = _usual_transform(first, _marker_peaks(plans), options)
    is_transformed = is_raw is False and not cofactor  # spillover is linear only before the transform
    compensates = not (is_transformed or _is_compensated(options))
    if options.recipe is None:
        _tell_of_channels(first, columns, options)
        if compensates and any(map(_has_spillover, plans)):
            options.plan.notes.append(
                "Each file's spillover matrix is applied. If the values are compensated already, "
                "give compensated=."
            )
    return Cytometry(tuple(columns.feature_names), cofactor, is_raw, compensates)


def _check_suits_model(cofactor: float, is_raw: bool | None, trained: dict[str, Any]) -> None:
    """Another cofactor is right only where either these files or those of training came transformed."""
    if not trained or cofactor == trained["cofactor"]:
        return
    if is_raw == trained["is_raw"] or (cofactor and trained["cofactor"]):
        raise InputError(f"The model was trained with the cofactor {trained['cofactor']:g}. Omit cofactor=.")


def _marker_peaks(plans: dict[FcsFile, Columns]) -> pd.Series:
    """The largest value of each marker in a few of the files."""
    files, peaks = list(plans), []
    for file in (files[index] for index in sample(len(files), _EXAMINED_FILES)):
        with suppress(InputError):  # reading it will say why
            peaks.append(file.marker_peaks(file.events(), plans[file][Role.FEATURE]))
    return pd.DataFrame(peaks, dtype=float).max()


def _usual_transform(file: FcsFile, peaks: pd.Series, options: ReadOptions) -> tuple[float, bool | None]:
    """The cofactor, and whether the values look raw."""
    is_raw = looks_raw(peaks)
    if is_raw is False:
        options.plan.notes.append(
            f"No marker exceeds {LARGEST_TRANSFORMED}, so the values count as transformed already. "
            "For an asinh, give cofactor=."
        )
        return 0.0, is_raw
    if file.is_mass_cytometry:
        cofactor, kind = _MASS, "mass cytometry"
    elif file.has_log_amplifiers:
        cofactor, kind = _LOG_AMPLIFIED, "flow cytometry with logarithmic amplifiers"
    else:
        cofactor, kind = _FLOW, "flow cytometry"
    if is_raw is None and len(large := peaks.index[peaks > LARGEST_TRANSFORMED]):
        raise InputError(
            f"Most markers look transformed already, but {listed(large)} exceed {LARGEST_TRANSFORMED}. "
            f"If the values are raw, give cofactor={cofactor:g}; if not, give cofactor=0."
        )
    options.plan.notes.append(
        f"The values become asinh(x / {cofactor:g}), as suits {kind}. "
        "To change that, give cofactor=; 0 is none."
    )
    return cofactor, is_raw


def _has_spillover(file: FcsFile) -> bool:
    with suppress(InputError):  # reading it will say why
        return file.spillover() is not None
    return False


def _tell_of_channels(file: FcsFile, columns: Columns, options: ReadOptions) -> None:
    left_out = [
        column for column in sorted(columns[Role.LEFT_OUT]) if file.channels[column].reason_to_leave_out
    ]
    if left_out:
        names = listed(columns.names(left_out), _MOST_LISTED)
        options.plan.notes.append(
            f"These channels are no markers, and are left out: {names}. To use one, give keep_columns=."
        )


def check_is_transformed(data: BagData, options: ReadOptions) -> None:
    """A model of FCS files may get a table or AnnData, whose values are taken as they are."""
    trained = options.remembered("cytometry")
    if "cytometry" in options.plan.recipe or not (trained.get("is_raw") and trained["cofactor"]):
        return
    if looks_raw(pd.Series(np.fmax.reduce(data.bags[0]))):
        raise InputError(
            f"The model was trained on asinh(x / {trained['cofactor']:g}) of FCS files, but these values "
            "look raw. Transform them alike, or give the FCS files."
        )
