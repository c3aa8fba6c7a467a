"""One sample of flow or mass cytometry in an FCS file, through FlowIO: its plan, and its values."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import decoding, listed
from superbag.core.spelling import name_key
from superbag.readers.annotations import read_annotations, set_annotation_aside
from superbag.readers.columns import MOST_NAMED, Columns
from superbag.readers.formats.cells_extra import import_from_cells
from superbag.readers.formats.channels import name_channels
from superbag.readers.options import Cytometry, ReadOptions, as_names
from superbag.readers.plan import Plan, Role
from superbag.readers.tables.sources import frame_table
from superbag.readers.tables.table import Table

FCS_SUFFIX = ".fcs"
LARGEST_TRANSFORMED = 20  # above the asinh, logicle or logarithm of any intensity
_SPILLOVER_KEYWORDS = ("spillover", "spill")  # the standard's, and BD's
_BYTE_ORDERS = ("1,2,3,4", "4,3,2,1", "1,2", "2,1")  # FlowIO would guess at any other
_BYTES_WHILE_READING = 24  # of a value: as stored, in double precision, and transformed


class FcsFile:
    """The keywords are read at once, and the events when they are asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._head = _flow_data(path, only_text=True)
        self.channels = name_channels(self._head.pnn_labels, self._head.pns_labels)

    @property
    def is_mass_cytometry(self) -> bool:
        instrument = self._head.text.get("cyt", "")
        return bool(re.search("(?i)cytof|helios", instrument)) or any(c.is_metal for c in self.channels)

    @property
    def has_log_amplifiers(self) -> bool:
        """$PnE says so. Once the values were made linear, only names such as "FL1 Log" do."""
        has_decades = any(channel["pne"][0] > 0 for channel in self._head.channels.values())
        return has_decades or any(re.search(r"(?i)[\W_]log$", c.detector) for c in self.channels)

    def plan(self, options: ReadOptions, trained: Sequence[str] | None = None) -> Columns:
        """The role of each channel. ``trained`` names the features of a model."""
        names_only = Table([channel.name for channel in self.channels], [], np.arange(1))
        columns = Columns(names_only, Plan())
        columns.follow_options(
            options, [Role.COORDINATE, Role.LEFT_OUT, Role.FEATURE], may_lack=[Role.LEFT_OUT]
        )
        columns.take_features(trained)
        set_annotation_aside(columns, options)
        for column, channel in enumerate(self.channels):
            if channel.reason_to_leave_out:
                columns.give([column], Role.LEFT_OUT, channel.reason_to_leave_out)
        columns.take_rest_as_features()
        return columns

    def events(self) -> Array:
        """Of shape (events, channels), on a linear scale and without the amplifiers' gains."""
        shape = self._head.event_count, len(self.channels)
        if shape[0] == 0:
            raise InputError("It holds no events.")
        limits.check_values(shape[0] * shape[1], _BYTES_WHILE_READING)
        with decoding("an FCS file"):
            events = _flow_data(self.path, only_text=False).as_array()
        if events.shape != shape:
            raise InputError(
                f"It is damaged: it declares {shape[0]:,} events of {shape[1]} channels, "
                f"but holds {events.size:,} values."
            )
        return events

    def marker_peaks(self, events: Array, features: Sequence[int]) -> pd.Series:
        """The largest value of each marker, by name. Scatter often stays linear in a transformed file."""
        channels = {column: self.channels[column] for column in features}
        peaks = np.fmax.reduce(events)
        return pd.Series(
            {
                channel.name: peaks[column]
                for column, channel in channels.items()
                if channel.is_intensity and not channel.is_scatter
            },
            dtype=float,
        )

    def spillover(self) -> tuple[Array, list[int]] | None:
        """The stored matrix and its channels, unless there is nothing left to compensate."""
        texts = [self._head.text.get(keyword, "").strip() for keyword in _SPILLOVER_KEYWORDS]
        text = next((text for text in texts if "," in text), None)
        if text is None or any(channel.is_compensated for channel in self.channels):
            return None
        try:
            matrix, names = import_from_cells("flowutils.compensate").get_spill(text)
        except ValueError as error:
            raise _bad_spillover("is no square of numbers") from error
        if np.array_equal(matrix, np.eye(len(matrix))):
            return None
        if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < len(matrix):
            raise _bad_spillover("cannot be inverted")
        # Some instruments give the channels' numbers in place of their names.
        column_of = {str(column + 1): column for column in range(len(self.channels))}
        column_of |= {_detector_key(channel.detector): column for column, channel in enumerate(self.channels)}
        if absent := [name for name in names if _detector_key(name) not in column_of]:
            raise _bad_spillover(f"names channels that it lacks: {listed(absent)}")
        return matrix, [column_of[_detector_key(name)] for name in names]


def _flow_data(path: Path, *, only_text: bool) -> Any:
    flowio = import_from_cells("flowio")
    with decoding("an FCS file"), path.open("rb") as file, warnings.catch_warnings():
        # Many instruments put the end of the data one byte too far. The events are counted afterwards.
        warnings.filterwarnings("ignore", ".*incorrect data offset")
        try:
            data = flowio.FlowData(file, ignore_offset_error=True, only_text=only_text)
        except flowio.exceptions.MultipleDataSetsError as error:
            raise InputError("It holds several data sets. Export each as an FCS file of its own.") from error
        if data.text["byteord"] not in _BYTE_ORDERS:
            raise InputError(f"Its byte order, {data.text['byteord']!r}, is not read. Export it as FCS 3.1.")
    return data


def _detector_key(name: str) -> str:
    """Programs that rewrite a file turn the slash of 530/30 into an underscore."""
    return name_key(name.replace("/", "_"))


def _bad_spillover(fault: str) -> InputError:
    return InputError(f"Its spillover matrix {fault}. To take the values as they are, give compensated=.")


def looks_raw(peaks: pd.Series) -> bool | None:
    """True if most markers are too large to have been transformed, False if none is, and else None."""
    are_large = peaks[peaks > 0] > LARGEST_TRANSFORMED  # an empty channel says nothing
    if are_large.empty:
        return None
    if not are_large.any():
        return False
    return True if 2 * are_large.sum() >= len(are_large) else None


def read_sample(
    path: Path, options: ReadOptions, expected: Sequence[str] | None
) -> tuple[Array, Array, Array | None, Columns]:
    """The features, coordinates and annotations of the events, by what is settled for the cohort."""
    file, cohort = FcsFile(path), options.cytometry
    assert cohort is not None
    if options.recipe is None:
        columns = file.plan(options)
        _check_panel(columns, cohort.panel)
        columns.feature_names = list(expected or cohort.panel)
    else:
        columns = file.plan(options, expected or cohort.panel)
    features, events = columns.table.find_all(columns.feature_names), file.events()
    if options.cofactor is None:
        _check_scale(looks_raw(file.marker_peaks(events, features)), cohort)
    annotated = columns.table.find_all(as_names(options.annotation_column))
    annotations = None
    if annotated:
        cells = pd.DataFrame(events[:, annotated].astype(np.float32), columns=columns.names(annotated))
        annotations = read_annotations(frame_table(cells.fillna("")), options)
    if cohort.compensates and (spillover := file.spillover()):
        events = import_from_cells("flowutils.compensate").compensate(events, *spillover)
    matrix = events[:, features].astype(np.float32)
    if cohort.cofactor:
        are_intensities = np.array([file.channels[column].is_intensity for column in features])
        np.arcsinh(matrix / np.float32(cohort.cofactor), out=matrix, where=are_intensities)
    return matrix, events[:, columns[Role.COORDINATE]], annotations, columns


def _check_panel(columns: Columns, panel: Sequence[str]) -> None:
    shared = set(columns.table.find_all(panel)) & set(columns[Role.FEATURE])
    lacking = [name for name in panel if columns.table.find(name) not in shared]
    further = columns.names(column for column in columns[Role.FEATURE] if column not in shared)
    differences = [
        f"{what} {listed(names, MOST_NAMED)}"
        for what, names in (("lacks", lacking), ("adds", further))
        if names
    ]
    if differences:
        raise InputError(
            f"Its panel differs from that of the other files: it {' and '.join(differences)}. "
            f"To use only the markers that they share, give ignore_columns={lacking + further}."
        )


def _check_scale(is_raw: bool | None, cohort: Cytometry) -> None:
    if is_raw is None or cohort.is_raw is None or is_raw == cohort.is_raw:
        return
    own, others = ("raw", "transformed") if is_raw else ("transformed", "raw")
    raise InputError(
        f"Its values look {own}, but those of the training files look {others}. Export all alike, or say how "
        "to read it: cofactor= transforms every file, and cofactor=0 none."
    )
