"""Opening a label file as a table: a ragged one too, or a folder with an array for each bag."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding
from superbag.core.spelling import name_key
from superbag.readers.bag_labels import is_flag_column
from superbag.readers.id_matching import Matcher
from superbag.readers.options import ReadOptions
from superbag.readers.tables.frames import frame_table
from superbag.readers.tables.headers import HEAD_ROWS, named_header
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import LIST_JOINER, Row, Table

_PLURALS = ("labels", "classes", "tags", "categories")


def load_label_table(path: Path, known: Collection[str], matcher: Matcher, options: ReadOptions) -> Table:
    if path.is_dir():
        return _from_arrays(path)
    if path.suffix.lower() == ".json":
        raise InputError(
            "Labels in JSON are read only as COCO annotations of pictures. Save them as a table."
        )

    def is_data(rows: list[Sequence[str]]) -> bool:
        cell = rows[0][0].strip()
        return matcher.find(cell) >= 0 or len(matcher.patient_pairs([cell])[0]) > 0

    return load_table(path, known, is_data, options, partial(_evened, known, matcher))


def _from_arrays(folder: Path) -> Table:
    """torchmil's layout: a file for each bag, with its class or a 0/1 vector."""
    labels = {}
    for file in sorted(folder.glob("[!.]*.npy")):
        with blaming(file.name), decoding("an .npy file"):
            labels[file.stem] = np.load(file, mmap_mode="r", allow_pickle=False).ravel().tolist()
    if len(lengths := set(map(len, labels.values()))) != 1:
        raise InputError(
            "Expected an .npy file for each bag, all with one label or one number of them. "
            "Labels of instances will not do."
        )
    names = ["label"] if lengths == {1} else [f"label[{k}]" for k in range(max(lengths))]
    return frame_table(pd.DataFrame(labels.values(), pd.Index(labels, name="bag"), names))


def _evened(known: Collection[str], matcher: Matcher, rows: Iterable[Row]) -> list[Row]:
    """Rows of an id and any number of labels get these as one list. Other rows may stop short."""
    rows = list(rows)
    start = named_header(rows[:HEAD_ROWS], known)
    if not rows:
        return rows
    if start is None:
        # A header of two cells may be too short for its rows to be seen as one.
        start = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1), 0)
    first = [cell for cell in rows[start][1] if cell.strip()]
    has_header = matcher.find(first[0].strip()) < 0
    body = rows[start + has_header :]
    if _is_ragged(first if has_header else None, [cells for _, cells in body]):
        listed_rows = [(line, [cells[0], LIST_JOINER.join([*cells[1:], "", ""])]) for line, cells in body]
        return [(rows[start][0], first if has_header else ["id", "labels"]), *listed_rows]
    width = len(rows[start][1])
    return [*rows[:start], *((line, [*cells, *[""] * (width - len(cells))]) for line, cells in rows[start:])]


def _is_ragged(header: list[str] | None, body: list[Sequence[str]]) -> bool:
    further = {cell.strip() for cells in body for cell in cells[2:]} - {""}
    if not further or (header is not None and len(header) != 2):
        return False
    if header is not None and name_key(header[1]) in _PLURALS:
        return True
    counts = {sum(bool(cell.strip()) for cell in cells) for cells in body}
    if len(counts) == 1 or is_flag_column(
        np.array([cell.strip() for cells in body for cell in cells[1:]], object)
    ):
        return False
    # "carcinoma, ductal" without its quotes is no list: "ductal" never comes first.
    recurs = not further.isdisjoint(cell.strip() for cells in body for cell in cells[1:2])
    return recurs or (header is None and len(set(map(len, body))) > 1)
