"""SD files, as a table with a row per record: its title, its structure and its properties."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, listed, text_lines
from superbag.readers.finishing import finish
from superbag.readers.options import ReadOptions
from superbag.readers.tables.columns import Defaults
from superbag.readers.tables.long_tables import bags_from_table
from superbag.readers.tables.table import Table, stack_rows

_END = "$$$$"
# The columns that stand before the properties. No property has these names, which hold its brackets.
_MOLECULE, _CONFORMER = "<title>", "<structure>"


def read_sdf(path: FilePath, **options: Any) -> BagData:
    """Records with one title and one structure are a molecule's conformers. A flat drawing is embedded."""
    from superbag.features.chemistry.records import parse_record

    settings, records = ReadOptions(**options), {}
    with blaming(path):
        for number, text in enumerate(_record_texts(Path(path)), 1):
            try:
                records[number] = parse_record(text)
            except InputError as error:
                settings.leave_out([f"record {number}"], str(error), f"Record {number}: {error}")
        if not records and not settings.left_out:
            raise InputError("It is empty.")
        settings.check_some_are_left(len(records))
        ids = _molecule_ids({number: (record.title, record.identity) for number, record in records.items()})
        if settings.bag_column is None:
            _warn_of_parted_conformers(
                {ids[n]: record.smiles for n, record in records.items() if record.is_3d}
            )
        names = list(dict.fromkeys(name for record in records.values() for name in record.properties))
        rows = (
            (number, [ids[number], record.text, *(record.properties.get(name, "") for name in names)])
            for number, record in records.items()
        )
        table = Table([_MOLECULE, _CONFORMER, *names], *stack_rows(rows, 2 + len(names)), line_word="record")
        return finish(
            bags_from_table(table, replace(settings, smiles_column=_CONFORMER), Defaults(bag=0)), settings
        )


def _record_texts(path: Path) -> Iterator[str]:
    """Cut here, since RDKit's own reader loses the record after a damaged one."""
    lines: list[str] = []
    for line in text_lines(path):
        if line.rstrip() == _END:
            yield "".join(lines)
            lines = []
        else:
            lines.append(line)
    if "".join(lines).strip():
        yield "".join(lines)


def _molecule_ids(keys: dict[int, tuple[str, str]]) -> dict[int, str]:
    """The title; with the number of the molecule's first record, if that title is empty or not its own."""
    firsts: dict[tuple[str, str], int] = {}
    for number, key in keys.items():
        firsts.setdefault(key, number)
    uses = Counter(title for title, _ in firsts)
    return {
        number: title if title and uses[title] == 1 else f"{title} {firsts[title, identity]}".strip()
        for number, (title, identity) in keys.items()
    }


def _warn_of_parted_conformers(structures: dict[str, str]) -> None:
    uses = Counter(structures.values())
    if namesakes := [molecule for molecule, smiles in structures.items() if uses[smiles] > 1]:
        warnings.warn(
            f"Records with one structure have different titles, and so are different bags: "
            f"{listed(namesakes, 4)}. If they are conformers, give them one title, or name a property that "
            "they share with bag_column=.",
            stacklevel=3,
        )
