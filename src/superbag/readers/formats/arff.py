"""Bags from ARFF: Weka's relational layout, or a row per instance; with Mulan's label XML if there is one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, decoding, listed, sibling, text_lines
from superbag.readers.finishing import finish
from superbag.readers.formats.arff_syntax import Arff, Attribute, parse_lines, parse_row
from superbag.readers.options import ReadOptions
from superbag.readers.tables.columns import Defaults
from superbag.readers.tables.headers import is_number
from superbag.readers.tables.long_tables import bags_from_table, instance_name_column
from superbag.readers.tables.table import Row, Table, stack_rows


def read_arff(path: FilePath, label_file: FilePath | None = None, **options: Any) -> BagData:
    """``label_file`` is Mulan XML or a table of labels; XML of the same name beside the file is found."""
    path = Path(path)
    if label_file is None and sibling(path, ".xml").is_file():
        label_file = sibling(path, ".xml")
    is_mulan = label_file is not None and Path(label_file).suffix.lower() == ".xml"
    settings = ReadOptions(label_file=None if is_mulan else label_file, **options)
    with blaming(path):
        arff = parse_lines(text_lines(path))
        is_relational = any(attribute.children for attribute in arff.attributes)
        table, defaults = _relational(arff, settings) if is_relational else _flat(arff)
        defaults = replace(defaults, categories=_categories(arff))
        if is_mulan and label_file is not None:
            names = read_mulan_labels(label_file)
            if settings.labelled and (absent := [name for name in names if table.find(name) is None]):
                raise InputError(f"{label_file} names labels that are not attributes: {listed(absent)}.")
            defaults = replace(defaults, labels=sorted(table.find_all(names)))
            found = [table.names[column] for column in defaults.labels]
            settings = replace(settings, label_columns=settings.label_columns or found)
        return finish(bags_from_table(table, settings, defaults), settings)


def read_mulan_labels(path: FilePath) -> list[str]:
    """The names in a Mulan label file, nested ones too."""
    with blaming(path), decoding("XML"):
        limits.check_file_size(Path(path), limits.MAX_XML_BYTES)
        root = ElementTree.parse(path).getroot()
        names = [item.get("name") for item in root.iter() if item.tag.rpartition("}")[2] == "label"]
        if not names or not all(names):
            raise InputError('It is not a Mulan label file, which lists <label name="..."/> elements.')
        return names


def _is_flag(attribute: Attribute) -> bool:
    return set(attribute.values) == {"0", "1"}


def _categories(arff: Arff) -> dict[str, tuple[str, ...]]:
    """The nominal attributes whose values are words. Numbers, true and false need no column each."""
    return {
        item.name: item.values
        for attribute in arff.attributes
        for item in attribute.children or [attribute]
        if not all(is_number(value) or value.lower() in ("true", "false") for value in item.values)
    }


def _flat(arff: Arff) -> tuple[Table, Defaults]:
    attributes, last = arff.attributes, len(arff.attributes) - 1
    table = Table(list(arff.names), *stack_rows(zip(arff.lines, arff.rows, strict=True), len(attributes)))
    worded = [c for c, item in enumerate(attributes) if item.kind != "numeric" and not _is_flag(item)]
    # Several 0/1 attributes at the end may be labels or features: only the user knows.
    has_class = attributes[last].kind != "numeric" and not _is_flag(attributes[last - 1])
    return table, Defaults(
        bag=0 if 0 in worded else None,
        labels=[last] if has_class else [],
        instance=instance_name_column(table, [column for column in worded if 0 < column < last]),
    )


def _relational(arff: Arff, options: ReadOptions) -> tuple[Table, Defaults]:
    """Spread each bag over a row per instance: its id, the attributes of its instances, then the rest."""
    nested = [column for column, attribute in enumerate(arff.attributes) if attribute.children]
    if len(nested) > 1:
        raise InputError("Expected one relational attribute, and then the labels.")
    if nested == [0]:  # bags without ids are numbered
        rows = [[str(number), *cells] for number, cells in enumerate(arff.rows, 1)]
        return _relational(
            Arff((Attribute("bag number", "string"), *arff.attributes), rows, arff.lines), options
        )
    position, children = nested[0], arff.attributes[nested[0]].children
    if repeated := [bag for bag, count in Counter(row[0] for row in arff.rows).items() if count > 1]:
        raise InputError(f"More than one bag has the id {listed(repeated)}.")

    def instances() -> Iterator[Row]:
        for line, cells in zip(arff.lines, arff.rows, strict=True):
            with options.attempt(cells[0]), blaming(f"line {line}, bag {cells[0]!r}"):
                texts = [text.strip() for text in (cells[position] or "").split("\n") if text.strip()]
                if not texts:
                    raise InputError("The bag has no instances.")
                yield from [(line, parse_row(text, children)) for text in texts]

    inner, lines = stack_rows(instances(), len(children))
    outer, _ = stack_rows(
        ((0, row[:position] + row[position + 1 :]) for row in arff.rows), len(arff.attributes) - 1
    )
    owners = np.searchsorted(arff.lines, lines)
    outer = [cells.take(owners) for cells in outer]
    names = [*arff.names[:position], *(child.name for child in children), *arff.names[position + 1 :]]
    table = Table(names, [*outer[:position], *inner, *outer[position:]], lines)
    return table, Defaults(bag=0, labels=range(position + len(children), len(names)))
