"""Labels from a table of their own, with a row per bag."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, listed
from superbag.readers.bag_labels import Labels, bag_labels, is_flag_column
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.tables.columns import BAG_NAMES, LABEL_NAMES, named_columns, obvious_column
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Table

_ID_NAMES = (*BAG_NAMES, "id", "file", "filename", "image", "image_id", "slide", "slide_id", "document")
_FILE_SUFFIX = re.compile(
    r"\.(npy|h5|hdf5|svs|ndpi|mrxs|tiff?|jpe?g|png|bmp|gif|webp|txt|md)$", re.IGNORECASE
)


def read_label_file(path: FilePath, bag_ids: Iterable[str], **options: Any) -> Labels:
    """The labels of the given bags, in their order, and the label names if ``y`` is a matrix.

    An id matches with or without its folder and file extension. Rows of other bags are passed over.
    ``options`` are those of ``read_bags``, such as ``label_columns=`` and ``label_separator=``.
    """
    fields = label_file_contents([str(bag) for bag in bag_ids], ReadOptions(label_file=path, **options))
    return fields["y"], fields["label_names"]


def with_label_file(data: BagData, options: ReadOptions) -> BagData:
    """``data`` with the labels, and any groups and weights, of ``options.label_file``."""
    if options.label_file is None:
        return data
    return replace(data, **label_file_contents(data.bag_ids.tolist(), options))


def label_file_contents(bag_ids: list[str], options: ReadOptions) -> dict[str, Any]:
    """The fields of ``BagData`` that ``options.label_file`` holds: labels, and any groups and weights."""
    path, matcher = Path(str(options.label_file)), _Matcher(bag_ids)

    def is_data(rows: list[Sequence[str]]) -> bool:
        return any(matcher.find(cell.strip()) >= 0 for cell in rows[0][:1])

    with blaming(f"label file {path}"):
        known = [
            *as_names(options.bag_column or options.label_key),
            *as_names(options.label_columns),
            *_ID_NAMES,
            *LABEL_NAMES,
        ]
        table = load_table(path, [name for name in known if not name.isdigit()], is_data, options)
        id_column = _id_column(table, options, matcher)
        owners = np.array([matcher.find(text) for text in table.texts(id_column)])
        if len(absent := np.setdiff1d(np.arange(len(bag_ids)), owners)):
            raise InputError(
                f"It has no row for bag {listed((bag_ids[bag] for bag in absent), 5)}. "
                f"Its column {table.names[id_column]!r} holds {listed(table.texts(id_column), 3)}."
            )
        rows = np.flatnonzero(owners >= 0)
        table = replace(table, columns=[cells.take(rows) for cells in table.columns], lines=table.lines[rows])
        grouping = Grouping(owners[rows], np.array(bag_ids))
        group = named_columns(table, options.group_column, "group_column")
        weight = named_columns(table, options.weight_column, "weight_column")
        spare = {id_column, *group, *weight, *named_columns(table, options.ignore_columns, "ignore_columns")}
        cells = {table.names[column]: table.texts(column) for column in _label_columns(table, options, spare)}
        fields: dict[str, Any] = dict(
            zip(("y", "label_names"), bag_labels(cells, grouping, options), strict=True)
        )
        if group:
            fields["groups"] = grouping.groups(table, group[0])
        if weight:
            fields["sample_weight"] = grouping.weights(table, weight[0], options.decimal)
        return fields


class _Matcher:
    """Finds a bag by its id, or by a shorter spelling that only it has."""

    def __init__(self, bag_ids: list[str]) -> None:
        self._bags: list[dict[str, int]] = [{}, {}, {}]
        for bag, bag_id in enumerate(bag_ids):
            for bags, spelling in zip(self._bags, self._spellings(bag_id), strict=True):
                bags[spelling] = -1 if spelling in bags else bag

    @staticmethod
    def _spellings(text: str) -> tuple[str, str, str]:
        text = unicodedata.normalize("NFC", text)
        stem = _FILE_SUFFIX.sub("", text).replace("\\", "/")
        return text, stem, stem.rpartition("/")[2]

    def find(self, text: str) -> int:
        """The bag's position, or -1."""
        exact, stem, name = self._spellings(text)
        bag = self._bags[0].get(exact, self._bags[1].get(stem))
        if bag is not None:
            return bag
        # The folder may be left out on one side; two different folders are two different files.
        if stem == name:
            return self._bags[2].get(name, -1)
        return self._bags[1].get(name, -1) if stem != text else -1


def _id_column(table: Table, options: ReadOptions, matcher: _Matcher) -> int:
    if options.bag_column is not None:
        return table.require(options.bag_column, "bag_column")
    shared = as_names(options.label_key) if table.has_header else []
    candidates = table.find_all(shared) or table.find_all(BAG_NAMES) or table.find_all(_ID_NAMES) or [0]
    return max(
        candidates, key=lambda column: len({matcher.find(text) for text in table.texts(column)} - {-1})
    )


def _label_columns(table: Table, options: ReadOptions, spare: set[int]) -> list[int]:
    chosen = named_columns(table, options.label_columns, "label_columns")
    if chosen := chosen or obvious_column(table, LABEL_NAMES, "label_columns"):
        return chosen
    others = [column for column, name in enumerate(table.names) if column not in spare and name]
    if len(others) == 1 or (others and all(is_flag_column(table.texts(column)) for column in others)):
        return table.find_all(table.names[column] for column in others)
    raise InputError(f"Name the labels with label_columns=. The columns are {listed(table.names, 12)}.")
