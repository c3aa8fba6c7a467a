"""SMILES files: a table whose first column is the SMILES, and whose header may be missing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming
from superbag.readers.finishing import finish
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.tables.columns import SMILES_NAME_LABEL, SMILES_NAMES, Defaults
from superbag.readers.tables.long_tables import bags_from_table
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Row, Table

_FRACTION = re.compile(r"[-+]?\d*[.,]\d+")


def read_smi(path: FilePath, **options: Any) -> BagData:
    """Without a header the columns are the SMILES, a name and, if there are just three, the label."""
    from superbag.features.chemistry.structures import is_smiles

    settings = ReadOptions(**options)
    known = [name for name in (*as_names(settings.smiles_column), *SMILES_NAMES) if not name.isdigit()]

    has_own_labels = settings.labelled and settings.label_file is None

    def is_data(rows: list[Sequence[str]]) -> bool:
        # A row of data whose SMILES is faulty must not pass for a header, but be named as faulty.
        return is_smiles(rows[0][0].strip()) or not all(map(_is_name, rows[0]))

    with blaming(path):
        table = load_table(
            Path(path), known, is_data, settings, iter if has_own_labels else _with_whole_names
        )
        if settings.smiles_column is None:
            settings = replace(settings, smiles_column=table.names[(table.find_all(known) or [0])[0]])
        needs_labels = has_own_labels and not settings.label_columns
        if needs_labels and not table.has_header and not _is_named_and_labelled(table):
            raise InputError(
                f"It has no header, and its {len(table.names)} columns are not the usual SMILES, name and "
                "label. Give the label's number, from 1, with label_columns=, or give a label_file=."
            )
        return finish(bags_from_table(table, settings, Defaults()), settings)


def _with_whole_names(rows: Iterable[Row]) -> list[Row]:
    """Where rows differ in length, all that follows the SMILES is its name, as in "ethyl alcohol"."""
    rows = list(rows)
    if len({len(cells) for _, cells in rows}) < 2:
        return rows
    return [(line, [cells[0], " ".join(cells[1:])]) for line, cells in rows]


def _is_named_and_labelled(table: Table) -> bool:
    return len(table.names) == SMILES_NAME_LABEL and not any(map(_FRACTION.fullmatch, table.texts(1)))


def _is_name(cell: str) -> bool:
    """Of a column: it has no brackets or bonds, and does not start with a digit."""
    return cell.strip().replace(" ", "_").isidentifier()
