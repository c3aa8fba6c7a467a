"""SMILES files and SD files, as tables of molecules."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import listed, text_lines
from superbag.readers import known_names
from superbag.readers.columns import Convention
from superbag.readers.long_tables import bags_from_table
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.table_plans import SMILES_NAME_LABEL
from superbag.readers.tables.delimited import content_lines, delimited_table
from superbag.readers.tables.headers import HEAD_ROWS
from superbag.readers.tables.table import Row, Table, stack_rows

_FRACTION = re.compile(r"[-+]?\d*[.,]\d+")
_DELIMITER, _EXTENSION = re.compile(r"[\t ,;]"), re.compile(r" \|[^|]*\|")
_END = "$$$$"
# The columns that stand before the properties. No property has these names, which hold its brackets.
_MOLECULE, _CONFORMER = "<title>", "<structure>"


def read_smi(path: Path, options: ReadOptions) -> BagData:
    """Without a header the columns are the SMILES, a name and, if there are just three, the label."""
    from superbag.features.chemistry.structures import is_smiles

    known = [
        name for name in (*as_names(options.smiles_column), *known_names.SMILES_NAMES) if not name.isdigit()
    ]
    has_own_labels = options.labelled and options.label_file is None
    # No SMILES holds a delimiter, so the first on each line is the file's, whatever the names hold.
    firsts = (
        _DELIMITER.search(_EXTENSION.sub("", line.strip())) for line in islice(content_lines(path), HEAD_ROWS)
    )
    ((delimiter, _),) = Counter(found[0] if found else " " for found in firsts).most_common(1) or [(" ", 0)]

    def is_data(rows: list[Sequence[str]]) -> bool:
        # A row of data whose SMILES is faulty must not pass for a header, but be named as faulty.
        return is_smiles(rows[0][0].strip()) or not all(map(_is_name, rows[0]))

    def mend(rows: Iterable[Row]) -> list[Row]:
        whole: list[Row] = [(line, _with_extension(cells)) for line, cells in rows]
        return whole if has_own_labels else _with_whole_names(whole)

    table = delimited_table(path, known, is_data, delimiter, mend)
    if options.smiles_column is None:
        options = replace(options, smiles_column=table.names[(table.find_all(known) or [0])[0]])
    if (
        has_own_labels
        and not options.label_columns
        and not table.has_header
        and not _is_named_and_labelled(table)
    ):
        raise InputError(
            f"It has no header, and its {len(table.names)} columns are not the usual SMILES, name and "
            "label. Give the label's number, from 1, with label_columns=, or give a label_file=."
        )
    return bags_from_table(table, options, Convention())


def _with_extension(cells: Sequence[str]) -> list[str]:
    """The block between bars of an extended SMILES, as in ``C[C@H](N)O |&1:1|``, is no column."""
    has_block = len(cells) > 1 and _EXTENSION.fullmatch(f" {cells[1]}")
    return [f"{cells[0]} {cells[1]}", *cells[2:]] if has_block else list(cells)


def _with_whole_names(rows: list[Row]) -> list[Row]:
    """Where rows differ in length, all that follows the SMILES is its name, as in "ethyl alcohol"."""
    if len({len(cells) for _, cells in rows}) < 2:
        return rows
    return [(line, [cells[0], " ".join(cells[1:])]) for line, cells in rows]


def _is_named_and_labelled(table: Table) -> bool:
    return len(table.names) == SMILES_NAME_LABEL and not any(map(_FRACTION.fullmatch, table.texts(1)))


def _is_name(cell: str) -> bool:
    """Of a column: it has no brackets or bonds, and does not start with a digit."""
    return cell.strip().replace(" ", "_").isidentifier()


def read_sdf(path: Path, options: ReadOptions) -> BagData:
    """Records with one title and one structure are a molecule's conformers. A flat drawing is embedded."""
    from superbag.features.chemistry.records import parse_record

    records = {}
    for number, text in enumerate(_record_texts(path), 1):
        try:
            records[number] = parse_record(text)
        except InputError as error:
            options.leave_out([f"record {number}"], str(error), f"Record {number}: {error}")
    if not records and not options.left_out:
        raise InputError("It is empty.")
    options.check_some_are_left(len(records))
    ids = _molecule_ids({number: (record.title, record.identity) for number, record in records.items()})
    if options.bag_column is None:
        _warn_of_parted_conformers({ids[n]: record.smiles for n, record in records.items() if record.is_3d})
    names = list(dict.fromkeys(name for record in records.values() for name in record.properties))
    rows = (
        (number, [ids[number], record.text, *(record.properties.get(name, "") for name in names)])
        for number, record in records.items()
    )
    table = Table([_MOLECULE, _CONFORMER, *names], *stack_rows(rows, 2 + len(names)), line_word="record")
    return bags_from_table(table, replace(options, smiles_column=_CONFORMER), Convention(bag=0))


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
